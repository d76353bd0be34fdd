// Work that waits for the next round of progress.
#pragma once

#include <atomic>
#include <utility>

#include "ucs/datastruct/list.h"

namespace weft::ucs {

// A member function bound to its object: two words, and no allocation.
template <class Signature>
class Method;

template <class Return, class... Args>
class Method<Return(Args...)> {
 public:
  template <auto Function, class Object>
  static Method bind(Object* object) {
    return Method(object, [](void* self, Args... args) { return (static_cast<Object*>(self)->*Function)(args...); });
  }

  Return operator()(Args... args) const { return function_(object_, args...); }

 private:
  Method(void* object, Return (*function)(void*, Args...)) : object_(object), function_(function) {}

  void* object_;
  Return (*function_)(void*, Args...);
};

using Action = Method<void()>;

// Owned by whoever it calls. Destroying one that was added cancels it; one that was posted must live until it has run.
class Callback : public ListNode<Callback> {
 public:
  explicit Callback(Action action) : action_(action) {}
  void cancel() { unlink(); }

 private:
  friend class CallbackQueue;

  Action action_;
  std::atomic<bool> posted_ = false;
  Callback* next_posted_ = nullptr;
};

// Each callback runs once, in order, however often it was added meanwhile; to run again, it adds itself again. A
// callback may add, cancel or destroy any callback, itself included.
//
// All but post() needs the owner's lock. The queue is consistent whenever a callback runs, so a callback may release
// that lock and let other threads change the queue.
class CallbackQueue {
 public:
  void add(Callback& callback) {
    if (!callback.linked()) waiting_.push_back(callback);
  }

  // Adds from any thread or signal handler, with no lock.
  void post(Callback& callback) {
    if (callback.posted_.exchange(true, std::memory_order_acq_rel)) return;  // pairs with collect_posted's exchange
    callback.next_posted_ = posted_.load(std::memory_order_relaxed);
    // Pairs with the exchange of posted_ in collect_posted.
    while (!posted_.compare_exchange_weak(callback.next_posted_, &callback, std::memory_order_release)) {
    }
  }

  [[nodiscard]] bool has_posted() const { return posted_.load(std::memory_order_relaxed) != nullptr; }
  [[nodiscard]] bool empty() const { return waiting_.empty() && !has_posted(); }

  // Runs what was queued before the call, so that it ends even if callbacks keep adding. Returns how many ran.
  unsigned dispatch() {
    if (has_posted()) collect_posted();
    List<Callback, Callback> round;
    round.take_all(waiting_);
    unsigned count = 0;
    for (; Callback* callback = round.pop_front(); ++count) callback->action_();
    return count;
  }

 private:
  void collect_posted() {
    Callback* oldest = nullptr;
    for (Callback* newest = posted_.exchange(nullptr, std::memory_order_acquire); newest != nullptr;) {
      oldest = std::exchange(newest, std::exchange(newest->next_posted_, oldest));
    }
    while (oldest != nullptr) {
      Callback& callback = *std::exchange(oldest, oldest->next_posted_);
      callback.posted_.exchange(false, std::memory_order_acq_rel);  // sees what a post that found it set had written
      add(callback);
    }
  }

  List<Callback, Callback> waiting_;
  std::atomic<Callback*> posted_ = nullptr;
};

}  // namespace weft::ucs
