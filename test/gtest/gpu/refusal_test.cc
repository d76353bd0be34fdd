// GPU memory that a driver or a device will not take, and data that is still waiting for a GPU.
#include <sched.h>
#include <sys/stat.h>

#include "gpu/driver.h"
#include "support/confinement.h"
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
        const Remote remote = side.attach();
        DRIVER(stand_in_fail)("cuMemGetHandleForAddressRange", CUDA_ERROR_NOT_SUPPORTED, 0);
        expect_bytes(remote.get(kZcopy, 64 * kKiB), pattern(64 * kKiB, 1));
        expect_words(query(weft_endpoint_query, remote).gpu_path, {"staged", "refused"});
        expect_words(logged_text(), {"cannot register"});
      },
      [](Side& target) { target.expose(pattern(64 * kKiB, 1)); });
}

}  // namespace
}  // namespace weft::test
