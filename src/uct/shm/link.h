// One end of a channel between two workers on a machine.
//   link.cc         sending and receiving frames
//   link_control.cc opening and closing
//   link_memory.cc  mapping the peer's memory, and cross-memory attach
//   link_gpu.cc     the same for GPU memory: the path cuda_ipc
#pragma once

#include <memory>
#include <vector>

#include "ucs/datastruct/ring.h"
#include "uct/base/endpoint.h"
#include "uct/shm/control.h"
#include "uct/shm/layout.h"
#include "uct/shm/peer.h"
#include "uct/shm/shared_copy.h"

namespace weft::uct::shm {

class ShmInterface;

struct Owned;     // the interface's list of all links
struct Unpolled;  // the links behind one bit of the doorbell
struct Waiting;   // those that wait for the peer: for room, or for a helper
struct Holding;   // those that have bulk buffers in flight
struct Starved;   // those that found none free

class ShmLink final : public Link,
                      public ListNode<Owned>,
                      public ListNode<Unpolled>,
                      public ListNode<Waiting>,
                      public ListNode<Holding>,
                      public ListNode<Starved>,
                      private Control::Listener {
 public:
  ShmLink(ShmInterface& iface, ucs::Descriptor socket, pid_t pid);
  ~ShmLink();

  Status greet(const Address& peer);  // on the side that connects
  Status await_greeting();            // on the side that accepts

  std::byte* reserve(size_t length) override;
  void commit(FrameType type, size_t length, bool more) override;
  bool send(FrameType type, Bytes frame, bool more) override;
  void notify() override;
  void close() override;
  Status check_peer() override;
  Status attach(RemoteKey& key) override;
  Status transfer(Operation& operation, Iov iov, RemoteKey& key, uint64_t address) override;
  [[nodiscard]] bool is_full() const override { return full_; }
  [[nodiscard]] std::string describe() const override;

  // ---- For the interface.

  [[nodiscard]] bool has_input() const { return bool(reader_.peek()) && endpoint_ != nullptr; }

  // Whether it has received anything since this was last asked.
  bool has_moved() { return std::exchange(reviewed_position_, reader_.position()) != reader_.position(); }

  // Receives a batch of records, and returns about how many. It may run handlers.
  unsigned read_ring();

  // The writer rings from the time that it sees this, which takes a heavy fence to be sure of.
  void set_polled(bool polled) { in_->bell.store(polled ? 0 : bell_, std::memory_order_relaxed); }
  [[nodiscard]] uint64_t bell() const { return bell_; }
  [[nodiscard]] bool can_be_polled() const { return endpoint_ != nullptr && peer_->has_heavy_fences(); }

  // Whether the peer has done something that this link waits for, and acting on it.
  [[nodiscard]] bool wait_is_over() const;
  void resume();
  void ask_for_wake() { out_->writer_waits.store(1); }  // sequentially consistent with wake_writer

  void reclaim_bulk();
  void watch_credit();
  void on_buffer_free();
  void tick();

  Time heated_at{};
  int heat = 0;  // records received lately, for choosing which rings to poll

 private:
  struct BulkInFlight {
    uint64_t position;  // in the ring, of the end of its record
    std::byte* buffer;
  };

  [[gnu::always_inline]] void publish(uint32_t tag, size_t length) {
    express_.writer.commit(tag, length);
    ucs::light_fence();  // pairs with the heavy fence in ShmInterface::stop_polling
    if (out_->bell.load(std::memory_order_relaxed) != 0) [[unlikely]]
      notify();
  }

  std::byte* reserve_slowly(size_t length);
  std::byte* reserve_bulk();
  std::byte* block();
  enum class Received { kNothing, kSome, kEnough };  // for this batch
  [[gnu::always_inline]] inline Received receive_other(ucs::RingReader::Record record);
  [[gnu::noinline]] Received receive_indirect(ucs::RingReader::Record record);
  [[gnu::noinline]] void give_credit();
  void wake_writer();

  Status on_packet(Control::Kind kind, ByteReader body, std::span<ucs::Descriptor> descriptors) override;
  void on_sent() override;
  void on_end(Status status) override;
  Status on_hello(const Hello& hello);
  Status on_open(const Introduction& introduction, std::span<ucs::Descriptor> descriptors);
  bool open() noexcept;
  Status send_open();
  void map_channel(ucs::Mapping channel, size_t ring_size, size_t own_lane);
  void start_receiving();
  void on_silence();
  Status check_process() const;
  void settle();

  Status attach_gpu(RemoteKey& key);
  Status transfer_on_gpu(Operation& operation, RemoteKey& key, uint64_t address);
  [[nodiscard]] bool is_within_process() const;

  void ask_for_segment(const Stamp& segment);
  [[nodiscard]] bool allows_cma() const;
  Status share(SharedCopy& copy, Operation& operation, const RemoteKey& key, uint64_t address);
  void conclude_copies();
  void help();

  Lane* out_ = nullptr;
  size_t send_inline_below_ = 0;  // zero until it may send
  std::byte* reserved_bulk_ = nullptr;
  ucs::RingReader reader_;
  size_t max_inline_ = 0;
  Lane* in_ = nullptr;

  ShmInterface& iface_;
  std::shared_ptr<Peer> peer_;  // from kOpen or kWelcome on
  WorkerId peer_id_ = 0;        // from kHello on
  pid_t pid_;
  bool accepted_ = false;
  uint64_t bell_;
  ucs::Mapping channel_;
  ucs::RingMemory out_ring_;
  uint64_t reviewed_position_ = 0;
  size_t unreturned_ = 0;  // bytes of bulk buffers that were read since the last credit

  bool full_ = false;
  bool watches_credit_ = false;
  uint64_t credit_seen_ = 0;
  std::vector<BulkInFlight> bulk_;  // oldest first; its capacity is the quota

  std::array<SharedCopy, Lane::kJobs> copies_;
  std::vector<uint64_t> wanted_segments_;
  uint64_t gpu_owner_ = 0;  // of the peer's memory that it has mapped
  ucs::Callback helper_{Action::bind<&ShmLink::help>(this)};

  Control control_;
  ucs::Timer greeting_deadline_;
  ucs::Failure end_;  // why the peer is gone
  bool closed_ = false;
  ucs::Callback settler_{Action::bind<&ShmLink::settle>(this)};
};

}  // namespace weft::uct::shm
