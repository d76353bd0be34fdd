// weft_info --check: tries one device between two processes, which are watched so that neither a hang nor a crash
// ends the check. They are siblings, as ranks are: Yama treats a parent and its child more kindly.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <functional>
#include <list>
#include <system_error>

#include "check.h"

namespace weft::info {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// What a side tells its watcher: a record starts with one of these, and goes on with text.
constexpr char kStepBegins = 's';
constexpr char kFailed = 'f';
constexpr char kPassed = 'p';

constexpr std::size_t kLongestRecord = 4096;

// Two ends that keep the bounds of what is sent.
std::pair<Descriptor, Descriptor> make_channel() {
  std::array ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
  return {Descriptor(ends[0], "socketpair"), Descriptor(ends[1], "socketpair")};
}

void send_record(int socket, const void* data, std::size_t length) {
  send(socket, data, std::min(length, kLongestRecord), MSG_NOSIGNAL);
}

// Empty once the other end is closed.
Bytes receive_record(int socket) {
  Bytes record(kLongestRecord);
  record.resize(std::max<ssize_t>(recv(socket, record.data(), record.size(), 0), 0));
  return record;
}

bool is_readable(int socket, std::chrono::milliseconds patience) {
  pollfd request{.fd = socket, .events = POLLIN, .revents = 0};
  return poll(&request, 1, static_cast<int>(std::max(patience, 0ms).count())) > 0;
}

struct Sockets {
  void tell_watcher(char kind, std::string_view text = "") const {
    const std::string record = kind + std::string(text);
    send_record(watcher, record.data(), record.size());
  }

  int watcher;
  int to_peer;
  int from_peer;
};

std::vector<std::string> settings_for(const Device& device) {
  return CapturedWarnings::with_settings(
      {"WEFT_TLS=" + device.transport, "WEFT_NET_DEVICES=" + (device.name == "memory" ? "all" : device.name)});
}

// Both sides do the same to each other. Whatever goes wrong is thrown.
class Side {
 public:
  Side(const Device& device, Sockets sockets)
      : sockets_(sockets),
        is_on_gpu_(device.is_cuda()),
        context_(settings_for(device)),
        worker_(context_, worker_params()) {
    for (std::size_t index = 0; index < kLength; ++index) pattern_[index] = static_cast<std::byte>(index % 251 + 1);
    worker_.set_handler(0, [this](const weft_message_t& message) {
      const auto* data = static_cast<const std::byte*>(message.data);
      received_.insert(received_.end(), data, data + message.length);
    });
  }

  void run() {
    sockets_.tell_watcher(kStepBegins, "connecting");
    endpoint_ = Endpoint(worker_, exchange(worker_.address()));
    sockets_.tell_watcher(kStepBegins, "sending messages");
    send_messages();
    sockets_.tell_watcher(kStepBegins, "registering memory");
    memory_ = make_memory(target_);
    key_ = RemoteKey(endpoint_, exchange(memory_.pack_key()));
    sockets_.tell_watcher(kStepBegins, "putting and getting");
    put_and_get();
    sockets_.tell_watcher(kStepBegins, "doing atomics");
    do_atomics();
    sockets_.tell_watcher(kStepBegins, "closing");
    meet();
  }

 private:
  static constexpr std::size_t kLength = 64 << 10;  // many packets, whatever the MTU
  static constexpr std::size_t kShortLength = 8;

  static weft_worker_params_t worker_params() {
    auto params = sized<weft_worker_params_t>();
    params.on_error = [](void*, weft_endpoint_t*, weft_status_t, const char*) {};  // the operations tell of it
    return params;
  }

  static void require(bool condition, const char* complaint) {
    if (!condition) throw std::runtime_error(complaint);
  }

  // Gives the peer's record for this side's, and serves the peer meanwhile.
  Bytes exchange(const Bytes& own) {
    send_record(sockets_.to_peer, own.data(), own.size());
    while (!worker_.wait_for(1ms, [&] { return is_readable(sockets_.from_peer, 0ms); })) continue;
    return receive_record(sockets_.from_peer);
  }

  void meet() { exchange(Bytes(1)); }

  // With the contents of `bytes`, and those very bytes unless it is on the GPU.
  Memory make_memory(Bytes& bytes) const {
    if (!is_on_gpu_) return {context_, bytes.data(), bytes.size()};
    auto params = sized<weft_memory_params_t>();
    params.type = WEFT_MEMORY_TYPE_CUDA;
    Memory memory = Memory::allocate(context_, bytes.size(), &params);
    context_.copy(memory.data(), bytes.data(), bytes.size());
    return memory;
  }

  [[nodiscard]] bool holds_pattern(const void* data) const {
    Bytes copy(kLength);
    context_.copy(copy.data(), data, kLength);
    return copy == pattern_;
  }

  template <class Operation>
  void complete(Operation operation) {
    Completion completion;
    completion.track(worker_.retry([&] { return operation(&completion); }));
    worker_.wait([&] { return completion.done(); });
    completion.check();
  }

  void flush() {
    complete([&](Completion* done) { return endpoint_.flush(done); });
  }

  void send_messages() {
    const weft_iov_t rest = {&pattern_[kShortLength], kLength - kShortLength, nullptr};
    worker_.retry([&] { return endpoint_.am_short(0, pattern_.data(), kShortLength); });
    complete([&](Completion* done) { return endpoint_.am_zcopy(0, &rest, 1, done); });
    flush();
    meet();
    require(received_ == pattern_, "the messages that arrived differ from those that were sent");
  }

  void put_and_get() {
    const std::uint64_t address = key_.query().address;
    const weft_iov_t source = {pattern_.data(), kLength, nullptr};
    complete([&](Completion* done) { return key_.put_zcopy(&source, 1, address, done); });
    flush();
    meet();
    require(holds_pattern(memory_.data()), "a put wrote other bytes than it was given");

    Bytes copy(kLength);
    if (is_on_gpu_) destination_ = make_memory(copy);
    const weft_iov_t destination = {is_on_gpu_ ? destination_.data() : copy.data(), kLength, nullptr};
    complete([&](Completion* done) { return key_.get_zcopy(&destination, 1, address, done); });
    require(holds_pattern(destination.buffer), "a get read other bytes than were there");
    meet();
  }

  void do_atomics() {
    const weft_atomic_t add_one = {.op = WEFT_ATOMIC_ADD, .width = 8, .operand = 1, .compare = 0};
    const std::uint64_t address = key_.query().address;
    std::uint64_t expected = 0;
    std::memcpy(&expected, pattern_.data(), sizeof expected);
    for (int round = 0; round < 2; ++round, ++expected) {
      std::uint64_t before = 0;
      complete([&](Completion* done) { return key_.atomic_fetch(add_one, &before, address, done); });
      require(before == expected, "an atomic add fetched a wrong value");
    }
  }

  Sockets sockets_;
  bool is_on_gpu_;
  Bytes pattern_ = Bytes(kLength);
  Bytes target_ = Bytes(kLength);
  Bytes received_;
  Context context_;
  Memory memory_;
  Memory destination_;
  Worker worker_;
  Endpoint endpoint_;
  RemoteKey key_;
};

using Job = std::function<void(std::optional<Side>&)>;

[[noreturn]] void be_side(const Job& job, Sockets sockets) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // It outlives the handler, so that the first to fail is heard before its peer can complain of losing it.
  std::optional<Side> side;
  try {
    job(side);
    side.reset();
    sockets.tell_watcher(kPassed);
  } catch (const std::exception& error) {
    sockets.tell_watcher(kFailed, error.what());
  }
  _exit(0);
}

// A side's process, which ends with this object at the latest.
class Child {
 public:
  Child(const Device& device, Sockets sockets)
      : Child([&](std::optional<Side>& side) { side.emplace(device, sockets).run(); }, sockets) {}
  Child(const Job& job, Sockets sockets) : pid_(fork()) {
    if (pid_ < 0) throw std::system_error(errno, std::generic_category(), "fork");
    if (pid_ == 0) be_side(job, sockets);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    kill(pid_, SIGKILL);
    // One that is stuck in a driver cannot be waited for.
    for (const auto deadline = Clock::now() + 2s; Clock::now() < deadline && waitpid(pid_, nullptr, WNOHANG) == 0;) {
      usleep(1000);
    }
  }

  // How it ended, if it has, and not by its own choice.
  [[nodiscard]] std::optional<std::string> crash() const {
    siginfo_t end{};
    waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT);
    if (end.si_pid == 0 || end.si_status == 0) return std::nullopt;
    if (end.si_code == CLD_EXITED) return "a process exited with status " + std::to_string(end.si_status);
    return "a process was killed by signal " + std::to_string(end.si_status) + " (" + strsignal(end.si_status) + ")";
  }

 private:
  pid_t pid_;
};

std::optional<std::string> watch(const std::list<Child>& children, int socket, std::chrono::seconds time_limit) {
  const auto deadline = Clock::now() + time_limit;
  std::string step = "opening the device";
  for (std::size_t passed = 0; passed < children.size();) {
    const Bytes bytes = is_readable(socket, 50ms) ? receive_record(socket) : Bytes();
    const std::string_view record(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (record.starts_with(kStepBegins)) step = record.substr(1);
    if (record.starts_with(kPassed)) ++passed;

    std::optional<std::string> trouble;
    if (Clock::now() > deadline) trouble = "no end within " + std::to_string(time_limit.count()) + " s";
    if (record.starts_with(kFailed)) trouble = record.substr(1);
    if (!trouble && !record.empty()) continue;  // a crash belongs to the last step, which may still be unread
    for (const Child& child : children) {
      if (auto crash = child.crash()) trouble = std::move(crash);
    }
    if (trouble) return "while " + step + ": " + *trouble;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> try_device(const Device& device, std::chrono::seconds time_limit) {
  const auto [watcher, sides] = make_channel();
  const auto [first, second] = make_channel();
  std::list<Child> children;
  if (device.transport == "self" || device.transport == "cuda_copy") {
    children.emplace_back(device, Sockets{sides.get(), first.get(), second.get()});
  } else {
    children.emplace_back(device, Sockets{sides.get(), first.get(), first.get()});
    children.emplace_back(device, Sockets{sides.get(), second.get(), second.get()});
  }
  return watch(children, watcher.get(), time_limit);
}

std::optional<std::string> lack_of_gpus(std::chrono::seconds time_limit) {
  const auto [watcher, side] = make_channel();
  const Job list = [](std::optional<Side>& /*side*/) { static_cast<void>(Context({"WEFT_TLS=self"}).gpus()); };
  std::list<Child> children;
  children.emplace_back(list, Sockets{side.get(), -1, -1});
  return watch(children, watcher.get(), time_limit);
}

}  // namespace weft::info
