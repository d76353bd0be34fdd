// Latency and bandwidth at every size, in one run, over any way of passing messages between two processes.
//
// A Way writes each message before it goes, and reads it once it has come:
//   send(size, stamp)  receive(size, stamp)  exchange(size, stamp)   each returns when its buffers are free
//   tell(word)  hear()                                               for keeping in step
#pragma once

#include <algorithm>
#include <vector>

#include "payload.h"
#include "timing.h"

namespace bench {

inline constexpr std::size_t kLongestSwept = 64 << 20;

// Libraries change protocol at a power of two, or just below one. So these lie on both sides of each such switch.
inline std::vector<std::size_t> swept_sizes() {
  std::vector<std::size_t> sizes;
  for (std::size_t size = 1; size <= kLongestSwept; size *= 2) {
    sizes.push_back(size);
    if (size >= 8 && size < kLongestSwept / 4) sizes.push_back(size + 1);
    if (size >= 64 && size < 64 << 10) sizes.push_back(size + size / 2 + 1);
  }
  return sizes;
}

// A Way over calls that move the bytes of private buffers: send(data), receive(data) and exchange(out, in).
template <class Calls>
class BufferedWay {
 public:
  explicit BufferedWay(Calls& calls) : calls_(calls) {}

  void send(std::size_t size, Word stamp) const { calls_.send(written(size, stamp)); }
  void receive(std::size_t size, Word stamp) const {
    calls_.receive(room(size));
    check_bytes(room(size), stamp);
  }
  void exchange(std::size_t size, Word stamp) const {
    calls_.exchange(written(size, stamp), room(size));
    check_bytes(room(size), stamp);
  }

  void tell(Word word) const { calls_.send(Words(&word, 1)); }
  [[nodiscard]] Word hear() const {
    Word word = 0;
    calls_.receive(Words(&word, 1));
    return word;
  }

 private:
  [[nodiscard]] Data room(std::size_t size) const { return {in_.words().data(), size}; }
  [[nodiscard]] Data written(std::size_t size, Word stamp) const {
    const Data data(out_.words().data(), size);
    write_bytes(data, stamp);
    return data;
  }

  Calls& calls_;
  const Buffer out_{kLongestSwept};
  const Buffer in_{kLongestSwept};
};

// Both sides call `step(size, stamp)` equally often. The leader prints "point SIZE FIGURE" for each size.
template <class Way, class Step, class Figure>
void sweep_with(const Options& options, Way& way, bool leads, Step step, Figure figure) {
  Word stamp = 0;
  for (const std::size_t size : options.only != 0 ? std::vector{options.only} : swept_sizes()) {
    const auto batch = [&](Word count) {
      leads ? way.tell(count) : void(count = way.hear());
      for (Word i = 0; i < count; i++) step(size, ++stamp);
      leads ? void(way.hear()) : way.tell(0);
      return count;
    };
    if (leads) {
      const double steps = operations_per_second(options.seconds, batch);
      std::printf("point %zu %.9g\n", size, figure(steps, static_cast<double>(size)));
    }
    while (batch(0) != 0) {
    }
  }
  std::fflush(stdout);
}

// Bytes a second one way, when the leader may write again only once the follower has said that it has read.
template <class Way>
void sweep_in_step(const Options& options, Way& way, bool leads) {
  const auto cycle = [&](std::size_t size, Word stamp) {
    leads ? way.send(size, stamp) : way.receive(size, stamp);
    leads ? way.receive(0, stamp) : way.send(0, stamp);
  };
  sweep_with(options, way, leads, cycle, [](double steps, double size) { return steps * size; });
}

template <class Way>
void sweep(const Options& options, Way& way, bool leads) {
  if (options.test == "sweep-transfer") return sweep_in_step(options, way, leads);
  if (options.test == "sweep-latency") {
    const auto round_trip = [&](std::size_t size, Word stamp) {
      if (leads) way.send(size, stamp);
      way.receive(size, stamp);
      if (!leads) way.send(size, stamp);
    };
    return sweep_with(options, way, leads, round_trip, [](double steps, double) { return 0.5 / steps; });
  }
  if (options.test == "sweep-one-way") {
    const auto pass = [&](std::size_t size, Word stamp) { leads ? way.send(size, stamp) : way.receive(size, stamp); };
    return sweep_with(options, way, leads, pass, [](double steps, double size) { return steps * size; });
  }
  if (options.test != "sweep-both-ways") options.refuse_test();
  const auto swap = [&](std::size_t size, Word stamp) { way.exchange(size, stamp); };
  sweep_with(options, way, leads, swap, [](double steps, double size) { return 2 * steps * size; });
}

template <class Calls>
void sweep_buffers(const Options& options, Calls& calls, bool leads) {
  BufferedWay way(calls);
  sweep(options, way, leads);
}

}  // namespace bench
