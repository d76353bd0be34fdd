// A link that packs frames into the packets of a Stream. A transport adds the device.
//   packet_link.cc  frames, keepalive and the end
//   handshake.cc    how two ends find each other
//   dormant_link.cc what is kept of it while its endpoint lies dormant
#pragma once

#include <memory>
#include <vector>

#include "uct/base/packet/stream.h"
#include "uct/base/transport.h"

namespace weft::uct {

class PacketInterface;

// A peer's interface, as it appears in an address.
using PathBytes = std::vector<std::byte>;

struct WithWork;  // the lists of a PacketInterface
struct WithArrivals;
struct WithDeadline;
struct WithoutRoom;

class PacketLink : public Link,
                   protected Stream::Wire,
                   public ListNode<WithWork>,
                   public ListNode<WithArrivals>,
                   public ListNode<WithDeadline>,
                   public ListNode<WithoutRoom> {
 public:
  PacketLink(PacketInterface& iface, LinkId id);
  virtual ~PacketLink();

  std::byte* reserve(size_t length) final;
  void commit(FrameType type, size_t length, bool more) final;
  bool send(FrameType type, Bytes frame, bool more) final;
  size_t send_data(FrameType type, Bytes data) final;
  void close() final;
  void recall() final { must_see_end_ = true; }
  [[nodiscard]] bool is_full() const final { return is_full_; }
  [[nodiscard]] bool is_at_rest() const final;
  [[nodiscard]] uint32_t usage() const final { return stream_.usage(); }
  [[nodiscard]] std::string describe() const override;

  // Only the first cause counts. The endpoint hears of it once it has had all that arrived. Safe from anywhere.
  void end(Status status);

 protected:
  // ---- What a transport supplies, beside the Wire.

  // Makes what this end needs, and writes what the other must know of it.
  virtual Status prepare(ByteWriter& terms) = 0;
  virtual Status start(Bytes peer_path, ByteReader& peer_terms) = 0;

  // Continues native operations. False if the device had no room.
  virtual bool pump_device() { return true; }

  // Runs, from progress, what native operations owe the user.
  virtual void deliver_results() {}

  // The endpoint has closed: no buffer of its operations may be touched after this.
  virtual void let_go() {}

  // The link has ended: nothing more is to be sent or received.
  virtual void stop() {}

  // After stop(), for a peer that may not know of it: its transfers must end too.
  virtual void cut_off() {}

  // Provokes a sign of life. True if the device will report a dead peer itself, so that silence means nothing.
  virtual bool probe();

  // Whether the device has had a request since before the last call, and finished nothing.
  virtual bool is_device_stuck() { return false; }

  // Only with dormancy: what start() has found out.
  virtual void transcribe_way(ucs::Memo& /*memo*/) {}

  // ---- For a transport.

  // A frame up to this long goes by signal(), without a packet from the pool, where it need not be kept for a resend.
  static constexpr size_t kLongestDirect = 64;

  [[nodiscard]] PacketInterface& iface() const { return iface_; }
  Time now() final { return ucs::now(); }
  void call();  // starts the handshake, unless that has been done
  [[nodiscard]] bool is_open() const { return state_ == State::kOpen && !end_; }
  [[nodiscard]] bool has_ended() const { return bool(end_); }
  Status refuse();                                         // back-pressure, until the device has room
  void never_send_directly() { sends_directly_ = false; }  // as signal() could lose the failure of a packet

 private:
  friend class PacketInterface;

  enum class State : uint8_t { kUnused, kCalling, kAnswering, kOpen, kStopped };

  // What is needed only until the other end is known to be there.
  struct Handshake {
    Identity peer{};
    std::vector<PathBytes> paths;  // the likeliest first
    std::array<std::byte, 64> term_space{};
    Bytes terms;
    unsigned attempts = 0;
    Time next_attempt = ucs::kNever;
    Time deadline = ucs::kNever;
    ucs::Failure trouble;  // the first that sending a hello met
  };

  void set_max_packet(size_t length);
  Packet* start_packet();
  static void append(Packet& packet, FrameType type, size_t length);
  void open_lane(Packet& packet);
  void close_lane() {
    if (express_.bell != nullptr) close_open_lane();
  }
  void close_open_lane();
  void receive(Packet& packet, bool may_keep);
  unsigned deliver();
  unsigned unpack(Bytes packet);
  unsigned unpack_burst(Bytes burst);
  void await_end();
  void report_end();
  void pump(bool keep_tail = false);
  [[nodiscard]] bool advance();  // true once it can be freed
  [[nodiscard]] Time deadline() const;
  void expire(Time time);
  void keep_alive(Time time);
  void transcribe(ucs::Memo& memo);

  Status begin_handshake(State state);
  void send_hello(Time time);
  void give_up_handshake();
  Status answer(const PacketHeader& header, const Hello& hello, Bytes path, ByteReader& terms);
  void send_welcome(uint16_t stamp);
  void take_answer(const PacketHeader& header, Bytes body);
  void confirm();

  PacketInterface& iface_;
  State state_ = State::kUnused;
  bool is_full_ = false;
  bool is_closed_ = false;
  bool must_see_end_ = false;
  bool has_reported_end_ = false;
  bool has_heard_ = true;
  bool sends_directly_ = true;
  uint8_t probes_ = 0;
  Stream stream_;
  Time heard_at_{};
  std::unique_ptr<Handshake> handshake_;
  uint64_t hello_key_ = 0;
  ucs::Failure end_;
};

}  // namespace weft::uct
