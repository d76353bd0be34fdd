// Maps, places and registers the chunks of a packet pool.
#include "uct/base/packet/packet_pool.h"

#include <algorithm>

#include "ucs/sys/topology.h"
#include "uct/base/context.h"

namespace weft::uct {
namespace {

// A refused registration costs a dozen system calls, as ever smaller chunks are tried.
constexpr Duration kPauseAfterRefusal = std::chrono::milliseconds(100);

constexpr uint32_t kRights = WEFT_ACCESS_LOCAL_READ | WEFT_ACCESS_LOCAL_WRITE;

// A smaller chunk would waste most of a huge page.
constexpr size_t kWorthHugePage = ucs::kHugePageSize / 8;

}  // namespace

// What is polled and copied should be near the caller. One that may run anywhere is best served near the device.
PacketHome::PacketHome(Context& of, RdmaDevice& for_device, bool in_huge_pages)
    : context(of), device(for_device), numa_node(of.topology().node_of_caller()), huge_pages(in_huge_pages) {
  if (numa_node < 0) numa_node = of.topology().node_of_device(device.name());
}

PacketPool::PacketPool(const Shape& shape, const PacketHome& home)
    : home_(home),
      pool_({shape.name, Packet::footprint(shape.capacity), alignof(Packet), shape.first_packets, shape.max_packets},
            home.context.log(), *this) {}

Status PacketPool::open() {
  if (pool_.capacity() == 0) pool_.put(WEFT_TRY(pool_.get()));
  return Status::kOk;
}

Packet* PacketPool::grow_and_get() {
  if (ucs::coarse_now() < next_attempt_) return nullptr;
  Result<void*> element = pool_.get();
  if (element.ok()) return adopt(*element);
  if (element.status() == Status::kNoResource) return nullptr;
  next_attempt_ = ucs::coarse_now() + kPauseAfterRefusal;
  if (!std::exchange(has_warned_, true)) {
    home_.context.log().warn("going on with %zu buffers, which is slower: %s", pool_.capacity(), last_error());
  }
  return nullptr;
}

void PacketPool::find_chunk_of(const void* element) {
  for (const Chunk& chunk : chunks_) {
    latest_ = {chunk.mapping.data(), chunk.mapping.size()};
    latest_key_ = DeviceMemory::of(*chunk.registration).local_key;
    if (contains(latest_, element)) return;
  }
}

size_t PacketPool::round_up(size_t size) const {
  return ucs::align_up(size, home_.huge_pages && size >= kWorthHugePage ? ucs::kHugePageSize : ucs::page_size());
}

Result<std::byte*> PacketPool::allocate(size_t size, size_t /*alignment*/) {
  size = round_up(size);
  Chunk chunk{WEFT_TRY(ucs::Mapping::for_device(size, home_.huge_pages && size % ucs::kHugePageSize == 0)), nullptr};
  std::byte* start = chunk.mapping.data();
  ucs::place_on_node({start, size}, home_.numa_node);
  const Status status = ucs::without_exceptions([&] {
    chunk.registration = WEFT_TRY(home_.context.cache().pin_uncached(home_.device, start, size, kRights));
    chunks_.push_back(std::move(chunk));
    return Status::kOk;
  });
  WEFT_TRY(status);
  return start;
}

void PacketPool::release(MutableBytes chunk) {
  latest_ = {};
  const auto found = std::ranges::find(chunks_, chunk.data(), [](const Chunk& each) { return each.mapping.data(); });
  found->registration.reset();
  chunks_.erase(found);
}

}  // namespace weft::uct
