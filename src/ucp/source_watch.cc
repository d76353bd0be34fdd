// Finds out whether a peer that receives wait for is lost.
#include "ucp/source_watch.h"

#include <algorithm>

#include "ucp/channel.h"

namespace weft::ucp {
namespace {

// The thread that ends this wait is the one that accepts links, so it has had its turn by then.
constexpr ucs::Duration kGrace = std::chrono::milliseconds(20);

Endpoint& endpoint_of(const Source& source) { return source.channel.endpoint(); }

}  // namespace

SourceWatch::SourceWatch(Worker& worker, Matcher& matcher)
    : worker_(worker),
      matcher_(matcher),
      grace_(worker.event_loop(), Action::bind<&SourceWatch::on_grace_over>(this)) {}

Status SourceWatch::start_watching(Source& source) {
  const Endpoint& endpoint = endpoint_of(source);
  if (source.lost) return endpoint.why_shut();
  if (endpoint.has_ended()) {
    doubt(source);
  } else if (endpoint.is_reply() || endpoint.iface().properties().shared_memory) {
    watched_.push_back(source);
  } else {
    fresh_.push_back(source);
  }
  return Status::kOk;
}

void SourceWatch::tick() {
  const auto is_awaited = [&] {
    for (const Source& source : unused_) {
      if (source.is_awaited()) return true;
    }
    return false;
  };
  const std::vector<WorkerId> linked = is_awaited() ? peers_with_links() : std::vector<WorkerId>{};
  for (Source& source : unused_) {
    if (source.is_awaited() && !std::ranges::binary_search(linked, endpoint_of(source).peer())) {
      source.channel.greet();
      watched_.push_back(source);
    }
    source.probed = false;
  }
  for (Source& source : watched_) source.probed = false;
  unused_.take_all(fresh_);
}

void SourceWatch::on_close(Source& source) {
  give_up(source, fail(Status::kCanceled, "the endpoint that the receive names was closed"));
}

void SourceWatch::on_end(Source* source) {
  if (source != nullptr && source->linked()) doubt(*source);
  if (!doubted_.empty()) worker_.schedule(judge_);
}

void SourceWatch::doubt(Source& source) {
  source.in_doubt = true;
  endpoint_of(source).retain();
  ended_.push_back(source);
  grace_.start(kGrace);
}

void SourceWatch::on_grace_over() {
  doubted_.take_all(ended_);
  if (!doubted_.empty()) worker_.schedule(judge_);
}

void SourceWatch::judge() {
  std::vector<WorkerId> linked;
  const Status status = ucs::without_exceptions([&] {
    linked = peers_with_links();
    return Status::kOk;
  });
  if (failed(status)) return grace_.start(kGrace);
  for (Source& source : doubted_) {
    const Endpoint& endpoint = endpoint_of(source);
    if (!std::ranges::binary_search(linked, endpoint.peer())) give_up(source, endpoint.why_shut());
  }
}

void SourceWatch::give_up(Source& source, Status status) {
  source.unlink();
  source.lost = true;
  matcher_.fail_posted(&source, status);
  if (std::exchange(source.in_doubt, false)) endpoint_of(source).release();
}

// Those that have opened a link to this worker, which is still there. Sorted.
std::vector<WorkerId> SourceWatch::peers_with_links() const {
  std::vector<WorkerId> peers;
  for (const Endpoint& endpoint : worker_.endpoints()) {
    if (endpoint.is_reply() && !endpoint.has_ended()) peers.push_back(endpoint.peer());
  }
  for (const uct::Dormancy::Handles* handles : worker_.dormancy().dormant()) {
    for (const uct::EndpointHandle& handle : *handles) {
      if (handle.is_reply()) peers.push_back(handle.peer());
    }
  }
  std::ranges::sort(peers);
  return peers;
}

}  // namespace weft::ucp
