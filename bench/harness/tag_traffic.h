// The tests of tagged messages, the same for every library. A TagLink is the thin adapter: see WeftTags.
#pragma once

#include <algorithm>
#include <vector>

#include "../common/pair.h"
#include "../common/sweep.h"

namespace bench {

enum Tag : Word { kDataTag = 1, kBatchTag, kDoneTag };

// The leader tells the follower how many messages each batch has, and the follower says when it has checked them all.
template <class TagLink, class Lead, class Follow>
double batches_per_second(const Options& options, const Peer& peer, TagLink& link, Lead lead, Follow follow) {
  typename TagLink::Request request;
  const auto tell = [&](Tag tag, Word word) {
    link.send(request, tag, Words(&word, 1));
    link.wait(request);
  };
  const auto hear = [&](Tag tag) {
    Word word = 0;
    link.receive(request, tag, Words(&word, 1));
    link.wait(request);
    return word;
  };
  double rate = 0;
  if (peer.leads()) {
    rate = operations_per_second(options.seconds, [&](std::uint64_t count) {
      tell(kBatchTag, count);
      lead(count);
      hear(kDoneTag);
    });
    tell(kBatchTag, 0);
  } else {
    while (const Word count = hear(kBatchTag)) {
      follow(count);
      tell(kDoneTag, 0);
    }
  }
  peer.barrier([&] { link.progress(); });
  return rate;
}

// Seconds for half a round trip. Each side sends, posts its next receive, and waits.
template <class TagLink>
void tag_latency(const Options& options, const Peer& peer) {
  const Buffer out(options.size);
  const Buffer in(options.size);
  TagLink link(options, peer);
  typename TagLink::Request sending;
  typename TagLink::Request receiving;
  Word sent = 0;
  Word received = 0;
  const auto send = [&] {
    write_pattern(out.words(), ++sent);
    link.send(sending, kDataTag, out.words());
    link.wait(sending);
  };
  const auto receive = [&] {
    link.receive(receiving, kDataTag, in.words());
    link.wait(receiving);
    check_pattern(in.words(), ++received);
  };
  const auto turns = [](auto first, auto second) {
    return [=](std::uint64_t count) {
      while (count-- > 0) {
        first();
        second();
      }
    };
  };
  const double round_trips = batches_per_second(options, peer, link, turns(send, receive), turns(receive, send));
  if (peer.leads()) report(0.5 / round_trips);
}

// Messages a second in one direction, or their bytes. Each side has `count` operations under way, with a buffer each.
template <class TagLink>
void tag_stream(const Options& options, const Peer& peer) {
  const std::size_t window = options.count;
  const std::size_t words = options.size / sizeof(Word);
  const Buffer buffer(window * options.size);
  std::vector<typename TagLink::Request> requests(window);
  TagLink link(options, peer);
  const auto place = [&](std::size_t slot) { return buffer.words().subspan(slot * words, words); };
  const auto next = [&](std::size_t slot) { return slot + 1 == window ? 0 : slot + 1; };
  Word stamp = 0;

  const auto send = [&](std::uint64_t count) {
    for (std::size_t slot = 0; count-- > 0; slot = next(slot)) {
      link.wait(requests[slot]);
      write_pattern(place(slot), ++stamp);
      link.send(requests[slot], kDataTag, place(slot));
    }
    for (auto& request : requests) link.wait(request);
  };
  const auto receive = [&](std::uint64_t count) {
    for (std::size_t slot = 0; slot < std::min(window, count); slot++)
      link.receive(requests[slot], kDataTag, place(slot));
    for (std::size_t slot = 0; count-- > 0; slot = next(slot)) {
      link.wait(requests[slot]);
      check_pattern(place(slot), ++stamp);
      if (count >= window) link.receive(requests[slot], kDataTag, place(slot));
    }
  };
  const double rate = batches_per_second(options, peer, link, send, receive);
  if (peer.leads()) report(options.test == "tag-rate" ? rate : rate * static_cast<double>(options.size));
}

// The calls of a sweep.
template <class TagLink>
struct TagCalls {
  void send(Data data) {
    link.send(sending, kDataTag, data);
    link.wait(sending);
  }
  void receive(Data data) {
    link.receive(receiving, kDataTag, data);
    link.wait(receiving);
  }
  void exchange(Data out, Data in) {
    link.receive(receiving, kDataTag, in);
    send(out);
    link.wait(receiving);
  }

  TagLink link;
  typename TagLink::Request sending{};
  typename TagLink::Request receiving{};
};

template <class TagLink>
void tag_sweep(const Options& options, const Peer& peer) {
  TagCalls<TagLink> calls{{options, peer}};
  sweep_buffers(options, calls, peer.leads());
  peer.barrier([&] { calls.link.progress(); });
}

template <class TagLink>
void run_tag_test(const Options& options) {
  if (options.test.starts_with("sweep-")) return run_pair(options, tag_sweep<TagLink>);
  if (options.test == "tag-latency") return run_pair(options, tag_latency<TagLink>);
  if (options.test == "tag-rate" || options.test == "tag-bandwidth") return run_pair(options, tag_stream<TagLink>);
  options.refuse_test();
}

}  // namespace bench
