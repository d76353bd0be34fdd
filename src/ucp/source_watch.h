// Fails the receives that name a peer, once that is lost.
//
// A receive names an endpoint, but its message comes by another: the one that the peer opened. The named one may fail
// first, or never have been used. So:
//   - when it ends, the peer is only in doubt. It is lost once everything that it opened has ended too, and so has
//     delivered what was sent;
//   - a network link notices nothing until it is opened. That is done for a receive only when it has waited a while,
//     and there is no link from the peer whose end would tell.
#pragma once

#include <vector>

#include "ucp/matcher.h"

namespace weft::ucp {

class SourceWatch {
 public:
  SourceWatch(Worker& worker, Matcher& matcher);

  // Before a receive or a probe waits for it. Fails if it is lost.
  Status await(Source& source) { return source.linked() ? Status::kOk : start_watching(source); }

  void on_close(Source& source);
  void on_end(Source* source);  // of any endpoint; null if nothing has ever named it
  void tick();

 private:
  Status start_watching(Source& source);
  void doubt(Source& source);
  void on_grace_over();
  void judge();
  void give_up(Source& source, Status status);
  [[nodiscard]] std::vector<WorkerId> peers_with_links() const;

  Worker& worker_;
  Matcher& matcher_;
  List<Source, Source> fresh_;    // first awaited since the last tick
  List<Source, Source> unused_;   // whose link may never have been opened
  List<Source, Source> watched_;  // whose link will notice
  List<Source, Source> ended_;    // lately: a link from the peer may be yet to be accepted
  List<Source, Source> doubted_;
  ucs::Timer grace_;
  ucs::Callback judge_{Action::bind<&SourceWatch::judge>(this)};
};

}  // namespace weft::ucp
