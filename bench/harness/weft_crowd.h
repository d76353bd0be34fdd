// The tests of a worker with many peers, of which all but one are silent.
#pragma once

#include <sys/resource.h>

#include <deque>

#include "traffic.h"
#include "weft_link.h"

namespace bench {

// A process with a worker for each silent peer. It is made before this one has a context.
class Crowd {
 protected:
  static constexpr unsigned kGreeting = 10;

  explicit Crowd(const Options& options) : size_(options.count - 1) {
    rlimit limit{};
    check_system(getrlimit(RLIMIT_NOFILE, &limit) == 0, "read the limit on descriptors");
    limit.rlim_cur = limit.rlim_max;
    check_system(setrlimit(RLIMIT_NOFILE, &limit) == 0, "raise the limit on descriptors");

    int sockets[2];
    check_system(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0, "make a socket pair");
    process_ = fork();
    check_system(process_ >= 0, "fork");
    close(sockets[process_ == 0 ? 0 : 1]);
    if (process_ == 0) answer_greetings(Peer(1, sockets[1]));
    socket_ = sockets[0];
  }

  // Exchanges a message with each. Their process is then stopped, as real peers would have cores of their own.
  void greet(const weft::Worker& worker, std::deque<weft::Endpoint>& endpoints) {
    const auto count = [](void* answers, const weft_message_t*) { ++*static_cast<std::size_t*>(answers); };
    weft::check(weft_worker_set_handler(worker.get(), kGreeting, count, &answers_));
    while (endpoints.size() < size_) {
      const weft::Endpoint& endpoint = endpoints.emplace_back(worker, Peer(0, socket_).receive());
      worker.retry([&] { return endpoint.am_short(kGreeting, nullptr, 0); });
      worker.wait([&] { return answers_ == endpoints.size(); });
    }
    check_system(kill(process_, SIGSTOP) == 0, "stop the silent peers");
  }

 private:
  [[noreturn]] void answer_greetings(const Peer& parent) const {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const weft::Context context;
    std::deque<weft::Worker> workers;
    bool has_answered = false;
    const auto answer = [](void* answered, const weft_message_t* message) {
      if (weft_am_short(message->reply, kGreeting, nullptr, 0, 0) != WEFT_OK) fail("a silent peer could not answer");
      *static_cast<bool*>(answered) = true;
    };
    while (workers.size() < size_) {
      const weft::Worker& worker = workers.emplace_back(context);
      weft::check(weft_worker_set_handler(worker.get(), kGreeting, answer, &has_answered));
      parent.send(worker.address());
      worker.wait([&] { return has_answered; });
      has_answered = false;
    }
    for (;;) pause();
  }

  const std::size_t size_;
  pid_t process_ = 0;
  int socket_ = -1;
  std::size_t answers_ = 0;
};

// It has `count` peers in all.
class CrowdedLink : private Crowd, public WeftLink {
 public:
  explicit CrowdedLink(const Options& options) : Crowd(options), WeftLink(options) {}

  void connect(const Peer& peer) {
    greet(worker(), silent_);
    WeftLink::connect(peer);
  }

 private:
  std::deque<weft::Endpoint> silent_;
};

// Seconds for a progress call that finds nothing.
inline void idle_progress(const Options& options, const Peer& peer) {
  Session<CrowdedLink> session(options, peer);
  if (!peer.leads()) return session.serve([](Word) {});
  session.ask(0);
  report(1 / operations_per_second(options.seconds, [&](std::uint64_t count) {
           while (count-- > 0) session.link().progress();
         }));
}

}  // namespace bench
