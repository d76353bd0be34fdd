// The caches of peers' allocations and of registrations: row 30.
#include <algorithm>
#include <deque>

#include "gpu/driver.h"
#include "ucp/tagged.h"

namespace weft::test {
namespace {

constexpr std::size_t kLength = 2 * kMiB;

long mapped_now() {
  return DRIVER(stand_in_calls)("cuIpcOpenMemHandle") - DRIVER(stand_in_calls)("cuIpcCloseMemHandle");
}

TEST_P(EveryPathBetweenGpus, AnAddressThatIsFreedAndAllocatedAgainSendsItsNewContents) {
  constexpr std::uint64_t kRounds = 10;
  run(
      [](Side& sender) {
        const Link link = sender.connect();
        const void* last = nullptr;
        int reuses = 0;
        std::deque<Bytes> contents;  // made first, or they could take the freed address
        for (std::uint64_t round = 0; round < kRounds; ++round) contents.push_back(pattern(kLength, round));
        for (std::uint64_t round = 0; round < kRounds; ++round) {
          const Storage data(kDevice, contents[round]);
          reuses += int(std::exchange(last, data.bytes().data()) == data.bytes().data());
          const weft_iov_t piece = data.piece();
          const weft_envelope_t envelope = tagged(round);
          sender.complete([&](auto* done) { return weft_tag_send(link, &envelope, &piece, 1, 0, done); });
        }
        EXPECT_GT(reuses, 0);
      },
      [&](Side& receiver) {
        for (std::uint64_t round = 0; round < kRounds; ++round)
          Receive(receiver, exactly(round), kLength).expect(round, kLength);
        EXPECT_EQ(gpu_counters(receiver).direct_bytes, path().is_direct ? kRounds * kLength : 0);
      });
}

TEST_P(CudaIpc, OnTheStandInAnAllocationIsMappedOnceAndTheCacheKeepsToItsLimits) {
  constexpr int kRegions = 6;
  for (const auto& [setting, most] : {std::pair("WEFT_GPU_CACHE_ENTRIES=4", 4), {"WEFT_GPU_CACHE_SIZE=4MiB", 3}}) {
    set(setting);
    run(
        [most = most](Side& side) {
          for (int region = 0; region < kRegions; ++region) {
            const Remote remote = side.attach();
            for (int again = 0; again < 3; ++again) expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, region));
            EXPECT_EQ(DRIVER(stand_in_calls)("cuIpcOpenMemHandle"), region + 1);
            EXPECT_EQ(mapped_now(), std::min(region + 1, most));
          }
        },
        [](Side& target) {
          for (int region = 0; region < kRegions; ++region) target.expose(pattern(kLength, region));
        });
  }
}

TEST_P(CudaIpc, OnTheStandInWithNoCacheEntriesACopyIsDirectAndItsMappingIsGoneByItsCompletion) {
  set("WEFT_GPU_CACHE_ENTRIES=0");
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Storage buffer(kDevice, kLength);
        for (const bool is_put : {true, false}) {
          Tracker copy;
          copy.on_call = [] { EXPECT_EQ(mapped_now(), 0); };
          side.start(copy, [&](auto* done) {
            return is_put ? remote.try_put(kZcopy, buffer.bytes(), 0, 0, done)
                          : remote.try_get(kZcopy, buffer.bytes(), 0, done);
          });
          side.await(copy);
          EXPECT_EQ(copy.calls(), 1);
        }
        EXPECT_EQ(gpu_counters(side).direct_bytes, 2 * kLength);
      },
      [](Side& target) { target.expose(kLength); });
}

TEST_P(CudaIpc, OnTheStandInMemoryThatWillNotBeMappedIsStagedWithOneWarning) {
  run(
      [](Side& side) {
        DRIVER(stand_in_fail)("cuIpcOpenMemHandle", CUDA_ERROR_NOT_SUPPORTED, 0);
        for (int region = 0; region < 2; ++region) {
          const Remote remote = side.attach();
          remote.put(kZcopy, pattern(kLength, region), 0, WEFT_REMOTE_COMPLETE);
          expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, region));
          EXPECT_EQ(query(weft_rkey_query, remote.rkey).gpu_native, 0U);
        }
        const std::string log = logged_text();
        expect_words(log, {"cuda_ipc", "cuIpcOpenMemHandle", "CUDA_ERROR_NOT_SUPPORTED", "staged"});
        EXPECT_EQ(log.find("cuIpcOpenMemHandle"), log.rfind("cuIpcOpenMemHandle"));
      },
      [](Side& target) {
        for (int region = 0; region < 2; ++region) target.expose(kLength);
      });
}

TEST_P(CudaIpc, OnTheStandInMemoryThatTheDriverWillNotShareIsStagedAndItsOwnerLogsWhy) {
  set_for(1, "WEFT_LOG_LEVEL=info");
  run(
      [](Side& side) {
        expect_bytes(side.attach().get(kZcopy, kLength), pattern(kLength, 1));
        EXPECT_EQ(gpu_counters(side).staged_bytes, kLength);
      },
      [](Side& target) {
        DRIVER(stand_in_fail)("cuIpcGetMemHandle", CUDA_ERROR_NOT_SUPPORTED, 0);
        target.expose(pattern(kLength, 1));
        expect_words(logged_text(), {"peers cannot map", "cuIpcGetMemHandle", "CUDA_ERROR_NOT_SUPPORTED"});
      });
}

// As a packed key ends with.
std::uint32_t checksum_of(View bytes) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::uint64_t state = bytes.size() * kGoldenRatio;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof state) {
    state = (state ^ value_in<std::uint64_t>(bytes.subspan(at))) * kGoldenRatio;
    state ^= state >> 32;
  }
  return (state * kGoldenRatio) >> 32;
}

TEST_P(CudaIpc, OnTheStandInAKeyWhoseRangePassesTheEndOfItsAllocationIsNotMapped) {
  run(
      [](Side& side) {
        Bytes key = side.hear_bytes();
        const Buffer body = Buffer(key).first(key.size() - sizeof(std::uint32_t));
        std::uint64_t allocation[] = {side.connect().unpack(key).base, kLength};
        const View sound = bytes_of(allocation);
        const auto place = std::find_end(body.begin(), body.end(), sound.begin(), sound.end());
        ASSERT_NE(place, body.end());
        --allocation[1];
        overwrite({place, sizeof allocation}, bytes_of(allocation));
        overwrite(Buffer(key).subspan(body.size()), bytes_of(checksum_of(body)));
        expect_bytes(side.connect().unpack(key).get(kZcopy, kLength), pattern(kLength, 1));
        EXPECT_EQ(mapped_now(), 0);
        expect_words(logged_text(), {"lies outside its allocation", "staged"});
      },
      [](Side& target) { target.expose(pattern(kLength, 1)); });
}

TEST_P(CudaIpc, EitherSideCanLeaveItOut) {
  for (const int denier : {0, 1}) {
    set_for(denier, "WEFT_TLS=^cuda_ipc");
    set_for(1 - denier, "WEFT_TLS=sm,cuda");
    run(
        [&](Side& side) {
          const Remote remote = side.attach();
          expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, 1));
          EXPECT_EQ(gpu_counters(side).staged_bytes, kLength);
          if (denier == 0) expect_words(query(weft_endpoint_query, remote).gpu_path, {"cuda_ipc is not in use"});
        },
        [](Side& target) { target.expose(pattern(kLength, 1)); });
  }
}

TEST_P(CudaIpc, TwoContextsOfOneProcessCopyDirectly) {
  share(Sharing::kProcess);
  run(
      [](Side& side) {
        expect_bytes(side.attach().get(kZcopy, kLength), pattern(kLength, 1));
        EXPECT_EQ(gpu_counters(side).direct_bytes, kLength);
      },
      [](Side& target) { target.expose(pattern(kLength, 1)); });
}

TEST_P(CudaIpc, ADirectCopyNeedsNoProgressOfTheTarget) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        remote.put(kZcopy, pattern(kLength, 1));
        remote.flush();
        side.barrier();
      },
      [](Side& target) {
        const Region& region = target.expose(kLength);
        target.barrier(kAway);
        expect_bytes(region.bytes, pattern(kLength, 1));
      });
}

TEST_P(DmaBuf, OnTheStandInMemoryThatTheDriverWillNotExportIsStagedAndTheEndpointSaysSo) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        expect_words(query(weft_endpoint_query, remote).gpu_path, {"dma-buf"});
        DRIVER(stand_in_fail)("cuMemGetHandleForAddressRange", CUDA_ERROR_NOT_SUPPORTED, 0);
        remote.put(kZcopy, pattern(kLength, 1), 0, WEFT_REMOTE_COMPLETE);
        expect_bytes(remote.get(kZcopy, kLength), pattern(kLength, 1));
        EXPECT_EQ(gpu_counters(side).staged_bytes, 2 * kLength);
        expect_words(query(weft_endpoint_query, remote).gpu_path, {"staged", "refused"});
        expect_words(logged_text(), {"cuMemGetHandleForAddressRange", "CUDA_ERROR_NOT_SUPPORTED"});
      },
      [](Side& target) { target.expose(kLength); });
}

TEST_P(DmaBuf, OnTheStandInALocalBufferIsRegisteredOnce) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Storage data(kDevice, kMiB);
        for (std::size_t at = 0; at < kMiB; at += 256 * kKiB) {
          side.complete([&](auto* done) { return remote.try_put(kZcopy, data.bytes().subspan(at, 100), 0, 0, done); });
          side.complete([&](auto* done) { return remote.try_get(kZcopy, data.bytes().subspan(at, 100'000), 0, done); });
        }
        EXPECT_EQ(DRIVER(stand_in_calls)("cuMemGetHandleForAddressRange"), 1);
      },
      [](Side& target) { target.expose(kLength); });
}

TEST_P(DmaBuf, ALocalBufferOfManagedMemoryIsStaged) {
  run(
      [](Side& side) {
        const Remote remote = side.attach();
        const Storage buffer(kManaged, 64 * kKiB);
        side.complete([&](auto* done) { return remote.try_get(kZcopy, buffer.bytes(), 0, done); });
        expect_bytes(buffer.bytes(), pattern(64 * kKiB, 1));
        EXPECT_EQ(gpu_counters(side).staged_bytes, 64 * kKiB);
      },
      [](Side& target) { target.expose(pattern(64 * kKiB, 1)); });
}

}  // namespace
}  // namespace weft::test
