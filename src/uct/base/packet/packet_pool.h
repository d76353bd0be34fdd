// Packets in memory that is registered with a device, in a pool that grows on demand.
#pragma once

#include <vector>

#include "ucs/memory/mapping.h"
#include "uct/base/packet/packet.h"

namespace weft::uct {

// Where a worker's packets for one device lie.
struct PacketHome {
  PacketHome(Context& of, RdmaDevice& for_device, bool in_huge_pages);

  Context& context;
  RdmaDevice& device;
  int numa_node;
  bool huge_pages;
};

class PacketPool final : private ucs::ChunkSource {
 public:
  struct Shape {
    const char* name;
    size_t capacity;  // of one packet
    size_t first_packets;
    size_t max_packets = SIZE_MAX;
  };

  PacketPool(const Shape& shape, const PacketHome& home);
  ~PacketPool() override { pool_.abandon(); }  // a device's queues are destroyed with packets still in them

  // Fails, with the reason, unless the pool has a packet to its name. After that, a shortage is only back-pressure.
  Status open();

  // Null when none is left. That the pool cannot grow is logged once, and growing is tried again from time to time.
  Packet* get() { return pool_.has_free() ? adopt(*pool_.get()) : grow_and_get(); }

  [[nodiscard]] bool has_free() const { return pool_.has_free(); }

 private:
  struct Chunk {
    ucs::Mapping mapping;
    std::unique_ptr<ucs::Pinned> registration;  // goes first
  };

  Packet* adopt(void* element) {
    if (!contains(latest_, element)) [[unlikely]]
      find_chunk_of(element);
    return new (element) Packet(pool_, latest_key_);
  }
  static bool contains(Bytes range, const void* address) {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(range.data()) < range.size();
  }
  void find_chunk_of(const void* element);
  Packet* grow_and_get();

  Result<std::byte*> allocate(size_t size, size_t alignment) override;
  void release(MutableBytes chunk) override;
  [[nodiscard]] size_t round_up(size_t size) const override;

  PacketHome home_;
  std::vector<Chunk> chunks_;
  Bytes latest_;  // the chunk that the last packet lay in
  uintptr_t latest_key_ = 0;
  Time next_attempt_{};
  bool has_warned_ = false;
  ucs::MemoryPool pool_;
};

}  // namespace weft::uct
