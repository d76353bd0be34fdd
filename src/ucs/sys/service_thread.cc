// Starts and counts the library's own threads.
#include "ucs/sys/service_thread.h"

#include <dlfcn.h>

#include <cerrno>
#include <csignal>

namespace weft::ucs {
namespace {

constexpr unsigned kCountless = 1U << 30;

ServiceThreadCounts counts;

}  // namespace

Status ServiceThread::start(const char* name, std::function<void()> body) {
  name_ = name;
  body_ = std::move(body);
  const auto main = [](void* argument) -> void* {
    const auto* self = static_cast<ServiceThread*>(argument);
    pthread_setname_np(pthread_self(), self->name_);
    self->body_();
    ++counts.stopped;
    return nullptr;
  };
  // None of them lives on in a child. dlclose undoes this.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { counts.stopped = counts.started.load(); });

  // The thread inherits the mask, so no signal can reach it even before its first instruction.
  sigset_t all;
  sigset_t callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  const int error = pthread_create(&thread_, nullptr, main, this);
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  if (error != 0) {
    errno = error;
    return fail_errno("cannot start the background thread (see ulimit -u)");
  }
  ++counts.started;
  started_ = true;
  return Status::kOk;
}

void ServiceThread::join() {
  if (std::exchange(started_, false)) pthread_join(thread_, nullptr);
}

// glibc exports its count for debuggers, since 2.34. It is only ever read here.
ThreadCensus::ThreadCensus()
    : all_(static_cast<const unsigned*>(dlsym(RTLD_DEFAULT, "__nptl_nthreads"))), services_(counts) {
  if (all_ == nullptr) all_ = &kCountless;
}

}  // namespace weft::ucs
