// Makes the real device worse, or counts what it is asked. It stands between the library and libibverbs.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

namespace weft::test {

struct DeviceFaults {
  // Registrations are numbered from 1. These fail, with `error`.
  std::atomic<int> first_refused = 0;
  std::atomic<int> last_refused = -1;
  std::atomic<int> error = 0;
  std::size_t longest_registration = SIZE_MAX;  // longer ones fail with ENOMEM

  // Set these before there is a context.
  bool no_shared_queue = false;
  bool no_inline = false;
  bool one_piece = false;
  bool no_atomics = false;
  std::uint32_t longest_message = 0;
  int longest_completion_queue = 0;
  bool no_device = false;
  int copies_of_device = 0;         // the list has the first device that often, and no other
  std::vector<ibv_gid_entry> gids;  // in place of a RoCE port's table
  bool is_iwarp = false;
  bool no_fork_safety = false;
  bool has_staged_events = false;  // those of raise_event, in place of the device's own

  // With any partition, the port claims to be InfiniBand. Whatever the route, its packets then go to itself.
  std::vector<std::uint16_t> partitions;
  std::uint16_t lid = 17;  // and the GUID
  bool needs_global_route = false;
  std::atomic<int> partition_index = -1;  // of the latest queue pair

  std::function<void(const ibv_ah_attr&)> on_route;
  std::function<void(const ibv_qp_attr&)> on_timeout;  // when a queue pair is told how long to wait, and how often

  // After `good_calls` more, every call of this function fails with EIO.
  std::atomic<const char*> refused_call = nullptr;
  std::atomic<int> good_calls = 0;

  std::atomic<bool> holds_completions = false;
  std::atomic<ibv_wc_status> next_status = IBV_WC_SUCCESS;  // of a read or an atomic
  std::atomic<ibv_wc_status> next_receive_status = IBV_WC_SUCCESS;

  // Sees each request just before the device does. Set it while the worker is idle.
  std::function<void(ibv_qp*, const ibv_send_wr&)> on_request;
  std::mutex watching;
  void stop_watching() {
    const std::lock_guard lock(watching);
    on_request = nullptr;
  }

  std::atomic<int> registrations = 0;  // attempts
  std::atomic<int> registered = 0;     // now
  std::atomic<int> queue_pairs = 0;    // now
  std::atomic<int> doorbells = 0;
  std::atomic<int> requests = 0;
  std::atomic<int> signalled = 0;
  std::atomic<int> inlined = 0;
  std::atomic<int> longest_chain = 0;
  std::atomic<std::size_t> longest_request = 0;
};

// Of this process.
DeviceFaults& faults();

// On port 1 of every device.
void raise_event(ibv_event_type type);

}  // namespace weft::test
