// Serves a peer's requests. Nothing in a frame is trusted: every length, key and range is checked here.
#include "uct/base/target.h"

#include "ucs/sys/text.h"
#include "uct/base/atomics.h"
#include "uct/base/endpoint.h"
#include "uct/base/gpu/gpu_target.h"
#include "uct/base/settings.h"

namespace weft::uct {
namespace {

// How many gets of GPU memory may be copied from it at once.
constexpr unsigned kMostReadAhead = 8;

// For frames that hold one header and nothing else.
template <class Header>
Result<Header> only(FrameType type, Bytes frame) {
  if (frame.size() != sizeof(Header)) return malformed(type, frame);
  return ByteReader(frame).read<Header>();
}

Status sent(bool accepted) { return accepted ? Status::kOk : Status::kNoResource; }

}  // namespace

Target::Target(Endpoint& endpoint) : endpoint_(endpoint) {}

Target::~Target() = default;

Status Target::serve(FrameType type, Bytes frame) {
  if (type == FrameType::kRequestData) return take_data(frame);
  if (arriving_.length != 0) return fail(Status::kProtocol, "a request began before the data of the last one ended");

  switch (type) {
    case FrameType::kMessageStart:
      return start_message(WEFT_TRY(only<MessageHeader>(type, frame)));
    case FrameType::kPut: {
      ByteReader reader(frame);
      const auto header = reader.read<RangeHeader>();
      return reader.ok() ? start_put(header, reader.rest()) : malformed(type, frame);
    }
    case FrameType::kGet:
      return start_get(WEFT_TRY(only<RangeHeader>(type, frame)));
    case FrameType::kAtomicPost:
    case FrameType::kAtomicFetch:
      return apply(WEFT_TRY(only<AtomicHeader>(type, frame)), type == FrameType::kAtomicFetch);
    case FrameType::kFlush:
      return answer({Answer::Kind::kValue, {}});
    case FrameType::kDescribeKey:
      return answer({Answer::Kind::kKey, {WEFT_TRY(only<uint64_t>(type, frame)), 0, 0}});
    default:
      return malformed(type, frame);
  }
}

Status Target::start_message(const MessageHeader& header) {
  if (header.id >= WEFT_HANDLER_COUNT || header.length > kLongestMessage) {
    return fail(Status::kProtocol, "a message has id %u and %u bytes; the limits are %d and %zu", header.id,
                header.length, WEFT_HANDLER_COUNT - 1, kLongestMessage);
  }
  arriving_message_ = WEFT_TRY(endpoint_.worker().messages().create({.data = nullptr,
                                                                     .length = header.length,
                                                                     .sender = endpoint_.peer(),
                                                                     .reply = &endpoint_.handle(),
                                                                     .id = header.id}));
  arriving_ = {.key = 0, .address = 0, .length = header.length};
  return on_request_placed(0);
}

Status Target::start_put(const RangeHeader& header, Bytes data) {
  if (data.size() != header.length) WEFT_TRY(check_range(header, WEFT_ACCESS_REMOTE_WRITE));  // before any of it lands
  arriving_ = header;
  return take_data(data);
}

Status Target::take_data(Bytes data) {
  do {
    size_t placed = 0;
    {
      const Room room = WEFT_TRY(request_room(data.size()));
      placed = room.bytes.size();
      ucs::copy_bytes(room.bytes.data(), data.data(), placed);
    }
    WEFT_TRY(on_request_placed(placed));
    data = data.subspan(placed);
  } while (!data.empty());
  return Status::kOk;
}

Result<Target::Room> Target::request_room(size_t length) {
  if (length > arriving_.length) {
    return fail(Status::kProtocol, "%zu bytes came for a request that awaits %" PRIu64, length, arriving_.length);
  }
  if (arriving_message_ != nullptr) return Room{{arriving_message_->bytes() + arriving_.address, length}, std::nullopt};
  RegionReader::Pin region =
      WEFT_TRY(endpoint_.worker().regions().pin(arriving_.key, arriving_.address, length, WEFT_ACCESS_REMOTE_WRITE));
  std::byte* const to = region->at(arriving_.address);
  if (region->gpu() == nullptr || length == 0) [[likely]]
    return Room{{to, length}, std::move(region)};
  GpuTarget* gpu_target = WEFT_TRY(need_gpu_target());
  return Room{WEFT_TRY(gpu_target->room(*region, to, length)), std::nullopt};
}

Result<GpuTarget*> Target::need_gpu_target() {
  if (gpu_target_ == nullptr) gpu_target_.reset(new (std::nothrow) GpuTarget(endpoint_));
  if (gpu_target_ == nullptr) return fail(Status::kNoMemory, "cannot allocate an endpoint's state for GPU memory");
  return gpu_target_.get();
}

Status Target::on_request_placed(size_t length) {
  if (gpu_target_ != nullptr) [[unlikely]]
    WEFT_TRY(gpu_target_->on_placed(length));
  arriving_.address += length;
  arriving_.length -= length;
  if (arriving_.length != 0 || arriving_message_ == nullptr) return Status::kOk;

  StoredMessage& message = *std::exchange(arriving_message_, nullptr);
  message.in_handler = true;
  endpoint_.deliver(message);
  message.in_handler = false;
  if (message.state != Message::State::kKept) endpoint_.worker().messages().destroy(message);
  return Status::kOk;
}

Status Target::check_range(const RangeHeader& range, uint32_t right) {
  return WEFT_TRY(endpoint_.worker().regions().pin(range.key))->range().check(range.address, range.length, right);
}

Status Target::start_get(const RangeHeader& header) {
  if (header.length <= endpoint_.max_bcopy()) return answer({Answer::Kind::kMemory, header});
  WEFT_TRY(check_range(header, WEFT_ACCESS_REMOTE_READ));
  return answer({Answer::Kind::kLongMemory, header});
}

Status Target::apply(const AtomicHeader& header, bool fetch) {
  if (!is_valid_atomic(header.op, header.width)) {
    return fail(Status::kProtocol, "an atomic has operation %u and width %u", header.op, header.width);
  }
  const weft_atomic_t atomic{weft_atomic_op_t(header.op), header.width, header.operand, header.compare};
  uint64_t old_value = 0;
  {
    const RegionReader::Pin region =
        WEFT_TRY(endpoint_.worker().regions().pin(header.key, header.address, header.width, WEFT_ACCESS_REMOTE_ATOMIC));
    std::byte* word = region->at(header.address);
    WEFT_TRY(check_alignment(reinterpret_cast<uintptr_t>(word), header.width, header.address));
    if (region->gpu() != nullptr) return WEFT_TRY(need_gpu_target())->apply(*region, word, atomic, fetch);
    old_value = WEFT_TRY(region->apply(word, atomic));
  }
  return fetch ? answer_with(old_value, header.width) : Status::kOk;
}

Status Target::answer(Answer answer) {
  if (answers_.empty()) {
    if (const Status status = send(answer); status != Status::kNoResource) return status;
  }
  if (answer_count_ == kMostOutstanding) {
    return fail(Status::kProtocol, "more than %" PRIu64 " requests await their answers", kMostOutstanding);
  }
  answers_.push_back(*WEFT_TRY(endpoint_.worker().answer_pool().make(answer)));
  ++answer_count_;
  if (endpoint_.worker().has_gpus()) endpoint_.on_writable();  // it may wait for no link
  update_gate();
  return Status::kOk;
}

// kNoResource if some of it is left, as is all of any GPU memory.
Status Target::send(Answer& answer) {
  Link& link = endpoint_.link();
  RegionReader& regions = endpoint_.worker().regions();
  const RangeHeader& range = answer.range;
  switch (answer.kind) {
    case Answer::Kind::kValue:
      return sent(link.send(FrameType::kAnswer, ucs::bytes_at(&answer.value, range.length), false));
    case Answer::Kind::kMemory: {
      const auto region = WEFT_TRY(regions.pin(range.key, range.address, range.length, WEFT_ACCESS_REMOTE_READ));
      if (region->gpu() != nullptr && range.length != 0) return Status::kNoResource;
      return sent(link.send(FrameType::kAnswer, {region->at(range.address), range.length}, false));
    }
    case Answer::Kind::kLongMemory:
      return send_long_memory(answer.range);
    case Answer::Kind::kKey:
      break;
  }
  std::array<std::byte, WEFT_PACKED_KEY_COMPACT> packed;
  Result<RegionReader::Pin> region = regions.pin(range.key);
  const size_t length = region.ok() ? WEFT_TRY((*region)->pack_key(packed)) : 0;
  return sent(link.send(FrameType::kAnswer, Bytes(packed).first(length), false));
}

Status Target::send_long_memory(RangeHeader& range) {
  for (size_t total = 0; range.length != 0;) {
    if (total >= Endpoint::kBytesPerTurn) {
      endpoint_.on_writable();
      return Status::kNoResource;
    }
    const size_t length = std::min<size_t>(range.length, endpoint_.iface().properties().max_piece);
    const auto region =
        WEFT_TRY(endpoint_.worker().regions().pin(range.key, range.address, length, WEFT_ACCESS_REMOTE_READ));
    if (region->gpu() != nullptr) return Status::kNoResource;
    const size_t taken = endpoint_.link().send_data(FrameType::kAnswerData, {region->at(range.address), length});
    if (taken == 0) return Status::kNoResource;
    range.address += taken;
    range.length -= taken;
    total += taken;
  }
  return Status::kOk;
}

Status Target::send_queued(QueuedAnswer& answer) {
  WEFT_TRY(open_outflow(answer));
  if (answer.outflow == nullptr) return send(answer);
  const FrameType type = answer.kind == Answer::Kind::kMemory ? FrameType::kAnswer : FrameType::kAnswerData;
  return sent(endpoint_.send_staged(*answer.outflow, type));
}

// If the answer is of GPU memory.
Status Target::open_outflow(QueuedAnswer& answer) {
  Worker& worker = endpoint_.worker();
  const RangeHeader& range = answer.range;
  const bool is_memory = answer.kind == Answer::Kind::kMemory || answer.kind == Answer::Kind::kLongMemory;
  if (!worker.has_gpus() || !is_memory || range.length == 0 || answer.outflow != nullptr) return Status::kOk;
  const auto region = WEFT_TRY(worker.regions().pin(range.key, range.address, range.length, WEFT_ACCESS_REMOTE_READ));
  if (region->gpu() == nullptr) return Status::kOk;
  Pieces source;
  source.assign(std::array{weft_iov_t{region->at(range.address), range.length, nullptr}}, {region->gpu(), 1});
  answer.outflow = WEFT_TRY(worker.stager().make_outflow(endpoint_, source, range.length, &*region));
  return Status::kOk;
}

Status Target::read_ahead() {
  unsigned count = 0;
  for (QueuedAnswer& answer : answers_) {
    WEFT_TRY(open_outflow(answer));
    if (answer.outflow == nullptr || ++count > kMostReadAhead) break;
    if (count > 1) WEFT_TRY(answer.outflow->read_ahead());
  }
  return Status::kOk;
}

Status Target::review_credit(uint64_t last_cost) {
  if (endpoint_.received_cost() - last_cost >= granted_)
    return fail(Status::kProtocol, "a message came without credit");
  if (endpoint_.worker().messages().admits_more(*this)) grant_credit();
  return Status::kOk;
}

void Target::grant_credit() {
  const uint64_t window = endpoint_.worker().limits().message_window;
  granted_ = std::max(granted_, endpoint_.received_cost() + window);
  grant_at_ = granted_ - window + window / 4;
  owes_credit_ = !endpoint_.link().send(FrameType::kCredit, ucs::bytes_of(granted_), false);
  update_gate();
}

Status Target::pump() {
  if (owes_credit_) owes_credit_ = !endpoint_.link().send(FrameType::kCredit, ucs::bytes_of(granted_), false);
  Status status = Status::kOk;
  while (!answers_.empty() && (status = send_queued(answers_.front())) == Status::kOk) {
    endpoint_.worker().answer_pool().destroy(answers_.front());
    --answer_count_;
  }
  update_gate();
  return status == Status::kNoResource ? read_ahead() : status;
}

// What the user sends on a reply endpoint are replies too, so there they take turns with the answers.
void Target::update_gate() {
  endpoint_.gate().set(Gate::kOwesAnswers, owes_credit_ || (!answers_.empty() && !endpoint_.is_reply()));
}

void Target::reset() {
  unlink();
  if (gpu_target_ != nullptr) gpu_target_->reset();
  while (!answers_.empty()) endpoint_.worker().answer_pool().destroy(answers_.front());
  answer_count_ = 0;
  if (arriving_message_ != nullptr) endpoint_.worker().messages().destroy(*std::exchange(arriving_message_, nullptr));
}

std::string Target::describe() const {
  std::vector<std::string> parts;
  if (answer_count_ != 0) parts.push_back(ucs::format("%u answers wait for room to send", answer_count_));
  if (arriving_.length != 0)
    parts.push_back(ucs::format("%" PRIu64 " bytes of a request are to come", arriving_.length));
  if (endpoint_.gate().any(Gate::kLanding)) parts.push_back(gpu_target_->describe());
  if (linked()) parts.emplace_back("the peer gets no credit until kept messages are released (WEFT_KEEP_LIMIT)");
  return ucs::join(parts, "; ");
}

}  // namespace weft::uct
