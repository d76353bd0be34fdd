// The searches of the registration cache.
#include "ucs/memory/registration_index.h"

namespace weft::ucs {
namespace {

constexpr size_t kBucketsPerKey = 4;

}  // namespace

RegistrationIndex::Key* RegistrationIndex::search(const Key& wanted) {
  for (const Shelf& shelf : shelves_) {
    if (shelf.device != wanted.device || (wanted.rights & ~shelf.rights) != 0) continue;
    const auto found = shelf.keys.lower_bound(wanted.range.end);  // of those that reach far enough, it starts first
    if (found == shelf.keys.end() || !found->second->serves(wanted)) continue;
    Key& key = *found->second;
    remove_from_bucket(key);
    key.hash = hash_of(wanted);
    add_to_bucket(key);
    return &key;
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
    if (found == shelf.keys.begin()) continue;
    --found;
    if (key.range.contains(found->second->range)) return found->second;
  }
  return nullptr;
}

void RegistrationIndex::insert(Key& key) {
  if (buckets_.size() < kBucketsPerKey * size_) {
    const std::vector<Key*> old = std::exchange(buckets_, std::vector<Key*>(2 * buckets_.size()));
    --hash_shift_;
    for (Key* next : old) {
      while (Key* key_to_move = next) {
        next = key_to_move->next_in_bucket;
        add_to_bucket(*key_to_move);
      }
    }
  }
  auto shelf = std::ranges::find_if(shelves_, [&](const Shelf& candidate) { return candidate.is_for(key); });
  if (shelf == shelves_.end()) shelf = shelves_.insert(shelf, {key.device, key.rights, {}});
  shelf->keys.emplace(key.range.end, &key);
  key.hash = hash_of(key);
  add_to_bucket(key);
  ++size_;
  bytes_ += key.range.length();
}

void RegistrationIndex::remove_from_bucket(const Key& key) {
  Key** link = &bucket(key.hash);
  while (*link != &key) link = &(*link)->next_in_bucket;
  *link = key.next_in_bucket;
}

void RegistrationIndex::erase(Key& key) {
  remove_from_bucket(key);
  std::ranges::find_if(shelves_, [&](const Shelf& shelf) { return shelf.is_for(key); })->keys.erase(key.range.end);
  --size_;
  bytes_ -= key.range.length();
}

}  // namespace weft::ucs
