// The self transport. Frames wait in a ring for the next progress, so a handler never runs inside a send.
#include "uct/self/self.h"

#include "ucs/datastruct/ring.h"
#include "uct/base/endpoint.h"

namespace weft::uct::self {
namespace {

constexpr size_t kRingSize = 128 << 10;
constexpr size_t kMaxFrame = (8 << 10) + kFrameOverhead;
constexpr uint32_t kTagBase = ExpressLane::kTagBase;
constexpr std::atomic<uint64_t> kAlwaysNotify = 1;

static_assert(kMaxFrame <= ucs::RingMemory::max_payload(kRingSize));

class SelfLink final : public Link, public ListNode<> {
 public:
  SelfLink(Worker& worker, ucs::Mapping memory) : worker_(worker), memory_(std::move(memory)) {}

  void join(SelfLink& other) {
    other_ = &other;
    express_ = {ucs::RingWriter(other.ring()), &kAlwaysNotify};
    reader_ = ucs::RingReader(ring());
  }

  std::byte* reserve(size_t length) override {
    std::byte* room = express_.writer.reserve(length);
    full_ = full_ || room == nullptr;
    return room;
  }

  void commit(FrameType type, size_t length, bool /*more*/) override {
    express_.writer.commit(kTagBase + uint32_t(type), length);
    notify();
  }

  void notify() override { worker_.schedule(other_->drain_); }

  void close() override {
    endpoint_ = nullptr;
    worker_.schedule(other_->drain_);
  }

  Status attach(RemoteKey& key) override {
    const std::shared_ptr<const Region> region = worker_.context().regions().find(key.range.key);
    if (region == nullptr || region->may_have_holes() || region->range() != key.range) return Status::kOk;
    key.native = {.life = &region->life(), .alive = Region::kAlive, .keeps = {region}};
    if (region->gpu() != nullptr) {
      key.native.gpu_operations = kZcopyOperations;
    } else if (region->data() != nullptr) {
      key.native.mapped = region->data();
      key.native.operations = kAllOperations;
    }
    return Status::kOk;
  }

  Status transfer(Operation& operation, Iov /*iov*/, RemoteKey& key, uint64_t address) override {
    if (!operation.data.is_all_on_gpu()) return Status::kUnsupported;
    const auto region = std::static_pointer_cast<const Region>(key.native.keeps[0]);
    return endpoint_->initiator().copy_on_gpu(operation, {region, region->at(address)});
  }

  [[nodiscard]] bool is_full() const override { return full_; }
  [[nodiscard]] std::string describe() const override {
    return full_ ? "the ring is full until the next progress" : "";
  }

 private:
  ucs::RingMemory ring() { return {memory_.data(), kRingSize, &consumed_}; }

  void deliver_queued() {
    // Only what was there at the start, as handlers may keep sending.
    for (const uint64_t end = other_->express_.writer.position(); endpoint_ != nullptr && reader_.position() < end;) {
      if (worker_.holds_input()) return worker_.schedule(drain_);
      const ucs::RingReader::Record record = reader_.peek();
      endpoint_->receive(FrameType(record.tag - kTagBase), reader_.payload(record));
      if (!reader_.pop(record)) continue;
      reader_.publish();
      if (std::exchange(other_->full_, false) && other_->endpoint_ != nullptr) other_->endpoint_->on_writable();
    }
    if (other_->endpoint_ != nullptr) return;
    if (endpoint_ == nullptr) {
      delete other_;
      delete this;
    } else if (!reader_.peek()) {
      endpoint_->on_failure(fail(Status::kPeerClosed, "its other end was closed"));
    }
  }

  Worker& worker_;
  ucs::Mapping memory_;  // of the ring that it reads
  std::atomic<uint64_t> consumed_ = 0;
  SelfLink* other_ = nullptr;
  ucs::RingReader reader_;
  bool full_ = false;
  ucs::Callback drain_{Action::bind<&SelfLink::deliver_queued>(this)};
};

class SelfInterface final : public Interface {
 public:
  explicit SelfInterface(Worker& worker)
      : Interface(worker, {.transport = "self",
                           .device = "memory",
                           .max_frame = kMaxFrame,
                           .max_piece = kMaxFrame,
                           .native_allocated = kAllOperations,
                           .native_registered = kAllOperations,
                           .latency = 20e-9,
                           .bandwidth = 20e9}) {}

  ~SelfInterface() override {
    while (!links_.empty()) delete &links_.front();
  }

  void add_paths(PathList& /*paths*/) const override {}  // the worker's id says it all

  [[nodiscard]] GpuPath gpu_path() const override {
    return {true, "copied directly between GPU buffers, and otherwise staged through host memory"};
  }

  Result<Link*> connect(const Address& peer, bool /*insists*/) override {
    if (!worker().identity().is_shown_by(peer)) return fail(Status::kUnreachable, "the peer is another worker");
    std::unique_ptr<SelfLink> near = WEFT_TRY(make_link());
    std::unique_ptr<SelfLink> far = WEFT_TRY(make_link());
    near->join(*far);
    far->join(*near);
    WEFT_TRY(worker().accept(*this, *far, peer.id));
    links_.push_back(*far.release());
    links_.push_back(*near.release());
    return &links_.back();
  }

 private:
  Result<std::unique_ptr<SelfLink>> make_link() {
    return std::make_unique<SelfLink>(worker(),
                                      WEFT_TRY(ucs::Mapping::anonymous(ucs::RingMemory::footprint(kRingSize))));
  }

  List<SelfLink> links_;
};

class SelfDriver final : public Driver {
 public:
  Status open_interfaces(Worker& worker, Interfaces& interfaces) override {
    interfaces.push_back(std::make_unique<SelfInterface>(worker));
    return Status::kOk;
  }
};

}  // namespace

Result<std::unique_ptr<Driver>> open(Context& context) {
  context.add_device({"self", "memory"});
  return std::make_unique<SelfDriver>();
}

}  // namespace weft::uct::self
