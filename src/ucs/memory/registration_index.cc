// The searches of the registration cache.
#include "ucs/memory/registration_index.h"

#include <bit>

namespace weft::ucs {
namespace {

constexpr size_t kHintsPerKey = 4;

}  // namespace

RegistrationIndex::Key* RegistrationIndex::search(const Key& wanted) {
  for (const Shelf& shelf : shelves_) {
    if (shelf.device != wanted.device || (wanted.rights & ~shelf.rights) != 0) continue;
    const auto found = shelf.keys.lower_bound(wanted.range.end);  // of those that reach far enough, it starts first
    if (found != shelf.keys.end() && found->second->serves(wanted)) return hint_for(*found->second) = found->second;
  }
  return nullptr;
}

RegistrationIndex::Key* RegistrationIndex::find_overlapping(AddressRange range) const {
  for (const Shelf& shelf : shelves_) {
    const auto found = shelf.keys.upper_bound(range.begin);
    if (found != shelf.keys.end() && found->second->range.overlaps(range)) return found->second;
  }
  return nullptr;
}

RegistrationIndex::Key* RegistrationIndex::find_within(const Key& key) const {
  for (const Shelf& shelf : shelves_) {
    if (!shelf.is_for(key)) continue;
    auto found = shelf.keys.upper_bound(key.range.end);  // of those that end soon enough, the one before starts last
    if (found != shelf.keys.begin() && key.range.contains((--found)->second->range)) return found->second;
  }
  return nullptr;
}

void RegistrationIndex::insert(Key& key) {
  if (hints_.size() <= kHintsPerKey * size_) {
    hints_ = std::vector<Key*>(std::bit_ceil(kHintsPerKey * (size_ + 1)));
    hint_shift_ = 64 - std::countr_zero(hints_.size());
  }
  auto shelf = std::ranges::find_if(shelves_, [&](const Shelf& candidate) { return candidate.is_for(key); });
  if (shelf == shelves_.end()) shelf = shelves_.insert(shelf, {key.device, key.rights, {}});
  shelf->keys.emplace(key.range.end, &key);
  ++size_;
  bytes_ += key.range.length();
}

void RegistrationIndex::erase(Key& key) {
  if (Key*& hint = hint_for(key); hint == &key) hint = nullptr;
  std::ranges::find_if(shelves_, [&](const Shelf& shelf) { return shelf.is_for(key); })->keys.erase(key.range.end);
  --size_;
  bytes_ -= key.range.length();
}

}  // namespace weft::ucs
