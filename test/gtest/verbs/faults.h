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
  std::vector<std::uint16_t> partitions;  // with any, the port claims to be InfiniBand; it can then send nothing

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

}  // namespace weft::test
