// The adapter to Weft's tagged messages, and the test of what a match costs.
#pragma once

#include "tag_traffic.h"
#include "weft_link.h"

namespace bench {

class WeftTags {
 public:
  // One send or one receive at a time.
  struct Request : weft_completion_t, weft_receive_t {
    Request()
        : weft_completion_t{[](weft_completion_t* self, weft_status_t status) {
            static_cast<Request*>(self)->finish(status);
          }},
          weft_receive_t{[](weft_receive_t* self, weft_status_t status, const weft_tag_info_t*) {
                           static_cast<Request*>(self)->finish(status);
                         },
                         nullptr} {}

    void finish(weft_status_t status) {
      if (status != WEFT_OK) fail(weft_last_error());
      is_active = false;
    }

    bool is_active = false;
  };

  WeftTags(const Options& options, const Peer& peer) : link_(options) {
    link_.connect(peer);
    use(link_.endpoint());
  }

  // Its peer is its own worker.
  explicit WeftTags(const Options& options) : link_(options), loop_(link_.worker(), link_.worker().address()) {
    use(loop_);
  }

  void progress() const { weft_worker_progress(worker_); }
  void wait(const Request& request) const {
    while (request.is_active) progress();
  }

  // It progresses only on back-pressure.
  void send(Request& request, Word tag, Data data) const {
    const weft_envelope_t envelope{tag, 0, 0, 0};
    const weft_iov_t piece{data.words, data.size, nullptr};
    for (;; progress()) {
      const weft_status_t status = piece.length <= max_short_
                                       ? weft_tag_send_short(endpoint_, &envelope, piece.buffer, piece.length, 0)
                                       : weft_tag_send(endpoint_, &envelope, &piece, 1, 0, &request);
      if (status == WEFT_NO_RESOURCE) continue;
      request.is_active = weft::check(status) == WEFT_IN_PROGRESS;
      return;
    }
  }

  void receive(Request& request, Word tag, Data data) const {
    const weft_tag_filter_t filter{tag, UINT64_MAX, nullptr, 0, 0};
    const weft_iov_t piece{data.words, data.size, nullptr};
    request.is_active = true;
    weft::check(weft_tag_receive(worker_, &filter, &piece, 1, 0, &request));
  }

 private:
  void use(const weft::Endpoint& endpoint) {
    endpoint_ = endpoint.get();
    max_short_ = endpoint.query().max_tag_short;
  }

  WeftLink link_;
  weft::Endpoint loop_;
  weft_worker_t* worker_ = link_.worker().get();
  weft_endpoint_t* endpoint_ = nullptr;
  std::size_t max_short_ = 0;
};

// Seconds for a worker to send itself one word and receive it, while `count` receives wait, or `count` unexpected
// messages. They all have different tags. The one that is matched is replaced, and is the newest, which a list would
// reach last; or with `everywhere` one at random, so that the queue cannot stay in the cache.
inline void tag_match(const Options& options) {
  pin({options.cpus[0]});
  struct Slot {
    WeftTags::Request request;
    Word tag = 0;
    Word data = 0;
  };
  std::vector<Slot> slots(options.count);
  WeftTags link(options);
  WeftTags::Request sending;
  Word last_tag = 0;
  const auto send = [&](Slot& slot) { link.send(sending, slot.tag, Words(&slot.tag, 1)); };
  const auto post = [&](Slot& slot) { link.receive(slot.request, slot.tag, Words(&slot.data, 1)); };
  const bool receives_wait = options.test == "tag-match-posted";
  const auto add = [&](Slot& slot) {
    slot.tag = ++last_tag;
    receives_wait ? post(slot) : send(slot);
    link.progress();
  };
  for (Slot& slot : slots) add(slot);

  Word random = 1;
  report(1 / operations_per_second(options.seconds, [&](std::uint64_t count) {
           while (count-- > 0) {
             random = random * 6364136223846793005 + 1442695040888963407;
             Slot& slot = options.everywhere ? slots[(random >> 32) * slots.size() >> 32] : slots.back();
             receives_wait ? send(slot) : post(slot);
             link.wait(slot.request);
             check_pattern({&slot.data, 1}, slot.tag);
             add(slot);
           }
         }));
  _exit(0);  // The receives that are left would be canceled.
}

}  // namespace bench
