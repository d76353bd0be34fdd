// Takes connections from a listening socket.
#include "ucs/async/acceptor.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <cerrno>

namespace weft::ucs {
namespace {

constexpr int kBurst = 64;
constexpr Duration kPause = std::chrono::milliseconds(100);

}  // namespace

Acceptor::Acceptor(EventLoop& loop, const Log& log, Handler handler)
    : log_(log),
      handler_(handler),
      watch_(loop, Action::bind<&Acceptor::accept_waiting>(this)),
      pause_(loop, Action::bind<&Acceptor::resume>(this)) {}

// A forked child may hold a copy of the socket, which would go on taking connections that nobody serves.
Acceptor::~Acceptor() {
  if (listener_) shutdown(listener_.get(), SHUT_RDWR);
}

Status Acceptor::start(Descriptor listener) {
  listener_ = std::move(listener);
  spare_ = WEFT_TRY(Descriptor::adopt(fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0), "a spare descriptor"));
  return watch_.start(listener_.get());
}

void Acceptor::accept_waiting() {
  for (int i = 0; i < kBurst; ++i) {
    if (!spare_) spare_ = Descriptor(fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0));  // another thread took its place
    Status status = accept_one(Status::kOk);
    if (status == Status::kNoResource) return;
    if (status == Status::kOk) continue;

    if (!std::exchange(warned_, true)) log_.warn("%s", last_error());
    spare_ = {};
    status = accept_one(status);
    spare_ = Descriptor(fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0));
    if (status == Status::kNoResource) return;
    if (status != Status::kOk) {  // the connection stays in the backlog, and would keep the watch spinning
      watch_.stop();
      pause_.start(kPause);
      return;
    }
  }
}

Status Acceptor::accept_one(Status verdict) {
  Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket)
    return errno == EAGAIN || errno == ECONNABORTED ? Status::kNoResource : fail_errno("cannot accept a peer");
  handler_(&socket, verdict);
  return Status::kOk;
}

void Acceptor::resume() {
  if (watch_.start(listener_.get()) != Status::kOk) pause_.start(kPause);
}

}  // namespace weft::ucs
