// An address vector: a table of packed addresses.
#include "address_vector.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "endpoint.h"

namespace weft::ofi {
namespace {

// Zero for bytes that are no address.
uint64_t worker_of(const void* address) {
  uint64_t worker = 0;
  if (weft_address_worker_id(address, sizeof(Address), &worker) == WEFT_OK) return worker;
  log_warning(weft_last_error());
  return 0;
}

int insert(fid_av* vector, const void* addresses, size_t count, fi_addr_t* indices, uint64_t flags, void* context) {
  int* errors = (flags & FI_SYNC_ERR) != 0 ? static_cast<int*>(context) : nullptr;
  return guarded([&] { return AddressVector::of(vector).insert(addresses, count, indices, flags, errors); });
}

int remove(fid_av* vector, fi_addr_t* indices, size_t count, uint64_t flags) {
  return flags != 0 ? -FI_EBADFLAGS : guarded([&] { return AddressVector::of(vector).remove(indices, count); });
}

int look_up(fid_av* vector, fi_addr_t index, void* buffer, size_t* length) {
  const std::optional<Address> address = AddressVector::of(vector).find(index);
  if (!address) return -FI_EINVAL;
  std::copy_n(address->begin(), std::min(*length, address->size()), static_cast<std::byte*>(buffer));
  *length = address->size();
  return 0;
}

// The rest of an address is a secret, and stays out of logs.
const char* to_text(fid_av* /*vector*/, const void* address, char* buffer, size_t* length) {
  *length = std::snprintf(buffer, *length, "weft://%016" PRIx64, worker_of(address)) + 1;
  return buffer;
}

fi_ops_av table = {
    .size = sizeof table,
    .insert = insert,
    .insertsvc = kUnsupported,
    .insertsym = kUnsupported,
    .remove = remove,
    .lookup = look_up,
    .straddr = to_text,
    .av_set = kUnsupported,
};

}  // namespace

AddressVector::AddressVector(Domain& owner, fi_av_attr& attr, void* context)
    : Object(FI_CLASS_AV, context), domain(use(owner)) {
  require(attr.name == nullptr, FI_ENOSYS, "an address vector cannot be shared by name");
  require((attr.flags & ~FI_SYMMETRIC) == 0, FI_ENOSYS, "an address vector takes no flag but FI_SYMMETRIC");
  if (attr.type == FI_AV_UNSPEC) attr.type = FI_AV_TABLE;
  ops = &table;
}

int AddressVector::insert(const void* addresses, size_t count, fi_addr_t* indices, uint64_t flags, int* errors) {
  require((flags & ~(FI_MORE | FI_SYNC_ERR)) == 0, FI_EBADFLAGS, "an insertion takes FI_MORE and FI_SYNC_ERR");
  require(addresses != nullptr || count == 0, FI_EINVAL, "the addresses to insert are null");
  const std::lock_guard lock(mutex_);
  int inserted = 0;
  for (size_t position = 0; position < count; ++position) {
    const Address& address = static_cast<const Address*>(addresses)[position];
    const uint64_t worker = worker_of(&address);
    const fi_addr_t index = worker != 0 ? add({address, worker}) : FI_ADDR_NOTAVAIL;
    if (indices != nullptr) indices[position] = index;
    if (errors != nullptr) errors[position] = worker != 0 ? 0 : FI_EINVAL;
    if (worker != 0) ++inserted;
  }
  return inserted;
}

fi_addr_t AddressVector::add(const Entry& entry) {
  const fi_addr_t index = vacant_.empty() ? entries_.size() : vacant_.extract(vacant_.begin()).value();
  if (index == entries_.size()) entries_.emplace_back();
  by_worker_.emplace(entry.worker, index);
  entries_[index] = entry;
  return index;
}

int AddressVector::remove(const fi_addr_t* indices, size_t count) {
  const std::lock_guard lock(domain->mutex);
  int result = 0;
  for (size_t position = 0; position < count; ++position) {
    if (!erase(indices[position])) result = -FI_EINVAL;
    for (Endpoint* endpoint : endpoints) endpoint->forget(indices[position]);
  }
  return result;
}

bool AddressVector::erase(fi_addr_t index) {
  const std::lock_guard lock(mutex_);
  if (index >= entries_.size() || entries_[index].worker == 0) return false;
  vacant_.insert(index);
  const auto [first, last] = by_worker_.equal_range(std::exchange(entries_[index].worker, 0));
  by_worker_.erase(std::find_if(first, last, [&](const auto& pair) { return pair.second == index; }));
  return true;
}

std::optional<Address> AddressVector::find(fi_addr_t index) {
  const std::lock_guard lock(mutex_);
  if (index >= entries_.size() || entries_[index].worker == 0) return std::nullopt;
  return entries_[index].address;
}

fi_addr_t AddressVector::index_of(uint64_t worker) {
  const std::lock_guard lock(mutex_);
  const auto found = by_worker_.find(worker);
  return found != by_worker_.end() ? found->second : FI_ADDR_NOTAVAIL;
}

}  // namespace weft::ofi
