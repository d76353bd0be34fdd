// GPU memory that a driver or a device will not take, and data that is still waiting for a GPU.
#include <sched.h>
#include <sys/stat.h>

#include "gpu/driver.h"
#include "support/confinement.h"
#include "support/full_heap.h"
#include "support/usage.h"

namespace weft::test {
namespace {

constexpr std::size_t kLength = 512 * kKiB;

TEST_P(CudaIpc, OnTheStandInAnErrorWithNoNameIsGivenByNumberAndTheContextIsLetGo) {
  run([](Side& side) {
    auto params = blank<weft_memory_params_t>();
    params.type = kDevice;
    params.gpu = 1;
    weft_memory_t* memory = nullptr;
    DRIVER(stand_in_fail)("cuCtxGetId", 1001, 0);
    expect_error(weft_memory_allocate(side.context(), 8, &params, &memory), WEFT_ERR_SYSTEM,
                 {"cuCtxGetId failed with CUDA error 1001"});
    EXPECT_EQ(DRIVER(stand_in_calls)("cuDevicePrimaryCtxRelease"), 1);
    DRIVER(stand_in_fail)("cuCtxGetId", 0, 0);
    expect_ok(weft_memory_allocate(side.context(), 8, &params, &memory));
  });
}

TEST_P(CudaIpc, ManagedMemoryMayBePassedAsHostMemory) {
  run([](Side& side) {
    const Storage managed(kManaged, pattern(64, 1));
    side.listen();
    expect_ok(weft_am_short(side.connect(), kId, managed.bytes().data(), 64, 0));
    expect_bytes(side.receive(), pattern(64, 1));
  });
}

TEST_P(CudaIpc, OnTheStandInAWorkerSaysWhichFramesWaitForAPutToReachItsGpu) {
  set("WEFT_EMULATE=y");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        remote.put(kBcopy, pattern(8, 1));
        remote.flush();
      },
      [](Side& target) {
        const Region& region = target.make_region(8);
        DRIVER(stand_in_hold)(true);
        target.offer(region.memory);
        target.until([&] {
          return occurrences(description_of(target.worker()), "1 of the peer's frames wait for its put") != 0;
        });
        DRIVER(stand_in_hold)(false);
      });
}

TEST_P(CudaIpc, OnTheStandInAForcedCloseDropsTheDataThatWaitsForAStagingBuffer) {
  for (const char* setting : {"WEFT_EMULATE=y", "WEFT_GPU_STAGING_BUFFERS=2", "WEFT_GPU_STAGING_SIZE=64k"})
    set(setting);
  run(
      [](Side& side) {
        const Bytes key = side.hear_bytes();
        const Remote remote = side.connect().unpack(key);
        const Storage buffer(kDevice, kLength);
        DRIVER(stand_in_hold)(true);
        Tracker got;
        side.start(got, [&](auto* done) { return remote.try_get(kZcopy, buffer.bytes(), 0, done); });
        side.until([&] { return gpu_counters(side).staging_waits != 0; });
        expect_accepted(weft_endpoint_close(remote, WEFT_CLOSE_FORCE, nullptr));
        DRIVER(stand_in_hold)(false);
        const Bytes at_the_close = contents_of(buffer.bytes());
        side.await(got, WEFT_ERR_CANCELED);
        expect_bytes(side.connect().unpack(key).get(kZcopy, kLength), pattern(kLength, 1));
        expect_bytes(buffer.bytes(), at_the_close);
      },
      [](Side& target) { target.expose(pattern(kLength, 1)); });
}

TEST_P(CudaIpc, OnTheStandInARegistrationThatOutlivesItsCudaContextIsInvalid) {
  run([](Side& side) {
    auto params = blank<weft_memory_params_t>();
    params.type = kDevice;
    params.gpu = 1;
    weft_memory_t* memory = nullptr;
    expect_ok(weft_memory_allocate(side.context(), kLength, &params, &memory));
    const weft_iov_t piece = {Region(memory).bytes.data(), kLength, memory};
    CUcontext successor = nullptr;
    CUDA(cuDevicePrimaryCtxReset, 1);
    CUDA(cuDevicePrimaryCtxRetain, &successor, 1);
    const Link link = side.connect();
    expect_error(side.retry([&] { return weft_am_zcopy(link, kId, &piece, 1, 0, nullptr); }), WEFT_ERR_INVALID,
                 {"context of GPU 1 has been destroyed or reset"});
  });
}

// ---- Puts that the target cannot finish

void expect_refused(Side& side, const Remote& remote, weft_status_t status, Words words, Where where = {}) {
  expect_status(remote.flush_outcome(where), status, where);
  expect_words(side.next_failure(where).message, words, where);
}

// The first put takes both staging buffers, so that the second must wait in plain memory.
constexpr const char* kTwoBuffers[] = {"WEFT_EMULATE=y", "WEFT_GPU_STAGING_BUFFERS=2", "WEFT_GPU_STAGING_SIZE=64k"};
constexpr std::size_t kBothBuffers = 128 * kKiB;
constexpr std::size_t kBeyond = 20 * kKiB;

Remote put_beyond_the_buffers(Side& side) {
  const Remote remote = side.attach();
  const auto put = [&](const Bytes& data) {
    side.complete([&](auto* done) { return remote.try_put(kZcopy, data, 0, 0, done); });
  };
  put(pattern(kBothBuffers, 1));
  side.barrier();
  put(pattern(kBeyond, 2));
  return remote;
}

Region& fill_both_buffers(Side& target) {
  Region& region = target.make_region(kLength);
  DRIVER(stand_in_hold)(true);
  target.offer(region.memory);
  target.until([&] { return gpu_counters(target).staged_bytes == kBothBuffers; });
  return region;
}

TEST_P(CudaIpc, OnTheStandInDataThatWaitsForAStagingBufferIsNotWrittenOnceItsKeyIsReleased) {
  for (const char* setting : kTwoBuffers) set(setting);
  run(
      [](Side& side) {
        expect_refused(side, put_beyond_the_buffers(side), WEFT_ERR_ACCESS, {"was released while in use"});
      },
      [](Side& target) {
        Region& region = fill_both_buffers(target);
        target.barrier();
        target.until([&] { return gpu_counters(target).staged_bytes == kBothBuffers + kBeyond; });
        DRIVER(stand_in_fail)("cuEventQuery", CUDA_ERROR_NOT_READY, 0);  // or the release would free the buffers first
        region.release();
        DRIVER(stand_in_fail)("cuEventQuery", 0, 0);
        DRIVER(stand_in_hold)(false);
      });
}

TEST_P(CudaIpc, OnTheStandInAPutFailsIfTheTargetHasNoMemoryToKeepItWaiting) {
  for (const char* setting : kTwoBuffers) set(setting);
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Bytes data = pattern(kBeyond, 1);
        for (int put = 0; put < 3; ++put) {
          side.complete([&](auto* done) { return remote.try_put(kZcopy, data, 0, 0, done); });
          side.barrier();  // after the last too, or the flush could find the heap full
        }
        expect_refused(side, remote, WEFT_ERR_NO_MEMORY, {"GPU spills"});
      },
      [](Side& target) {
        // One short put takes each buffer. A long one might spill its end, and so grow the pools too early.
        Region& region = target.make_region(kLength);
        DRIVER(stand_in_hold)(true);
        target.offer(region.memory);
        const auto take_put = [&](std::size_t count) {
          target.until([&] { return gpu_counters(target).staged_bytes == count * kBeyond; });
          target.settle();
        };
        take_put(1);
        target.barrier();
        take_put(2);
        {
          const FullHeap heap(FullHeap::kPoolChunks, 1);  // room for the data, but not for the note of where it goes
          target.barrier();
          target.until([&] { return heap.has_refused(); });
        }
        target.barrier();
        DRIVER(stand_in_hold)(false);
      });
}

TEST_P(CudaIpc, TheFirstPutToAGpuFailsIfTheTargetHasNoMemoryForIt) {
  if (is_sanitized()) return;  // see FullHeap
  set("WEFT_EMULATE=y");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        side.barrier();
        remote.put(kBcopy, pattern(8, 1));
        expect_refused(side, remote, WEFT_ERR_NO_MEMORY, {"an endpoint's state for GPU memory"});
      },
      [](Side& target) {
        target.expose(8);
        const FullHeap heap(FullHeap::kNothrowNew);
        target.barrier();
        target.until([&] { return heap.has_refused(); });
      });
}

TEST_P(CudaIpc, OnTheStandInAPutFailsIfItsKeyMovesToAnotherGpuHalfWay) {
  constexpr RegionOptions kChosen = {.flags = WEFT_MEMORY_CHOSEN_KEY | WEFT_MEMORY_ZERO_BASED, .key = 77};
  set("WEFT_EMULATE=y");
  set("WEFT_SHM_BULK_QUOTA=2");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        remote.flush();
        side.barrier();
        side.hear<int>();
        const Bytes data(kLength);
        Tracker put;
        side.start(put, [&](auto* done) { return remote.try_put(kZcopy, data, 0, WEFT_REMOTE_COMPLETE, done); });
        side.barrier(kAway);
        side.barrier(kAway);
        side.await(put, WEFT_ERR_ACCESS);
        expect_words(side.next_failure().message, {"released in the middle of a put"});
      },
      [&](Side& target) {
        Region& region = target.expose(kLength, kChosen);
        target.barrier();
        DRIVER(stand_in_fail)("cuEventQuery", CUDA_ERROR_NOT_READY, 0);
        target.tell(0);
        target.barrier(kAway);
        target.until([&] { return gpu_counters(target).staged_bytes != 0; });
        target.settle();
        region.release();
        weft_memory_params_t params = params_for(kChosen);
        params.type = kDevice;
        params.gpu = 1;
        weft_memory_t* memory = nullptr;
        expect_ok(weft_memory_allocate(target.context(), kLength, &params, &memory));
        target.barrier(kAway);
      });
}

// The kernel cannot pin the stand-in's memory.
TEST_P(DmaBuf, OnTheStandInMemoryThatIsNotExportedIsTriedAsPeerMemoryAndThenStaged) {
  prepare([](int rank) {
    if (rank != 0) return;
    enter_namespaces(CLONE_NEWNS);
    mount_tmpfs("/sys/module");
    expect_system(mkdir("/sys/module/nvidia_peermem", 0755) == 0);
  });
  run(
      [](Side& side) {
        const Remote remote = side.attach().settled();
        DRIVER(stand_in_fail)("cuMemGetHandleForAddressRange", CUDA_ERROR_NOT_SUPPORTED, 0);
        expect_bytes(remote.get(kZcopy, 64 * kKiB), pattern(64 * kKiB, 1));
        expect_words(query(weft_endpoint_query, remote).gpu_path, {"staged", "refused"});
        expect_words(logged_text(), {"cannot register"});
      },
      [](Side& target) { target.expose(pattern(64 * kKiB, 1)); });
}

}  // namespace
}  // namespace weft::test
