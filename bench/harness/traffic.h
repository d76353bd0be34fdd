// The tests of latency, message rate and bandwidth, the same for every library.
#pragma once

#include <algorithm>

#include "../common/timing.h"
#include "session.h"

namespace bench {

// Reads every word of each message, and so proves that they come once and in order.
struct MessageChecker {
  void operator()(std::span<const Word> message) {
    if (message.size_bytes() != size) fail("a message arrived with the wrong length");
    check_pattern(message, ++arrived);
  }

  std::size_t size;
  Word arrived = 0;
};

// Seconds for half a round trip. The reply is sent after progress has returned, not from the handler.
template <class Link>
void latency(const Options& options, const Peer& peer) {
  const Buffer buffer(options.size);
  MessageChecker checker{options.size};
  Session<Link> session(options, peer, checker);
  Word sent = 0;
  const auto send_next = [&] {
    write_pattern(buffer.words(), ++sent);
    session.send(buffer.words());
  };
  if (!peer.leads()) {
    session.serve([](Word) {},
                  [&] {
                    if (sent < checker.arrived) send_next();
                  });
    return;
  }
  const double round_trips = operations_per_second(options.seconds, [&](std::uint64_t count) {
    while (count-- > 0) {
      send_next();
      session.progress_until([&] { return checker.arrived == sent; });
    }
  });
  report(0.5 / round_trips);
}

// Messages a second in one direction. The sender gives no hint to batch, and progresses only on back-pressure.
template <class Link>
void rate(const Options& options, const Peer& peer) {
  const Buffer buffer(options.size);
  MessageChecker checker{options.size};
  Session<Link> session(options, peer, checker);
  if (!peer.leads()) {
    session.serve([&](Word sent) { check_count(checker.arrived, sent); });
    return;
  }
  Word sent = 0;
  report(operations_per_second(options.seconds, [&](std::uint64_t count) {
    const Words words = buffer.words();
    for (Word stamp = sent + 1, last = sent + count; stamp <= last; stamp++) {
      write_pattern(words, stamp);
      session.send(words);
    }
    session.ask(sent += count);
  }));
}

// Copies the fragments of a buffer into place, over and over.
struct Reassembler {
  void operator()(std::span<const Word> fragment) {
    if (fragment.size() > buffer.size() - filled) fail("a fragment arrived with the wrong length");
    std::memcpy(&buffer[filled], fragment.data(), fragment.size_bytes());
    filled = (filled + fragment.size()) % buffer.size();
  }

  Words buffer;
  std::size_t filled = 0;
};

template <class Link>
void send_in_fragments(Session<Link>& session, Words words) {
  constexpr std::size_t kLine = 64;
  const std::size_t longest = session.link().max_message() / kLine * kLine / sizeof(Word);
  for (std::size_t done = 0; done < words.size(); done += longest) {
    session.send(words.subspan(done, std::min(longest, words.size() - done)));
  }
}

// Bytes a second from the leader's buffer to the follower's, by put, get or messages. In each cycle the leader writes
// its buffer, the bytes move `count` times, and the follower reads them. Both sides progress throughout.
template <class Link>
void transfer(const Options& options, const Peer& peer) {
  const bool by_put = options.operation == "put";
  const bool by_get = options.operation == "get";
  const bool is_target = peer.leads() == by_get;
  const Buffer own(options.size);
  Reassembler reassembler{own.words()};
  Session<Link> session(options, peer, reassembler);
  Link& link = session.link();
  const Words words = is_target && options.mapped ? link.allocate(options.size) : link.adopt(own.words());
  if (by_put || by_get) is_target ? link.offer_memory(peer) : link.accept_memory(peer);

  const auto move_bytes = [&] {
    for (std::uint64_t i = 0; i < options.count; i++) {
      if (by_put) {
        session.progress_until([&] { return link.try_put(words, 0); });
      } else if (by_get) {
        session.progress_until([&] { return link.try_get(words); });
      } else {
        send_in_fragments(session, words);
      }
    }
    if (by_put || by_get) link.flush();
  };
  if (!peer.leads()) {
    session.serve([&](Word stamp) {
      if (by_get) move_bytes();
      check_pattern(words, stamp);
    });
    return;
  }
  Word stamp = 0;
  const double cycles = operations_per_second(options.seconds, [&](std::uint64_t count) {
    while (count-- > 0) {
      write_pattern(words, ++stamp);
      if (!by_get) move_bytes();
      session.ask(stamp);
    }
  });
  report(cycles * static_cast<double>(options.count * options.size));
}

}  // namespace bench
