// Plays a script against a new worker, through the public API.
#include "victim.h"

#include <weft/weft.hpp>

namespace weft::fuzz {
namespace {

constexpr size_t kMostSteps = 256;

enum Handler : unsigned { kRead, kReply, kKeep, kHold, kHandlers };

void read_all(const void* data, size_t length) {
  static_cast<void>(Blob::of(ucs::bytes_at(data, length)));  // for the sanitizer to check
}

// A call and its buffer, which is freed as soon as the call is over, so that any later touch is seen.
struct Request : weft_completion_t, weft_receive_t, weft_pending_t {
  explicit Request(size_t length)
      : weft_completion_t{[](weft_completion_t* self, weft_status_t) { static_cast<Request*>(self)->end(); }},
        weft_receive_t{[](weft_receive_t* self, weft_status_t, const auto*) { static_cast<Request*>(self)->end(); },
                       nullptr},
        weft_pending_t{[](weft_pending_t* self, weft_status_t) { return static_cast<Request*>(self)->end(); }, {}},
        buffer(new std::byte[length]),
        piece{buffer.get(), length, nullptr} {}

  weft_status_t end() {
    require(buffer != nullptr, "a call completes only once");
    buffer.reset();
    return WEFT_OK;
  }

  std::unique_ptr<std::byte[]> buffer;
  weft_iov_t piece;
};

class Victim {
 public:
  Victim(uct::Context& context, Wire& wire) : wire_(wire) {
    check(weft_worker_create(&context, nullptr, &worker_));
    for (unsigned id = 0; id < kHandlers; ++id) check(weft_worker_set_handler(worker_, id, handle, this));
    std::array<std::byte, WEFT_ADDRESS_MAX> address;
    const size_t length = *uct::pack_address(peer_identity(), wire.paths(), address);
    check(weft_connect(worker_, address.data(), length, nullptr, &endpoint_));
    check(weft_rkey_from_key(endpoint_, kWritable, &key_));
  }
  Victim(const Victim&) = delete;
  Victim& operator=(const Victim&) = delete;

  ~Victim() {
    require(weft_worker_destroy(worker_) == WEFT_OK, "a worker can be destroyed");
    for (const Request& request : requests_) require(request.buffer == nullptr, "every call completes");
  }

  void take(const Step& step, ByteReader& script) {
    const auto kind = Step::Kind(step.kind % Step::kKinds);
    if (kind == Step::kFeed || kind == Step::kMeddle) {
      auto& worker = static_cast<uct::Worker&>(*worker_);
      const uct::Worker::Call call(worker);
      if (kind == Step::kMeddle) wire_.meddle(worker, step.options);
      if (kind == Step::kFeed)
        wire_.feed(worker, step.options, script.take(std::min<size_t>(step.length, script.rest().size())));
    } else {
      Request& request = requests_.emplace_back(size_t{step.length} * ((step.options & Step::kLong) != 0 ? 5 : 1));
      const bool one = (step.options & Step::kOne) != 0;
      const bool other = (step.options & Step::kOther) != 0;
      if (call(kind, request, one, other) != WEFT_IN_PROGRESS) request.end();
    }
    weft_worker_progress(worker_);
  }

 private:
  weft_status_t call(Step::Kind kind, Request& request, bool one, bool other) {
    const weft_iov_t* piece = &request.piece;
    const unsigned remotely = one ? WEFT_REMOTE_COMPLETE : 0;
    auto filter = weft_tag_filter_t{};
    filter.mask = other ? UINT64_MAX : 0;
    filter.source = one ? endpoint_ : nullptr;
    switch (kind) {
      case Step::kMessage:
        return weft_am_zcopy(other && held_ != nullptr ? held_ : endpoint_, 0, piece, 1, remotely, &request);
      case Step::kPut:
        return weft_put_zcopy(endpoint_, piece, 1, 0, key_, remotely, &request);
      case Step::kGet:
        return weft_get_zcopy(endpoint_, piece, 1, 0, key_, 0, &request);
      case Step::kGetBcopy: {
        const auto unpack = [](void* to, const void* data, size_t length) { ucs::copy_bytes(to, data, length); };
        return weft_get_bcopy(endpoint_, unpack, piece->buffer, piece->length, 0, key_, 0, &request);
      }
      case Step::kAtomic: {
        const weft_atomic_t add{WEFT_ATOMIC_ADD, uint32_t(piece->length), 1, 0};
        return weft_atomic_fetch(endpoint_, &add, piece->buffer, 0, key_, 0, &request);
      }
      case Step::kFlush:
        return one ? weft_worker_flush(worker_, 0, &request) : weft_endpoint_flush(endpoint_, 0, &request);
      case Step::kFence:
        return weft_worker_fence(worker_, 0);
      case Step::kPend:
        return weft_pending_add(endpoint_, &request) == WEFT_OK ? WEFT_IN_PROGRESS : WEFT_OK;
      case Step::kTagSend: {
        const weft_envelope_t envelope{};
        return weft_tag_send(endpoint_, &envelope, piece, 1, remotely | (other ? WEFT_MATCH_COMPLETE : 0), &request);
      }
      case Step::kTagReceive:
        return weft_tag_receive(worker_, &filter, piece, 1, 0, &request);
      case Step::kTagClaim: {
        weft_tag_info_t info;
        weft_claim_t* claim = nullptr;
        if (weft_tag_probe(worker_, &filter, &info, sizeof info, &claim) != WEFT_OK) return WEFT_OK;
        return weft_tag_receive_claimed(worker_, claim, piece, 1, 0, piece->length != 0 ? &request : nullptr);
      }
      case Step::kTagCancel:
        return weft_tag_cancel(worker_, &requests_[piece->length % requests_.size()]);
      case Step::kReleaseKept:
        for (const weft_message_t* kept : std::exchange(kept_, {})) {
          read_all(kept->data, kept->length);
          check(weft_message_release(kept));
        }
        return held_ != nullptr ? weft_endpoint_release(std::exchange(held_, nullptr)) : WEFT_OK;
      case Step::kDescribe: {
        size_t length = piece->length;
        return weft_worker_describe(worker_, static_cast<char*>(piece->buffer), &length);
      }
      default:
        if (other) weft_rkey_release(std::exchange(key_, nullptr));
        return weft_endpoint_close(std::exchange(endpoint_, nullptr), one ? WEFT_CLOSE_FORCE : 0, &request);
    }
  }

  static void handle(void* arg, const weft_message_t* message) {
    Victim& self = *static_cast<Victim*>(arg);
    require(reinterpret_cast<uintptr_t>(message->data) % 8 == 0, "a message is aligned to 8 bytes");
    read_all(message->data, message->length);
    if (message->id == kReply) weft_am_short(message->reply, kRead, message->data, message->length, 0);
    if (message->id == kKeep) check(weft_message_keep(message, &self.kept_.emplace_back()));
    if (message->id == kHold && self.held_ == nullptr) check(weft_endpoint_hold(self.held_ = message->reply));
  }

  Wire& wire_;
  weft_worker_t* worker_ = nullptr;
  weft_endpoint_t* endpoint_ = nullptr;
  weft_endpoint_t* held_ = nullptr;
  weft_rkey_t* key_ = nullptr;
  std::vector<const weft_message_t*> kept_;
  std::deque<Request> requests_;
};

}  // namespace

// Small limits, so that short inputs reach them.
Home::Home(const uct::Catalog& catalog, std::vector<const char*> settings) {
  settings.insert(settings.end(), {"WEFT_MESSAGE_WINDOW=256", "WEFT_KEEP_LIMIT=1k", "WEFT_MAX_OUTSTANDING=4",
                                   "WEFT_TAG_EAGER_SIZE=4k", "WEFT_TAG_UNEXPECTED_LIMIT=1k"});
  context_ = make_context(catalog, std::move(settings));
  auto params = sized<weft_memory_params_t>();
  params.flags = WEFT_MEMORY_CHOSEN_KEY | WEFT_MEMORY_ZERO_BASED;
  params.key = kWritable;
  weft_memory_t* memory = nullptr;
  check(weft_memory_register(context_.get(), writable_.data(), kRegionSize, &params, &memory));
  params.key = kReadOnly;
  params.access = WEFT_ACCESS_REMOTE_READ;
  check(weft_memory_register(context_.get(), read_only_.data(), kRegionSize, &params, &memory));
}

void Home::play(Wire& wire, Bytes script) {
  {
    Victim victim(*context_, wire);
    ByteReader reader(script);
    for (size_t count = 0; count < kMostSteps && !reader.rest().empty(); ++count)
      victim.take(reader.read<Step>(), reader);
  }
  static const std::vector<std::byte> untouched = zeros(kRegionSize);
  require(std::memcmp(read_only_.data(), untouched.data(), kRegionSize) == 0, "a peer cannot write without the right");
}

}  // namespace weft::fuzz
