// Puts endpoints away, and brings them back.
#include "uct/base/dormancy.h"

#include <algorithm>

#include "uct/base/endpoint.h"
#include "uct/base/settings.h"

namespace weft::uct {
namespace {

using namespace std::chrono_literals;

// The background thread tries again ever less often, until another endpoint wakes.
constexpr Duration kShortestPause = 1ms;
constexpr Duration kLongestPause = 500ms;
constexpr size_t kTriesAtOnce = 4096;

}  // namespace

Status EndpointHandle::wake_slowly() noexcept { return worker_.dormancy().wake(*this); }

Dormancy::Dormancy(Worker& worker)
    : worker_(worker),
      limit_(worker.context().settings().get(kAwakeEndpoints)),
      timer_(worker.event_loop(), Action::bind<&Dormancy::on_timer>(this)) {}

Dormancy::~Dormancy() {
  for (Handles* handles : {&unused_, &flushed_, &unflushed_}) {
    while (!handles->empty()) delete &handles->front();
  }
}

void Dormancy::note_awake(EndpointHandle& handle) {
  if (!handle.iface().properties().has_dormancy) return;
  awake_.push_back(handle);
  if (++awake_count_ <= limit_ || (timer_.active() && pause_ == kShortestPause)) return;
  timer_.start(pause_ = kShortestPause);
}

void Dormancy::note_end(EndpointHandle& handle) { awake_count_ -= handle.linked() ? 1 : 0; }

void Dormancy::on_timer() {
  trim(kTriesAtOnce);
  if (awake_count_ > limit_) timer_.start(pause_ = std::min(2 * pause_, kLongestPause));
}

void Dormancy::trim(size_t tries) {
  if (worker_.is_progressing()) return;
  for (tries = std::min(tries, awake_count_); tries != 0 && awake_count_ > limit_; --tries) {
    if (!put_away(awake_.front())) awake_.push_back(awake_.front());
  }
}

bool Dormancy::put_away(EndpointHandle& handle) {
  Endpoint& endpoint = *handle.endpoint_;
  if (!endpoint.is_at_rest()) return false;
  Link& link = endpoint.link();
  if (std::exchange(handle.usage_, link.usage()) != link.usage()) return false;  // it gets another round
  std::array<std::byte, 512> space;
  ByteWriter writer(space);
  ucs::Memo memo(writer);
  handle.iface().write_down(link, memo);
  endpoint.transcribe(memo);
  if (writer.ok()) handle.memo_.reset(new (std::nothrow) std::byte[writer.written().size()]);
  if (handle.memo_ == nullptr) return false;
  std::ranges::copy(writer.written(), handle.memo_.get());

  (handle.is_unused() ? unused_ : (endpoint.is_quiet() ? flushed_ : unflushed_)).push_back(handle);
  --awake_count_;
  delete &endpoint;
  handle.iface().put_away(link, handle);
  return true;
}

Status Dormancy::wake(EndpointHandle& handle) {
  Link* link = nullptr;
  const Status status = ucs::without_exceptions([&] {
    ucs::Memo memo(handle.memo_.get());
    link = WEFT_TRY(handle.iface().bring_back(memo));
    auto endpoint = std::make_unique<Endpoint>(handle, *link);
    endpoint->transcribe(memo);
    static_cast<void>(endpoint.release());
    return Status::kOk;
  });
  if (failed(status)) {
    if (link != nullptr) handle.iface().put_away(*link, handle);
    return status;
  }
  handle.memo_.reset();
  if (!handle.endpoint_->is_quiet()) worker_.note_traffic(*handle.endpoint_);
  note_awake(handle);
  if (is_closed_) handle.endpoint_->abandon();
  return Status::kOk;
}

Status Dormancy::wake_briefly(EndpointHandle& handle) {
  WEFT_TRY(wake(handle));
  awake_.push_front(handle);
  return Status::kOk;
}

Status Dormancy::wake_all(Handles& handles) {
  while (!handles.empty()) WEFT_TRY(wake(handles.front()));
  return Status::kOk;
}

void Dormancy::close() {
  limit_ = SIZE_MAX;
  flushed_.take_all(unflushed_);
  static_cast<void>(wake_all(flushed_));
  is_closed_ = true;
}

}  // namespace weft::uct
