// The test of Weft's own memory while two processes flood each other with gets.
#pragma once

#include "footprint.h"
#include "weft_link.h"

namespace bench {

class GetFlood {
 public:
  // Every request is made here, so that it is resident before the baseline is read.
  explicit GetFlood(std::uint64_t count) : gets_(count) {}

  void queue_all(const WeftLink& link) {
    link_ = &link;
    for (Get& get : gets_) {
      get.flood = this;
      get.weft_pending_t::callback = issue;
      get.weft_completion_t::callback = complete;
      weft::check(link.endpoint().add_pending(&get));
    }
  }

  [[nodiscard]] std::uint64_t completed() const { return completed_; }

  static constexpr std::size_t kWords = 512;  // In the buffer that the gets read in turn.
  static constexpr Word kStamp = 1;           // Of that buffer's pattern.

 private:
  struct Get : weft_pending_t, weft_completion_t {
    [[nodiscard]] std::size_t index() const { return static_cast<std::size_t>(this - flood->gets_.data()) % kWords; }

    GetFlood* flood;
    Word word;
  };

  static weft_status_t issue(weft_pending_t* request, weft_status_t status) {
    if (status != WEFT_OK) fail(weft_last_error());
    auto* get = static_cast<Get*>(request);
    return get->flood->link_->try_get_word(&get->word, get->index() * sizeof(Word), get) ? WEFT_OK : WEFT_NO_RESOURCE;
  }

  static void complete(weft_completion_t* completion, weft_status_t status) {
    if (status != WEFT_OK) fail(weft_last_error());
    auto* get = static_cast<Get*>(completion);
    check_pattern({&get->word, 1}, kStamp + get->index());
    get->flood->completed_++;
  }

  std::vector<Get> gets_;
  const WeftLink* link_ = nullptr;
  std::uint64_t completed_ = 0;
};

// The most that resident memory grows in bytes, from before the context exists, as a mean of the two processes.
// Each queues `count` gets before it first progresses, and reads its memory then and after each eighth of them.
inline void queued_gets(const Options& options, const Peer& peer) {
  const Buffer source(GetFlood::kWords * sizeof(Word));
  write_pattern(source.words(), GetFlood::kStamp);
  GetFlood flood(options.count);
  const double before = Footprint::baseline().resident;

  Session<WeftLink> session(options, peer);
  WeftLink& link = session.link();
  link.adopt(source.words());
  link.offer_memory(peer);
  link.accept_memory(peer);
  flood.queue_all(link);
  double growth = 0;
  for (std::uint64_t eighths = 0; eighths <= 8; eighths++) {
    session.progress_until([&] { return flood.completed() >= options.count * eighths / 8; });
    growth = std::max(growth, Footprint::measure().resident - before);
  }
  peer.barrier([&] { link.progress(); });

  if (weft::Interface(link.endpoint().query().iface).counters().emulated != options.count) {
    fail("not every get was emulated: set WEFT_EMULATE=y");
  }
  const double other = peer.exchange(growth);
  peer.leads() ? report((growth + other) / 2) : session.serve([](Word) {});
}

}  // namespace bench
