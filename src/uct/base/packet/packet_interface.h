// An interface whose links carry packets. It finds the link for each packet, and gives the links their turns.
//
// Taking packets from the device (the harvest) is kept apart from passing their frames on (the delivery), which only
// progress may do. So the background thread can harvest too: it answers handshakes and probes, acknowledges, resends
// and keeps the device's queues filled while the caller is away.
#pragma once

#include <unordered_map>

#include "uct/base/packet/packet_link.h"
#include "uct/base/rescue.h"
#include "uct/base/worker.h"

namespace weft::uct {

class PacketInterface : public Interface {
 public:
  PacketInterface(Worker& worker, Properties properties, const Stream::Options& options);

  unsigned poll() final;
  bool arm() final;
  void tick() override;
  bool finish_sending() override;
  void write_down(Link& link, ucs::Memo& memo) final;
  void put_away(Link& link, EndpointHandle& handle) final;
  Result<Link*> bring_back(ucs::Memo& memo) final;

  // ---- For its device. After a harvest that the interface did not ask for, it must be settled.

  void receive(Packet& packet, bool may_keep);  // takes it over
  void note_room() { has_new_room_ = true; }
  void settle();
  void settle_soon() {
    if (finisher_.linked()) return;
    worker().before_leaving(finisher_);
    rescue_.arrange();
  }
  void end_links(Status status);

  // ---- For its links.

  [[nodiscard]] const Stream::Options& stream_options() const { return stream_options_; }
  [[nodiscard]] size_t max_packet() const { return properties().max_frame + kPacketOverhead; }
  [[nodiscard]] Duration connect_timeout() const { return connect_timeout_; }
  [[nodiscard]] Duration keepalive_timeout() const { return keepalive_timeout_; }

  // Whether the caller is sending so fast that it is better to gather what it sends. Then call finish_later.
  bool is_in_burst() { return rings_ >= kRingsBeforeBurst && (rings_ > kRingsBeforeBurst || starts_burst()); }
  void ring_and_count() {
    ring_for_caller();
    if (rings_ >= kRingsBeforeBurst) return;
    if (++rings_ == kRingsBeforeBurst) last_ring_ = ucs::now();
  }

  // The link gets a turn in the next progress call, or soon without one.
  void finish_later(PacketLink& link) {
    note_work(link);
    settle_soon();
  }
  void note_work(PacketLink& link) { add_once(with_work_, link); }  // from a harvest
  void note_arrivals(PacketLink& link) { add_once(with_arrivals_, link); }
  void await_room(PacketLink& link) { add_once(without_room_, link); }
  void note_deadline(PacketLink& link, Time deadline) {
    if (deadline == ucs::kNever) return;
    add_once(with_deadline_, link);
    next_deadline_ = std::min(next_deadline_, deadline);
    rescue_.arrange();
  }
  [[nodiscard]] bool is_delivering(const PacketLink& link) const { return delivering_ == &link; }

  // ---- What a transport supplies.

  // Posts what its links have transmitted, which may have been chained so far.
  virtual void ring() = 0;
  virtual void ring_for_caller() { ring(); }

  // Room for max_packet bytes, or null.
  virtual Packet* take_packet() = 0;

  // Passes what the device has to receive(), and runs no callback.
  virtual void harvest() = 0;

 protected:
  virtual Result<std::unique_ptr<PacketLink>> make_link(LinkId id) = 0;

  // The same as harvest, by a caller that is there to do it again.
  virtual void harvest_for_caller() = 0;

  // Has the device's next work make a descriptor in Worker::sleep_set readable, and then harvests.
  virtual void arm_device() = 0;

  // Gives the device buffers to receive into.
  virtual void replenish() = 0;

  // Sends a packet of the handshake, which may be lost.
  virtual Status send_letter(Bytes path, Bytes packet) = 0;
  [[nodiscard]] virtual Bytes own_path() const = 0;
  [[nodiscard]] virtual std::string describe_path(Bytes path) const = 0;

  // What is wrong on this side, as a sentence to add to another, with the full stop before it; or nothing.
  [[nodiscard]] virtual std::string own_trouble() const = 0;

  // ---- For a transport.

  Result<Link*> connect_by(const Identity& peer, std::vector<PathBytes> paths, size_t longest_packet);
  void destroy_links() { slots_.clear(); }  // before the device goes

 private:
  friend class PacketLink;

  // The place of a link with a given index. At most one of the two is set.
  struct Slot {
    std::unique_ptr<PacketLink> link;
    EndpointHandle* dormant = nullptr;
  };

  static constexpr unsigned kRingsBeforeBurst = 8;

  template <class Tag>
  static void add_once(List<PacketLink, Tag>& list, PacketLink& link) {
    if (!list.is_linked(link)) list.push_back(link);
  }
  static uint64_t key_of(WorkerId caller, LinkId link) { return caller ^ std::bit_cast<uint64_t>(link); }

  Result<PacketLink*> add_link();
  // Null if there is none, or no memory to wake it.
  PacketLink* wake_link(size_t index) {
    if (index >= slots_.size()) return nullptr;
    if (slots_[index].dormant != nullptr) [[unlikely]]
      static_cast<void>(slots_[index].dormant->wake());
    return slots_[index].link.get();
  }
  void plan_visit();
  void visit_dormant();
  void take_hello(const PacketHeader& header, Bytes body);
  void forget_handshake(PacketLink& link);
  bool starts_burst();
  unsigned deliver();
  void deliver_when_due() { static_cast<void>(poll()); }
  void advance_links();
  void expire(Time time);
  void stand_in();
  void set_alarm();

  const Stream::Options stream_options_;
  bool is_polling_ = false;  // and within the harvest of that
  bool is_closing_ = false;
  bool has_new_room_ = false;
  unsigned rings_ = 0;  // since the last poll; one more than kRingsBeforeBurst in a burst
  unsigned polls_ = 0;
  const PacketLink* delivering_ = nullptr;
  const PacketLink* closing_ = nullptr;
  Time last_ring_{};
  Time next_deadline_ = ucs::kNever;  // no link's is earlier

  List<PacketLink, WithWork> with_work_;
  List<PacketLink, WithArrivals> with_arrivals_;
  List<PacketLink, WithDeadline> with_deadline_;
  List<PacketLink, WithoutRoom> without_room_;
  ucs::Callback finisher_{Action::bind<&PacketInterface::settle>(this)};
  ucs::Callback deliverer_{Action::bind<&PacketInterface::deliver_when_due>(this)};
  Rescue rescue_;
  ucs::Timer alarm_;

  const Duration connect_timeout_;
  const Duration keepalive_timeout_;
  std::vector<Slot> slots_;
  std::vector<uint32_t> free_indices_;
  size_t watched_count_ = 0;  // of dormant links that have a peer to probe
  size_t next_visit_ = 0;
  ucs::Timer night_watch_;
  // So that a repeated hello makes no second link. It can come a while after the first has ended.
  struct Answered {
    PacketLink* link;
    unsigned ticks_since_end = 0;
  };
  std::unordered_map<uint64_t, Answered> answered_;
};

}  // namespace weft::uct
