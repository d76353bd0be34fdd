// Telling types of memory apart, and the contexts that they belong to: rows 29 and 31.
#include <sys/mman.h>

#include <cstring>

#include "gpu/driver.h"
#include "ucp/tagged.h"

namespace weft::test {
namespace {

constexpr std::size_t kLength = 2 * kMiB;

weft_memory_type_t type_of(const Side& side, const void* address) {
  weft_memory_type_t type = WEFT_MEMORY_TYPE_UNKNOWN;
  expect_ok(weft_memory_detect(side.context(), address, &type, nullptr));
  return type;
}

Buffer stream_ordered(std::size_t length) {
  const InContext in_context;
  CUdeviceptr address = 0;
  CUDA(cuMemAllocAsync, &address, length, nullptr);
  CUDA(cuStreamSynchronize, nullptr);
  return bytes_at(address, length);
}

// 2 MiB is the granularity of every GPU so far.
Buffer mapped_in_parts(std::size_t parts) {
  const InContext in_context;
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUdeviceptr address = 0;
  CUDA(cuMemAddressReserve, &address, parts * kLength, 0, 0, 0);
  for (std::size_t part = 0; part < parts; ++part) {
    CUmemGenericAllocationHandle handle = 0;
    CUDA(cuMemCreate, &handle, kLength, &kind, 0);
    CUDA(cuMemMap, address + part * kLength, kLength, 0, handle, 0);
  }
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUDA(cuMemSetAccess, address, parts * kLength, &access, 1);
  return bytes_at(address, parts * kLength);
}

// Puts from the buffer, and gets back into it.
void round_trip(Side& side, const Remote& remote, Buffer buffer, std::uint64_t seed) {
  const Bytes data = pattern(buffer.size(), seed);
  overwrite(buffer, data);
  side.complete([&](auto* done) { return remote.try_put(kZcopy, buffer, 0, WEFT_REMOTE_COMPLETE, done); });
  overwrite(buffer, Bytes(buffer.size()));
  side.complete([&](auto* done) { return remote.try_get(kZcopy, buffer, 0, done); });
  expect_bytes(buffer, data);
}

TEST_P(CudaIpc, MemoryThatWasAllocatedBeforeWeftStartedHasItsType) {
  static std::uint8_t* early = nullptr;
  prepare([](int) { early = allocate_on_gpu(kDevice, kLength); });
  run(
      [](Side& side) {
        EXPECT_EQ(type_of(side, early + kLength - 1), kDevice);
        round_trip(side, side.attach(), {early, kLength}, 1);
      },
      [](Side& target) { target.expose(kLength); });
}

TEST_P(CudaIpc, ItsFirstUseMakesTheDriversCopiesOfAnAllocationSynchronous) {
  run([](Side& side) {
    const InContext in_context;
    CUdeviceptr address = 0;
    CUDA(cuMemAlloc, &address, kLength);
    const auto syncs_copies = [&] {
      unsigned value = 0;
      CUpointer_attribute name = CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
      void* place = &value;
      CUDA(cuPointerGetAttributes, 1, &name, &place, address);
      return value != 0;
    };
    EXPECT_FALSE(syncs_copies());
    side.enrol(bytes_at(address, kLength));
    EXPECT_TRUE(syncs_copies());
  });
}

TEST_P(CudaIpc, EachKindOfMemoryHasItsTypeAndIsMoved) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Storage device(kDevice, kLength);
        const Storage managed(kManaged, kLength);
        const Pages plain(kLength);
        const Pages pinned(kLength);
        {
          const InContext in_context;
          CUDA(cuMemHostRegister, pinned.bytes().data(), kLength, 0);
        }
        std::uint64_t seed = 0;
        for (const auto& [buffer, type] : {std::pair(device.bytes(), kDevice),
                                           {managed.bytes(), kManaged},
                                           {plain.bytes(), kHost},
                                           {pinned.bytes(), kHost},
                                           {stream_ordered(kLength), kDevice},
                                           {mapped_in_parts(2), kDevice}}) {
          SCOPED_TRACE(++seed);
          EXPECT_EQ(type_of(side, buffer.data()), type);
          EXPECT_EQ(query(weft_memory_query, side.enrol(buffer).memory).type, type);
          round_trip(side, remote, buffer, seed);
        }
      },
      [](Side& target) { target.expose(2 * kLength); });
}

TEST_P(CudaIpc, MemoryThatCannotBeSharedIsStagedAndItsKeyAndTheCountersSaySo) {
  run(
      [](Side& side) {
        const Storage local(kDevice, kLength);
        for (const weft_memory_type_t type : {kManaged, kDevice, kDevice}) {
          const Remote remote = side.attach();
          const weft_rkey_attr_t key = query(weft_rkey_query, remote.rkey);
          EXPECT_EQ(key.type, type);
          EXPECT_EQ(key.gpu_native, 0U);
          round_trip(side, remote, local.bytes(), type);
        }
        EXPECT_EQ(gpu_counters(side).staged_bytes, 6 * kLength);
        EXPECT_EQ(gpu_counters(side).direct_bytes, 0U);
      },
      [](Side& target) {
        const Buffer managed(allocate_on_gpu(kManaged, kLength), kLength);
        for (const Buffer buffer : {managed, stream_ordered(kLength), mapped_in_parts(1)}) {
          target.offer(target.enrol(buffer).memory);
        }
      });
}

// A real driver keeps its addresses to itself.
TEST_P(CudaIpc, OnTheStandInAnAddressThatIsReusedAsHostMemoryIsHostMemory) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Buffer buffer(allocate_on_gpu(kDevice, kLength), kLength);
        round_trip(side, remote, buffer, 1);
        free_on_gpu(buffer.data());
        const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
        expect_system(mmap(buffer.data(), kLength, PROT_READ | PROT_WRITE, flags, -1, 0) == buffer.data());
        EXPECT_EQ(type_of(side, buffer.data()), kHost);
        round_trip(side, remote, buffer, 2);
        EXPECT_EQ(gpu_counters(side).direct_bytes, 2 * kLength);
      },
      [](Side& target) { target.expose(kLength); });
}

TEST_P(EveryPathBetweenGpus, AThreadWithNoContextProgressesAndOneWithAnotherKeepsIt) {
  use(WEFT_THREAD_SERIALIZED);
  run_each(2, [](Side& side) {
    side.expose(kLength);
    const Remote remote = side.attach();
    const Storage buffer(kDevice, kLength);
    for (CUcontext own : {CUcontext{}, make_context()}) {
      Side::in_threads(1, [&](int) {
        if (own != nullptr) CUDA(cuCtxPushCurrent, own);
        round_trip(side, remote, buffer.bytes(), side.rank());
        static_cast<void>(remote.fetch(kAddOne));
        CUcontext current = nullptr;
        CUDA(cuCtxGetCurrent, &current);
        EXPECT_EQ(current, own);
      });
    }
  });
}

TEST_P(EveryPathBetweenGpus, ABufferOfTheProgramsOwnContextIsMovedAndTheContextMayThenBeDestroyed) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        CUcontext own = make_context();
        CUdeviceptr address = 0;
        {
          const InContext in_context(own);
          CUDA(cuMemAlloc, &address, kLength);
        }
        round_trip(side, remote, bytes_at(address, kLength), 1);

        const Storage primary(kDevice, kLength);
        const weft_iov_t both[] = {primary.piece(), {bytes_at(address, 8).data(), 8, nullptr}};
        expect_error(weft_am_zcopy(remote, kId, both, 2, 0, nullptr), WEFT_ERR_INVALID, {"two contexts"});

        CUDA(cuCtxDestroy, own);
        round_trip(side, remote, primary.bytes(), 2);
      },
      [](Side& target) { target.expose(kLength); });
}

TEST_P(EveryGpuPath, PiecesMayMixHostAndGpuMemory) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        for (const std::size_t length : {7UL, 5000UL, 300'001UL}) {
          const Storage first(kDevice, length);
          const Storage second(kHost, length);
          const Storage third(kDevice, length);
          const std::vector<weft_iov_t> iov = {{}, first.piece(), second.piece(), {}, third.piece()};
          const Bytes data = pattern(3 * length, length);
          scatter(iov, data);
          side.complete([&](auto* done) {
            return weft_put_zcopy(remote, iov.data(), iov.size(), remote.base, remote.rkey, WEFT_REMOTE_COMPLETE, done);
          });
          const weft_envelope_t envelope = tagged(length);
          side.complete([&](auto* done) { return weft_tag_send(remote, &envelope, iov.data(), iov.size(), 0, done); });
          scatter(iov, Bytes(data.size()));
          side.complete([&](auto* done) {
            return weft_get_zcopy(remote, iov.data(), iov.size(), remote.base, remote.rkey, 0, done);
          });
          expect_bytes(gather(iov), data);
        }
      },
      [](Side& target) {
        target.expose(kMiB);
        for (const std::size_t length : {7UL, 5000UL, 300'001UL})
          Receive(target, exactly(length), 3 * length).expect(length, 3 * length);
      });
}

TEST_P(EveryGpuPath, AShortTaggedSendTakesGpuMemory) {
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        const Storage data(kDevice, pattern(64, 5));
        const weft_envelope_t envelope = tagged(5);
        expect_ok(sender.retry(
            [&] { return weft_tag_send_short(link, &envelope, data.bytes().data(), 64, WEFT_ANY_BUFFER); }));
      },
      [](Side& receiver) { Receive(receiver, exactly(5), 64).expect(5, 64); });
}

TEST_P(CudaIpc, WeftAllocatesZeroedGpuMemoryAndCopiesBetweenAnyTypes) {
  run([](Side& side) {
    auto gpu = blank<weft_gpu_attr_t>();
    expect_ok(weft_context_query_gpu(side.context(), 0, &gpu));
    EXPECT_EQ(gpu.type, kDevice);
    EXPECT_GT(gpu.memory, 0U);
    expect_error(weft_context_query_gpu(side.context(), 1000, &gpu), WEFT_ERR_NOT_FOUND);

    auto params = blank<weft_memory_params_t>();
    weft_memory_t* memory = nullptr;
    const Bytes data = pattern(kLength, 1);
    const void* from = data.data();
    for (const weft_memory_type_t type : {kDevice, kManaged, kDevice, kHost}) {
      params.type = type;
      expect_ok(weft_memory_allocate(side.context(), kLength, &params, &memory));
      const weft_memory_attr_t attr = query(weft_memory_query, memory);
      EXPECT_EQ(attr.type, type);
      Bytes first(64, 1);
      expect_ok(weft_memory_copy(side.context(), first.data(), attr.address, first.size()));
      expect_zeroes(first);
      expect_ok(weft_memory_copy(side.context(), attr.address, std::exchange(from, attr.address), kLength));
    }
    expect_bytes({static_cast<const std::uint8_t*>(from), kLength}, data);

    params.type = kDevice;
    expect_error(weft_memory_allocate(side.context(), std::size_t{1} << 50, &params, &memory), WEFT_ERR_NO_MEMORY,
                 {"cuMemAlloc", "CUDA_ERROR_OUT_OF_MEMORY"});
    params.gpu = 1000;
    expect_error(weft_memory_allocate(side.context(), 8, &params, &memory), WEFT_ERR_INVALID, {"no GPU 1000"});
  });
}

TEST_P(CudaIpc, ABufferThatIsNotWhatItsCallerSaysIsRefused) {
  run([](Side& side) {
    const Storage device(kDevice, kLength);
    Bytes host(64);
    const Link link = side.connect();
    auto params = blank<weft_memory_params_t>();
    weft_memory_t* memory = nullptr;
    params.type = kDevice;
    expect_error(weft_memory_register(side.context(), host.data(), 64, &params, &memory), WEFT_ERR_INVALID,
                 {"is host memory", "passed as CUDA device memory"});
    expect_error(link.try_send(kZcopy, {device.bytes().data() + 8, kLength}), WEFT_ERR_INVALID,
                 {"end of their allocation"});
    params.atomics_device = "any";
    expect_error(weft_memory_register(side.context(), device.bytes().data(), 64, &params, &memory),
                 WEFT_ERR_UNSUPPORTED, {"atomics_device"});
    const int no_type = 99;
    std::memcpy(&params.type, &no_type, sizeof no_type);
    expect_error(weft_memory_allocate(side.context(), 64, &params, &memory), WEFT_ERR_INVALID,
                 {"99 is no memory type"});

    if (!built_with("debug: yes")) return;
    const Words words = {"is CUDA device memory", "passed as host memory"};
    expect_error(weft_am_short(link, kId, device.bytes().data(), 8, 0), WEFT_ERR_INVALID, words);
    expect_error(link.try_send(kZcopy, device.bytes(), kId, WEFT_HOST_BUFFER), WEFT_ERR_INVALID, words);
  });
}

TEST_P(CudaIpc, AProgramWithHostMemoryAloneDoesNotEvenStartTheDriverThoughItsPeerUsesAGpu) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        Bytes buffer(kLength);
        round_trip(side, remote, buffer, 1);
        CUcontext current = nullptr;
        EXPECT_EQ(DRIVER(cuCtxGetCurrent)(&current), CUDA_ERROR_NOT_INITIALIZED);
        EXPECT_EQ(gpu_counters(side).pinned_bytes, 0U);
      },
      [](Side& target) { target.expose(kLength); });
}

TEST_P(CudaIpc, OnTheStandInABufferThatIsStatedOrRegisteredIsNotLookedUp) {
  run([](Side& side) {
    side.listen();
    const Link link = side.connect();
    const Region& region = side.make_region(64);
    const weft_iov_t named = {region.bytes.data(), 64, region.memory};
    const Bytes host(64);
    const long before = DRIVER(stand_in_calls)("cuPointerGetAttributes");
    side.complete([&](auto* done) { return weft_am_zcopy(link, kId, &named, 1, 0, done); });
    expect_ok(link.try_send(kZcopy, host, kId, WEFT_HOST_BUFFER));
    expect_ok(weft_am_short(link, kId, host.data(), 8, 0));
    EXPECT_EQ(DRIVER(stand_in_calls)("cuPointerGetAttributes") - before, built_with("debug: yes") ? 2 : 0);
  });
}

}  // namespace
}  // namespace weft::test
