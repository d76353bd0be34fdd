// All of a worker's work on GPUs. It asks nothing of a driver until an operation meets GPU memory.
//
//   Landing   data on its way to GPU memory ── Inflow ──┐
//   Outflow   data on its way from there ───────────────┴─ StagingPool, GpuQueue
//
// Operations reach these through their Pieces, so no transport knows of them. All calls need the worker's lock.
#pragma once

#include <list>
#include <vector>

#include "uct/base/gpu/landing.h"
#include "uct/base/gpu/outflow.h"
#include "uct/base/gpu/owners.h"

namespace weft::uct {

// A worker's streams on one GPU. With one for each direction, none waits behind another.
struct GpuQueues {
  GpuQueues(Stager& stager, Gpu& of, std::array<std::unique_ptr<GpuStream>, 3> streams);
  std::array<GpuQueue*, 3> all() { return {&in, &out, &direct}; }

  Gpu& gpu;
  PinnedChunks chunks;
  ucs::MemoryPool words;  // for the old values of atomics
  GpuQueue in;
  GpuQueue out;
  GpuQueue direct;
};

class Stager {
 public:
  struct Counters {
    uint64_t staged_bytes = 0;
    uint64_t direct_bytes = 0;
  };

  explicit Stager(Worker& worker);
  ~Stager();

  Result<LandingPtr> make_landing(Gpu& gpu, Action on_landed);
  Result<OutflowPtr> make_outflow(Endpoint& endpoint, const Pieces& source, size_t length,
                                  const Region* region = nullptr);

  // For an endpoint that will send no more, but may last while others wait for buffers.
  void stop_outflows_of(const Endpoint& endpoint);

  // For a short operation, which cannot wait for progress: blocks, and gives a copy that lasts until the next call.
  Result<Bytes> copy_to_host(Gpu& gpu, Bytes data);

  // For its worker. False if nothing would wake a sleeper.
  bool arm();
  void tick();
  [[nodiscard]] std::string describe() const;

  // For its parts.
  void keep_polling();
  void end(Errand& errand);
  void count_spilled(ptrdiff_t bytes);

  [[nodiscard]] Worker& worker() const { return worker_; }
  StagingPool& pool() { return pool_; }
  Inflow& inflow() { return inflow_; }
  Counters& counters() { return counters_; }

 private:
  friend struct RetireLanding;
  friend struct RetireOutflow;

  Result<GpuQueues*> queues_of(Gpu& gpu);
  void poll();
  void run_ended();

  Worker& worker_;
  StagingPool pool_;
  std::list<GpuQueues> queues_;
  size_t spilled_bytes_ = 0;
  Inflow inflow_;
  ucs::ObjectPool<Landing> landings_;
  ucs::ObjectPool<Outflow> outflows_;
  List<Outflow, Outflow> open_outflows_;
  List<Errand, Errand> ended_;
  std::vector<std::byte> short_copy_;
  Counters counters_;
  ucs::Callback poller_{Action::bind<&Stager::poll>(this)};
  ucs::Callback finisher_{Action::bind<&Stager::run_ended>(this)};
};

}  // namespace weft::uct
