// Registers memory, with only the rights that were asked for.
#include "uct/verbs/rc/domain.h"

#include <algorithm>

#include "ucs/sys/text.h"
#include "uct/verbs/common/settings.h"

namespace weft::uct::verbs::rc {
namespace {

// More would not fit in a packed key. Peers that come by a later device get emulation.
constexpr size_t kMostDevices = 16;

// A device lets peers write only where it may write itself.
uint32_t rights_for(uint32_t access, bool does_atomics) {
  uint32_t rights = 0;
  if ((access & WEFT_ACCESS_LOCAL_WRITE) != 0) rights |= IBV_ACCESS_LOCAL_WRITE;
  if ((access & WEFT_ACCESS_REMOTE_READ) != 0) rights |= IBV_ACCESS_REMOTE_READ;
  if ((access & WEFT_ACCESS_REMOTE_WRITE) != 0) rights |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  if (does_atomics) rights |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  return rights;
}

}  // namespace

class Domain::DeviceRegistrations final : public Registration {
 public:
  DeviceRegistrations(const Region& region, Member* atomics) : region_(region), atomics_(atomics) {
    writer_.write(
        KeyHeading{reinterpret_cast<uintptr_t>(region.data()), atomics != nullptr ? atomics->port.device().tag() : 0});
  }

  Status add(Device& device, ucs::RegistrationCache& cache) {
    const Range& range = region_.range();
    Entry entry{&device, rights_for(range.access, does_atomics_on(device)), nullptr, {}};
    if ((range.flags & WEFT_MEMORY_CACHED) != 0) {
      entry.cached = WEFT_TRY(cache.acquire(device, region_.data(), range.length, entry.rights));
    } else {
      entry.own = WEFT_TRY(cache.pin_uncached(device, region_.data(), range.length, entry.rights));
    }
    writer_.write(DeviceKey{device.tag(), entries_.emplace_back(std::move(entry)).region().rkey});
    return Status::kOk;
  }

  [[nodiscard]] std::optional<uint32_t> local_key(const Device& device, const weft_iov_t& piece,
                                                  uint32_t rights) const {
    const Entry* entry = entry_for(device);
    const Range own{.origin = reinterpret_cast<uintptr_t>(region_.data()), .length = region_.range().length};
    if (entry == nullptr || (entry->rights & rights) != rights ||
        !own.covers(reinterpret_cast<uintptr_t>(piece.buffer), piece.length)) {
      return std::nullopt;
    }
    return entry->region().lkey;
  }

  [[nodiscard]] Bytes key_part() const override { return writer_.written(); }
  [[nodiscard]] bool does_atomics() const override { return atomics_ != nullptr; }
  [[nodiscard]] bool does_atomics_on(const Device& device) const {
    return atomics_ != nullptr && &atomics_->port.device() == &device;
  }

  Result<uint64_t> apply(std::byte* word, const weft_atomic_t& atomic) override {
    const uint32_t key = entry_for(atomics_->port.device())->region().rkey;
    return atomics_->loopback.apply({atomic, reinterpret_cast<uintptr_t>(word), key});
  }

 private:
  struct Entry {
    [[nodiscard]] const ibv_mr& region() const { return MemoryRegion::of(own ? *own : *cached); }

    const Device* device;
    uint32_t rights;
    std::unique_ptr<ucs::Pinned> own;  // one of these two
    ucs::RegistrationCache::Handle cached;
  };

  [[nodiscard]] const Entry* entry_for(const Device& device) const {
    const auto found = std::ranges::find(entries_, &device, &Entry::device);
    return found != entries_.end() ? &*found : nullptr;
  }

  const Region& region_;
  Member* atomics_;
  std::vector<Entry> entries_;
  std::array<std::byte, sizeof(KeyHeading) + kMostDevices * sizeof(DeviceKey)> part_{};
  ByteWriter writer_{part_};
};

Domain::Domain(Context& context)
    : MemoryDomain(kCode), context_(context), is_insisted_on_(context.selection().insists_on("rc")) {}

void Domain::add_port(Port& port) {
  members_.emplace_back(port, context_.settings().get(kRcTimeout));
  if (devices_.empty() || devices_.back() != &port.device()) devices_.push_back(&port.device());
}

auto Domain::register_region(const Region& region, const weft_memory_params_t& params)
    -> Result<std::unique_ptr<Registration>> {
  Member* atomics = WEFT_TRY(find_atomics_device(region, params.atomics_device));
  if (region.may_have_holes() || region.range().length == 0) return Status::kUnsupported;
  auto registrations = std::make_unique<DeviceRegistrations>(region, atomics);
  for (Device* device : devices_) {
    const Status status = registrations->add(*device, context_.cache());
    if (!failed(status)) continue;
    if (registrations->does_atomics_on(*device) || go_without(status) != Status::kUnsupported) return status;
  }
  return registrations;
}

// Null if none is named, or the name is not one of these.
auto Domain::find_atomics_device(const Region& region, const char* name) -> Result<Member*> {
  const auto found = std::ranges::find_if(members_, [&](const Member& member) {
    return name != nullptr && is_device(ucs::to_lower(name), member.port.name()) && member.port.device().has_atomics();
  });
  if (found == members_.end()) return static_cast<Member*>(nullptr);
  const Range& range = region.range();
  if (range.misalignment != 0 || range.length % 8 != 0 || range.length == 0 || region.may_have_holes() ||
      (range.access & WEFT_ACCESS_REMOTE_ATOMIC) == 0) {
    return fail(Status::kInvalid,
                "a range with an atomics_device must be pinned, allow atomics, and start and end on multiples of 8");
  }
  WEFT_TRY(found->loopback.open());
  return &*found;
}

Result<uint32_t> Domain::local_key(Device& device, const weft_iov_t& piece, bool for_writing,
                                   ucs::RegistrationCache::Handle& handle) {
  const uint32_t rights = for_writing ? uint32_t{IBV_ACCESS_LOCAL_WRITE} : 0;
  const Registration* named =
      piece.memory != nullptr ? static_cast<Region*>(piece.memory)->registration(kCode) : nullptr;
  if (named != nullptr) {
    if (const auto key = static_cast<const DeviceRegistrations*>(named)->local_key(device, piece, rights)) return *key;
  }
  Result<ucs::RegistrationCache::Handle> cached = context_.cache().acquire(device, piece.buffer, piece.length, rights);
  if (!cached.ok()) return cached.status();
  handle = std::move(*cached);
  return MemoryRegion::of(*handle).lkey;
}

// Some memory can never be pinned, such as another device's, and emulation is the right way for it. A shortage is an
// error for whoever has asked for rc by name.
Status Domain::go_without(Status refusal) {
  if (refusal == Status::kNoMemory && is_insisted_on_) return refusal;
  const std::lock_guard lock(mutex_);
  first_refusal_.capture(refusal);
  warn_if_due();
  return Status::kUnsupported;
}

void Domain::note_use() {
  const std::lock_guard lock(mutex_);
  is_in_use_ = true;
  warn_if_due();
}

void Domain::warn_if_due() {
  if (!is_in_use_ || !first_refusal_ || std::exchange(has_warned_, true)) return;
  context_.log().warn("some puts and gets go as messages, which is slower: %s", first_refusal_.message());
}

}  // namespace weft::uct::verbs::rc
