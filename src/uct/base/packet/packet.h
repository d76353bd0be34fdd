// A packet's buffer, and who holds it.
#pragma once

#include "ucs/memory/pool.h"

#include "ucs/sys/cpu.h"
#include "uct/base/packet/wire.h"
#include "uct/base/rdma/device.h"

namespace weft::uct {

// Its bytes follow it, in the same element of a pool.
struct alignas(ucs::kCacheLine) Packet : ListNode<> {
  // A device may put this much before the bytes, as InfiniBand does with a datagram's routing header.
  static constexpr size_t kHeadroom = ucs::kCacheLine;

  static constexpr size_t footprint(size_t capacity) { return sizeof(Packet) + kHeadroom + capacity; }

  Packet(ucs::MemoryPool& from, uintptr_t key) : pool(from), local_key(key) {}

  std::byte* data() { return reinterpret_cast<std::byte*>(this + 1) + kHeadroom; }
  Bytes bytes() { return {data(), length}; }
  PacketHeader& header() { return *reinterpret_cast<PacketHeader*>(data()); }

  void hold() { ++holds; }
  void release() {
    if (--holds != 0) return;
    ucs::MemoryPool& home = pool;
    this->~Packet();
    home.put(this);
  }

  ucs::MemoryPool& pool;
  uintptr_t local_key;
  void* poster = nullptr;  // for whoever has given it to a device to receive into
  uint32_t length = 0;
  uint16_t holds = 1;  // its owner's, and the device's while that may read it

  // For the stream that sends it.
  bool is_lost = false;
  bool was_resent = false;
  Time sent_at{};
};

inline void release_all(List<Packet>& packets) {
  while (Packet* packet = packets.pop_front()) packet->release();
}

}  // namespace weft::uct
