// MPI between two ranks, over whatever mpirun was told to use. Each buffer is written before and read after.
#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

#include "common/sweep.h"

namespace bench {
namespace {

// MPI's default error handler ends the job, so no result needs a check.
class Job {
 public:
  explicit Job(const Options& options) : options_(options) {
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    if (ranks != 2) fail("it takes 2 ranks, not " + std::to_string(ranks));
  }

  [[nodiscard]] bool leads() const { return rank_ == 0; }
  [[nodiscard]] int other() const { return 1 - rank_; }

  void send(Data data) const { MPI_Send(data.words, bytes(data), MPI_BYTE, other(), 0, MPI_COMM_WORLD); }
  void receive(Data data) const {
    MPI_Recv(data.words, bytes(data), MPI_BYTE, other(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  void exchange(Data out, Data in) const {
    MPI_Sendrecv(out.words, bytes(out), MPI_BYTE, other(), 0, in.words, bytes(in), MPI_BYTE, other(), 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  }
  // An empty message, which tells the other rank that it may go on.
  void notify() const { send(Words()); }
  void await() const { receive(Words()); }

  // Both ranks call `step(stamp)` equally often, with stamps 1, 2, 3... The leader reports `figure(steps a second)`.
  template <class Step, class Figure>
  void measure(Step step, Figure figure) const {
    Word stamp = 0;
    const auto batch = [&](Word count) {
      leads() ? send(Words(&count, 1)) : receive(Words(&count, 1));
      for (Word i = 0; i < count; i++) step(++stamp);
      leads() ? await() : notify();
      return count;
    };
    if (leads()) report(figure(operations_per_second(options_.seconds, batch)));
    while (batch(0) != 0) {
    }
  }

  static int bytes(Data data) { return static_cast<int>(data.size); }

 private:
  const Options& options_;
  int rank_ = 0;
};

void write_and_send(const Job& job, Words words, Word stamp) {
  write_pattern(words, stamp);
  job.send(words);
}

void receive_and_read(const Job& job, Words words, Word stamp) {
  job.receive(words);
  check_pattern(words, stamp);
}

// Seconds for half a round trip.
void latency(const Options& options, const Job& job) {
  const Buffer outgoing(options.size);
  const Buffer incoming(options.size);
  const auto round_trip = [&](Word stamp) {
    if (job.leads()) write_and_send(job, outgoing.words(), stamp);
    receive_and_read(job, incoming.words(), stamp);
    if (!job.leads()) write_and_send(job, outgoing.words(), stamp);
  };
  job.measure(round_trip, [](double rate) { return 0.5 / rate; });
}

// Bytes a second, by blocking sends in one direction.
void bandwidth(const Options& options, const Job& job) {
  const Buffer buffer(options.size);
  const auto transfer = [&](Word stamp) {
    job.leads() ? write_and_send(job, buffer.words(), stamp) : receive_and_read(job, buffer.words(), stamp);
  };
  job.measure(transfer, [&](double rate) { return rate * static_cast<double>(options.size); });
}

// Messages a second, in acknowledged windows of non-blocking sends.
void rate(const Options& options, const Job& job) {
  constexpr int kWindow = 64;
  const Buffer buffer(options.size * kWindow);
  const std::size_t length = options.size / sizeof(Word);
  const auto window = [&](Word stamp) {
    MPI_Request requests[kWindow];
    if (job.leads()) write_pattern(buffer.words(), stamp);
    for (int i = 0; i < kWindow; i++) {
      const Words slot = buffer.words().subspan(i * length, length);
      job.leads() ? MPI_Isend(slot.data(), Job::bytes(slot), MPI_BYTE, job.other(), 0, MPI_COMM_WORLD, &requests[i])
                  : MPI_Irecv(slot.data(), Job::bytes(slot), MPI_BYTE, job.other(), 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(kWindow, requests, MPI_STATUSES_IGNORE);
    if (!job.leads()) check_pattern(buffer.words(), stamp);
    job.leads() ? job.await() : job.notify();
  };
  job.measure(window, [](double windows) { return windows * kWindow; });
}

// The leader puts or gets `count` times, with a flush after each, between the source's writing and the destination's
// reading. The window is over the program's own memory: on one node, one from MPI_Win_allocate bypasses the BTL.
template <class Figure>
void one_sided(const Options& options, const Job& job, Figure figure) {
  if (options.operation == "message") fail("operation takes put|get here");
  const bool puts = options.operation == "put";
  const bool is_source = job.leads() == puts;
  const Buffer buffer(options.size);
  const Words words = buffer.words();
  const int bytes = Job::bytes(words);
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(words.data(), bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_lock_all(0, window);

  const auto move_bytes = [&] {
    for (std::uint64_t i = 0; i < options.count; i++) {
      puts ? MPI_Put(words.data(), bytes, MPI_BYTE, job.other(), 0, bytes, MPI_BYTE, window)
           : MPI_Get(words.data(), bytes, MPI_BYTE, job.other(), 0, bytes, MPI_BYTE, window);
      MPI_Win_flush(job.other(), window);
    }
  };
  const auto cycle = [&](Word stamp) {
    if (is_source) {
      write_pattern(words, stamp);
      job.leads() ? move_bytes() : static_cast<void>(MPI_Win_sync(window));
      job.notify();
      job.await();
    } else {
      job.await();
      job.leads() ? move_bytes() : static_cast<void>(MPI_Win_sync(window));
      check_pattern(words, stamp);
      job.notify();
    }
  };
  job.measure(cycle, [&](double cycles) { return figure(cycles * static_cast<double>(options.count)); });
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

void run(const Options& options) {
  const Job job(options);
  if (options.test.starts_with("sweep-")) return sweep_buffers(options, job, job.leads());
  if (options.test == "latency") return latency(options, job);
  if (options.test == "bandwidth") return bandwidth(options, job);
  if (options.test == "rate") return rate(options, job);
  if (options.test == "one-sided-latency") return one_sided(options, job, [](double rate) { return 1 / rate; });
  if (options.test == "one-sided-bandwidth") {
    return one_sided(options, job, [&](double rate) { return rate * static_cast<double>(options.size); });
  }
  options.refuse_test();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  bench::run(bench::Options(argc, argv));
  MPI_Finalize();
}
