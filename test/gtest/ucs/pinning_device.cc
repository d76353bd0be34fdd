// Pins pages through io_uring, and reads them by having it write them to a pipe.
#include "pinning_device.h"

#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cstring>
#include <numeric>

#include "support.h"

namespace weft::ucs {
namespace {

void check(bool succeeded, const char* action) {
  if (!succeeded) throw std::runtime_error(std::string("cannot ") + action + ": " + std::strerror(errno));
}

MutableBytes map_part(const Descriptor& ring, size_t size, off_t part) {
  void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring.get(), part);
  check(address != MAP_FAILED, "map an io_uring");
  return {static_cast<std::byte*>(address), size};
}

}  // namespace

struct RingDevice::Buffer : Pinned {
  Buffer(RingDevice& owner, unsigned its_key, std::byte* its_start) : device(owner), key(its_key), start(its_start) {}
  ~Buffer() override { device.give_back(key); }

  RingDevice& device;
  unsigned key;
  std::byte* start;
  std::vector<std::byte> copy;  // of what io_uring cannot pin, such as read-only memory: it goes stale just the same
};

RingDevice::RingDevice(unsigned keys) : free_keys_(keys) {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0, "create a pipe");
  outlet_ = Descriptor(ends[0]);
  inlet_ = Descriptor(ends[1]);
  std::iota(free_keys_.begin(), free_keys_.end(), 0);
  io_uring_params params{};
  ring_ = Descriptor(int(syscall(SYS_io_uring_setup, 1, &params)));
  check(bool(ring_), "create an io_uring");
  queues_ = map_part(ring_, page_size(), IORING_OFF_SQ_RING);
  request_ = map_part(ring_, sizeof(io_uring_sqe), IORING_OFF_SQES);
  submitted_ = reinterpret_cast<std::atomic<uint32_t>*>(&queues_[params.sq_off.tail]);
  consumed_ = reinterpret_cast<std::atomic<uint32_t>*>(&queues_[params.cq_off.head]);

  io_uring_rsrc_register table{};
  table.nr = keys;
  table.flags = IORING_RSRC_REGISTER_SPARSE;
  check(syscall(SYS_io_uring_register, ring_.get(), IORING_REGISTER_BUFFERS2, &table, sizeof table) == 0,
        "make a table of fixed buffers");
}

RingDevice::~RingDevice() {
  EXPECT_EQ(pinned_now, 0) << "registrations outlive their device";
  munmap(queues_.data(), queues_.size());
  munmap(request_.data(), request_.size());
}

Result<std::unique_ptr<Pinned>> RingDevice::pin(std::byte* address, size_t length, uint32_t rights) {
  if (!is_accessible(address, length, (rights & kWrite) != 0)) return fail(Status::kAccess, "the memory forbids that");
  std::unique_lock lock(mutex_);
  if (free_keys_.empty()) return fail(Status::kNoMemory, "the device has no key left");
  auto buffer = std::make_unique<Buffer>(*this, free_keys_.back(), address);
  free_keys_.pop_back();
  ++pins;
  ++pinned_now;
  lock.unlock();

  if (!set_buffer(buffer->key, address, length)) {
    if (errno == ENOMEM) return fail_errno("cannot pin %zu bytes", length);
    buffer->copy.assign(address, address + length);
  }
  if (after_pinning) after_pinning();
  return buffer;
}

uint64_t RingDevice::read(const RegistrationCache::Handle& handle, const void* address) {
  const auto& buffer = static_cast<const Buffer&>(*handle);
  uint64_t word = 0;
  if (!buffer.copy.empty()) {
    std::memcpy(&word, &buffer.copy.at(static_cast<const std::byte*>(address) - buffer.start), sizeof word);
    return word;
  }

  const std::lock_guard lock(mutex_);
  io_uring_sqe request{};
  request.opcode = IORING_OP_WRITE_FIXED;
  request.fd = inlet_.get();
  request.addr = reinterpret_cast<uintptr_t>(address);
  request.len = sizeof word;
  request.buf_index = buffer.key;
  std::memcpy(request_.data(), &request, sizeof request);
  ++*submitted_;
  check(syscall(SYS_io_uring_enter, ring_.get(), 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0) == 1, "submit a write");
  ++*consumed_;
  check(::read(outlet_.get(), &word, sizeof word) == sizeof word, "read a word of a registration");
  return word;
}

bool RingDevice::set_buffer(unsigned key, void* address, size_t length) const {
  const iovec buffer{address, length};
  io_uring_rsrc_update2 update{};
  update.offset = key;
  update.data = reinterpret_cast<uintptr_t>(&buffer);
  update.nr = 1;
  return syscall(SYS_io_uring_register, ring_.get(), IORING_REGISTER_BUFFERS_UPDATE, &update, sizeof update) == 1;
}

void RingDevice::give_back(unsigned key) {
  set_buffer(key, nullptr, 0);
  const std::lock_guard lock(mutex_);
  free_keys_.push_back(key);
  --pinned_now;
}

}  // namespace weft::ucs
