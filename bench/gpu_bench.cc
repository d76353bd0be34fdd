// Bytes a second of GPU memory, by Weft's puts and by the driver's own copies. test/cuda/pack/run compares them.
//
// In each cycle the source is written, its bytes move `count` times, and the destination is checked. Only the moves are
// timed, as the CPU takes far longer over the rest.
#include <cuda.h>

#include "common/timing.h"
#include "harness/session.h"
#include "harness/weft_tags.h"

namespace bench {
namespace {

#define CUDA(call) check_cuda(call, #call)

void check_cuda(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) fail(std::string(call) + " gave error " + std::to_string(result));
}

CUdeviceptr address_of(Words words) { return reinterpret_cast<CUdeviceptr>(words.data()); }

void start_driver() {
  CUcontext primary = nullptr;
  CUDA(cuInit(0));
  CUDA(cuDevicePrimaryCtxRetain(&primary, 0));
  CUDA(cuCtxPushCurrent(primary));
}

enum class Place { kPlain, kPinned, kDevice };

// A buffer in any place, which lasts as long as the process.
class Placed {
 public:
  Placed(Place place, std::size_t size) : host_(size), words_(host_.words()) {
    if (place == Place::kPinned) CUDA(cuMemHostRegister(words_.data(), size, 0));
    if (place != Place::kDevice) return;
    CUdeviceptr address = 0;
    CUDA(cuMemAlloc(&address, size));
    words_ = {reinterpret_cast<Word*>(address), words_.size()};  // NOLINT(performance-no-int-to-ptr)
  }

  [[nodiscard]] Words words() const { return words_; }

  void write(Word stamp) const {
    write_pattern(host_.words(), stamp);
    copy(words_, host_.words());
  }
  void check(Word stamp) const {
    copy(host_.words(), words_);
    check_pattern(host_.words(), stamp);
  }

 private:
  static void copy(Words to, Words from) {
    if (to.data() == from.data()) return;
    CUDA(cuMemcpy(address_of(to), address_of(from), to.size_bytes()));
    CUDA(cuStreamSynchronize(nullptr));
  }

  Buffer host_;
  Words words_;
};

// The first cycle only warms up.
template <class Move, class Check>
void report_cycles(const Options& options, const Placed& source, Move move, Check check) {
  constexpr Word kCycles = 4;
  double seconds = 0;
  for (Word stamp = 0; stamp <= kCycles; ++stamp) {
    source.write(stamp + 1);
    const double start = now();
    move();
    if (stamp != 0) seconds += now() - start;
    check(stamp + 1);
  }
  report(static_cast<double>(kCycles * options.count * options.size) / seconds);
}

void copy(const Options& options, Place from, Place to) {
  start_driver();
  const Placed source(from, options.size);
  const Placed destination(to, options.size);
  CUstream stream = nullptr;
  CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  const auto move = [&] {
    for (std::uint64_t i = 0; i < options.count; i++) {
      CUDA(cuMemcpyAsync(address_of(destination.words()), address_of(source.words()), options.size, stream));
    }
    CUDA(cuStreamSynchronize(stream));
  };
  report_cycles(options, source, move, [&](Word stamp) { destination.check(stamp); });
}

template <Place Where>
void put(const Options& options, const Peer& peer) {
  start_driver();
  const Placed own(Where, options.size);
  Session<WeftLink> session(options, peer);
  WeftLink& link = session.link();
  link.adopt(own.words());
  if (!peer.leads()) {
    link.offer_memory(peer);
    return session.serve([&](Word stamp) { own.check(stamp); });
  }
  link.accept_memory(peer);
  const auto move = [&] {
    for (std::uint64_t i = 0; i < options.count; i++)
      session.progress_until([&] { return link.try_put(own.words(), 0); });
    link.flush();
  };
  report_cycles(options, own, move, [&](Word stamp) { session.ask(stamp); });
}

// Of host memory, which must now be looked up.
void started_tag_latency(const Options& options, const Peer& peer) {
  start_driver();
  tag_latency<WeftTags>(options, peer);
}

void run(Options options) {
  options.layout = Layout::kZcopy;
  if (options.test == "put") return run_pair(options, put<Place::kDevice>);
  if (options.test == "host-put") return run_pair(options, put<Place::kPlain>);
  if (options.test == "tag-latency") return run_pair(options, started_tag_latency);
  if (options.test == "copy") return copy(options, Place::kDevice, Place::kDevice);
  if (options.test == "copy-in") return copy(options, Place::kPinned, Place::kDevice);
  if (options.test == "copy-out") return copy(options, Place::kDevice, Place::kPinned);
  options.refuse_test();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    bench::run(bench::Options(argc, argv));
  } catch (const std::exception& error) {
    bench::fail(error.what());
  }
}
