// Polling, sleeping and the bulk buffers of a worker's shm interface.
#include "uct/shm/interface.h"

#include <algorithm>
#include <functional>

namespace weft::uct::shm {
namespace {

// A ring is polled once its heat, the records that it has brought within a scheduler tick, reaches this.
constexpr int kHeatToPoll = 8;

// Ceasing to poll interrupts other cores, so a ring that was given up for a sleep must earn its place again.
constexpr int kHeatAfterSleep = -256;

// After this many polls, the rings that brought nothing meanwhile go back to the doorbell.
constexpr unsigned kPollsPerReview = 1 << 17;

// Some 64 stores can wait at once. Claiming more lines than that holds the sender up for longer than its copy gains.
constexpr size_t kLongestClaim = 66 * ucs::kCacheLine;  // 4 KiB and its headers

}  // namespace

// One busy peer and nothing else is the case that sets the latency. It needs no stack frame, and nothing after the
// handler.
unsigned ShmInterface::poll() {
  if (only_work_ == nullptr || inbox().doorbell.load(std::memory_order_relaxed) != 0) [[unlikely]]
    return poll_all();
  return only_work_->has_input() ? only_work_->read_ring() : 0;
}

unsigned ShmInterface::poll_all() {
  unsigned events = 0;
  for (ShmLink* link : polled_) {
    if (link->has_input()) events += link->read_ring();
  }
  if (inbox().doorbell.load(std::memory_order_relaxed) != 0) events += answer_doorbell();
  if (!waiting_.empty()) events += resume_waiting();
  if (--polls_to_review_ == 0) [[unlikely]]
    stop_polling(false);
  only_work_ = polled_.size() == 1 && waiting_.empty() ? polled_[0] : nullptr;
  return events;
}

unsigned ShmInterface::answer_doorbell() {
  unsigned events = 0;
  for (uint64_t bits = inbox().doorbell.exchange(0); bits != 0; bits &= bits - 1) {  // pairs with Peer::ring
    for (ShmLink& link : unpolled_[std::countr_zero(bits)]) {
      const unsigned count = link.read_ring();
      events += count;
      if (count == 0) continue;
      // A trickle, such as credit, never adds up.
      if (const Time tick = ucs::coarse_now(); std::exchange(link.heated_at, tick) != tick)
        link.heat = std::min(link.heat, 0);
      link.heat = std::min(link.heat + int(count), kHeatToPoll);
      if (link.heat == kHeatToPoll && polled_.size() < options().hot_peers && link.can_be_polled()) {
        List<ShmLink, Unpolled>::remove(link);
        polled_.push_back(&link);
        link.set_polled(true);
      } else if (link.has_input()) {
        ring_own_bell(link);
      }
    }
  }
  return events;
}

// A writer that saw its ring polled neither fences nor rings. After the heavy fence, its record is either visible here
// or yet to be followed by a look at the bell.
void ShmInterface::stop_polling(bool all) {
  polls_to_review_ = kPollsPerReview;
  auto first_cold = polled_.begin();
  if (!all) {
    first_cold = std::partition(polled_.begin(), polled_.end(), std::mem_fn(&ShmLink::has_moved));
    if (first_cold == polled_.begin() && !polled_.empty() && options().hot_peers > 1)
      ++first_cold;  // one is as cheap as none
  }
  const std::span cold(first_cold, polled_.end());
  if (cold.empty()) return;

  for (ShmLink* link : cold) link->set_polled(false);
  ucs::heavy_fence(ucs::FenceScope::kMachine);  // pairs with ShmLink::publish
  for (ShmLink* link : cold) {
    link->heat = all ? kHeatAfterSleep : 0;
    bucket_of(*link).push_back(*link);
    if (link->has_input()) ring_own_bell(*link);
  }
  polled_.erase(first_cold, polled_.end());
  only_work_ = nullptr;
}

bool ShmInterface::arm() {
  if (std::ranges::any_of(polled_, &ShmLink::has_input)) return false;
  stop_polling(true);
  inbox().asleep.store(1);  // sequentially consistent with Peer::ring and ShmLink::wake_writer
  for (ShmLink& link : waiting_) {
    link.ask_for_wake();
    if (link.wait_is_over()) return false;
  }
  return inbox().doorbell.load() == 0;
}

void ShmInterface::add_receiver(ShmLink& link) {
  worker().start_polling(*this);
  bucket_of(link).push_back(link);
  ring_own_bell(link);
  worker().sleepers().wake();
}

void ShmInterface::remove_receiver(ShmLink& link) {
  List<ShmLink, Unpolled>::remove(link);
  std::erase(polled_, &link);
  only_work_ = nullptr;
}

void ShmInterface::add_waiting(ShmLink& link) {
  if (List<ShmLink, Waiting>::is_linked(link)) return;
  worker().start_polling(*this);
  waiting_.push_back(link);
  only_work_ = nullptr;
  worker().sleepers().wake();  // a thread that is already asleep has not asked this peer to wake it
}

unsigned ShmInterface::resume_waiting() {
  unsigned events = 0;
  for (ShmLink& link : waiting_) {
    if (!link.wait_is_over()) continue;
    link.resume();
    ++events;
  }
  return events;
}

// It grows the pool only if nothing has come back, so that the buffers in use stay in cache.
Result<std::byte*> ShmInterface::find_bulk_buffer() {
  if (next_bulk_ != nullptr) return next_bulk_;
  if (!bulk_pool_.has_free()) {
    for (ShmLink& holder : holding_) holder.reclaim_bulk();
  }
  return next_bulk_ = static_cast<std::byte*>(WEFT_TRY(bulk_pool_.get()));
}

void ShmInterface::prepare_bulk_buffer(size_t length) {
  if (length > kLongestClaim || bulk_pool_.in_use() >= options().bulk_buffers / 2) return;
  if (Result<std::byte*> buffer = find_bulk_buffer(); buffer.ok()) ucs::claim_lines(*buffer, length);
}

Result<std::byte*> ShmInterface::next_bulk_buffer(ShmLink& link) {
  Result<std::byte*> buffer = find_bulk_buffer();
  if (buffer.ok()) return buffer;
  if (holding_.empty()) return buffer.status();
  if (!List<ShmLink, Starved>::is_linked(link)) starved_.push_back(link);
  for (ShmLink& holder : holding_) holder.watch_credit();
  return Status::kNoResource;
}

uint32_t ShmInterface::take_bulk_buffer(ShmLink& holder) {
  if (!List<ShmLink, Holding>::is_linked(holder)) holding_.push_back(holder);
  return std::exchange(next_bulk_, nullptr) - inbox_.mapping.data();
}

void ShmInterface::return_bulk_buffer(std::byte* buffer) {
  bulk_pool_.put(buffer);
  if (!starved_.empty()) worker().schedule(famine_ender_);
}

// In the order in which they went without.
void ShmInterface::end_famine() {
  while (ShmLink* link = starved_.pop_front()) link->on_buffer_free();
}

Result<std::byte*> ShmInterface::allocate(size_t size, size_t /*alignment*/) {
  WEFT_TRY(inbox_.reserve(inbox_used_, size));
  inbox_.mapping.prefault(inbox_used_, size);
  return inbox_.mapping.data() + std::exchange(inbox_used_, inbox_used_ + size);
}

}  // namespace weft::uct::shm
