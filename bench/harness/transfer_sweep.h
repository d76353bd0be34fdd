// Put and get at every size, the same for every library.
#pragma once

#include <deque>

#include "../common/sweep.h"
#include "session.h"

namespace bench {

// A Way from the leader's buffer to the follower's. A message says that the bytes have been put, or may be got.
template <class Link>
class OneSidedWay {
 public:
  OneSidedWay(const Options& options, const Peer& peer)
      : by_get_(options.operation == "get"), session_(options, peer, *this) {
    const bool is_target = peer.leads() == by_get_;
    words_ = is_target && options.mapped ? link().allocate(kLongestSwept) : link().adopt(own_.words());
    is_target ? link().offer_memory(peer) : link().accept_memory(peer);
  }

  void send(std::size_t size, Word stamp) {
    const Data data(words_.data(), size);
    write_bytes(data, stamp);
    if (size != 0 && !by_get_) move(data);
    tell(stamp);
  }
  void receive(std::size_t size, Word stamp) {
    const Data data(words_.data(), size);
    check_count(hear(), stamp);
    if (size != 0 && by_get_) move(data);
    check_bytes(data, stamp);
  }

  void tell(Word word) {
    session_.progress_until([&] { return link().try_send_word(kData, word); });
  }
  Word hear() {
    session_.progress_until([&] { return !heard_.empty(); });
    const Word word = heard_.front();
    heard_.pop_front();
    return word;
  }

  void operator()(std::span<const Word> message) { heard_.push_back(message[0]); }

 private:
  Link& link() { return session_.link(); }

  // Returns when the data has arrived. Weft's flush would also wait for the handlers of earlier messages; UCT's does
  // not.
  void move(Data data) {
    if constexpr (requires { link().move_and_wait(data, by_get_); }) {
      link().move_and_wait(data, by_get_);
    } else {
      session_.progress_until([&] { return by_get_ ? link().try_get(data) : link().try_put(data, 0); });
      link().flush();
    }
  }

  const bool by_get_;
  const Buffer own_{kLongestSwept};
  Words words_;
  std::deque<Word> heard_;
  Session<Link> session_;
};

template <class Link>
void transfer_sweep(const Options& options, const Peer& peer) {
  OneSidedWay<Link> way(options, peer);
  sweep_in_step(options, way, peer.leads());
}

}  // namespace bench
