// What this machine can do at best between two pinned processes: the floor and ceiling for any transport.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/uio.h>

#include <atomic>

#include "common/bare_ways.h"
#include "common/pair.h"

namespace bench {
namespace {

// Words that both processes see, each known by its index.
class SharedWords {
 public:
  static constexpr std::size_t kLine = 16;  // Two cache lines, as they are prefetched in pairs.

  explicit SharedWords(std::size_t count) : buffer_(count * sizeof(Word), MAP_SHARED) {}

  Word& operator[](std::size_t index) const { return buffer_.words()[index]; }
  void publish(std::size_t index, Word value) const {
    std::atomic_ref((*this)[index]).store(value, std::memory_order_release);  // pairs with await
  }
  // Returns the value that it saw.
  Word await(std::size_t index, Word at_least) const {
    for (;;) {
      const Word value = std::atomic_ref((*this)[index]).load(std::memory_order_acquire);  // pairs with publish
      if (value >= at_least) return value;
    }
  }

 private:
  Buffer buffer_;
};

// Both sides call `step(i)` for i from 0 to `steps`. The leader reports `figure(steps a second)`.
template <class Step, class Figure>
void measure(const Peer& peer, Word steps, Step step, Figure figure) {
  peer.barrier();
  const double start = now();
  for (Word i = 0; i < steps; i++) step(i);
  if (peer.leads()) report(figure(static_cast<double>(steps) / (now() - start)));
}

double half_round_trip(double rate) { return 0.5 / rate; }

// One cache line for each direction, spread over many because their distance from the two cores differs.
void latency(const Options& options) {
  constexpr Word kPairs = 64;
  const SharedWords shared(2 * kPairs * SharedWords::kLine);
  run_pair(options, [&](const Options&, const Peer& peer) {
    const auto round_trip = [&](Word i) {
      const std::size_t ping = i / 1024 % kPairs * 2 * SharedWords::kLine;
      const std::size_t pong = ping + SharedWords::kLine;
      if (peer.leads()) shared.publish(ping, i + 1);
      shared.await(peer.leads() ? pong : ping, i + 1);
      if (!peer.leads()) shared.publish(pong, i + 1);
    };
    measure(peer, 512 * 1024, round_trip, half_round_trip);
  });
}

// A bare single-producer ring of 8-byte messages, each published on its own with the flag beside the data.
void rate(const Options& options) {
  constexpr Word kSlots = 1024;
  constexpr Word kMessages = 20'000'000;
  constexpr std::size_t kConsumed = 2 * kSlots;
  const SharedWords shared(kConsumed + 1);
  run_pair(options, [&](const Options&, const Peer& peer) {
    Word limit = kSlots;
    const auto consume = [&](Word i) {
      const std::size_t slot = i % kSlots * 2;
      shared.await(slot, i + 1);
      check_pattern({&shared[slot + 1], 1}, i);
      if (i % 256 == 255) shared.publish(kConsumed, i + 1);
    };
    const auto produce = [&](Word i) {
      const std::size_t slot = i % kSlots * 2;
      if (i == limit) limit = shared.await(kConsumed, i + 1 - kSlots) + kSlots;
      shared[slot + 1] = i;
      shared.publish(slot, i + 1);
    };
    const auto as_is = [](double messages) { return messages; };
    peer.leads() ? measure(peer, kMessages, consume, as_is) : measure(peer, kMessages, produce, as_is);
  });
}

// One core copying into shared memory.
void copy(const Options& options) {
  pin({options.cpus[0]});
  const Buffer from(options.size);
  const Buffer to(options.size, MAP_SHARED);
  write_pattern(from.words(), 1);
  const double copies = operations_per_second(options.seconds, [&](std::uint64_t count) {
    while (count-- > 0) {
      std::memcpy(to.words().data(), from.words().data(), options.size);
      asm volatile("" ::"r"(to.words().data()) : "memory");  // Each copy must happen.
    }
  });
  check_pattern(to.words(), 1);
  report(copies * static_cast<double>(options.size));
}

// Between private buffers by cross-memory attach: the receiver alone, or with threads=2 each side copying a half.
void cma(const Options& options) {
  constexpr Word kTotalBytes = Word{2} << 30;
  const SharedWords done(2 * SharedWords::kLine);
  const Buffer from(options.size);  // Made before the fork, so both sides know the addresses.
  const Buffer to(options.size);
  const std::size_t pulled = to.words().size() / (options.threads == 1 ? 1 : 2);
  run_pair(options, [&](const Options&, const Peer& peer) {
    write_pattern(from.words(), peer.leads() ? 0 : 1);
    write_pattern(to.words(), 0);
    const pid_t other = peer.exchange(getpid());
    const auto my_part = [&](const Buffer& buffer) {
      const Words part = peer.leads() ? buffer.words().first(pulled) : buffer.words().subspan(pulled);
      return iovec{part.data(), part.size_bytes()};
    };
    const iovec source = my_part(from);
    const iovec destination = my_part(to);
    const auto copy_part = [&](Word i) {
      if (peer.leads()) {
        check_system(process_vm_readv(other, &destination, 1, &source, 1, 0) > 0, "read the other process");
      } else if (source.iov_len > 0) {
        check_system(process_vm_writev(other, &source, 1, &destination, 1, 0) > 0, "write to the other process");
      }
      done.publish(peer.side() * SharedWords::kLine, i + 1);
      done.await((1 - peer.side()) * SharedWords::kLine, i + 1);
    };
    measure(peer, kTotalBytes / options.size, copy_part,
            [&](double copies) { return copies * static_cast<double>(options.size); });
    if (peer.leads()) check_pattern(to.words(), 1);
  });
}

// Runs `side(peer, calls)` at the two ends of a loopback connection.
template <class Side>
void over_tcp(const Options& options, Side side) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t length = sizeof address;
  auto* name = reinterpret_cast<sockaddr*>(&address);
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  check_system(listener >= 0 && client >= 0, "make a socket");
  check_system(bind(listener, name, length) == 0 && listen(listener, 1) == 0 &&
                   getsockname(listener, name, &length) == 0 && connect(client, name, length) == 0,
               "connect over loopback");
  const int ends[2] = {client, accept(listener, nullptr, nullptr)};
  run_pair(options, [&](const Options&, const Peer& peer) {
    const int end = ends[peer.side()];
    const int on = 1;
    check_system(setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "set TCP_NODELAY");
    side(peer, SocketCalls{end});
  });
}

void tcp_latency(const Options& options) {
  over_tcp(options, [](const Peer& peer, SocketCalls calls) {
    const auto round_trip = [&](Word i) {
      Word word = 0;
      if (peer.leads()) calls.send(Words(&i, 1));
      calls.receive(Words(&word, 1));
      check_pattern({&word, 1}, i);
      if (!peer.leads()) calls.send(Words(&i, 1));
    };
    measure(peer, 30'000, round_trip, half_round_trip);
  });
}

void bare_sweep(const Options& options) {
  if (options.transport == "tcp") {
    return over_tcp(options, [&](const Peer& peer, SocketCalls calls) { sweep_buffers(options, calls, peer.leads()); });
  }
  SharedSlots slots;
  run_pair(options, [&](const Options&, const Peer& peer) {
    slots.take_side(peer.side());
    sweep(options, slots, peer.leads());
  });
}

void run(const Options& options) {
  if (options.test.starts_with("sweep-")) return bare_sweep(options);
  if (options.test == "latency") return latency(options);
  if (options.test == "rate") return rate(options);
  if (options.test == "copy") return copy(options);
  if (options.test == "cma") return cma(options);
  if (options.test == "tcp-latency") return tcp_latency(options);
  options.refuse_test();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run(bench::Options(argc, argv)); }
