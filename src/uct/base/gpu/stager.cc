// Opens a worker's streams, and polls them while they have work.
#include "uct/base/gpu/stager.h"

#include "ucs/sys/text.h"
#include "uct/base/worker.h"

namespace weft::uct {

void RetireLanding::operator()(Landing* landing) const { landing->stager_.landings_.destroy(*landing); }

void RetireOutflow::operator()(Outflow* outflow) const { outflow->stager_.outflows_.destroy(*outflow); }

GpuQueues::GpuQueues(Stager& stager, Gpu& of, std::array<std::unique_ptr<GpuStream>, 3> streams)
    : gpu(of),
      words({.name = "GPU atomics", .element_size = sizeof(uint64_t)}, stager.worker().log(), chunks),
      in(stager, std::move(streams[0])),
      out(stager, std::move(streams[1])),
      direct(stager, std::move(streams[2])) {
  chunks.gpu = &gpu;
}

Stager::Stager(Worker& worker)
    : worker_(worker),
      pool_(worker),
      inflow_(*this, worker.log()),
      landings_("GPU landings", worker.log()),
      outflows_("GPU outflows", worker.log()) {}

// Only the errands of buffers on their way back to the pool are left.
Stager::~Stager() {
  inflow_.flush();
  for (GpuQueues& queues : queues_) queues.in.finish();
  run_ended();
}

Result<GpuQueues*> Stager::queues_of(Gpu& gpu) {
  for (GpuQueues& queues : queues_) {
    if (&queues.gpu == &gpu) return &queues;
  }
  const Status status = ucs::without_exceptions([&] {
    std::array<std::unique_ptr<GpuStream>, 3> streams;
    for (std::unique_ptr<GpuStream>& stream : streams) stream = WEFT_TRY(gpu.open_stream());
    queues_.emplace_back(*this, gpu, std::move(streams));
    return Status::kOk;
  });
  WEFT_TRY(status);
  return &queues_.back();
}

Result<LandingPtr> Stager::make_landing(Gpu& gpu, Action on_landed) {
  GpuQueues& queues = *WEFT_TRY(queues_of(gpu));
  return LandingPtr(WEFT_TRY(landings_.make(*this, queues, on_landed)));
}

Result<OutflowPtr> Stager::make_outflow(Endpoint& endpoint, const Pieces& source, size_t length, const Region* region) {
  GpuQueues& queues = *WEFT_TRY(queues_of(*source.gpu()));
  OutflowPtr outflow(WEFT_TRY(outflows_.make(endpoint, queues, source, length, region)));
  open_outflows_.push_back(*outflow);
  return outflow;
}

void Stager::stop_outflows_of(const Endpoint& endpoint) {
  for (Outflow& outflow : open_outflows_) {
    if (&outflow.endpoint() == &endpoint) outflow.stop();
  }
}

Result<Bytes> Stager::copy_to_host(Gpu& gpu, Bytes data) {
  if (short_copy_.size() < data.size()) short_copy_.resize(data.size());
  WEFT_TRY(gpu.copy(short_copy_.data(), data.data(), data.size()));
  counters_.staged_bytes += data.size();
  return Bytes(short_copy_).first(data.size());
}

// ---- Progress

// A sleeper must wake, as it has armed without this work.
void Stager::keep_polling() {
  if (poller_.linked()) return;
  worker_.before_leaving(poller_);
  worker_.schedule(finisher_);
}

void Stager::poll() {
  inflow_.flush();
  for (GpuQueues& queues : queues_) {
    for (GpuQueue* queue : queues.all()) {
      queue->poll();
      if (!queue->is_idle()) worker_.before_leaving(poller_);
    }
  }
}

void Stager::end(Errand& errand) {
  errand.queue = nullptr;
  ended_.push_back(errand);
  worker_.schedule(finisher_);
}

void Stager::run_ended() {
  while (Errand* errand = ended_.pop_front()) errand->on_end();
}

bool Stager::arm() {
  return std::ranges::all_of(queues_, [&](GpuQueues& queues) {
    return std::ranges::all_of(queues.all(), [&](GpuQueue* queue) { return queue->arm(worker_); });
  });
}

// Work that fails signals nobody.
void Stager::tick() {
  if (poller_.linked()) poll();
}

void Stager::count_spilled(ptrdiff_t bytes) {
  spilled_bytes_ += bytes;
  worker_.hold_input(spilled_bytes_ > pool_.buffer_size());
}

std::string Stager::describe() const {
  if (queues_.empty()) return "";
  return ucs::format("  GPU memory: %s; %s%s\n", pool_.describe().c_str(),
                     poller_.linked() ? "copies are under way" : "no copy is under way",
                     worker_.holds_input() ? "; no link is read until more of them have ended" : "");
}

}  // namespace weft::uct
