// Turns flags into a test, with the meanings that ucx_perftest gives them.
#include "test_flags.h"

#include <algorithm>

#include "values.h"

namespace perftest {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kMostIterations = 1'000'000'000'000'000;
constexpr std::uint64_t kMostInFlight = 1 << 20;
constexpr std::uint64_t kStreamOutstanding = 32;
constexpr std::size_t kLongestName = 200;
constexpr Duration kRoundTime = 500ms;
constexpr Duration kSweepRoundTime = 100ms;

void store_kind(TestSpec& spec, std::string_view value) {
  std::array<const char*, kTests.size()> names{};
  std::ranges::transform(kTests, names.begin(), &TestKind::name);
  spec.kind = kTests.at(parse_choice(value, names));
}

void store_sweep(TestSpec& spec, std::size_t first, std::size_t last) {
  if (first == 0 || first > last) throw UsageError("a sweep FIRST:LAST needs 1 <= FIRST <= LAST");
  for (std::size_t size = first; size <= last; size *= 2) spec.sizes.push_back(size);
}

void store_pieces(TestSpec& spec, const std::vector<std::string_view>& pieces) {
  if (pieces.size() > WEFT_IOV_MAX) throw UsageError(format("a message has at most %d pieces", WEFT_IOV_MAX));
  std::size_t total = 0;
  for (const std::string_view piece : pieces) total += spec.pieces.emplace_back(parse_size(piece));
  if (total > kLargestSize) throw UsageError("the pieces add up to more than the largest size, 4G");
  spec.sizes.push_back(total);
}

void store_sizes(TestSpec& spec, std::string_view value) {
  const auto ends = split(value, ':');
  const auto pieces = split(value, ',');
  spec.sizes.clear();
  spec.pieces.clear();
  spec.sweep = ends.size() == 2;
  if (spec.sweep) {
    store_sweep(spec, parse_size(ends.front()), parse_size(ends.back()));
  } else if (pieces.size() > 1) {
    store_pieces(spec, pieces);
  } else {
    spec.sizes.push_back(parse_size(value));
  }
}

void store_memory_types(TestSpec& spec, std::string_view value) {
  const auto types = split(value, ',');
  if (types.size() > 2) throw UsageError("expected the sender's type and at most one more, the receiver's");
  spec.local_type = weft_memory_type_t(WEFT_MEMORY_TYPE_HOST + parse_choice(types.front(), kMemoryTypeNames));
  spec.exposed_type = weft_memory_type_t(WEFT_MEMORY_TYPE_HOST + parse_choice(types.back(), kMemoryTypeNames));
}

std::string_view checked_name(std::string_view value) {
  if (value.empty() || value.size() > kLongestName) {
    throw UsageError(format("expected a name of 1 to %zu characters", kLongestName));
  }
  return value;
}

template <class Enum, std::size_t Count>
Enum choose(std::string_view value, const std::array<const char*, Count>& names) {
  return static_cast<Enum>(parse_choice(value, names));
}

using Value = std::string_view;

constexpr auto kFlags = std::to_array<Flag<TestSpec>>({
    {{"-t", "TEST", "test", "the test, from the list below"}, store_kind},
    {{"-x", "NAME", "transport", "the transport: any name that WEFT_TLS takes (the best one)"},
     [](TestSpec& spec, Value value) { spec.transport = to_lower(checked_name(value)); }},
    {{"-d", "NAME", "device", "the device, as weft_info -d lists it (the best one)"},
     [](TestSpec& spec, Value value) { spec.device = checked_name(value); }},
    {{"-D", "LAYOUT", "layout", "short, bcopy or zcopy (whichever suits each size)"},
     [](TestSpec& spec, Value value) { spec.layout = choose<Layout>(value, kLayoutNames); }},
    {{"-s", "SIZE", "size", "bytes, as in 4k; 1:1M sweeps by doubling; 16,48 is one scattered message (8)"},
     store_sizes},
    {{"-n", "COUNT", "iteration count", "iterations in each thread (as many as fit in the duration)"},
     [](TestSpec& spec, Value value) { spec.measured.iterations = parse_count(value, 1, kMostIterations); }},
    {{"--duration", "SECONDS", "duration", "time for each size (without -n: 0.5, or 0.1 in a sweep)"},
     [](TestSpec& spec, Value value) { spec.measured.duration = parse_seconds(value); }},
    {{"-w", "COUNT", "warm-up count", "warm-up iterations (as many as fit in 50 ms, or 10 ms in a sweep)"},
     [](TestSpec& spec, Value value) { spec.warm_up.iterations = parse_count(value, 0, kMostIterations); }},
    {{"-O", "COUNT", "outstanding count", "operations that may be incomplete at once (32; 1 in latency tests)"},
     [](TestSpec& spec, Value value) { spec.outstanding = parse_count(value, 0, kMostInFlight); }},
    {{"-W", "COUNT", "window", "messages that am_bw may send ahead of their handler (Weft's own limit)"},
     [](TestSpec& spec, Value value) { spec.window = parse_count(value, 1, kMostInFlight); }},
    {{"-T", "COUNT", "thread count", "threads on each side (1)"},
     [](TestSpec& spec, Value value) { spec.threads = static_cast<unsigned>(parse_count(value, 1, kMostThreads)); }},
    {{"-M", "MODE", "thread mode", "single: a worker for each thread; serialized or multi: one for all (single)"},
     [](TestSpec& spec, Value value) { spec.thread_mode = choose<weft_thread_mode_t>(value, kThreadModeNames); }},
    {{"-E", "MODE", "wait mode", "poll or sleep (poll, unless the threads are too many for the CPUs)"},
     [](TestSpec& spec, Value value) { spec.wait_mode = choose<WaitMode>(value, kWaitModeNames); }},
    {{"-m", "TYPE[,TYPE]", "memory type", "the memory of sender and receiver: host, cuda or cuda-managed (host)"},
     store_memory_types},
    {{"--registered", nullptr, nullptr, "use ordinary memory, not memory that Weft allocates (as -x cma does)"},
     [](TestSpec& spec, Value /*value*/) { spec.registered = true; }},
    {{"--verify", nullptr, nullptr, "check every byte and every atomic result"},
     [](TestSpec& spec, Value /*value*/) { spec.verify = true; }},
});

void check_atomic_test(const TestSpec& spec) {
  const bool whole_words = std::ranges::all_of(spec.sizes, [](std::size_t size) { return size == 4 || size == 8; });
  if (!whole_words || !spec.pieces.empty()) {
    throw UsageError(format("%s works on one word: its size (-s) is 4 or 8", spec.kind.name));
  }
  if (spec.layout.value_or(Layout::kShort) != Layout::kShort) {
    throw UsageError(format("%s is an atomic test: its only layout (-D) is short", spec.kind.name));
  }
}

void check_together(const TestSpec& spec) {
  if (spec.kind.name == nullptr) throw UsageError("name a test with -t, such as -t am_lat");
  if (is_atomic(spec.kind.operation)) check_atomic_test(spec);
  if (spec.kind.operation == Operation::kTag && spec.layout == Layout::kBcopy) {
    throw UsageError(format("%s has no bcopy layout (-D): it has short and zcopy", spec.kind.name));
  }
  if (is_on_gpu(spec.local_type) && spec.layout == Layout::kBcopy) {
    throw UsageError("the bcopy layout (-D) has the CPU copy the data, so the sender's memory (-m) must be host");
  }
  if (spec.uses_gpu() && spec.demands_cma()) throw UsageError("-x cma reaches no GPU memory (-m): try -x cuda_ipc");
  if (!spec.pieces.empty() && spec.layout.value_or(Layout::kZcopy) != Layout::kZcopy) {
    throw UsageError("a scattered message (-s with commas) needs the zcopy layout");
  }
  if (spec.is_ping_pong() && spec.kind.operation == Operation::kPut && spec.sizes.front() == 0) {
    throw UsageError("put_lat watches the last byte of each put: its size (-s) is at least 1");
  }
}

void fill_defaults(TestSpec& spec) {
  const Duration round_time = spec.sweep ? kSweepRoundTime : kRoundTime;
  if (!spec.measured.iterations && !spec.measured.duration) spec.measured.duration = round_time;
  if (!spec.warm_up.iterations)
    spec.warm_up.duration = std::min(spec.measured.duration.value_or(round_time), round_time) / 10;
  if (spec.outstanding == 0) spec.outstanding = spec.kind.shape == Shape::kStream ? kStreamOutstanding : 1;
  if (spec.is_ping_pong()) spec.outstanding = 1;
  if (spec.kind.operation != Operation::kMessage) spec.window = 0;
  if (spec.demands_cma()) spec.registered = true;
  if (is_atomic(spec.kind.operation)) {
    spec.layout = Layout::kShort;
  } else if (!spec.layout && (spec.demands_cma() || !spec.pieces.empty() || is_on_gpu(spec.local_type))) {
    spec.layout = Layout::kZcopy;
  }
}

}  // namespace

std::span<const Flag<TestSpec>> test_flags() { return kFlags; }

TestSpec read_test_flags(std::span<const TypedFlag> flags) {
  TestSpec spec;
  for (const TypedFlag& typed : flags) {
    const auto* flag = std::ranges::find_if(kFlags, [&](const auto& known) { return typed.name == known.syntax.name; });
    if (flag == kFlags.end()) throw UsageError("unknown flag " + printable(typed.name));
    flag->apply(spec, typed.value);
  }
  return spec;
}

TestSpec make_test(std::span<const TypedFlag> flags) {
  TestSpec spec = read_test_flags(flags);
  check_together(spec);
  fill_defaults(spec);
  return spec;
}

}  // namespace perftest
