// A worker: its lock, its progress loop, and all that its interfaces and endpoints share.
//
// One lock guards it all. Callbacks run with the lock released, but only on the one thread that is progressing, and
// endpoints and links are freed only there. So code that runs a callback may rely on its objects still being there
// afterwards, though not on their state.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>

#include "ucs/async/async_thread.h"
#include "ucs/datastruct/arbiter.h"
#include "ucs/memory/pool.h"
#include "ucs/sync/biased_lock.h"
#include "uct/base/context.h"
#include "uct/base/dormancy.h"
#include "uct/base/layer.h"
#include "uct/base/message_store.h"
#include "uct/base/operation.h"
#include "uct/base/remote_key.h"
#include "uct/base/sleepers.h"
#include "uct/base/target.h"

namespace weft::uct {

struct InWorker;   // the list of all endpoints that are awake
struct InTraffic;  // the list of those that may have something to flush, or be waiting

class alignas(ucs::kFalseSharingRange) Worker : public weft_worker {
 public:
  // Holds the lock for one public call.
  class Call {
   public:
    [[gnu::always_inline]] explicit Call(Worker& worker) : worker_(worker) {
      if constexpr (ucs::kDebugBuild) worker_.mode_check_.enter();
      worker_.lock_.lock();
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    [[gnu::always_inline]] ~Call() {
      worker_.lock_.unlock();
      if constexpr (ucs::kDebugBuild) worker_.mode_check_.leave();
    }

   private:
    Worker& worker_;
  };

  struct Handler {
    weft_handler_t function = nullptr;
    void* arg = nullptr;
  };

  // The settings that the data path reads.
  struct Limits {
    uint64_t max_outstanding;
    uint64_t message_window;
    Duration spin_time;
    Duration close_timeout;
    Duration stall_warning;
    bool emulate;
    bool reports;
  };

  // These take the lock themselves.
  static Result<std::unique_ptr<Worker>> create(Context& context, const weft_worker_params_t& params,
                                                Layer::Factory make_layer);
  ~Worker();
  inline unsigned progress();
  void signal();
  [[nodiscard]] std::string describe();

  Result<size_t> pack_address(MutableBytes buffer) const;  // needs none

  // All the rest need it held.
  Result<EndpointHandle*> connect(Bytes address, const weft_endpoint_params_t& params);
  Status flush(weft_completion_t* completion);
  void fence();
  [[nodiscard]] Counters counters(Interface& iface) const;
  Handler& handler(unsigned id) { return handlers_[id]; }

  Result<RemoteKey*> create_key(Endpoint& endpoint);
  void destroy_key(RemoteKey& key);

  // For transports.
  Status accept(Interface& iface, Link& link, WorkerId peer);  // makes the reply endpoint for a link that a peer opened
  void schedule(ucs::Callback& callback) {
    due_.add(callback);
    only_work_ = nullptr;
    sleepers_.wake();
  }
  // Runs the callback at the end of the next progress call, or before a sleep. That does not count as a happening.
  void before_leaving(ucs::Callback& callback) {
    before_leaving_.add(callback);
    only_work_ = nullptr;
  }
  void start_polling(Interface& iface);          // once it has a link; until then, its poll and arm are not called
  void note_unopened(const std::string& iface);  // it was left out, for the reason in last_error()
  void note_handshake();  // the background thread has learnt something that Link::attach was waiting for
  ucs::EventLoop& event_loop() { return event_loop_; }
  [[nodiscard]] const ucs::PollSet& sleep_set() const { return sleepers_.descriptors(); }

  // For the layer above, when its caller is working off what has already arrived: the next progress call leaves the
  // links alone, so that their senders feel back-pressure. Something must be scheduled too.
  void put_off_polling() { puts_off_polling_ = true; }

  // For the stager, while data that has arrived waits for a GPU: no link is read.
  void hold_input(bool holds) {
    holds_input_ = holds;
    only_work_ = nullptr;
  }
  [[nodiscard]] bool holds_input() const { return holds_input_; }

  // For endpoints.
  void add_endpoint(Endpoint& endpoint);
  void expect_handshake() { expects_handshake_ = true; }  // so that the next one counts as a happening
  void await_handshake(Time deadline);                    // releases the lock meanwhile
  void complete(OperationPtr operation);
  void run_completions();
  [[nodiscard]] size_t completions_due() const { return completions_due_; }
  void report_failure(Endpoint& endpoint, const ucs::Failure& failure);
  void note_traffic(Endpoint& endpoint);
  void schedule_pending(ucs::ArbiterGroup& group);

  // False if there is work to do.
  bool arm_interfaces();

  [[nodiscard]] bool is_progressing() const { return progressing_.load(std::memory_order_relaxed) != 0; }
  [[nodiscard]] bool is_progressing_here() const {
    return progressing_.load(std::memory_order_relaxed) == ucs::current_thread();
  }

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] const ucs::Log& log() const { return context_.log(); }
  [[nodiscard]] const Identity& identity() const { return identity_; }
  [[nodiscard]] size_t address_length() const { return address_length_; }
  [[nodiscard]] ucs::ThreadMode thread_mode() const { return thread_mode_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] const Interfaces& interfaces() const { return interfaces_; }
  [[nodiscard]] const List<Endpoint, InWorker>& endpoints() const { return endpoints_; }
  ucs::BiasedLock& lock() { return lock_; }
  Sleepers& sleepers() { return sleepers_; }
  Dormancy& dormancy() { return dormancy_; }
  Layer& layer() { return *layer_; }
  [[nodiscard]] bool has_gpus() const { return stager_ != nullptr; }  // or at least their driver
  Stager& stager() { return *stager_; }
  RegionReader& regions() { return regions_; }
  MessageStore& messages() { return messages_; }
  ucs::ObjectPool<Operation>& operation_pool() { return operation_pool_; }
  ucs::ObjectPool<QueuedAnswer>& answer_pool() { return answer_pool_; }

 private:
  Worker(Context& context, const weft_worker_params_t& params);

  Status open();
  Status open_interfaces();
  EndpointHandle& make_endpoint(Interface& iface, Link& link, WorkerId peer, EndpointHandle::Origin origin);
  EndpointHandle::Origin origin_of(const weft_endpoint_params_t& params, const std::string& path);
  void close_endpoints();
  void tick();
  unsigned progress_in_full();
  unsigned finish_progress(unsigned events);
  void finish_sending();
  void report_traffic() const;
  void on_signal() {}

  ucs::BiasedLock lock_;
  std::atomic<uintptr_t> progressing_ = 0;  // the thread that is
  Interface* only_work_ = nullptr;          // set while polling this is all that progress has to do
  std::vector<Interface*> polled_;          // then nulls; it never moves, as one may join while a callback runs
  ucs::CallbackQueue due_;
  ucs::Arbiter arbiter_;
  ucs::CallbackQueue before_leaving_;
  Sleepers sleepers_{*this};

  Context& context_;
  const ucs::ThreadMode thread_mode_;
  const Limits limits_;
  Identity identity_{};
  size_t address_length_ = 0;
  weft_error_callback_t on_error_;
  void* on_error_arg_;
  bool closing_ = false;
  bool puts_off_polling_ = false;
  bool holds_input_ = false;
  unsigned polls_put_off_ = 0;
  ucs::ThreadModeCheck mode_check_;

  ucs::EventLoop event_loop_;
  ucs::AsyncThread::Client async_client_{event_loop_, lock_};
  ucs::Timer ticker_{event_loop_, Action::bind<&Worker::tick>(this)};
  ucs::FutexWord handshakes_ = 0;
  bool expects_handshake_ = false;

  RegionReader regions_;
  MessageStore messages_;
  ucs::ObjectPool<Operation> operation_pool_;
  ucs::ObjectPool<QueuedAnswer> answer_pool_;
  ucs::ObjectPool<FlushGroup> flush_pool_;
  ucs::ObjectPool<RemoteKey> key_pool_;

  List<Operation, InStage> completed_;
  size_t completions_due_ = 0;
  ucs::Callback completer_{Action::bind<&Worker::run_completions>(this)};
  ucs::Callback signal_{Action::bind<&Worker::on_signal>(this)};

  std::unique_ptr<Stager> stager_;
  std::unique_ptr<Layer> layer_;
  Interfaces interfaces_;
  std::vector<std::string> unopened_;
  bool has_warned_of_unopened_ = false;
  std::shared_ptr<const std::string> last_path_;  // most endpoints share theirs with the one before
  Dormancy dormancy_{*this};
  List<Endpoint, InWorker> endpoints_;
  List<Endpoint, InTraffic> in_traffic_;
  List<RemoteKey, RemoteKey> keys_;
  std::array<Handler, WEFT_HANDLER_COUNT> handlers_{};
};

// What runs between a message's arrival and the caller's next step adds to the latency, so the usual case is kept
// short.
inline unsigned Worker::progress() {
  auto* seat = lock_.try_biased();
  if (seat == nullptr) [[unlikely]]
    return progress_in_full();
  if (only_work_ == nullptr || is_progressing()) [[unlikely]] {
    seat->leave();
    return progress_in_full();
  }
  progressing_.store(ucs::current_thread(), std::memory_order_relaxed);
  const unsigned events = only_work_->poll();
  if (only_work_ == nullptr || due_.has_posted()) [[unlikely]]
    return finish_progress(events);
  progressing_.store(0, std::memory_order_relaxed);
  sleepers_.count_happenings(events);
  lock_.unlock();
  return events;
}

}  // namespace weft::uct
