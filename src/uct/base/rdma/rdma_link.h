// A packet link whose device also reaches the peer's memory. A transport adds the requests.
//
// A small transfer goes through a packet, and a long one straight from the caller's memory, a piece at a time.
#pragma once

#include "uct/base/packet/packet_interface.h"
#include "uct/base/rdma/domain.h"
#include "uct/base/rdma/transfer.h"
#include "uct/base/remote_key.h"

namespace weft::uct {

inline constexpr uint32_t kPutOperations = WEFT_OP_PUT_SHORT | WEFT_OP_PUT_BCOPY | WEFT_OP_PUT_ZCOPY;
inline constexpr uint32_t kGetOperations = WEFT_OP_GET_SHORT | WEFT_OP_GET_BCOPY | WEFT_OP_GET_ZCOPY;

// What the links of one interface share.
struct RdmaCommons {
  RdmaDomain& domain;
  RdmaDevice& device;
  size_t longest_request;
  ucs::ObjectPool<Transfer> transfers;
};

class RdmaLink : public PacketLink {
 public:
  RdmaLink(PacketInterface& iface, RdmaCommons& commons, LinkId id) : PacketLink(iface, id), commons_(commons) {}

  Status attach(RemoteKey& key) final;
  Status put(Bytes data, const RemoteKey& key, uint64_t address, bool more) override;
  Result<size_t> put(const Copier<weft_pack_t>& pack, const RemoteKey& key, uint64_t address, bool more) final;
  Status transfer(Operation& operation, Iov iov, RemoteKey& key, uint64_t address) final;
  Status drain(Operation& operation) override;

 protected:
  // ---- What a transport supplies. Its requests cannot be refused while it has room.

  [[nodiscard]] virtual bool has_room() const = 0;
  virtual Packet* take_bounce(size_t length) = 0;

  virtual void post_put(Packet& packet, const DeviceAddress& to) = 0;  // it holds the packet for as long as need be
  // These two end with on_done.
  virtual void post_bounce(Transfer& transfer) = 0;
  virtual void post_piece(Transfer& transfer, MutableBytes piece, uintptr_t local_key) = 0;

  // How many requests it has been given, and how many of the first of those have all completed.
  [[nodiscard]] virtual uint64_t posted() const = 0;
  [[nodiscard]] virtual uint64_t completed() const = 0;

  // Whether later transfers must wait for this atomic, to keep their order.
  [[nodiscard]] virtual bool holds_back(const Transfer& atomic) const = 0;
  // Sets its old value from its bounce packet. False if it takes another request.
  virtual bool take_answer(Transfer& atomic) = 0;

  // ---- For a transport.

  // From the handshake: the tag of the peer's device, and the WEFT_OP_ bits of what the two can do.
  void meet(uint32_t peer_device, uint32_t operations);

  static DeviceAddress device_address(const RemoteKey& key, uint64_t address) {
    return {key.native.words[kFirstByte] + (address - key.range.origin), key.native.words[kDeviceKey]};
  }
  void finish_adding(bool gathers) { gathers ? iface().finish_later(*this) : iface().ring_and_count(); }

  void on_done(Transfer& transfer);
  void on_room();  // after any request has completed
  [[nodiscard]] uint64_t awaited() const { return drains_.empty() ? 0 : drains_.back().range.address; }

  bool pump_device() override { return unposted_ == nullptr || post(*unposted_); }

  // Frees the transfers, once the device is sure to touch their memory no more.
  void stop() override;

 private:
  enum { kFirstByte, kDeviceKey };  // the words of a NativeAccess

  void deliver_results() final;
  void let_go() final;

  Status give_buffers(Transfer& transfer, Iov iov);
  Status register_pieces(Transfer& transfer, Iov iov);
  bool post(Transfer& transfer);
  void finish(Transfer& transfer);
  [[nodiscard]] bool must_wait_before_closing() const;

  RdmaCommons& commons_;
  uint32_t peer_device_ = 0;
  uint32_t operations_ = 0;

  List<Transfer> transfers_;
  List<Transfer> unpacks_;        // finished gets whose callbacks wait for progress
  Transfer* unposted_ = nullptr;  // it has requests still to make, and holds back later transfers
  size_t bytes_under_way_ = 0;
  List<Operation, InStage> drains_;  // the address of each is how many requests it waits for
};

}  // namespace weft::uct
