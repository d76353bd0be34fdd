// Rendezvous by get and by put: one side exposes its buffer, and the other moves the data natively.
//
// Whatever goes wrong here, the message goes by copy instead. If the endpoint is at fault, that fails in its turn.
#include "ucp/channel.h"

namespace weft::ucp {
namespace {

// A receive's buffer must be out of the peer's reach once it is over, so its registration cannot be cached, and only
// a long message repays that.
constexpr size_t kShortestPut = 256 << 10;

}  // namespace

// ---- Exposing a buffer. These return the length of the packed key, or zero for none.

bool Channel::is_native(const Transfer& transfer, uint32_t operation) const {
  const uct::Interface& iface = endpoint_.iface();
  if (endpoint_.worker().limits().emulate) return false;
  if (transfer.data.gpu() != nullptr) return iface.gpu_path().may_be_direct;
  return (iface.properties().native_registered & operation) != 0;
}

size_t Channel::expose_for_get(Transfer& transfer, MutableBytes packed) {
  const bool is_by_cma = endpoint_.iface().properties().shared_memory && transfer.data.gpu() == nullptr;
  const bool is_short = transfer.left <= commons_.eager_size || (is_by_cma && transfer.left < commons_.cma_size);
  if (is_short || !is_native(transfer, WEFT_OP_GET_ZCOPY)) return 0;
  return expose(transfer, WEFT_ACCESS_REMOTE_READ, WEFT_MEMORY_CACHED, packed);
}

// Not by cross-memory attach, nor by a GPU: nothing stops their writes once begun, and a receive can be canceled.
size_t Channel::expose_for_put(Transfer& transfer, MutableBytes packed) {
  const uct::Interface::Properties& path = endpoint_.iface().properties();
  const bool can_be_stopped = transfer.data.gpu() != nullptr ? path.is_network : !path.shared_memory;
  if (transfer.left < kShortestPut || !can_be_stopped || !is_native(transfer, WEFT_OP_PUT_ZCOPY)) return 0;
  return expose(transfer, WEFT_ACCESS_LOCAL_WRITE | WEFT_ACCESS_REMOTE_WRITE, 0, packed);
}

size_t Channel::expose(Transfer& transfer, uint32_t access, uint32_t flags, MutableBytes packed) {
  const MutableBytes buffer = transfer.data.front(transfer.left);
  if (buffer.size() != transfer.left) return 0;  // a key stands for one range
  weft_memory_params_t params{};
  params.access = access;
  params.flags = flags;
  params.type = transfer.data.is_on_gpu(0) ? WEFT_MEMORY_TYPE_UNKNOWN : WEFT_MEMORY_TYPE_HOST;
  uct::Context& context = endpoint_.worker().context();
  size_t key_size = 0;
  const Status status = ucs::without_exceptions([&] {
    transfer.exposed = WEFT_TRY(
        context.regions().add(context, buffer.data(), buffer.size(), params, endpoint_.iface().properties().device));
    key_size = WEFT_TRY(transfer.exposed->pack_key(packed));
    return Status::kOk;
  });
  if (failed(status)) context.log().debug("a tagged message goes by copy: %s", ucs::last_error());
  return key_size;
}

bool Channel::has_exposed_buffers() const {
  for (const Transfer& transfer : waiting_) {
    if (transfer.exposed != nullptr) return true;
  }
  return false;
}

// ---- Moving the data

void Channel::move_or_copy(Transfer& transfer, Bytes key) {
  const auto learn_key = [&] {
    transfer.key = WEFT_TRY(endpoint_.worker().create_key(endpoint_));
    WEFT_TRY(transfer.key->learn(key));
    if (!endpoint_.try_attach(*transfer.key)) return Status::kUnsupported;
    const uint32_t operation = transfer.send != nullptr ? WEFT_OP_PUT_ZCOPY : WEFT_OP_GET_ZCOPY;
    const uct::NativeAccess& native = transfer.key->native;
    const uint32_t operations = transfer.data.gpu() != nullptr ? native.gpu_operations : native.operations;
    return (operations & operation) != 0 ? Status::kOk : Status::kUnsupported;
  };
  if (key.empty() || failed(ucs::without_exceptions(learn_key))) {
    copy_instead(transfer);
  } else {
    set_step(transfer, Step::kToMove);
  }
  pump();
}

void Channel::copy_instead(Transfer& transfer) {
  set_step(transfer, transfer.send != nullptr ? Step::kToStart : Step::kToAccept);
}

void Channel::pump_moves() {
  while (!to_move_.empty()) {
    Transfer& transfer = to_move_.front();
    const Status status = ucs::without_exceptions([&] { return start_move(transfer); });
    if (status == Status::kNoResource && !moving_.empty()) return;  // until one of those ends
    if (status == Status::kInProgress) {
      set_step(transfer, Step::kMoving);
    } else {
      after_move(transfer, status);
    }
  }
}

Status Channel::start_move(Transfer& transfer) {
  std::array<weft_iov_t, WEFT_IOV_MAX> pieces;
  size_t count = 0;
  const Pieces data = transfer.data.first(transfer.left);
  for (const iovec& piece : data.rest()) pieces[count++] = {piece.iov_base, piece.iov_len, nullptr};
  const Buffers buffers{{pieces.data(), count}, transfer.left, data.placement()};
  uct::RemoteKey& key = *transfer.key;
  transfer.callback = on_move_completed;
  if (transfer.send == nullptr) return endpoint_.get(WEFT_OP_GET_ZCOPY, buffers, key.range.origin, key, &transfer);
  return endpoint_.put_zcopy(buffers, key.range.origin, key, WEFT_REMOTE_COMPLETE, &transfer);
}

// As any completion, it runs with the lock released.
void Channel::on_move_completed(weft_completion_t* completion, weft_status_t status) {
  auto& transfer = static_cast<Transfer&>(*completion);
  Channel& channel = transfer.channel;
  const Worker::Call call(channel.endpoint_.worker());
  if (channel.endpoint_.has_ended()) return channel.finish(transfer, Status::kCanceled);
  channel.after_move(transfer, Status(status));
  channel.pump();
}

// A sender that has given up may have reused its buffer while the get was reading it.
void Channel::after_move(Transfer& transfer, Status status) {
  ucs::full_fence();  // the data was read before the key's life is
  if (failed(status) || transfer.key->native.is_stale()) return copy_instead(transfer);
  if (transfer.send != nullptr || !endpoint_.iface().properties().gets_outlive_close) {
    return set_step(transfer, Step::kToSayDone);
  }
  transfer.left = 0;  // only the sender can tell, by answering that
  set_step(transfer, Step::kToAccept);
}

}  // namespace weft::ucp
