// One process of a soak. It sends rounds to the others over every interface, and audits those that it was sent.
#include <cstdio>
#include <weft/weft.hpp>

#include "round.h"

namespace weft::soak {
namespace {

using namespace std::chrono_literals;

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "soak: broken promise: %s\n", promise);
  std::_Exit(1);
}

// What a node is sent.
class Inbox {
 public:
  Inbox(const Context& context, const Worker& worker)
      : worker_(worker),
        own_(kLanes),
        regions_{Memory::allocate(context, sizeof(Lane) * kLanes),
                 Memory(context, own_.data(), sizeof(Lane) * kLanes)} {
    for (Posted& posted : receives_) post(posted);
  }

  void describe_in(Card& card) const {
    std::ranges::copy(worker_.address(), card.address.begin());
    for (size_t i = 0; i < regions_.size(); ++i) std::ranges::copy(regions_[i].pack_key(), card.keys[i].begin());
  }

  void take_message(const weft_message_t& message) { ++tally_of(message.data, message.length).messages; }

  [[nodiscard]] bool has_tagged() const {
    return std::ranges::any_of(receives_, [](const Posted& posted) { return posted.receive.done(); });
  }

  void take_tagged() {
    for (Posted& posted : receives_) {
      if (!posted.receive.done()) continue;
      try {
        ++tally_of(posted.bytes.data(), posted.receive.take().length).tagged;
      } catch (const Error& error) {
        require(error.status() == WEFT_ERR_PEER_LOST, error.what());
      }
      post(posted);
    }
  }

  // False while a tagged receive, which has its data, has yet to be called back.
  bool audit(const Round& round) {
    const Lane& lane = static_cast<const Lane*>(regions_[round.region].data())[round.name.lane];
    const Tally& tally = tally_for(round.number);
    require(holds(round, lane.bytes.data(), round.put_length), "a flushed put is in its target's memory");
    require(lane.counter == round.number + round.adds, "flushed atomics have each been done once");
    require(tally.messages == round.messages, "flushed messages have each been handled once");
    require(tally.tagged <= round.tagged, "no tagged message comes twice");
    return tally.tagged == round.tagged;
  }

 private:
  struct Tally {
    uint64_t round = 0;
    size_t messages = 0;
    size_t tagged = 0;
  };
  struct Posted {
    Receive receive;
    Bytes bytes = Bytes(kLongest);
  };

  bool holds(const Round& round, const void* data, size_t length) {
    round.fill(std::span(expected_).first(length));
    return std::memcmp(data, expected_.data(), length) == 0;
  }

  Tally& tally_for(uint64_t number) {
    Tally& tally = tallies_.at(std::bit_cast<Round::Name>(number).lane);
    if (tally.round != number) tally = {.round = number};
    return tally;
  }

  Tally& tally_of(const void* data, size_t length) {
    uint64_t number = 0;
    std::memcpy(&number, data, sizeof number);
    const Round round(number);
    require((length == round.message_length || length == round.tagged_length) && holds(round, data, length),
            "a message arrives whole");
    return tally_for(number);
  }

  void post(Posted& posted) {
    const weft_iov_t piece{posted.bytes.data(), posted.bytes.size(), nullptr};
    check(worker_.tag_receive(weft_tag_filter_t{}, &piece, 1, &posted.receive));
  }

  const Worker& worker_;
  std::vector<Lane> own_;
  std::array<Memory, 2> regions_;
  std::array<Posted, 3> receives_;
  std::array<Tally, kLanes> tallies_;
  Bytes expected_ = Bytes(kLongest);
};

// The way to one life of another node.
struct Way {
  Way(const Worker& worker, const Card& card, const Interface& iface, uint32_t of_life) : life(of_life) {
    auto params = sized<weft_endpoint_params_t>();
    params.iface = iface.get();
    endpoint = Endpoint(worker, Bytes(card.address.begin(), card.address.end()), &params);
    for (size_t i = 0; i < keys.size(); ++i)
      keys[i] = RemoteKey(endpoint, Bytes(card.keys[i].begin(), card.keys[i].end()));
  }

  uint32_t life;
  Endpoint endpoint;
  std::array<RemoteKey, 2> keys;
};

class Node {
 public:
  Node(Board& board, unsigned index, uint32_t life)
      : board_(board),
        index_(index),
        place_(board.places[index]),
        life_(life),
        random_(life_ * kNodes + index),
        worker_(std::in_place, context_, parameters(index)),
        inbox_(context_, *worker_) {
    worker_->set_handler(0, [this](const weft_message_t& message) { inbox_.take_message(message); });
    for (const Interface& iface : worker_->interfaces()) {
      if (iface.query().transport != std::string_view("self")) interfaces_.push_back(iface);
    }
    inbox_.describe_in(place_.card);
    place_.card_of = life_;
  }
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() {
    ways_ = {};
    worker_.reset();  // before the inbox, whose receives it calls back
  }

  void run(std::chrono::microseconds pause) {
    for (Board::Phase phase{}; (phase = board_.phase) != Board::Phase::kEnd; ++place_.beats) {
      if (phase == Board::Phase::kRest) {
        rest();
      } else if (const unsigned target = random_() % kNodes; target != index_) {
        visit(target);
        serve(pause);
      }
    }
  }

 private:
  static weft_worker_params_t parameters(unsigned index) {
    auto params = sized<weft_worker_params_t>();
    params.thread_mode = index % 2 == 0 ? WEFT_THREAD_SINGLE : WEFT_THREAD_MULTI;
    params.on_error = [](void*, weft_endpoint_t*, weft_status_t, const char*) {};  // the next round finds out
    return params;
  }

  // The ledger comes before any progress: what was flushed must be here already.
  void serve(std::chrono::microseconds time) {
    inbox_.take_tagged();
    for (std::atomic<uint64_t>& flushed : place_.flushed) {
      uint64_t number = flushed;
      if (number == 0) continue;
      const Round round(number);
      const bool is_mine = round.name.target_life == life_;
      if ((is_mine && !inbox_.audit(round)) || !flushed.compare_exchange_strong(number, 0) || !is_mine) continue;
      ++board_.rounds;
      board_.bytes += round.total_bytes();
    }
    static_cast<void>(worker_->wait_for(time, [&] { return inbox_.has_tagged(); }));
  }

  void rest() {
    // A socket lasts as long as both workers, so the first rest must find all that the two will ever have.
    const Place& other = board_.places[1 - index_];
    while (other.card_of == 0) serve(10ms);
    for (const Interface& iface : interfaces_) {
      const Way way(*worker_, other.card, iface, other.life);
      const weft_iov_t piece{in_.data(), 8, nullptr};
      post([&] { return way.keys[0].get_zcopy(&piece, 1, way.keys[0].query().address, nullptr); });
      flush(way.endpoint);
    }
    ways_ = {};
    for (++place_.pauses; other.pauses < place_.pauses;) serve(10ms);
    for (int i = 0; i < 200; ++i) serve(10ms);  // some ticks of the background thread
    place_.usage = Usage::here();
    ++place_.rests;
    for (; board_.phase == Board::Phase::kRest; ++place_.beats) serve(10ms);
  }

  void visit(unsigned target) {
    Place& place = board_.places[target];
    std::optional<Way>& way = ways_[target];
    const uint32_t life = place.life;
    if (way && (way->life != life || random_() % 64 == 0)) way.reset();
    if (place.card_of != life || place.flushed[index_] != 0) return;
    const Round round(std::bit_cast<uint64_t>(
        Round::Name{.serial = ++serial_, .target_life = life, .lane = index_ * kLanesEach + life_ % kLanesEach}));
    try {
      if (!way) {
        const Card card = place.card;
        if (place.life != life) return;  // it may be half written
        way.emplace(*worker_, card, interfaces_[random_() % interfaces_.size()], life);
      }
      send(round, *way);
      place.flushed[index_] = round.number;
      read_back(round, *way);
    } catch (const Error& error) {
      require(place.life != life, error.what());
      ++board_.broken_rounds;
      if (way) check(way->endpoint.close(nullptr, WEFT_CLOSE_FORCE));
      way.reset();
    }
  }

  template <class Operation>
  void post(Operation operation) {
    weft_status_t status = operation();
    while (status == WEFT_NO_RESOURCE) {
      serve(100us);
      status = operation();
    }
    check(status);
  }

  void flush(const Endpoint& endpoint) {
    Completion flushed;
    check(flushed.track(endpoint.flush(&flushed)));
    while (!flushed.done()) serve(100us);
    flushed.check();
  }

  static uint64_t address_of(const Round& round, const RemoteKey& key) {
    return key.query().address + round.name.lane * sizeof(Lane);
  }

  void send(const Round& round, const Way& way) {
    const RemoteKey& key = way.keys[round.region];
    const uint64_t counter = address_of(round, key);
    round.fill(std::span(out_).first(std::max({round.put_length, round.message_length, round.tagged_length})));

    post([&] { return key.atomic_post({WEFT_ATOMIC_SWAP, 8, round.number, 0}, counter); });
    for (size_t i = 0; i < round.adds; ++i) post([&] { return key.atomic_post({WEFT_ATOMIC_ADD, 8, 1, 0}, counter); });
    for (size_t i = 0; i < round.puts; ++i) {
      const size_t start = round.put_length * i / round.puts;
      const weft_iov_t piece{&out_[start], round.put_length * (i + 1) / round.puts - start, nullptr};
      const uint64_t to = counter + offsetof(Lane, bytes) + start;
      post([&] {
        return piece.length <= 128 ? key.put_short(piece.buffer, piece.length, to)
                                   : key.put_zcopy(&piece, 1, to, nullptr);
      });
    }
    const weft_iov_t message{out_.data(), round.message_length, nullptr};
    for (size_t i = 0; i < round.messages; ++i) post([&] { return way.endpoint.am_zcopy(0, &message, 1, nullptr); });
    const weft_iov_t tagged{out_.data(), round.tagged_length, nullptr};
    for (size_t i = 0; i < round.tagged; ++i)
      post([&] { return way.endpoint.tag_send({}, &tagged, 1, nullptr, WEFT_MATCH_COMPLETE); });
    flush(way.endpoint);
  }

  void read_back(const Round& round, const Way& way) {
    const RemoteKey& key = way.keys[round.region];
    const weft_iov_t piece{in_.data(), round.put_length, nullptr};
    post([&] { return key.get_zcopy(&piece, 1, address_of(round, key) + offsetof(Lane, bytes), nullptr); });
    flush(way.endpoint);
    require(std::memcmp(in_.data(), out_.data(), round.put_length) == 0, "a get brings what was put");
  }

  Board& board_;
  unsigned index_;
  Place& place_;
  uint32_t life_;
  uint32_t serial_ = life_ << 16;  // apart from those of the earlier lives that had its lane
  std::mt19937 random_;
  Bytes out_ = Bytes(kLongest);
  Bytes in_ = Bytes(kLongest);
  Context context_;
  std::optional<Worker> worker_;
  Inbox inbox_;
  std::vector<Interface> interfaces_;
  std::array<std::optional<Way>, kNodes> ways_;
};

}  // namespace

void run_node(Board& board, unsigned index, uint32_t life, std::chrono::microseconds pause) {
  const Usage before = Usage::here();
  Node(board, index, life).run(pause);
  const Usage after = Usage::here();
  require(after.descriptors == before.descriptors && after.shared_mappings == before.shared_mappings,
          "a context leaves no descriptor or mapping behind");
}

}  // namespace weft::soak
