// Local sockets that keep message boundaries and carry descriptors.
#include "ucs/sys/unix_socket.h"

#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>

namespace weft::ucs {
namespace {

struct LocalAddress {
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address;
  socklen_t length;
};

struct alignas(cmsghdr) ControlSpace {
  std::array<std::byte, CMSG_SPACE(kMaxPassedDescriptors * sizeof(int))> bytes;
};

Result<LocalAddress> local_address(const std::string& name) {
  LocalAddress local{{.sun_family = AF_UNIX, .sun_path = {}}, socklen_t(offsetof(sockaddr_un, sun_path) + name.size())};
  if (name.size() >= sizeof local.address.sun_path) {
    return fail(Status::kTooLarge, "the socket name %s is longer than %zu bytes", name.c_str(),
                sizeof local.address.sun_path - 1);
  }
  name.copy(local.address.sun_path, name.size());
  if (name.starts_with('@')) local.address.sun_path[0] = '\0';
  return local;
}

Result<Descriptor> local_socket(int flags) {
  return Descriptor::adopt(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0), "a local socket");
}

}  // namespace

Result<Descriptor> listen_locally(const std::string& name) {
  const LocalAddress local = WEFT_TRY(local_address(name));
  Descriptor socket = WEFT_TRY(local_socket(SOCK_NONBLOCK));
  if (bind(socket.get(), local.get(), local.length) != 0 || listen(socket.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen on %s", name.c_str());
  }
  return socket;
}

Result<Descriptor> connect_locally(const std::string& name, Duration patience) {
  const LocalAddress local = WEFT_TRY(local_address(name));
  Descriptor socket = WEFT_TRY(local_socket(0));  // it stays blocking, so every later call passes MSG_DONTWAIT
  const Time deadline = after(patience);
  for (;;) {
    const timespec left = to_timespec(deadline - now());
    const timeval timeout{.tv_sec = left.tv_sec, .tv_usec = std::max(left.tv_nsec / 1000, 1L)};  // 0 would be for ever
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (connect(socket.get(), local.get(), local.length) == 0) return socket;
    if (errno == ECONNREFUSED || errno == ENOENT)
      return fail(Status::kUnreachable, "nothing listens on %s", name.c_str());
    if (errno == EAGAIN) return fail(Status::kTimedOut, "%s is not accepting connections", name.c_str());
    if (errno != EINTR) return fail_errno("cannot connect to %s", name.c_str());
  }
}

// A socket of another type gets EPROTOTYPE from a living one, whether or not that listens yet.
bool is_dead_socket(const std::string& path) {
  struct stat file {};
  Result<LocalAddress> local = local_address(path);
  const Descriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return local.ok() && lstat(path.c_str(), &file) == 0 && S_ISSOCK(file.st_mode) &&
         connect(probe.get(), local->get(), local->length) != 0 && errno == ECONNREFUSED;
}

ucred peer_credentials(const Descriptor& socket) {
  ucred credentials{.pid = 0, .uid = uid_t(-1), .gid = gid_t(-1)};
  socklen_t length = sizeof credentials;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &length);
  return credentials;
}

Status send_packet(const Descriptor& socket, Bytes data, std::span<const int> descriptors) {
  iovec piece{const_cast<std::byte*>(data.data()), data.size()};
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  ControlSpace control{};
  if (!descriptors.empty()) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  if (sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) return Status::kOk;
  // ETOOMANYREFS: this user has more descriptors in flight than its limit, until peers take theirs.
  if (errno == EAGAIN || errno == ETOOMANYREFS) return Status::kNoResource;
  if (errno == EPIPE || errno == ECONNRESET) return fail(Status::kPeerClosed, "the peer has closed its socket");
  return fail_errno("cannot send on a local socket");
}

Result<Packet> receive_packet(const Descriptor& socket, MutableBytes space) {
  iovec piece{space.data(), space.size()};
  ControlSpace control{};
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  message.msg_control = &control;
  message.msg_controllen = sizeof control;
  ssize_t length = 0;
  // A peer that closes with packets unread raises ECONNRESET once, ahead of those that it had sent.
  while ((length = recvmsg(socket.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)) < 0 && errno == ECONNRESET) {
  }
  if (length < 0) return errno == EAGAIN ? Status::kNoResource : fail_errno("cannot receive on a local socket");

  Packet packet{.data = space.first(length), .descriptors = {}};
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    ByteReader passed(bytes_at(CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0)));
    for (size_t i = 0; !passed.rest().empty(); ++i) packet.descriptors.at(i) = Descriptor(passed.read<int>());
  }
  if (length == 0) return fail(Status::kPeerClosed, "the peer has closed its socket");
  if ((message.msg_flags & MSG_TRUNC) != 0)
    return fail(Status::kProtocol, "a packet is longer than %zu bytes", space.size());
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    errno = EMFILE;
    return fail_errno("cannot take a peer's descriptors");
  }
  return packet;
}

}  // namespace weft::ucs
