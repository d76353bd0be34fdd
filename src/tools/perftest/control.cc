// Sends and receives frames whose first field is their subject.
#include "control.h"

#include <sys/socket.h>

namespace perftest {
namespace {

constexpr const char* kFailureSubject = "failure";

}  // namespace

// Gives the errno. The sides take turns and frames are small, so there is always room for a whole one.
int Control::write(const Fields& frame) const {
  const std::string bytes = encode_frame(frame);
  const ssize_t count = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (count < 0) return errno;
  return static_cast<std::size_t>(count) == bytes.size() ? 0 : ENOBUFS;
}

std::optional<Fields> Control::read() {
  std::optional<Fields> frame;
  try {
    frame = reader_.read(fd());
  } catch (const PeerGone& cause) {
    throw PeerGone(format("lost the %s: %s", peer_, cause.what()));
  } catch (const Failure& cause) {
    throw Failure(format("cannot understand the %s: %s", peer_, cause.what()));
  }
  if (frame && frame->front() == kFailureSubject) {
    throw Failure(format("the %s failed: %s", peer_, printable(frame->back()).c_str()));
  }
  return frame;
}

void Control::send(const std::string& subject, const Fields& fields) {
  if (!socket_) {
    echo_ = fields;
    return;
  }
  Fields frame = fields;
  frame.insert(frame.begin(), subject);
  if (const int error = write(frame)) {
    blame_peer();
    throw PeerGone(format("lost the %s: %s", peer_, error_text(error).c_str()));
  }
}

Fields Control::receive_any(const std::string& awaited, Duration patience) {
  const Time deadline = Clock::now() + patience;
  while (poll_until(fd(), POLLIN, deadline)) {
    if (std::optional<Fields> frame = read()) return std::move(*frame);
  }
  throw Failure(format(R"(the %s sent no "%s" for %g seconds)", peer_, awaited.c_str(), seconds(patience)));
}

Fields Control::receive(const std::string& subject, std::size_t field_count, Duration patience) {
  if (!socket_) return echo_;
  const Fields frame = receive_any(subject, patience);
  if (frame.front() == subject && frame.size() == field_count + 1) return {frame.begin() + 1, frame.end()};
  throw Failure(format(R"(cannot understand the %s: it sent "%s" with %zu fields, not "%s" with %zu)", peer_,
                       printable(frame.front()).c_str(), frame.size() - 1, subject.c_str(), field_count));
}

Fields Control::exchange(const std::string& subject, const Fields& fields) {
  send(subject, fields);
  return receive(subject, fields.size());
}

void Control::blame_peer() {
  // A peer is at most one frame ahead when it fails.
  if (socket_ && read()) static_cast<void>(read());
}

void Control::confess(const char* reason) const {
  if (socket_) static_cast<void>(write({kFailureSubject, printable(reason)}));
}

}  // namespace perftest
