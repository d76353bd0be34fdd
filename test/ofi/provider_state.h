// What the demanding provider remembers, and how it takes the place of the real one's functions.
#pragma once

#include <rdma/fi_eq.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

namespace {  // NOLINT(*-anonymous-namespace-in-header,google-build-namespaces): the two builds must share nothing

inline void demand(bool is_met, const char* what) {
  if (is_met) return;
  std::fprintf(stderr, "%s: %s\n", PROVIDER_NAME, what);
  std::abort();
}

struct Region {
  const char* first;
  size_t length;
  uint64_t access;
  fid* endpoint = nullptr;
  bool is_enabled = false;
};

struct State {
  std::mutex mutex;
  std::map<void*, Region> regions;
  std::map<void*, fid*> contexts;  // with the endpoint that has them
  std::map<fid*, std::vector<fi_cq_msg_entry>> held_back;
  std::map<void*, void*> real_tables;  // by our copy
  std::map<void*, void*> copies;       // by the real one
  std::atomic<uint64_t> requests = 0;
  std::atomic<long> sends = 0;
  std::atomic<uint64_t> keys = 0;
  std::atomic<int> event_queues = 0;    // that have been bound
  std::atomic<void*> denied = nullptr;  // the context of a request that is to end with FI_EACCES
  std::atomic<const char*> fault = "";
};

inline State& state() {
  static auto* const only = new State;  // libfabric closes what is left at exit
  return *only;
}

// Points an object at a changed copy of its table of functions.
template <class Table, class Change>
void replace(Table*& table, Change change) {
  const std::lock_guard lock(state().mutex);
  void*& copy = state().copies[table];
  if (copy == nullptr) {
    auto* changed = static_cast<Table*>(std::memcpy(std::calloc(1, table->size + sizeof(Table)), table, table->size));
    change(*changed);
    state().real_tables[copy = changed] = table;
  }
  table = static_cast<Table*>(copy);
}

template <class Table>
const Table& real(Table* copy) {
  const std::lock_guard lock(state().mutex);
  return *static_cast<Table*>(state().real_tables.at(copy));
}

}  // namespace
