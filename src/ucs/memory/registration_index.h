// Finds a cached registration by its device, its rights and its addresses. The owner provides the locking.
//
// Registrations are never merged, so none has pages or rights that nobody asked for. They may overlap, but among those
// of one device with the same rights none contains another. Their order by start is therefore their order by end, and
// an ordered map answers both "which contains this?" and "which overlap this?" in logarithmic time.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "ucs/memory/address_space.h"
#include "ucs/sys/bytes.h"

namespace weft::ucs {

class PinningDevice;

class RegistrationIndex {
 public:
  struct Key {
    PinningDevice* device;
    AddressRange range;
    uint32_t rights;
    uint32_t hash = 0;  // of the start that it was last found by
    Key* next_in_bucket = nullptr;

    [[nodiscard]] bool serves(const Key& wanted) const {
      return device == wanted.device && (wanted.rights & ~rights) == 0 && range.contains(wanted.range);
    }
  };

  // One that serves, or null. `wanted` starts on a page boundary.
  [[nodiscard]] Key* find(const Key& wanted) {
    Key* key = find_at_once(wanted);
    return key != nullptr ? key : search(wanted);
  }

  // The same, but only if it was last found from the same page.
  [[nodiscard]] Key* find_at_once(const Key& wanted) {
    Key* key = bucket(hash_of(wanted));
    while (key != nullptr && !key->serves(wanted)) [[unlikely]] key = key->next_in_bucket;
    return key;
  }

  // One that overlaps the range, or null.
  [[nodiscard]] Key* find_overlapping(AddressRange range) const;

  // One that `key` makes needless, or null. All must be erased before it is inserted, and none may serve it.
  [[nodiscard]] Key* find_within(const Key& key) const;

  void insert(Key& key);
  void erase(Key& key);

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  // The registrations of one device with the same rights, by their ends.
  struct Shelf {
    PinningDevice* device;
    uint32_t rights;
    std::map<uintptr_t, Key*> keys;

    [[nodiscard]] bool is_for(const Key& key) const { return device == key.device && rights == key.rights; }
  };

  static uint32_t hash_of(const Key& key) {
    constexpr uint64_t kGoldenRatioPerPage = kGoldenRatio >> 12;
    return (key.range.begin * kGoldenRatioPerPage) >> 32;
  }
  Key*& bucket(uint32_t hash) { return buckets_[uint64_t{hash} >> hash_shift_]; }
  void add_to_bucket(Key& key) { key.next_in_bucket = std::exchange(bucket(key.hash), &key); }
  void remove_from_bucket(const Key& key);
  Key* search(const Key& wanted);

  // A registration is mostly used from the same page as last time, and a hash table of those spares the search.
  std::vector<Key*> buckets_{nullptr, nullptr};
  int hash_shift_ = 31;
  std::vector<Shelf> shelves_;
  size_t size_ = 0;
  size_t bytes_ = 0;
};

}  // namespace weft::ucs
