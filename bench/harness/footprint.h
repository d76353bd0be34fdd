// The tests of what a library costs before it does any work: time to start, and memory when idle.
#pragma once

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <cstdlib>

#include "traffic.h"

namespace bench {

// Bytes that exist in the shared-memory files that this process has open.
inline double shared_file_bytes() {
  constexpr int kDescriptors = 256;  // Far more than an idle library opens.
  double total = 0;
  for (int fd = 0; fd < kDescriptors; fd++) {
    struct stat file {};
    struct statfs system {};
    if (fstat(fd, &file) == 0 && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC) {
      total += static_cast<double>(file.st_blocks) * 512;
    }
  }
  return total;
}

// This process's memory in bytes, from its page tables.
struct Footprint {
  static Footprint measure() {
    std::FILE* file = std::fopen("/proc/self/smaps", "r");
    check_system(file != nullptr, "read /proc/self/smaps");
    Footprint total;
    char line[512];
    char rights[5] = "";
    double shared = 0;
    double kib = 0;
    while (std::fgets(line, sizeof line, file) != nullptr) {
      if (std::sscanf(line, "%*x-%*x %4s", rights) == 1 || std::sscanf(line, "Rss: %lf", &kib) != 1) continue;
      total.resident += kib * 1024;
      if (rights[3] == 's') shared += kib * 1024;
    }
    std::fclose(file);
    total.reserved = total.resident + std::max(0.0, shared_file_bytes() - shared);
    return total;
  }

  // The first reading brings in the code that reads.
  static Footprint baseline() {
    measure();
    return measure();
  }

  double resident = 0;
  double reserved = 0;  // The same, and the shared pages that exist though this process has not touched them.
};

// Bytes that opening the library and progressing it for a while add to a process with no peer.
template <class Link>
void idle_memory(const Options& options, double Footprint::*kind) {
  const double start = now();
  const Footprint before = Footprint::baseline();
  Link link(options);
  while (now() - start < options.seconds) link.progress();
  report(Footprint::measure().*kind - before.*kind);
}

// Tells a process that `start` made which side it is: "SIDE SOCKET TIME".
inline constexpr const char* kRestarted = "BENCH_RESTARTED";

// Seconds from exec to the first message. Both sides replace themselves with this same program at the same moment.
inline void start(const Options& options, const Peer& peer) {
  peer.barrier();
  const std::string state =
      std::to_string(peer.side()) + ' ' + std::to_string(peer.socket()) + ' ' + std::to_string(now());
  setenv(kRestarted, state.c_str(), 1);
  execv("/proc/self/exe", options.arguments);
  check_system(false, "start this program again");
}

template <class Link>
void first_message(const Options& options, const char* state) {
  int side = 0;
  int socket = 0;
  double started = 0;
  if (std::sscanf(state, "%d %d %lf", &side, &socket, &started) != 3) fail(std::string(kRestarted) + " is damaged");
  const Peer peer(side, socket);
  MessageChecker checker{sizeof(Word)};
  Session<Link> session(options, peer, checker);
  if (peer.leads()) {
    session.progress_until([&] { return checker.arrived == 1; });
    report(now() - started);
  } else {
    const Word first[] = {1};
    session.send(first);
    session.serve([](Word) {});
  }
}

}  // namespace bench
