// The tests of many threads on one worker, which UCT does not offer.
#pragma once

#include <array>
#include <atomic>
#include <numeric>
#include <thread>

#include "../common/timing.h"
#include "session.h"
#include "weft_link.h"

namespace bench {

// Operations done, by thread.
using Tally = std::array<Word, Options::kMaxThreads>;

inline Word total(const Tally& tally) { return std::accumulate(tally.begin(), tally.end(), Word{0}); }

// Each thread calls `attempt(thread, sequence)` until the time is up, progressing when that returns false.
// Then `finish()` waits for the target, inside the timing. Returns operations a second.
template <class Attempt, class Finish>
double run_threads(const Options& options, const WeftLink& link, Tally& tally, Attempt attempt, Finish finish) {
  const auto run_for = [&](double seconds) {
    enum Phase { kWaiting, kRunning, kOver };
    alignas(128) std::atomic<Phase> phase = kWaiting;
    std::vector<std::thread> threads;
    threads.reserve(options.threads);
    for (int thread = 0; thread < options.threads; thread++) {
      threads.emplace_back([&, thread] {
        Word done = tally[thread];
        phase.wait(kWaiting);
        while (phase.load(std::memory_order_relaxed) == kRunning) {  // it guards no data
          attempt(thread, done + 1) ? static_cast<void>(done++) : link.progress();
        }
        tally[thread] = done;
      });
    }
    const Word before = total(tally);
    const double start = now();
    phase = kRunning;
    phase.notify_all();
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    phase = kOver;
    for (std::thread& thread : threads) thread.join();
    finish();
    return static_cast<double>(total(tally) - before) / (now() - start);
  };
  run_for(options.seconds / 10);
  return run_for(options.seconds);
}

// 8-byte messages a second. Each carries its thread and that thread's sequence number.
inline void thread_messages(const Options& options, const Peer& peer) {
  Tally tally{};
  auto check_order = [&](std::span<const Word> message) {
    const Word thread = message[0] % tally.size();
    check_pattern(message, ++tally[thread] * tally.size() + thread);
  };
  Session<WeftLink> session(options, peer, check_order);
  if (!peer.leads()) return session.serve([&](Word sent) { check_count(total(tally), sent); });

  if (options.everywhere) pin({options.cpus[0], options.cpus[1]});
  const WeftLink& link = session.link();
  const auto send = [&](int thread, Word sequence) {
    return link.try_send_word(kData, sequence * tally.size() + thread);
  };
  report(run_threads(options, link, tally, send, [&] { session.ask(total(tally)); }));
}

// 8-byte puts a second into mapped memory, each thread to a line of its own. The target sleeps, which leaves both CPUs
// to the threads.
inline void thread_puts(const Options& options, const Peer& peer) {
  constexpr std::size_t kStride = 128;
  Session<WeftLink> session(options, peer);
  WeftLink& link = session.link();
  if (!peer.leads()) {
    const Words words = link.allocate(Options::kMaxThreads * kStride);
    link.offer_memory(peer);
    const auto tally = peer.receive_value<Tally>();
    for (std::size_t i = 0; i < tally.size(); i++)
      check_pattern(words.subspan(i * kStride / sizeof(Word), 1), tally[i]);
    return session.serve([](Word) {});
  }

  link.accept_memory(peer);
  pin({options.cpus[0], options.cpus[1]});
  Tally tally{};
  const auto put = [&](int thread, Word sequence) { return link.try_put(Words(&sequence, 1), thread * kStride); };
  report(run_threads(options, link, tally, put, [&] { link.flush(); }));
  peer.send_value(tally);
}

}  // namespace bench
