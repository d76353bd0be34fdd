// Keeps a peer's frames in order around its writes to GPU memory.
#include "uct/base/gpu/gpu_target.h"

#include "ucs/sys/text.h"
#include "uct/base/endpoint.h"

namespace weft::uct {

GpuTarget::GpuTarget(Endpoint& endpoint) : endpoint_(endpoint), frames_("held frames", endpoint.worker().log()) {}

// ---- Writes

Status GpuTarget::prepare(Gpu& gpu) {
  if (landing_ != nullptr) {
    WEFT_TRY(landing_->status());
    if (&landing_->gpu() == &gpu) return Status::kOk;
    if (landing_->is_busy()) return fail(Status::kAccess, "the key was released in the middle of a put");
  }
  landing_ = WEFT_TRY(endpoint_.worker().stager().make_landing(gpu, Action::bind<&Endpoint::on_writable>(&endpoint_)));
  return Status::kOk;
}

Result<MutableBytes> GpuTarget::room(const Region& region, std::byte* to, size_t length) {
  WEFT_TRY(prepare(*region.gpu()));
  region_ = Region::keep(&region);
  to_ = to;
  return landing_->room(length);
}

Status GpuTarget::on_placed(size_t length) {
  if (region_ == nullptr) return Status::kOk;
  landing_->commit(to_, length, std::exchange(region_, nullptr).get());
  if (landing_->is_busy()) endpoint_.gate().set(Gate::kLanding);
  return landing_->status();
}

Status GpuTarget::apply(const Region& region, std::byte* word, const weft_atomic_t& atomic, bool fetch) {
  WEFT_TRY(prepare(*region.gpu()));
  WEFT_TRY(landing_->apply(region, word, atomic));
  atomic_ = fetch ? atomic.width : 0;
  endpoint_.gate().set(Gate::kLanding);
  return Status::kOk;
}

// ---- What comes behind them

bool GpuTarget::must_hold(FrameType type, Bytes frame) const {
  return (holds_frames() && !is_replaying_) || !may_pass(type, frame);
}

// Another put to the same GPU keeps its place in the stream. Data belongs to a frame that has passed.
bool GpuTarget::may_pass(FrameType type, Bytes frame) const {
  if (is_data(type) || type == FrameType::kAnswer || type == FrameType::kCredit) return true;
  if (type != FrameType::kPut || atomic_) return false;
  Result<RegionReader::Pin> region = endpoint_.worker().regions().pin(ByteReader(frame).read<RangeHeader>().key);
  return region.ok() && (*region)->gpu() == &landing_->gpu();
}

Status GpuTarget::hold(FrameType type, Bytes frame) {
  Spill spill = WEFT_TRY(Spill::create(endpoint_.worker().stager(), frame.size()));
  ucs::copy_bytes(spill.bytes().data(), frame.data(), frame.size());
  HeldFrame& held = *WEFT_TRY(frames_.make());
  held.type = type;
  held.spill = std::move(spill);
  held_.push_back(held);
  return Status::kOk;
}

bool GpuTarget::hold_failure(Status status) {
  if (!endpoint_.gate().any(Gate::kLanding) && !holds_frames()) return false;
  failure_.capture(status);
  return true;
}

Status GpuTarget::resume() {
  while (landing_ != nullptr && !endpoint_.is_deaf()) {
    WEFT_TRY(landing_->status());
    const bool is_busy = landing_->is_busy();
    endpoint_.gate().set(Gate::kLanding, is_busy);
    if (!is_busy && atomic_) {
      const uint32_t width = *std::exchange(atomic_, std::nullopt);
      if (width != 0) WEFT_TRY(endpoint_.target().answer_with(landing_->old_value(), width));
    }
    if (!holds_frames()) {
      if (!is_busy && failure_) endpoint_.on_failure(std::exchange(failure_, {}).raise());
      break;
    }
    if (is_busy && !may_pass(held_.front().type, held_.front().spill.bytes())) break;
    replay_one();
  }
  return Status::kOk;
}

// A handler may close the endpoint, which resets this.
void GpuTarget::replay_one() {
  const FrameType type = held_.front().type;
  const Spill frame = std::move(held_.front().spill);
  frames_.destroy(held_.front());
  is_replaying_ = true;
  endpoint_.receive(type, frame.bytes());
  is_replaying_ = false;
}

void GpuTarget::reset() {
  landing_.reset();
  while (!held_.empty()) frames_.destroy(held_.front());
  endpoint_.gate().clear(Gate::kLanding);
}

std::string GpuTarget::describe() const {
  return ucs::format("%zu of the peer's frames wait for its %s to reach GPU memory", held_.count(),
                     atomic_ ? "atomic" : "put");
}

}  // namespace weft::uct
