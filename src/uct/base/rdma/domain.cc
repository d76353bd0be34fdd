// Registers memory, with only the rights that were asked for.
#include "uct/base/rdma/domain.h"

#include <algorithm>

#include "ucs/sys/random.h"
#include "ucs/sys/text.h"

namespace weft::uct {
namespace {

// The low bits of a tag in a packed key.
constexpr uint32_t kIsLong = 1;
constexpr uint32_t kDoesAtomics = 2;
constexpr uint32_t kMarks = kIsLong | kDoesAtomics;

std::optional<DeviceKey> find_in_part(Bytes key_part, uint32_t device_tag) {
  ByteReader reader(key_part);
  const auto own_address = reader.read<uint64_t>();
  while (reader.ok()) {
    const auto tag = reader.read<uint32_t>();
    const bool is_long = (tag & kIsLong) != 0;
    const uint64_t key = is_long ? reader.read<uint64_t>() : reader.read<uint32_t>();
    const uint64_t address = is_long ? reader.read<uint64_t>() : own_address;
    if (reader.ok() && (tag & ~kMarks) == device_tag) return DeviceKey{key, address, (tag & kDoesAtomics) != 0};
  }
  return std::nullopt;
}

}  // namespace

std::optional<DeviceKey> DeviceKey::find(Parts parts, TransportCode code, uint32_t device_tag) {
  while (const std::optional<Bytes> part = parts.next(code)) {
    if (const std::optional<DeviceKey> found = find_in_part(*part, device_tag)) return found;
  }
  return std::nullopt;
}

// One region's registrations, each in the place of its device.
class RdmaDomain::Pins final : public Registration, public ListNode<> {
 public:
  Pins(RdmaDomain& domain, const Region& region)
      : domain_(domain),
        bytes_(region.data(), region.range().length),
        memory_(region.memory()),
        rights_(region.range().access & ~uint32_t{WEFT_ACCESS_REMOTE_ATOMIC}),
        is_cached_((region.range().flags & WEFT_MEMORY_CACHED) != 0),
        sole_device_(region.sole_device()) {}

  ~Pins() override {
    const std::shared_lock devices(domain_.devices_mutex_);
    pins_ = {};
    const std::lock_guard lock(domain_.mutex_);
    unlink();
  }

  Status give_atomics_to(Loopback& loopback) {
    atomics_device_ = WEFT_TRY(loopback.open());
    loopback_ = &loopback;
    if (atomics_device_->tag_ == 0) loopback_pin_ = WEFT_TRY(pin(*atomics_device_));
    return Status::kOk;
  }

  Status add(RdmaDevice& device) {
    if (!sole_device_.empty() && !is_device(ucs::to_lower(device.name()), sole_device_)) return Status::kOk;
    if (memory_.gpu == nullptr) {
      pins_[device.place_] = WEFT_TRY(pin(device));
    } else if (GpuPinner* pinner = device.gpu_pinner(); pinner != nullptr && memory_.is_fixed) {
      auto pinned = pinner->pin_gpu(memory_, bytes_, rights_, is_cached_);
      if (!pinned.ok()) return domain_.note_refusal(pinned.status());
      pins_[device.place_].own = std::move(*pinned);
    }
    return Status::kOk;
  }

  void remove(const RdmaDevice& device) { pins_[device.place_] = {}; }

  [[nodiscard]] std::optional<uintptr_t> local_key(const RdmaDevice& device, const weft_iov_t& piece,
                                                   uint32_t rights) const {
    const Range own{.origin = reinterpret_cast<uintptr_t>(bytes_.data()), .length = bytes_.size()};
    const DeviceMemory* memory = device.tag_ != 0 ? pins_[device.place_].memory() : nullptr;
    const bool will_do = memory != nullptr && (rights_ & rights) == rights &&
                         own.covers(reinterpret_cast<uintptr_t>(piece.buffer), piece.length);
    return will_do ? std::optional(memory->local_key) : std::nullopt;
  }

  bool add_key_parts(EnvelopeWriter& key) const override {
    const std::shared_lock lock(domain_.devices_mutex_);
    for (size_t place = 0; place < kMostDevices;) {
      std::array<std::byte, EnvelopeWriter::kLongestPart> space;
      ByteWriter part(space);
      part.write(uint64_t{reinterpret_cast<uintptr_t>(bytes_.data())});
      const size_t first = place;
      while (place < kMostDevices && add_entry(place, part, key)) ++place;
      if (place == first || !key.add_part(domain_.code(), part.written())) return false;
    }
    return true;
  }

  [[nodiscard]] bool does_atomics() const override { return loopback_ != nullptr; }
  [[nodiscard]] bool does_atomics_on(const RdmaDevice& device) const {
    return does_atomics() && atomics_device_->name() == device.name();
  }

  Result<uint64_t> apply(std::byte* word, const weft_atomic_t& atomic) override {
    const DeviceMemory& memory =
        *(atomics_device_->tag_ != 0 ? pins_[atomics_device_->place_] : loopback_pin_).memory();
    return loopback_->apply(atomic, memory.remote_address(word), memory.remote_key);
  }

 private:
  struct Pin {
    [[nodiscard]] const DeviceMemory* memory() const {
      return own || cached ? &DeviceMemory::of(own ? *own : *cached) : nullptr;
    }

    std::shared_ptr<const ucs::Pinned> own;  // at most one of these two
    ucs::RegistrationCache::Handle cached;
  };

  // False if the part would then be too long for the key.
  bool add_entry(size_t place, ByteWriter& part, const EnvelopeWriter& key) const {
    const DeviceMemory* memory = pins_[place].memory();
    if (memory == nullptr) return true;
    const RdmaDevice& device = *domain_.devices_[place];
    const uint32_t tag = device.tag_ | (does_atomics_on(device) ? kDoesAtomics : 0);
    const auto add = [&](uint32_t marks, const auto& rest) {
      if (!key.has_room_for_part(part.written().size() + sizeof tag + sizeof rest)) return false;
      part.write(tag | marks);
      part.write(rest);
      return true;
    };
    if (memory->remote_key <= UINT32_MAX && memory->origin == 0) return add(0, uint32_t(memory->remote_key));
    return add(kIsLong, std::array{memory->remote_key, memory->remote_address(bytes_.data())});
  }

  Result<Pin> pin(RdmaDevice& device) const {
    ucs::RegistrationCache& cache = domain_.context_.cache();
    const uint32_t rights = rights_ | (does_atomics_on(device) ? uint32_t{WEFT_ACCESS_REMOTE_ATOMIC} : 0);
    if (is_cached_) return Pin{nullptr, WEFT_TRY(cache.acquire(device, bytes_.data(), bytes_.size(), rights))};
    return Pin{WEFT_TRY(cache.pin_uncached(device, bytes_.data(), bytes_.size(), rights)), {}};
  }

  RdmaDomain& domain_;
  const MutableBytes bytes_;
  const MemoryInfo memory_;
  const uint32_t rights_;
  const bool is_cached_;
  const std::string_view sole_device_;
  std::array<Pin, kMostDevices> pins_;

  Loopback* loopback_ = nullptr;
  RdmaDevice* atomics_device_ = nullptr;
  Pin loopback_pin_;  // if that device has no place
};

RdmaDomain::RdmaDomain(Context& context, TransportCode code, const char* transport)
    : MemoryDomain(code), context_(context), is_insisted_on_(context.selection().insists_on(transport)) {}

// ---- Devices

Status RdmaDomain::add_device(RdmaDevice& device) {
  const uint32_t tag = WEFT_TRY(ucs::random_value<uint32_t>());
  const std::lock_guard lock(devices_mutex_);
  const size_t place = std::ranges::find(devices_, nullptr) - devices_.begin();
  if (device.tag_ != 0 || place == kMostDevices) return Status::kOk;
  devices_[place] = &device;
  device.place_ = place;
  device.tag_ = std::max(tag, kMarks + 1) & ~kMarks;
  for (Pins& pins : registrations_) {
    if (const Status status = pins.add(device); failed(status)) static_cast<void>(go_without(status));
  }
  return Status::kOk;
}

void RdmaDomain::remove_device(RdmaDevice& device) {
  if (device.tag_ != 0) {
    const std::lock_guard lock(devices_mutex_);
    for (Pins& pins : registrations_) pins.remove(device);
    devices_[device.place_] = nullptr;
  }
  context_.cache().forget(device);
}

// ---- Memory

auto RdmaDomain::register_region(const Region& region, const weft_memory_params_t& params)
    -> Result<std::unique_ptr<Registration>> {
  Loopback* loopback = WEFT_TRY(find_loopback(region, params.atomics_device));
  if (region.is_unpinned() || region.range().length == 0) return Status::kUnsupported;
  auto pins = std::make_unique<Pins>(*this, region);
  if (loopback != nullptr) WEFT_TRY(pins->give_atomics_to(*loopback));

  const std::shared_lock devices(devices_mutex_);
  {
    const std::lock_guard lock(mutex_);
    registrations_.push_back(*pins);
  }
  for (RdmaDevice* device : devices_) {
    const Status status = device != nullptr ? pins->add(*device) : Status::kOk;
    if (failed(status) && (pins->does_atomics_on(*device) || go_without(status) != Status::kUnsupported)) return status;
  }
  return pins;
}

// Null if none is named, or the name is not one of these.
Result<Loopback*> RdmaDomain::find_loopback(const Region& region, const char* name) const {
  const auto found = std::ranges::find_if(loopbacks_, [&](const std::unique_ptr<Loopback>& loopback) {
    return name != nullptr && is_device(ucs::to_lower(name), loopback->name());
  });
  if (found == loopbacks_.end()) return static_cast<Loopback*>(nullptr);
  const Range& range = region.range();
  if (range.misalignment != 0 || range.length % 8 != 0 || range.length == 0 || region.may_have_holes() ||
      (range.access & WEFT_ACCESS_REMOTE_ATOMIC) == 0) {
    return fail(Status::kInvalid,
                "a range with an atomics_device must be pinned, allow atomics, and start and end on multiples of 8");
  }
  return found->get();
}

std::optional<uintptr_t> RdmaDomain::named_key(const RdmaDevice& device, const weft_iov_t& piece,
                                               uint32_t rights) const {
  const Registration* named =
      piece.memory != nullptr ? static_cast<Region*>(piece.memory)->registration(code()) : nullptr;
  return named != nullptr ? static_cast<const Pins*>(named)->local_key(device, piece, rights) : std::nullopt;
}

Result<uintptr_t> RdmaDomain::local_key(RdmaDevice& device, const weft_iov_t& piece, bool for_writing,
                                        ucs::RegistrationCache::Handle& handle) {
  const uint32_t rights = for_writing ? WEFT_ACCESS_LOCAL_WRITE : WEFT_ACCESS_LOCAL_READ;
  if (const auto key = named_key(device, piece, rights)) return *key;
  Result<ucs::RegistrationCache::Handle> cached =
      context_.cache().acquire(device, piece.buffer, piece.length, rights | WEFT_ACCESS_LOCAL_READ);
  if (!cached.ok()) return cached.status();
  handle = std::move(*cached);
  return DeviceMemory::of(*handle).local_key;
}

Result<uintptr_t> RdmaDomain::local_gpu_key(RdmaDevice& device, const weft_iov_t& piece, bool for_writing,
                                            std::shared_ptr<const ucs::Pinned>& keep) {
  if (const auto key = named_key(device, piece, for_writing ? WEFT_ACCESS_LOCAL_WRITE : WEFT_ACCESS_LOCAL_READ))
    return *key;
  Result<MemoryInfo> memory = context_.gpus().locate(piece.buffer, piece.length);
  if (!memory.ok() || !memory->is_fixed) return Status::kUnsupported;
  auto pinned = device.gpu_pinner()->pin_gpu(*memory, {}, WEFT_ACCESS_LOCAL_READ | WEFT_ACCESS_LOCAL_WRITE, true);
  if (!pinned.ok()) return note_refusal(pinned.status());
  keep = std::move(*pinned);
  return DeviceMemory::of(*keep).local_key;
}

// ---- Refusals

// Some memory can never be pinned, such as another device's, and emulation is the right way for it. A shortage is an
// error for whoever has asked for the transport by name.
Status RdmaDomain::go_without(Status refusal) {
  return refusal == Status::kNoMemory && is_insisted_on_ ? refusal : note_refusal(refusal);
}

Status RdmaDomain::note_refusal(Status refusal) {
  const std::lock_guard lock(mutex_);
  first_refusal_.capture(refusal);
  warn_if_due();
  return Status::kUnsupported;
}

void RdmaDomain::note_use() {
  const std::lock_guard lock(mutex_);
  is_in_use_ = true;
  warn_if_due();
}

void RdmaDomain::warn_if_due() {
  if (!is_in_use_ || !first_refusal_ || std::exchange(has_warned_, true)) return;
  context_.log().warn("some puts and gets go as messages, which is slower: %s", first_refusal_.message());
}

}  // namespace weft::uct
