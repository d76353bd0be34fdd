// Forks the server, and joins it to the client by a socket pair.
#include "pair.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "cpus.h"
#include "series.h"

namespace perftest {
namespace {

// Prints no error of its own: the client is told, and speaks for both.
int serve(std::span<const unsigned> cpus, Descriptor socket) {
  Control control(std::move(socket), "client");
  try {
    run_on(cpus);
    Server().serve(control);
    return EXIT_SUCCESS;
  } catch (const std::exception& failure) {
    control.confess(failure.what());
    return EXIT_FAILURE;
  }
}

class ServerProcess {
 public:
  explicit ServerProcess(pid_t pid) : pid_(pid) {}
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess() {
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  // Waits for its end, and throws unless that was a success.
  void join() {
    int status = 0;
    if (waitpid(std::exchange(pid_, 0), &status, 0) < 0) throw_errno("cannot wait for the server");
    if (WIFSIGNALED(status)) throw PeerGone(format("lost the server: it was killed by signal %d", WTERMSIG(status)));
    if (status != 0) throw PeerGone(format("lost the server: it exited with status %d", WEXITSTATUS(status)));
  }

 private:
  pid_t pid_;
};

}  // namespace

void run_pair(std::span<const Test> tests, std::span<const unsigned> cpus, Report& report) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot make a socket pair");
  Control control(Descriptor(ends.front()), "server");
  Descriptor server_end(ends.back());

  std::signal(SIGCHLD, SIG_DFL);  // If it were inherited as ignored, the server's status would be lost.
  const pid_t pid = fork();
  if (pid < 0) throw_errno("cannot start the server");
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    control = Control();
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the session has joined its threads
    std::exit(serve(server_half(cpus), std::move(server_end)));
  }

  ServerProcess server(pid);
  server_end = Descriptor();
  run_on(client_half(cpus));
  try {
    run_as_client(tests, control, report);
  } catch (const PeerGone&) {
    server.join();  // Its status says more than a closed socket does.
    throw;
  }
  server.join();
}

}  // namespace perftest
