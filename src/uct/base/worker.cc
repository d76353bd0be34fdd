// A worker's life and its progress loop.
#include "uct/base/worker.h"

#include <poll.h>

#include <algorithm>
#include <cstdio>

#include "ucs/sys/random.h"
#include "ucs/sys/text.h"
#include "uct/base/endpoint.h"
#include "uct/base/gpu/stager.h"
#include "uct/base/settings.h"

namespace weft::uct {
namespace {

// Each tick interrupts the worker's thread for a few microseconds.
constexpr Duration kTickPeriod = std::chrono::milliseconds(500);
constexpr Duration kShortestTickPeriod = std::chrono::milliseconds(5);

// In a row. It is more than one poll of a ring brings.
constexpr unsigned kMostPollsPutOff = 1024;

Worker::Limits read_limits(const ucs::Settings& settings) {
  return {.max_outstanding = settings.get(kMaxOutstanding),
          .message_window = settings.get(kMessageWindow),
          .spin_time = settings.get(kSpinTime),
          .close_timeout = settings.get(kCloseTimeout),
          .stall_warning = settings.get(kStallWarning),
          .emulate = settings.get(kEmulate),
          .reports = settings.get(kReport)};
}

}  // namespace

// A debug build locks as in multi whatever the mode, so that it survives to name a broken one.
Worker::Worker(Context& context, const weft_worker_params_t& params)
    : lock_(ucs::kDebugBuild ? ucs::ThreadMode::kMulti : ucs::ThreadMode(params.thread_mode), context.can_bias_locks()),
      context_(context),
      thread_mode_(ucs::ThreadMode(params.thread_mode)),
      limits_(read_limits(context.settings())),
      on_error_(params.on_error),
      on_error_arg_(params.on_error_arg),
      mode_check_(thread_mode_, log()),
      regions_(context.regions()),
      messages_(context.settings().get(kKeepLimit), log()),
      operation_pool_("operations", log()),
      answer_pool_("answers", log()),
      flush_pool_("worker flushes", log()),
      key_pool_("remote keys", log()) {
  ++context_.worker_count();
}

Result<std::unique_ptr<Worker>> Worker::create(Context& context, const weft_worker_params_t& params,
                                               Layer::Factory make_layer) {
  std::unique_ptr<Worker> worker(new Worker(context, params));
  worker->layer_ = make_layer(*worker);
  ucs::Failure failure;  // kept, as destroying the worker leaves messages of its own
  failure.capture(worker->open());
  if (!failure) return worker;
  worker.reset();
  return failure.raise();
}

Status Worker::open() {
  while (identity_.id == 0) identity_ = WEFT_TRY(ucs::random_value<Identity>());
  WEFT_TRY(sleepers_.open());
  WEFT_TRY(event_loop_.open());
  if (context_.gpus().has_driver()) stager_ = std::make_unique<Stager>(*this);
  WEFT_TRY(open_interfaces());
  std::array<std::byte, WEFT_ADDRESS_MAX> address;
  address_length_ = WEFT_TRY(pack_address(address));
  tick();
  return context_.async_thread().attach(async_client_);
}

Status Worker::open_interfaces() {
  for (const std::unique_ptr<Driver>& driver : context_.drivers())
    WEFT_TRY(driver->open_interfaces(*this, interfaces_));
  polled_.resize(interfaces_.size() + 1);
  // Among networks, best is the least time for a message of middling size.
  std::ranges::stable_sort(interfaces_, {}, [](const std::unique_ptr<Interface>& iface) {
    const Interface::Properties& path = iface->properties();
    return std::tuple(path.is_network, path.is_last_resort, path.latency + 16384 / path.bandwidth);
  });

  return Status::kOk;
}

Worker::~Worker() {
  context_.async_thread().detach(async_client_);
  close_endpoints();
  finish_sending();
  if (limits_.reports) report_traffic();
  if (!keys_.empty()) log().info("a worker is destroyed with %zu remote keys never released", keys_.count());
  while (!keys_.empty()) key_pool_.destroy(keys_.front());
  while (!endpoints_.empty()) delete &endpoints_.front();
  interfaces_.clear();
  --context_.worker_count();
}

void Worker::close_endpoints() {
  const Call call(*this);
  static_cast<void>(event_loop_.dispatch());  // so that a peer that has only just connected hears a goodbye too
  closing_ = true;
  dormancy_.close();
  progressing_.store(ucs::current_thread(), std::memory_order_relaxed);
  for (Endpoint& endpoint : endpoints_) endpoint.abandon();
  if (layer_ != nullptr) layer_->abandon();
  while (due_.dispatch() != 0) {
  }
}

// Sends that reported done must still be delivered. The background thread has let go, so this serves the loop itself.
void Worker::finish_sending() {
  using namespace std::chrono_literals;
  const Time deadline = ucs::after(limits_.close_timeout);
  for (Duration pause = 50us; !std::ranges::all_of(interfaces_, &Interface::finish_sending);
       pause = std::min<Duration>(2 * pause, 5ms)) {
    if (ucs::now() >= deadline) {
      return log().warn(
          "a worker is destroyed though a peer has not taken all that it was sent within WEFT_CLOSE_TIMEOUT: the peer "
          "is not progressing, or cannot be reached");
    }
    ucs::wait_for_events(event_loop_.fd(), POLLIN, ucs::after(pause));
    static_cast<void>(event_loop_.dispatch());
  }
}

unsigned Worker::progress_in_full() {
  if constexpr (!ucs::kDebugBuild) {
    if (is_progressing()) return 0;  // without queueing for the lock
  }
  if constexpr (ucs::kDebugBuild) mode_check_.enter();
  lock_.lock();
  unsigned events = 0;
  if (is_progressing()) [[unlikely]] {
    lock_.unlock_idle();
  } else {
    progressing_.store(ucs::current_thread(), std::memory_order_relaxed);
    if (!holds_input_ && (!std::exchange(puts_off_polling_, false) || ++polls_put_off_ > kMostPollsPutOff)) {
      polls_put_off_ = 0;
      for (Interface* const* iface = polled_.data(); *iface != nullptr; ++iface) events += (*iface)->poll();
    }
    events = finish_progress(events);
  }
  if constexpr (ucs::kDebugBuild) mode_check_.leave();
  return events;
}

// Releases the lock.
unsigned Worker::finish_progress(unsigned events) {
  if (!due_.empty()) [[unlikely]]
    events += due_.dispatch();
  if (!arbiter_.empty()) [[unlikely]]
    events += arbiter_.dispatch();
  if (!before_leaving_.empty()) [[unlikely]]
    before_leaving_.dispatch();
  progressing_.store(0, std::memory_order_relaxed);
  sleepers_.after_progress(events);

  if (!ucs::kDebugBuild && thread_mode_ != ucs::ThreadMode::kMulti && polled_[0] != nullptr && polled_[1] == nullptr &&
      due_.empty() && arbiter_.empty() && before_leaving_.empty() && !sleepers_.any() && !holds_input_) {
    only_work_ = polled_[0];
  }
  if (events == 0) {
    lock_.unlock_idle();
  } else {
    lock_.unlock();
  }
  return events;
}

void Worker::start_polling(Interface& iface) {
  if (std::ranges::find(polled_, &iface) != polled_.end()) return;

  *std::ranges::find(polled_, nullptr) = &iface;
  only_work_ = nullptr;
}

bool Worker::arm_interfaces() {
  only_work_ = nullptr;  // there may be a sleeper from now on
  before_leaving_.dispatch();
  const auto is_idle = [&] { return due_.empty() && !arbiter_.has_untried(); };
  const auto arm = [](Interface* iface) { return iface == nullptr || iface->arm(); };
  if (!is_idle() || (has_gpus() && !stager_->arm())) return false;
  return std::ranges::all_of(polled_, arm) && is_idle();  // arming can find a transfer over
}

void Worker::signal() {
  due_.post(signal_);
  sleepers_.interrupt();
}

void Worker::schedule_pending(ucs::ArbiterGroup& group) {
  arbiter_.schedule(group);
  only_work_ = nullptr;
  sleepers_.wake();
}

void Worker::complete(OperationPtr operation) {
  completed_.push_back(*operation.release());
  ++completions_due_;
  schedule(completer_);
}

void Worker::run_completions() {
  List<Operation, InStage> round;
  round.take_all(completed_);
  completions_due_ = 0;
  while (const OperationPtr operation{round.pop_front()}) {
    weft_completion_t* completion = operation->completion;
    Status status = operation->failure.raise();
    if (FlushGroup* group = operation->group) {
      if (!operation->endpoint.may_end_with(status)) group->failure.capture(status);
      if (--group->remaining != 0) continue;
      completion = group->completion;
      status = group->failure.raise();
      flush_pool_.destroy(*group);
    }
    if (completion == nullptr) continue;
    const ucs::BiasedLock::Released released(lock_);
    completion->callback(completion, to_public(status));
  }
}

void Worker::report_failure(Endpoint& endpoint, const ucs::Failure& failure) {
  if (on_error_ == nullptr) {
    if (failure.status() != Status::kPeerClosed) log().warn("%s", failure.message());
    return;
  }
  const ucs::BiasedLock::Released released(lock_);
  on_error_(on_error_arg_, &endpoint.handle(), to_public(failure.raise()), failure.message());
}

void Worker::add_endpoint(Endpoint& endpoint) { endpoints_.push_back(endpoint); }

void Worker::note_traffic(Endpoint& endpoint) {
  if (!List<Endpoint, InTraffic>::is_linked(endpoint)) in_traffic_.push_back(endpoint);
}

Status Worker::flush(weft_completion_t* completion) {
  WEFT_TRY(dormancy_.wake_unflushed());
  FlushGroup& group = *WEFT_TRY(flush_pool_.make());
  group.completion = completion;
  for (Endpoint& endpoint : in_traffic_) {
    const Status status = endpoint.flush_for(group);
    if (status == Status::kInProgress) ++group.remaining;
    if (failed(status) && !endpoint.may_end_with(status)) group.failure.capture(status);
    if (endpoint.is_quiet()) List<Endpoint, InTraffic>::remove(endpoint);
  }
  if (group.remaining != 0) return Status::kInProgress;
  const Status status = group.failure.raise();
  flush_pool_.destroy(group);
  return status;
}

void Worker::fence() {
  ucs::full_fence();
  for (Endpoint& endpoint : in_traffic_) endpoint.initiator().fence();
}

Result<RemoteKey*> Worker::create_key(Endpoint& endpoint) {
  RemoteKey* key = WEFT_TRY(key_pool_.make(endpoint));
  keys_.push_back(*key);
  endpoint.retain();
  return key;
}

void Worker::destroy_key(RemoteKey& key) {
  if (key.enquiry != nullptr) key.enquiry->key = nullptr;
  key.endpoint.release();
  key_pool_.destroy(key);
}

void Worker::note_handshake() {
  handshakes_.fetch_add(1, std::memory_order_relaxed);  // the lock orders the rest
  ucs::futex_wake(handshakes_);
  if (!std::exchange(expects_handshake_, false)) return;
  sleepers_.count_happenings(1);
  sleepers_.wake();
}

void Worker::await_handshake(Time deadline) {
  const uint32_t seen = handshakes_.load(std::memory_order_relaxed);
  const ucs::BiasedLock::Released released(lock_);
  ucs::futex_wait(handshakes_, seen, deadline);
}

Counters Worker::counters(Interface& iface) const {
  Counters total = iface.past_counters();
  for (const Endpoint& endpoint : endpoints_) {
    if (&endpoint.iface() == &iface) total += endpoint.counters();
  }
  return total;
}

void Worker::report_traffic() const {
  for (const std::unique_ptr<Interface>& iface : interfaces_) {
    const Counters total = counters(*iface);
    if (total.sent.count + total.received.count + total.puts.count + total.gets.count + total.atomics.count == 0)
      continue;
    log().report("worker %016" PRIx64 " over %s: sent %" PRIu64 " messages (%" PRIu64 " bytes), received %" PRIu64
                 " messages (%" PRIu64 " bytes), puts %" PRIu64 " (%" PRIu64 " bytes), gets %" PRIu64 " (%" PRIu64
                 " bytes), atomics %" PRIu64 ", emulated %" PRIu64,
                 identity_.id, iface->name().c_str(), total.sent.count, total.sent.payload_bytes(),
                 total.received.count, total.received.payload_bytes(), total.puts.count, total.puts.bytes,
                 total.gets.count, total.gets.bytes, total.atomics.count, total.emulated);
  }
}

void Worker::tick() {
  ticker_.start(std::clamp(limits_.stall_warning / 2, kShortestTickPeriod, kTickPeriod));
  for (const std::unique_ptr<Interface>& iface : interfaces_) iface->tick();
  if (has_gpus()) stager_->tick();
  const Time time = ucs::now();
  for (Endpoint& endpoint : in_traffic_) endpoint.watch_for_stall(time);
  layer_->tick(time);
}

std::string Worker::describe() {
  const ucs::BiasedLock::Borrowed borrowed(lock_);
  std::string text = ucs::format("worker %016" PRIx64 ": thread mode %s, %zu endpoints, %zu bytes of kept messages%s\n",
                                 identity_.id, to_string(thread_mode_), endpoints_.count(), messages_.kept_bytes(),
                                 is_progressing() ? ", in a callback" : "");
  if (!due_.empty()) text += "  callbacks are due: they wait for the program to call progress\n";
  for (const std::unique_ptr<Interface>& iface : interfaces_) text += "  interface " + iface->name() + "\n";
  for (const Endpoint& endpoint : endpoints_) text += "  " + endpoint.describe() + "\n";
  size_t dormant = 0;
  for (const Dormancy::Handles* handles : dormancy_.dormant()) dormant += handles->count();
  if (dormant != 0) text += ucs::format("  %zu more endpoints are idle, and lie dormant\n", dormant);
  return text + (has_gpus() ? stager_->describe() : "") + layer_->describe();
}

}  // namespace weft::uct
