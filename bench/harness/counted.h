// The tests that count a sender's work and do not time it.
#pragma once

#include "../common/steps.h"
#include "traffic.h"

namespace bench {

template <class Work>
Steps count_steps(Work work) {
  if (bench_start_steps == nullptr) fail("this test needs step_counter in LD_PRELOAD");
  bench_start_steps();
  work();
  return bench_stop_steps();
}

// Instructions or doorbells for each 8-byte put or message. The sender progresses after every `count` of them, and on
// back-pressure, and that is counted too.
template <class Link>
void steps_per_operation(const Options& options, const Peer& peer) {
  constexpr Word kOperations = 2048;
  const bool by_put = options.operation == "put";
  MessageChecker checker{sizeof(Word)};
  Session<Link> session(options, peer, checker);
  Link& link = session.link();
  if (!peer.leads()) {
    const Words target = link.allocate(kOperations * sizeof(Word));
    link.offer_memory(peer);
    return session.serve([&](Word sent) {
      if (!by_put) return check_count(checker.arrived, sent);
      for (Word i = 0; i < kOperations; ++i) check_count(target[i], sent - kOperations + i + 1);
    });
  }
  link.accept_memory(peer);
  Word sent = 0;
  const auto send_all = [&] {
    for (Word i = 0; i < kOperations; ++i) {
      Word word = ++sent;
      session.progress_until([&] {
        return by_put ? link.try_put(Words(&word, 1), i * sizeof word) : link.try_send(kData, {&word, 1});
      });
      if ((i + 1) % options.count == 0) link.progress();
    }
    link.progress();
  };
  const auto confirm = [&] {
    link.flush();
    session.ask(sent);
  };
  for (int warm_up = 0; warm_up < 4; ++warm_up) {
    send_all();
    confirm();
  }
  const Steps steps = count_steps(send_all);
  confirm();
  report(static_cast<double>(options.test == "doorbells" ? steps.doorbells : steps.instructions) / kOperations);
}

}  // namespace bench
