// The socket beside each channel. It proves that the peer is local, carries descriptors, and hangs up when the peer
// goes.
//
//   connect     kHello   ->
//   first use   kOpen    ->   with the channel, and the sender's inbox, ledger and eventfd
//               <- kWelcome   with the same three
//   either way  kWantSegment, answered by kSegment; and last, kGoodbye or kRefusal
//
// The background thread serves it, and the side that connects never waits for an answer before it sends frames.
#pragma once

#include <memory>
#include <vector>

#include "ucs/async/event_loop.h"
#include "ucs/sys/unix_socket.h"
#include "uct/base/address.h"
#include "uct/base/frames.h"

namespace weft::uct::shm {

struct ControlHeader {
  enum class Kind : uint16_t { kHello, kOpen, kWelcome, kWantSegment, kSegment, kGoodbye, kRefusal };

  uint16_t version;
  Kind kind;
};

struct Hello {
  Identity target;
  WorkerId sender;
};

// The body of kOpen and kWelcome.
struct Introduction {
  uint64_t probe_address;  // a readable byte in the sender's process
  uint32_t ring_size;
  uint16_t heavy_fences;  // whether it can run them, and is reached by them
  uint16_t allows_cma;
};

class Control {
 public:
  using Kind = ControlHeader::Kind;

  class Listener {
   public:
    // An error ends the conversation, and is told to the peer.
    virtual Status on_packet(Kind kind, ByteReader body, std::span<ucs::Descriptor> descriptors) = 0;
    // All that had to wait has now been sent.
    virtual void on_sent() = 0;
    // The last call; the reason is in last_error().
    virtual void on_end(Status status) = 0;

   protected:
    ~Listener() = default;
  };

  Control(ucs::EventLoop& loop, ucs::Descriptor socket, Listener& listener);
  ~Control() { hang_up(); }

  Status start() { return watch_.start(socket_.get()); }

  // Never waits: what the socket has no room for is sent later, and `keep` keeps the descriptors open until then.
  void send(Kind kind, Bytes body, std::vector<int> descriptors = {}, std::shared_ptr<const void> keep = nullptr);
  [[nodiscard]] bool is_sending() const { return !outbox_.empty(); }

  // Serves what has arrived, as the background thread would.
  void receive();

  void end(Status status);  // tells the peer why, then the listener
  void say_goodbye();       // it goes on receiving
  void hang_up();

  static void refuse(const ucs::Descriptor& socket, Status status);

 private:
  struct Outgoing {
    std::vector<std::byte> packet;
    std::vector<int> descriptors;
    std::shared_ptr<const void> keep;
  };

  Status serve(ucs::Packet& packet);
  void send_outbox();
  void retry();

  Listener& listener_;
  ucs::Descriptor socket_;
  ucs::Watch watch_;
  ucs::Timer retry_;
  std::vector<Outgoing> outbox_;
};

}  // namespace weft::uct::shm
