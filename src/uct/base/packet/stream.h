// An ordered two-way stream of packets, with flow control, over a wire that may lose, repeat and reorder them.
//
// It is a plain state machine: the wire supplies the clock, and nothing happens outside its calls.
//
//   Flow      A packet is made only when the receiver has said that it has room for it. So whatever was accepted can
//             be taken in by the peer's background thread, though the peer itself is away.
//   Loss      Each transmission has a stamp, which acknowledgements repeat. A packet that is still missing when one
//             sent after it has arrived is lost, and is resent at once. The timeout, which is measured, resends only
//             the oldest: its acknowledgement then tells of the rest.
//   Load      A lone loss is taken for noise. Several in one round trip halve the number of packets in flight, and a
//             round trip of successes raises it by one.
//   The end   Goodbye is said once the peer has everything, so it is no harm to give up on an answer.
#pragma once

#include <string>

#include "ucs/datastruct/memo.h"
#include "uct/base/packet/packet.h"

namespace weft::uct {

class Stream {
 public:
  class Wire {
   public:
    virtual Time now() = 0;

    // False if the device has no room: pump again when it may have. The device holds the packet while it reads it.
    virtual bool transmit(Packet& packet) = 0;
    virtual bool signal(Bytes packet) = 0;

    // Whether all that it was given has arrived, as far as it can tell.
    virtual bool has_delivered() { return true; }

   protected:
    ~Wire() = default;
  };

  enum class Delivery : uint8_t {
    kInOrder,     // and has_delivered tells when
    kInAnyOrder,  // and only the peer can tell when
    kLossy,
  };

  struct Options {
    Delivery delivery;
    uint8_t service;
    uint8_t window;  // from kNarrowestWindow to kWidestWindow
  };

  Stream(Wire& wire, const Options& options, LinkId id) : wire_(wire), options_(options), id_(id) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Nothing is sent before this.
  void open(LinkId peer, uint32_t peer_window);
  [[nodiscard]] LinkId id() const { return id_; }
  [[nodiscard]] LinkId peer() const { return peer_; }

  // ---- Sending

  [[nodiscard]] bool has_room() const { return next_ != limit_; }
  void await_room();  // makes sure that the news of it cannot be lost
  void push(Packet& packet);

  // The last packet, while more can be added to it.
  [[nodiscard]] Packet* unsent_tail() const { return unsent_.empty() ? nullptr : &unsent_.back(); }

  // For a packet that starts with room for its header, and is free again at once. False if the wire had no room.
  [[nodiscard]] bool can_send_directly() const { return is_open_ && !is_lossy() && unsent_.empty() && has_room(); }
  bool send_directly(MutableBytes packet) {
    const PacketHeader header = heading(PacketHeader::kData);
    std::memcpy(packet.data(), &header, sizeof header);
    if (!wire_.signal(packet)) return false;
    ++next_;
    awaits_room_ = false;
    note_told();
    if (!asks_) owes_ack_ = false;
    return true;
  }

  // Sends what is due. False if the wire had no room.
  bool pump(bool keep_tail = false);
  void probe() { asks_ = owes_ack_ = true; }
  void hasten_ack() { owes_ack_ = owes_ack_ || ack_deadline_ != ucs::kNever; }

  // Whether the peer lacks a packet, and has had none since the last call. A wire that should lose nothing may have.
  bool is_stuck() { return std::exchange(confirmed_before_, confirmed_) == confirmed_ && awaits_confirmation(); }

  // Says goodbye, after all that was pushed.
  // One that `insists` is over only when the peer has answered it.
  void finish(bool insists = false) {
    ending_ = std::max(ending_, Ending::kWanted);
    insists_ = insists;
  }
  [[nodiscard]] bool is_finished() const { return ending_ == Ending::kOver; }

  // Drops what it had to send, and stops its clocks. What has arrived in order can still be taken.
  void abandon();

  // ---- Receiving

  // Takes over the packet. `may_keep` is false when that would leave no buffer for the packets before it.
  // False if it belongs to another link.
  bool receive(Packet& packet, bool may_keep = true);

  // The next packet in order, or null. Give it back to make room for another.
  Packet* take() { return arrived_.pop_front(); }
  void give_back(Packet& packet);
  [[nodiscard]] bool has_arrivals() const { return !arrived_.empty(); }
  [[nodiscard]] bool peer_has_finished() const { return peer_has_finished_; }

  // ---- Time

  [[nodiscard]] Time deadline() const { return std::min(ack_deadline_, resend_deadline_); }
  void expire(Time time);  // pump afterwards

  // Whether nothing is under way in either direction. A memo then holds all that a new stream with this id lacks.
  [[nodiscard]] bool is_at_rest() const;
  void transcribe(ucs::Memo& memo);

  [[nodiscard]] uint32_t usage() const { return is_open_ ? 2 * (next_ + expected_) + 1 : 0; }
  [[nodiscard]] uint64_t resends() const { return resends_; }
  [[nodiscard]] std::string describe() const;

 private:
  enum class Ending : uint8_t { kNone, kWanted, kSaid, kOver };

  static constexpr uint32_t kFewestInFlight = 8;  // fewer would leave too little behind a lost packet to show it

  [[nodiscard]] bool is_lossy() const { return options_.delivery == Delivery::kLossy; }
  [[nodiscard]] bool awaits_confirmation() const {
    return options_.delivery == Delivery::kInAnyOrder && confirmed_ != next_;
  }

  [[nodiscard]] PacketHeader heading(PacketHeader::Kind kind) const {
    PacketHeader header{};
    header.link = peer_;
    header.sequence = next_;
    header.acknowledged = expected_;
    header.stamp = latest_stamp_;
    header.window = uint8_t(given_back_ + options_.window - expected_);
    header.kind = kind;
    header.asks = asks_ ? 1 : 0;
    header.service = options_.service;
    return header;
  }

  bool send(Packet& packet);
  bool resend_lost();
  bool send_signal(PacketHeader::Kind kind);
  bool advance_ending();
  void note_told() {
    told_expected_ = expected_;
    told_given_back_ = given_back_;
    ack_deadline_ = ucs::kNever;
  }

  void take_data(Packet& packet, bool may_keep);
  void take_signal(const PacketHeader& header, Bytes body);
  void take_news(const PacketHeader& header, uint64_t held);
  void find_losses(uint16_t answered);
  void measure(Duration round_trip);
  void slow_down();
  void restart_timer();

  Wire& wire_;
  const Options options_;
  bool is_open_ = false;
  const LinkId id_;
  LinkId peer_{};

  // The sending half. Sequence numbers start from the generation, and wrap.
  uint32_t next_ = id_.generation;
  uint32_t limit_ = next_ + kNarrowestWindow;
  uint32_t confirmed_ = next_;  // the peer has every packet before this
  uint32_t confirmed_before_ = next_;
  uint32_t in_flight_ = 0;
  uint32_t allowed_in_flight_ = kWidestWindow / 2;
  uint32_t successes_ = 0;         // since that was last raised
  uint32_t slowed_until_ = next_;  // losses before this sequence have been answered for
  uint16_t stamp_ = 0;
  uint8_t timeouts_ = 0;  // in a row
  uint8_t losses_ = 0;    // since the number in flight last changed
  bool has_lost_ = false;
  bool awaits_room_ = false;
  bool asks_ = false;
  Ending ending_ = Ending::kNone;
  bool insists_ = false;
  uint8_t goodbyes_ = 0;
  List<Packet> unsent_;
  List<Packet> unacknowledged_;  // in order of sequence; always empty on a wire that loses nothing
  Duration round_trip_{};
  Duration jitter_{};
  Time resend_deadline_ = ucs::kNever;
  uint64_t resends_ = 0;

  // The receiving half.
  uint32_t expected_ = 0;
  uint32_t given_back_ = 0;
  uint32_t told_expected_ = 0;  // these two are what the peer last heard
  uint32_t told_given_back_ = 0;
  uint16_t latest_stamp_ = 0;
  bool owes_ack_ = false;
  bool peer_has_finished_ = false;
  uint64_t early_bits_ = 0;  // bit n stands for expected_ + n
  List<Packet> early_;       // in no order
  List<Packet> arrived_;
  Time ack_deadline_ = ucs::kNever;
};

}  // namespace weft::uct
