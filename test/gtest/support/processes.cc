// Forks a test's children, watches them and reports how they ended.
#include "support/processes.h"

#include <fcntl.h>
#include <gtest/gtest-spi.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <list>

// One test forks a process that has threads, as Weft's users may.
extern "C" const char* __tsan_default_options() {  // NOLINT(readability-identifier-naming)
  return "die_after_fork=0 halt_on_error=1 atexit_sleep_ms=0";
}

namespace weft::test {
namespace {

// How long the other children get to say where they were, once the test is over.
constexpr auto kLastWords = 2s;

struct Board {
  std::atomic<bool> test_is_over;
  std::atomic<pid_t> killed_on_purpose;
};
Board* board = nullptr;

std::string contents_of(int file) {
  std::string text;
  char block[4096];
  for (ssize_t got = 0; (got = pread(file, block, sizeof block, text.size())) > 0;) text.append(block, got);
  return text;
}

class ExitOnFailure : public testing::ScopedFakeTestPartResultReporter {
 public:
  ExitOnFailure() : ScopedFakeTestPartResultReporter(INTERCEPT_ALL_THREADS, nullptr) {}

  void ReportTestPartResult(const testing::TestPartResult& result) override {
    if (result.passed()) return;
    std::fprintf(stderr, "%s:%d: %s\n", result.file_name(), result.line_number(), result.message());
    _exit(1);
  }
};

// WEFT_LOG_LEVEL stays, to help with a test that fails.
void clear_settings() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) names.emplace_back(*entry, std::strcspn(*entry, "="));
  for (const std::string& name : names) {
    if ((name.starts_with("WEFT_") && name != "WEFT_LOG_LEVEL") || name.starts_with("UCX_")) unsetenv(name.c_str());
  }
}

class Child {
 public:
  Child(int index, Call<void(int)> body) : index_(index) {
    const pid_t parent = getpid();
    std::fflush(nullptr);
    pid_ = fork();
    expect_system(pid_ >= 0);
    if (pid_ == 0) live(parent, body);
    watch_ = static_cast<int>(syscall(SYS_pidfd_open, pid_, 0));
    expect_system(watch_ >= 0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    for (const int descriptor : {watch_, output_, log_}) close(descriptor);
  }

  [[nodiscard]] pollfd watch() const { return {has_ended_ ? -1 : watch_, POLLIN, 0}; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  // Returns what was wrong with its end, if it has ended.
  std::string reap() {
    int status = 0;
    if (has_ended_ || waitpid(pid_, &status, WNOHANG) != pid_) return "";
    has_ended_ = true;
    const std::string output = contents_of(output_);
    if (!output.empty()) return name() + " printed to standard output: " + output + "\n";
    if (status == 0 || board->killed_on_purpose == pid_) return "";
    if (WIFSIGNALED(status)) return name() + " was ended by a signal: " + strsignal(WTERMSIG(status)) + "\n";
    return name() + " failed\n";
  }

  std::string kill_if_running() {
    if (has_ended_) return "";
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    return name() + " was still running, and was killed\n";
  }

  [[nodiscard]] std::string log() const {
    const std::string text = contents_of(log_);
    return text.empty() ? "" : "---- " + name() + " ----\n" + text;
  }

 private:
  static int make_file() {
    const int file = memfd_create("conformance", 0);
    expect_system(file >= 0 && fcntl(file, F_SETFL, O_APPEND) == 0);
    return file;
  }

  [[nodiscard]] std::string name() const { return "process " + std::to_string(index_); }

  [[noreturn]] void live(pid_t parent, Call<void(int)> body) const {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(1);
    dup2(output_, STDOUT_FILENO);
    dup2(log_, STDERR_FILENO);
    clear_settings();
    try {
      const ExitOnFailure reporter;
      body(index_);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "uncaught exception: %s\n", error.what());
      _exit(1);
    }
    std::exit(0);  // Not _exit: the leak check runs at exit.
  }

  int index_;
  int output_ = make_file();
  int log_ = make_file();
  pid_t pid_ = -1;
  int watch_ = -1;
  bool has_ended_ = false;
};

// Waits until all the children have ended, one has failed or the time is up. Returns what went wrong.
std::string supervise(std::list<Child>& children, Clock::time_point deadline) {
  for (;;) {
    std::string trouble;
    std::vector<pollfd> running;
    for (Child& child : children) {
      trouble += child.reap();
      if (!child.has_ended()) running.push_back(child.watch());
    }
    if (running.empty() || !trouble.empty()) return trouble;
    if (Clock::now() >= deadline) return "the time ran out\n";
    poll(running.data(), running.size(), 100);
  }
}

}  // namespace

void run_processes(int count, Call<void(int)> body, std::chrono::seconds time_limit) {
  const Shared<Board> shared_board;
  board = &*shared_board;
  std::list<Child> children;
  for (int index = 0; index < count; ++index) children.emplace_back(index, body);

  std::string report = supervise(children, Clock::now() + time_limit);
  if (report.empty()) return;
  board->test_is_over = true;
  const auto deadline = Clock::now() + kLastWords;
  while (Clock::now() < deadline && !supervise(children, deadline).empty()) continue;
  for (Child& child : children) report += child.kill_if_running();
  for (const Child& child : children) report += child.log();
  ADD_FAILURE() << report;
}

void run_process(Call<void()> body) {
  run_processes(1, [&](int) { body(); });
}

bool test_is_over() { return board->test_is_over.load(std::memory_order_relaxed); }

void kill_this_process() {
  board->killed_on_purpose = getpid();
  kill(getpid(), SIGKILL);
  for (;;) pause();
}

void kill_this_process_after(std::chrono::nanoseconds delay) {
  board->killed_on_purpose = getpid();
  sigevent event = {};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  const itimerspec once = {.it_interval = {}, .it_value = {delay / 1s, (delay % 1s).count()}};
  timer_t timer = nullptr;
  expect_system(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &once, nullptr) == 0);
}

void await_exit(pid_t process) {
  while (kill(process, 0) == 0) nap(1ms);
}

std::string logged_text() { return contents_of(STDERR_FILENO); }

std::size_t resident_bytes() {
  // From now on, the kernel may not fill sparse ranges up to huge pages as time passes.
  expect_system(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
  const int file = open("/proc/self/statm", O_RDONLY);
  const std::string page_counts = contents_of(file);
  close(file);
  return std::stoul(page_counts.substr(page_counts.find(' '))) * Pages::page_size();
}

Pages::Pages(std::size_t length, Kind kind) {
  const int flags = MAP_ANONYMOUS | (kind == kShared ? MAP_SHARED : MAP_PRIVATE);
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, -1, 0);
  expect_system(start != MAP_FAILED);
  bytes_ = {static_cast<std::uint8_t*>(start), length};
}

Pages::~Pages() { munmap(bytes_.data(), bytes_.size()); }

std::size_t Pages::page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace weft::test
