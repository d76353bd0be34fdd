// The tests of a worker with very many endpoints.
#pragma once

#include <thread>

#include "counted.h"
#include "footprint.h"
#include "weft_link.h"

namespace bench {

// Resident bytes for each of `count` endpoints that have carried a message and its reply, and are idle again. The
// figure is that of the side on which it is larger.
inline void idle_endpoints(const Options& options, const Peer& peer) {
  constexpr unsigned kGreeting = 10;
  constexpr std::size_t kAtOnce = 32;
  Session<WeftLink> session(options, peer);
  const weft::Worker& worker = session.link().worker();
  const weft::Bytes address = (peer.send(worker.address()), peer.receive());
  std::size_t greetings = 0;
  const auto answer = [](void* count, const weft_message_t* message) {
    ++*static_cast<std::size_t*>(count);
    if (message->length != 0) weft::check(weft_am_short(message->reply, kGreeting, nullptr, 0, 0));
  };
  weft::check(weft_worker_set_handler(worker.get(), kGreeting, answer, &greetings));
  peer.barrier([&] { worker.progress(); });

  const Footprint before = Footprint::baseline();
  for (std::size_t made = 0; peer.leads() && made < options.count; ++made) {
    weft_endpoint_t* endpoint = weft::Endpoint(worker, address).release();
    weft::check(weft_am_short(endpoint, kGreeting, &made, sizeof made, 0));
    worker.wait([&] { return greetings + kAtOnce > made; });
  }
  worker.wait([&] { return greetings == options.count; });
  static_cast<void>(worker.wait_for(std::chrono::seconds(1), [] { return false; }));
  const double growth = Footprint::measure().resident - before.resident;
  if (const double most = std::max(growth, peer.exchange(growth)); peer.leads()) {
    report(most / static_cast<double>(options.count));
  }
  _exit(0);  // Goodbyes would take as long again.
}

// Instructions of weft_connect, for the last few of `count` endpoints.
inline void connect_steps(const Options& options, const Peer& peer) {
  Session<WeftLink> session(options, peer);
  const weft::Worker& worker = session.link().worker();
  const weft::Bytes address = (peer.send(worker.address()), peer.receive());
  if (!peer.leads()) return session.serve([](Word) {});
  constexpr std::size_t kCounted = 20;
  const auto connect = [&](std::size_t count) {
    while (count-- > 0) static_cast<void>(weft::Endpoint(worker, address).release());
  };
  connect(std::max(options.count, kCounted) - kCounted);
  report(static_cast<double>(count_steps([&] { connect(kCounted); }).instructions) / kCounted);
}

}  // namespace bench
