// libFuzzer's entry points. One program holds all the targets: test/fuzz/run drives it.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "fuzz.h"

namespace weft::fuzz {
namespace {

const Target* chosen = nullptr;

int log_file() {
  static const int fd = memfd_create("log", 0);
  return fd;
}

// The sanitizer cannot see a pool's element go astray, but the pool says so when it is closed.
void review_log() {
  std::string text(lseek(log_file(), 0, SEEK_END), '\0');
  if (text.empty()) return;
  require(pread(log_file(), text.data(), text.size(), 0) >= 0 && ftruncate(log_file(), 0) == 0, "the log can be read");
  // Only at the start of a message: a peer's words can stand later in one.
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);)
    require(!line.substr(line.find("]: ") + 1).starts_with(": warning: pool \""), line.c_str());
}

void write_seeds(const std::filesystem::path& folder) {
  size_t number = 0;
  for (const Blob& seed : chosen->seeds())
    std::ofstream(folder / ("seed-" + std::to_string(number++))) << ucs::text_of(seed);
}

}  // namespace

void require(bool holds, const char* promise) {
  if (holds) return;
  std::cerr << "broken promise: " << promise << "\nlast error: " << ucs::last_error() << '\n';
  std::abort();
}

std::unique_ptr<uct::Context> make_context(const uct::Catalog& catalog, std::vector<const char*> settings) {
  const std::string log = "WEFT_LOG_FILE=/proc/self/fd/" + std::to_string(log_file());
  settings.insert(settings.end(), {log.c_str(), "WEFT_CONFIG_FILE=none", "WEFT_CLOSE_TIMEOUT=0", nullptr});
  auto context = uct::Context::create(catalog, settings.data());
  require(context.ok(), "a context can be made");
  return std::move(*context);
}

}  // namespace weft::fuzz

using namespace weft::fuzz;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming)

// Longer requests are for memory keys, which must differ.
extern "C" ssize_t getrandom(void* buffer, size_t length, unsigned flags) {
  if (length > sizeof(weft::uct::Identity)) return syscall(SYS_getrandom, buffer, length, flags);
  std::memset(buffer, random_byte, length);
  return ssize_t(length);
}

// libFuzzer passes over flags that start with two dashes.
// NOLINTNEXTLINE(readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  const auto value_of = [&](std::string_view flag) {
    for (const std::string_view word : std::span(*words, *count)) {
      if (word.starts_with(flag)) return word.substr(flag.size());
    }
    return std::string_view();
  };
  std::string names;
  for (const Target* target : {&kSettings, &kBatch, &kAddresses, &kKeys, &kOperations, &kTags, &kTcp, &kUd}) {
    if (value_of("--target=") == target->name) chosen = target;
    names += std::string(target->name) + '\n';
  }
  if (chosen == nullptr) {
    std::cerr << "Usage: fuzzer --target=NAME [--seeds=FOLDER] [LIBFUZZER_ARGUMENT...], where NAME is one of:\n";
    std::cout << names;
    std::exit(2);  // NOLINT(concurrency-mt-unsafe)
  }
  if (const std::string_view folder = value_of("--seeds="); !folder.empty()) write_seeds(folder);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run(weft::ucs::bytes_at(data, size));
  review_log();
  return 0;
}

// NOLINTEND(readability-identifier-naming)
