// One Weft endpoint to one peer, with the operations that wait to hear from that peer.
#include "lane.h"

#include <thread>

#include "endpoint.h"

namespace weft::ofi {
namespace {

// Nobody tells us when a peer closes a region, so the cache starts afresh when it is full.
constexpr size_t kMostKeys = 1024;

}  // namespace

Lane* Lane::of(weft_endpoint_t* connection) {
  weft_endpoint_attr_t attr = {.size = sizeof attr};
  weft_endpoint_query(connection, &attr);
  return static_cast<Lane*>(attr.user_data);
}

void Lane::connect(const Address& address) {
  const weft_endpoint_params_t params = {
      .size = sizeof params, .user_data = this, .flags = kind_ == kMessages ? uint64_t{WEFT_CONNECT_ANYWAY} : 0};
  const weft_status_t status = weft_connect(owner_.worker(), address.data(), address.size(), &params, &connection);
  if (status != WEFT_OK) {
    connection = nullptr;
    if (!std::exchange(has_told_user_, true)) tell_user("cannot connect to a peer", weft_last_error());
    require_ok(status);
  }
  weft_endpoint_attr_t attr = {.size = sizeof attr};
  weft_endpoint_query(connection, &attr);
  max_tag_short = attr.max_tag_short;
  max_short = attr.max_short;
  log_info(attr.path);
}

void Lane::disconnect() {
  await_injected(std::chrono::steady_clock::now() + kTimeForInjected);
  has_told_user_ = false;
  // The caller may take its buffers back, so what is under way must stop now. Completed sends still arrive.
  close(under_way == 0 ? 0 : WEFT_CLOSE_FORCE, FI_ECANCELED, "the peer's address was removed");
}

void Lane::on_failure(weft_status_t status, const char* message) {
  const bool is_grave = status == WEFT_ERR_PEER_LOST || status == WEFT_ERR_PROTOCOL || status == WEFT_ERR_UNREACHABLE;
  if (is_grave && !std::exchange(has_told_user_, true)) {
    tell_user(status == WEFT_ERR_UNREACHABLE ? "cannot connect to a peer" : "lost a peer", message);
  }
  log_info(message);
  if (kind_ == kMemory) close(WEFT_CLOSE_FORCE, code_of(status), message);
}

void Lane::close(unsigned flags, int code, const char* message) {
  if (connection == nullptr) return;
  for (OperationList* list : {&flushing_, &unflushed_, &unanswered}) {
    while (!list->empty()) owner_.fail(list->front(), code, message);
  }
  release_keys();
  lacks_gpus = false;
  ++closes;
  weft_endpoint_close(std::exchange(connection, nullptr), flags, nullptr);
}

// ---- Completion at the target

void Lane::on_sent(weft_completion_t* completion, weft_status_t status) {
  Operation& operation = Operation::of(completion);
  Lane& lane = *operation.lane;
  const bool is_over = status != WEFT_OK || (operation.flags & FI_DELIVERY_COMPLETE) == 0;
  if (is_over) return lane.owner_.end(operation, status);
  if (lane.was_closed_under(operation))
    return lane.owner_.fail(operation, FI_ECANCELED, "the way to the peer was closed");
  lane.unflushed_.push_back(operation);
  if (!std::exchange(lane.wants_flush_, true)) lane.owner_.flush_soon(lane);
}

bool Lane::flush() {
  if (is_flushing_) return true;
  wants_flush_ = false;
  if (unflushed_.empty()) return false;
  while (!unflushed_.empty()) flushing_.push_back(unflushed_.front());
  is_flushing_ = true;
  const weft_status_t status = weft_endpoint_flush(connection, 0, this);
  if (status != WEFT_IN_PROGRESS) on_flushed(this, status);
  return false;
}

void Lane::on_flushed(weft_completion_t* completion, weft_status_t status) {
  Lane& lane = *static_cast<Lane*>(completion);
  lane.is_flushing_ = false;
  while (!lane.flushing_.empty()) lane.owner_.end(lane.flushing_.front(), status);
}

// ---- Injected messages

void Lane::note_injected(Operation& operation) {
  ++injected_;
  operation.when_done([](weft_completion_t* completion, weft_status_t status) {
    --Operation::of(completion).lane->injected_;
    on_sent(completion, status);
  });
}

void Lane::await_injected(std::chrono::steady_clock::time_point deadline) {
  while (injected_ != 0 && connection != nullptr) {
    if (owner_.progress() != 0) continue;
    if (std::chrono::steady_clock::now() >= deadline) {
      return tell_user("dropping injected messages",
                       "their receiver has not asked for them, and the way to it is being closed");
    }
    std::this_thread::yield();
  }
}

// ---- Keys

weft_rkey_t* Lane::remote_key(uint64_t key, weft_status_t& status) {
  if (const auto found = keys_.find(key); found != keys_.end()) return found->second;
  if (keys_.size() == kMostKeys) release_keys();
  weft_rkey_t*& slot = keys_[key];
  status = weft_rkey_from_key(connection, key, &slot);
  if (status == WEFT_OK) return slot;
  keys_.erase(key);
  return nullptr;
}

void Lane::release_keys() {
  order_atomic_through(nullptr);
  for (const auto& [number, key] : keys_) weft_rkey_release(key);
  keys_.clear();
}

void Lane::order_atomic_through(const weft_rkey_t* key) {
  if (std::exchange(last_atomic_key_, key) != key) weft_endpoint_fence(connection, 0);
}

}  // namespace weft::ofi
