// A soak: four processes exchange every kind of traffic, while two of them are killed and started again. No flushed
// byte may be lost, and the two that stay must use no more at the end than at the start.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <span>
#include <thread>
#include <utility>

#include "board.h"

namespace weft::soak {

Usage Usage::here() {
  Usage usage{};
  usage.descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) usage.shared_mappings += line[line.find(' ') + 4] == 's' ? 1 : 0;
  const auto heap = mallinfo2();
  usage.heap_kib = long(heap.uordblks + heap.hblkhd) / 1024;
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  usage.resident_kib = pages * getpagesize() / 1024;
  return usage;
}

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kPatience = 90s;  // longer than it takes to notice a silent peer

// Pools keep the most that they ever needed at once.
constexpr long kMostGrowthKib = 8 << 10;

class Supervisor {
 public:
  explicit Supervisor(std::chrono::microseconds pause)
      : board_(*new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Board{}),
        pause_(pause) {
    for (Place& place : board_.places) place.life = 1;
    for (unsigned index = 0; index < kStayers; ++index) start(index);
  }

  void work(Clock::duration time) {
    board_.phase = Board::Phase::kWork;
    for (unsigned index = kStayers; index < kNodes; ++index) start(index);
    for (const auto end = Clock::now() + time; Clock::now() < end;) {
      watch(random_() % 500 * 1ms);
      const unsigned index = kStayers + random_() % (kNodes - kStayers);
      end_life(index);
      start(index);
    }
    for (unsigned index = kStayers; index < kNodes; ++index) end_life(index);
  }

  // Has those that stay close their endpoints, and measures them.
  void rest() {
    board_.phase = Board::Phase::kRest;
    ++rests_;
    for (unsigned index = 0; index < kStayers; ++index) {
      const Place& place = board_.places[index];
      while (place.rests != rests_) watch(10ms);
      const Usage& now = place.usage;
      const Usage& first = rests_ == 1 ? first_usage_[index] = now : first_usage_[index];
      std::printf("%6.0f s, node %u: %ld descriptors, %ld shared mappings, %ld KiB of heap, %ld KiB resident\n",
                  std::chrono::duration<double>(Clock::now() - start_).count(), index, now.descriptors,
                  now.shared_mappings, now.heap_kib, now.resident_kib);
      if (now.descriptors > first.descriptors || now.shared_mappings > first.shared_mappings ||
          now.heap_kib > first.heap_kib + kMostGrowthKib)
        throw std::runtime_error("a node that stays has grown");
    }
  }

  void finish() {
    for (const Place& place : std::span(board_.places).first(kStayers)) {
      if (std::ranges::any_of(place.flushed, [](auto& round) { return round != 0; }))
        throw std::runtime_error("a flushed tagged message never came");
    }
    board_.phase = Board::Phase::kEnd;
    for (unsigned index = 0; index < kStayers; ++index) reap(index, 0);
    std::printf("%" PRIu64 " rounds with %" PRIu64 " bytes were flushed, and found whole. %u kills broke %" PRIu64
                " others.\n",
                board_.rounds.load(), board_.bytes.load(), kills_, board_.broken_rounds.load());
  }

 private:
  void start(unsigned index) {
    const uint32_t life = board_.places[index].life;
    pids_[index] = fork();
    if (pids_[index] < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (pids_[index] != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_node(board_, index, life, pause_);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe)
  }

  void end_life(unsigned index) {
    ++board_.places[index].life;
    kill(pids_[index], SIGKILL);
    reap(index, SIGKILL);
    ++kills_;
  }

  void reap(unsigned index, int expected) {
    int status = 0;
    waitpid(pids_[index], &status, 0);
    if (status != expected) throw std::runtime_error("node " + std::to_string(index) + " has failed");
  }

  void watch(Clock::duration time) {
    std::this_thread::sleep_for(time);
    if (waitpid(-1, nullptr, WNOHANG) > 0) throw std::runtime_error("a node has failed");
    for (unsigned index = 0; index < kStayers; ++index) {
      auto& [beats, when] = pulses_[index];
      if (std::exchange(beats, board_.places[index].beats) != board_.places[index].beats) when = Clock::now();
      if (Clock::now() - when > kPatience) throw std::runtime_error("node " + std::to_string(index) + " hangs");
    }
  }

  struct Pulse {
    uint64_t beats = 0;
    Clock::time_point when = Clock::now();
  };

  Board& board_;
  std::chrono::microseconds pause_;
  Clock::time_point start_ = Clock::now();
  std::mt19937 random_{std::random_device()()};
  std::array<pid_t, kNodes> pids_{};
  std::array<Pulse, kStayers> pulses_;
  std::array<Usage, kStayers> first_usage_{};
  unsigned rests_ = 0;
  unsigned kills_ = 0;
};

}  // namespace
}  // namespace weft::soak

int main(int count, char** words) try {
  const auto number = [&](int index) { return index < count ? std::strtol(words[index], nullptr, 10) : 0; };
  const std::chrono::seconds time(number(1));
  if (time.count() <= 0 || number(2) < 0 || count > 3) {
    std::fputs("Usage: test/isolate BUILD_DIR/test/soak/soak SECONDS [MICROSECONDS_BETWEEN_ROUNDS]\n", stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  weft::soak::Supervisor supervisor{std::chrono::microseconds(number(2))};
  const long spells = std::clamp<long>(time / std::chrono::minutes(5), 2, 12);
  for (long spell = 0; spell < spells; ++spell) {
    supervisor.work(std::chrono::milliseconds(time) / spells);
    supervisor.rest();
  }
  supervisor.finish();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "soak: %s\n", error.what());
  return 1;
}
