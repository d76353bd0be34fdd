// The background thread of a context.
#include "ucs/async/async_thread.h"

#include <poll.h>

#include <algorithm>
#include <thread>

namespace weft::ucs {

AsyncThread::~AsyncThread() {
  if (!thread_) return;
  stop_.ring();
  thread_.join();
}

Status AsyncThread::start(Action on_start) {
  loops_ = WEFT_TRY(PollSet::create());
  stop_ = WEFT_TRY(Wakeup::create());
  WEFT_TRY(loops_.add(stop_.fd(), EPOLLIN, nullptr));
  on_start_ = &on_start;
  WEFT_TRY(thread_.start("weft-async", [this] { run(); }));
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return on_start_ == nullptr; });
  return Status::kOk;
}

Status AsyncThread::attach(Client& client) {
  const std::lock_guard lock(mutex_);
  clients_.reserve(clients_.size() + 1);
  WEFT_TRY(loops_.add(client.loop.fd(), EPOLLIN, &client));
  clients_.push_back(&client);
  return Status::kOk;
}

void AsyncThread::detach(Client& client) {
  std::unique_lock lock(mutex_);
  if (std::erase(clients_, &client) != 0) loops_.remove(client.loop.fd());
  changed_.wait(lock, [&] { return serving_ != &client; });
}

void AsyncThread::run() {
  {
    const std::lock_guard lock(mutex_);
    (*std::exchange(on_start_, nullptr))();
    changed_.notify_all();
  }
  for (std::array<epoll_event, 16> space{};;) {
    wait_for_events(loops_.fd(), POLLIN, kNever);
    for (const epoll_event& event : loops_.ready(space)) {
      if (event.data.ptr == nullptr) return;
      serve(static_cast<Client*>(event.data.ptr));
    }
  }
}

void AsyncThread::serve(Client* client) {
  std::unique_lock lock(mutex_);
  if (std::ranges::find(clients_, client) == clients_.end()) return;  // detached since it was reported ready
  serving_ = client;
  lock.unlock();
  const Status status = [&] {
    const BiasedLock::Borrowed borrowed(client->lock);
    return client->loop.dispatch();
  }();
  if (failed(status)) {
    log_.error("the background thread must try again: %s", last_error());
    std::this_thread::sleep_for(std::chrono::seconds(1));
  }
  lock.lock();
  serving_ = nullptr;
  changed_.notify_all();
}

}  // namespace weft::ucs
