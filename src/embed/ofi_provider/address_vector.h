// An address vector: a table of packed addresses. Nothing is connected until an endpoint first uses an entry.
#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "domain.h"
#include "info.h"

namespace weft::ofi {

class Endpoint;

// Both types of vector hand out indices. Any thread may insert at any threading level, so the table has its own lock.
class AddressVector : public Object<AddressVector, fid_av> {
 public:
  AddressVector(Domain& owner, fi_av_attr& attr, void* context);

  int insert(const void* addresses, size_t count, fi_addr_t* indices, uint64_t flags, int* errors);
  int remove(const fi_addr_t* indices, size_t count);

  [[nodiscard]] std::optional<Address> find(fi_addr_t index);
  // FI_ADDR_NOTAVAIL if the worker is not in the table.
  [[nodiscard]] fi_addr_t index_of(uint64_t worker);

  const Use<Domain> domain;
  std::vector<Endpoint*> endpoints;  // those that are bound to it, under the domain's lock

 private:
  struct Entry {
    Address address;
    uint64_t worker;  // zero once it is removed
  };

  fi_addr_t add(const Entry& entry);
  bool erase(fi_addr_t index);

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::set<fi_addr_t> vacant_;
  std::unordered_multimap<uint64_t, fi_addr_t> by_worker_;
};

}  // namespace weft::ofi
