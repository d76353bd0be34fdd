// Two pinned processes, and a socket between them for set-up.
#pragma once

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <vector>

#include "program.h"

namespace bench {

using Bytes = std::vector<std::byte>;

// One process's end of the socket. Side 0 leads, holds the clock and reports.
class Peer {
 public:
  Peer(int side, int socket) : side_(side), socket_(socket) {}

  [[nodiscard]] int side() const { return side_; }
  [[nodiscard]] bool leads() const { return side_ == 0; }
  [[nodiscard]] int socket() const { return socket_; }

  void send(const Bytes& bytes) const { send(bytes.data(), bytes.size()); }
  [[nodiscard]] Bytes receive() const {
    Bytes bytes(kLongestPacket);
    const ssize_t length = recv(socket_, bytes.data(), bytes.size(), 0);
    if (length <= 0) fail("the other process has gone");
    bytes.resize(length);
    return bytes;
  }

  template <class Value>
  void send_value(const Value& value) const {
    send(&value, sizeof value);
  }
  template <class Value>
  [[nodiscard]] Value receive_value() const {
    const Bytes bytes = receive();
    if (bytes.size() != sizeof(Value)) fail("the two processes are out of step");
    Value value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }
  template <class Value>
  [[nodiscard]] Value exchange(const Value& value) const {
    send_value(value);
    return receive_value<Value>();
  }

  // Returns once both sides have called it, and calls `meanwhile()` until then.
  template <class Meanwhile>
  void barrier(Meanwhile meanwhile) const {
    send_value(true);
    for (pollfd arrival{socket_, POLLIN, 0}; poll(&arrival, 1, 0) <= 0;) meanwhile();
    static_cast<void>(receive_value<bool>());
  }
  void barrier() const { barrier(sched_yield); }

 private:
  static constexpr std::size_t kLongestPacket = 4096;

  void send(const void* data, std::size_t length) const {
    check_system(::send(socket_, data, length, MSG_NOSIGNAL) > 0, "write to the other process");
  }

  int side_;
  int socket_;
};

// Binds the calling thread, and those that it starts later.
inline void pin(std::initializer_list<int> cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  check_system(sched_setaffinity(0, sizeof set, &set) == 0, "bind to the chosen CPU");
}

// Runs `side(options, peer)` in two children. If one fails, so does this process, and the other child dies with it.
template <class Side>
void run_pair(const Options& options, Side side) {
  int sockets[2];
  check_system(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0, "make a socket pair");
  for (const int index : {0, 1}) {
    const pid_t child = fork();
    check_system(child >= 0, "fork");
    if (child != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    pin({options.cpus[index]});
    side(options, Peer(index, sockets[index]));
    _exit(0);
  }
  for (int status = 0; wait(&status) > 0;) {
    if (WIFSIGNALED(status)) fail(std::string("a process was killed: ") + strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) != 0) _exit(1);  // It has said why.
  }
}

}  // namespace bench
