// Copies arriving data to GPUs.
#include "uct/base/gpu/landing.h"

#include "uct/base/gpu/stager.h"
#include "uct/base/worker.h"

namespace weft::uct {
namespace {

// A driver's calls block once a stream holds about a thousand copies. These keep it short of that.
constexpr unsigned kMostCopiesPerBuffer = 32;
constexpr uint64_t kMostDirectTransfers = 32;

constexpr size_t kLongestSpill = 64 << 10;

}  // namespace

// ---- Spills

Result<Spill> Spill::create(Stager& stager, size_t length) {
  Spill spill;
  spill.stager_ = &stager;
  spill.stored_ = WEFT_TRY(
      stager.worker().messages().create({.data = nullptr, .length = length, .sender = 0, .reply = nullptr, .id = 0}));
  stager.count_spilled(ptrdiff_t(length + sizeof(StoredMessage)));
  return spill;
}

Spill::~Spill() {
  if (stored_ == nullptr) return;
  stager_->count_spilled(-ptrdiff_t(stored_->length + sizeof(StoredMessage)));
  stager_->worker().messages().destroy(*stored_);
}

// ---- Landings

Landing::~Landing() {
  if (runs_ != 0) stager_.inflow().cancel(*this);
  errand_.abandon();
  if (old_value_ != nullptr) queues_.words.put(old_value_);
}

Gpu& Landing::gpu() const { return queues_.gpu; }

MutableBytes Landing::room(size_t length) { return stager_.inflow().room(*this, length); }

void Landing::commit(std::byte* to, size_t length, const Region* region) {
  stager_.inflow().commit(*this, to, length, region);
}

void Landing::end_run() { stager_.inflow().end_run(); }

Status Landing::copy(Pieces local, const std::shared_ptr<std::byte>& remote, bool to_remote) {
  GpuQueue& queue = queues_.direct;
  if (!queue.is_idle() && queue.marks_ahead() >= kMostDirectTransfers) return Status::kNoResource;
  mapping_ = remote;
  std::byte* far = remote.get();
  for (const iovec& near : local.rest()) {
    WEFT_TRY(queue.stream().copy(to_remote ? far : near.iov_base, to_remote ? near.iov_base : far, near.iov_len));
    queue.await(errand_);
    far += near.iov_len;
  }
  queue.mark();
  stager_.counters().direct_bytes += local.remaining();
  return Status::kOk;
}

Status Landing::apply(const Region& region, std::byte* word, const weft_atomic_t& atomic) {
  if (old_value_ == nullptr) old_value_ = static_cast<uint64_t*>(WEFT_TRY(queues_.words.get()));
  WEFT_TRY(region.start_gpu_work([&] { return queues_.in.stream().apply(word, atomic, old_value_); }));
  queues_.in.await(errand_);
  return Status::kOk;
}

void Landing::on_run_over(Status status) {
  errand_.failure.capture(status);
  if (--runs_ == 0 && !errand_.linked()) stager_.end(errand_);
}

void Landing::on_end() {
  if (runs_ == 0) on_landed_();
}

// ---- The way in

MutableBytes Inflow::room(Landing& landing, size_t length) {
  offered_ = {};
  const auto find = [&]() -> Result<MutableBytes> {
    WEFT_TRY(landing.status());
    if (spilled_.empty()) {
      if (Result<MutableBytes> room = staging_room(landing, length); room.status() != Status::kNoResource) return room;
    }
    offered_ = WEFT_TRY(Spill::create(stager_, std::min(length, kLongestSpill)));
    return offered_.bytes();
  };
  Result<MutableBytes> room = find();
  if (room.ok()) return *room;
  landing.errand_.failure.capture(room.status());
  return MutableBytes(unwanted_).first(std::min(length, unwanted_.size()));
}

void Inflow::commit(Landing& landing, std::byte* to, size_t length, const Region* region) {
  Spill spill = std::move(offered_);
  if (length == 0 || landing.errand_.failure) return;
  stager_.counters().staged_bytes += length;
  if (!spill) return stage(landing, to, length, region);

  Result<SpilledRun*> made = spills_.make();
  if (!made.ok()) return landing.errand_.failure.capture(made.status());
  SpilledRun& run = **made;
  static_cast<Run&>(run) = {&landing, to, spill.bytes().first(length), Region::keep(region)};
  run.spill = std::move(spill);
  spilled_.push_back(run);
  ++landing.runs_;
}

void Inflow::end_run() {
  if (spilled_.empty()) return issue();
  spilled_.back().is_last = true;
}

void Inflow::on_turn() {
  while (!spilled_.empty()) {
    SpilledRun& run = spilled_.front();
    Result<MutableBytes> room = staging_room(*run.landing, run.bytes.size());
    if (room.status() == Status::kNoResource) return;
    if (room.ok()) {
      std::memcpy(room->data(), run.bytes.data(), room->size());
      stage(*run.landing, run.to, room->size(), run.region.get());
      run.to += room->size();
      run.bytes = run.bytes.subspan(room->size());
      if (!run.bytes.empty()) continue;
    }
    run.landing->on_run_over(room.status());
    if (run.is_last) issue();
    spills_.destroy(run);
  }
}

Result<MutableBytes> Inflow::staging_room(Landing& landing, size_t length) {
  if (queues_ != &landing.queues_ || copies_ >= kMostCopiesPerBuffer) flush();
  if (buffer_ == nullptr) {
    buffer_ = WEFT_TRY(stager_.pool().take(*this, landing.gpu()));
    queues_ = &landing.queues_;
    stager_.keep_polling();  // which flushes
  }
  const MutableBytes room = buffer_->room.subspan(buffer_->used);
  return room.first(std::min(length, room.size()));
}

void Inflow::stage(Landing& landing, std::byte* to, size_t length, const Region* region) {
  if (open_.landing != &landing || open_.to + open_.bytes.size() != to || open_.region.get() != region) {
    issue();
    open_ = {&landing, to, buffer_->room.subspan(buffer_->used, 0), Region::keep(region)};
    ++landing.runs_;
  }
  open_.bytes = {open_.bytes.data(), open_.bytes.size() + length};
  buffer_->used += length;
  if (buffer_->used == buffer_->room.size()) flush();
}

void Inflow::issue() {
  const Run run = std::exchange(open_, {});
  if (run.landing == nullptr) return;
  const auto copy = [&] { return queues_->in.stream().copy(run.to, run.bytes.data(), run.bytes.size()); };
  const Status status = run.region != nullptr ? run.region->start_gpu_work(copy) : copy();
  if (!failed(status)) queues_->in.await(run.landing->errand_);
  run.landing->on_run_over(status);
  ++copies_;
}

void Inflow::flush() {
  if (buffer_ == nullptr) return;
  issue();
  StagingBuffer& buffer = *std::exchange(buffer_, nullptr);
  if (std::exchange(copies_, 0) == 0) return stager_.pool().put(buffer);
  queues_->in.await(buffer.errand);
  queues_->in.mark();
}

void Inflow::cancel(Landing& landing) {
  if (open_.landing == &landing) open_ = {};
  for (SpilledRun& run : spilled_) {
    if (run.landing == &landing) spills_.destroy(run);
  }
}

}  // namespace weft::uct
