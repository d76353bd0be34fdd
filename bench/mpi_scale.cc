// What a job of many ranks costs: `mpi_scale all-to-all|ring shared|sockets|seconds`.
//
//   all-to-all  each rank exchanges a message with every other, and the figure is for one pair
//   ring        each does so with its two neighbours alone, and the figure is for one such pair
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>
#include <netdb.h>

#include <fstream>
#include <vector>

#include "common/payload.h"
#include "common/timing.h"

namespace bench {
namespace {

// This rank's share of Weft's shared memory. A channel is all reserved at once, and mapped by two ranks.
double shared_bytes() {
  std::ifstream maps("/proc/self/smaps");
  double total = 0;
  std::string mapping;
  for (std::string line; std::getline(maps, line);) {
    double kib = 0;
    if (line.find('-') < line.find(' ')) mapping = line;
    if (mapping.find("memfd:weft-") == std::string::npos) continue;
    const bool is_channel = mapping.find("weft-channel") != std::string::npos;
    if (std::sscanf(line.c_str(), is_channel ? "Size: %lf" : "Pss: %lf", &kib) == 1)
      total += kib * (is_channel ? 512 : 1024);
  }
  return total;
}

// This rank's half of each of its TCP connections to other hosts.
double connections() {
  constexpr int kDescriptors = 1024;
  double ends = 0;
  for (int fd = 0; fd < kDescriptors; fd++) {
    sockaddr_storage peer{};
    socklen_t length = sizeof peer;
    char host[NI_MAXHOST] = "";
    auto* name = reinterpret_cast<sockaddr*>(&peer);
    if (getpeername(fd, name, &length) != 0 || peer.ss_family == AF_UNIX) continue;
    getnameinfo(name, length, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
    if (std::strstr(host, "127.") == nullptr) ++ends;
  }
  return ends / 2;
}

// Sends to the rank that is `step` ahead, and receives from the one that is so far behind.
void shift(int rank, int ranks, int step) {
  constexpr int kWords = 128;
  Word out[kWords];
  Word in[kWords];
  const int source = (rank + ranks - step) % ranks;
  write_pattern(out, rank);
  MPI_Sendrecv(out, sizeof out, MPI_BYTE, (rank + step) % ranks, 0, in, sizeof in, MPI_BYTE, source, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  check_pattern(in, source);
}

// Adds up round the ring, as a collective would speak to other ranks. Rank 0 gets the sum.
template <class Term>
double sum_round_the_ring(int rank, int ranks, Term term) {
  double sum = 0;
  const auto hear = [&] {
    MPI_Recv(&sum, 1, MPI_DOUBLE, (rank + ranks - 1) % ranks, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
  if (rank != 0) hear();
  sum += term();
  MPI_Send(&sum, 1, MPI_DOUBLE, (rank + 1) % ranks, 1, MPI_COMM_WORLD);
  if (rank == 0) hear();
  return sum;
}

void run(std::string_view pattern, std::string_view figure) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const auto meet = [&] { sum_round_the_ring(rank, ranks, [] { return 0; }); };
  const bool is_ring = pattern == "ring";

  meet();
  const double start = now();
  for (int step = 1; step < ranks; step++) {
    if (!is_ring || step == 1 || step == ranks - 1) shift(rank, ranks, step);
  }
  meet();
  double total = now() - start;
  if (figure != "seconds") total = sum_round_the_ring(rank, ranks, figure == "shared" ? shared_bytes : connections);
  meet();  // No rank ends before all have been measured.
  if (rank == 0) report(total / (is_ring ? ranks : ranks * (ranks - 1) / 2.0));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const std::string_view pattern = argc == 3 ? argv[1] : "";
  const std::string_view figure = argc == 3 ? argv[2] : "";
  if ((pattern != "all-to-all" && pattern != "ring") ||
      (figure != "shared" && figure != "sockets" && figure != "seconds")) {
    bench::fail("usage: mpi_scale all-to-all|ring shared|sockets|seconds");
  }
  bench::run(pattern, figure);
  MPI_Finalize();
}
