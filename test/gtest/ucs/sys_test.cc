// Statuses, the log, text, byte ranges and local sockets.
#include <gmock/gmock.h>
#include <poll.h>

#include <array>
#include <climits>
#include <numeric>
#include <set>

#include "support.h"
#include "ucs/sys/checksum.h"
#include "ucs/sys/log.h"
#include "ucs/sys/text.h"
#include "ucs/sys/unix_socket.h"

namespace weft::ucs {
namespace {

TEST(Status, EachHasItsOwnWords) {
  std::set<std::string> words{to_string(Status(100))};
  for (int value = int(Status::kExists); value <= int(Status::kInProgress); ++value) {
    EXPECT_TRUE(words.insert(to_string(Status(value))).second) << value;
  }
}

TEST(Status, MessageMayWrapTheLastOneAndBelongsToItsThread) {
  static_cast<void>(fail(Status::kAccess, "inner %d", 1));
  on_threads(1, [](int) { static_cast<void>(fail(Status::kBusy, "another thread's")); });
  EXPECT_EQ(fail(Status::kInvalid, "outer: %s", last_error()), Status::kInvalid);
  EXPECT_STREQ(last_error(), "outer: inner 1");
}

TEST(Status, OverlongMessageIsCut) {
  static_cast<void>(fail(Status::kInvalid, "%s", std::string(10'000, 'x').c_str()));
  EXPECT_EQ(last_error(), std::string(2047, 'x'));
}

TEST(Status, ErrnoChoosesTheStatusIsNamedAndIsKept) {
  errno = ENOMEM;
  EXPECT_TRUE(fails_with(fail_errno("cannot %s", "grow"), Status::kNoMemory, "cannot grow: Cannot allocate memory"));
  const LoweredLimit limit(RLIMIT_NOFILE, 64);
  errno = EMFILE;
  const Status status = fail_errno("cannot open");
  EXPECT_EQ(errno, EMFILE);
  EXPECT_TRUE(fails_with(status, Status::kSystem, "The descriptor limit is 64: raise it (ulimit -n)"));
}

TEST(Status, FailureCarriesTheFirstCauseToAnotherThread) {
  Failure failure;
  EXPECT_EQ(failure.raise(), Status::kOk);
  on_threads(1, [&](int) {
    failure.capture(Status::kOk);
    failure.capture(fail(Status::kPeerLost, "100%% first"));
    failure.capture(fail(Status::kCanceled, "second"));
  });
  EXPECT_TRUE(fails_with(failure.raise(), Status::kPeerLost, "100% first"));
}

TEST(Status, TryReturnsOnlyOnFailure) {
  const auto doubled = [](Status status, Result<int> number) -> Result<int> {
    WEFT_TRY(status);
    return 2 * WEFT_TRY(number);
  };
  EXPECT_EQ(value_of(doubled(Status::kInProgress, 4)), 8);
  EXPECT_EQ(doubled(Status::kBusy, 4).status(), Status::kBusy);
  EXPECT_EQ(doubled(Status::kOk, Status::kNotFound).status(), Status::kNotFound);
}

TEST(Status, ExhaustedHeapBecomesAStatus) {
  EXPECT_TRUE(fails_with(without_exceptions([]() -> Status { throw std::bad_alloc(); }), Status::kNoMemory, "heap"));
}

TEST(Log, PrintsItsLevelAndThoseAbove) {
  const CapturedErrors errors;
  for (const LogLevel level : {LogLevel::kError, LogLevel::kWarn, LogLevel::kDebug}) {
    const Log log(level);
    log.error("%d", 1);
    log.warn("%d", 2);
    log.info("%d", 3);
    log.debug("%d", 4);
  }
  Log(LogLevel::kError).report("%d", 5);
  std::string expected;
  for (const char* line :
       {"error: 1", "error: 1", "warning: 2", "error: 1", "warning: 2", "info: 3", "debug: 4", "report: 5"}) {
    expected += format("[-0-9T:.]{26}Z [^ ]+ weft.%d.: %s\n", getpid(), line);
  }
  EXPECT_THAT(errors.text(), testing::MatchesRegex(expected));
}

TEST(Log, AnyTextMakesOneLineThatFitsAPipesAtomicWrite) {
  const CapturedErrors errors;
  Log().warn("a\nb\x1b[2J%s", std::string(10'000, 'x').c_str());
  EXPECT_TRUE(contains(errors.text(), "a b [2Jx"));
  EXPECT_EQ(errors.text().size(), size_t{PIPE_BUF});
  EXPECT_EQ(errors.text().find('\n'), PIPE_BUF - 1U);
}

TEST(Log, KeepsErrnoThoughStandardErrorIsClosed) {
  const CapturedErrors errors;
  close(STDERR_FILENO);
  errno = ENOENT;
  Log().warn("lost");
  EXPECT_EQ(errno, ENOENT);
}

TEST(Text, SplitsTrimsAndLowers) {
  EXPECT_EQ(join(split(",a,,b c,", ','), "|"), "|a||b c|");
  EXPECT_EQ(split("", ',').size(), 1U);
  EXPECT_EQ(trim(" \t a b\r\n"), "a b");
  EXPECT_EQ(trim(" \n"), "");
  EXPECT_EQ(to_lower("@AZ[_É"), "@az[_É");
  EXPECT_EQ(format("%5000d", 1), std::string(4999, ' ') + "1");
}

TEST(Text, PrintableCutsAndDisarms) {
  EXPECT_EQ(printable("a\tb\x7f", 4), "a?b?");
  EXPECT_EQ(printable("abcde", 4), "abcd...");
}

TEST(Text, NearestCountsASwapAsOneSlipAndIgnoresCase) {
  constexpr std::array<std::string_view, 4> kNames{"rc", "TCP", "shm", "self"};
  EXPECT_EQ(nearest("tpc", kNames), "TCP");
  EXPECT_EQ(nearest("SM", kNames), "shm");
  EXPECT_EQ(nearest("selff", kNames), "self");
}

TEST(Text, SizeIsInTheLargestUnitThatIsExact) {
  EXPECT_EQ(format_size(0), "0B");
  EXPECT_EQ(format_size(1025), "1025B");
  EXPECT_EQ(format_size(3 << 19), "1536KiB");
  EXPECT_EQ(format_size(uint64_t{1} << 50), "1024TiB");
}

TEST(Bytes, CopyMovesExactlyTheLengthAskedFor) {
  std::array<char, 80> from{};
  std::iota(from.begin(), from.end(), 1);
  for (size_t length = 0; length <= 70; ++length) {
    std::string to(80, '\0');
    copy_bytes(&to[1], from.data(), length);
    EXPECT_EQ(to, '\0' + std::string(from.data(), length) + std::string(79 - length, '\0')) << length;
  }
}

TEST(Bytes, WriterAndReaderStayFailedOnceTheyPassTheEnd) {
  std::array<std::byte, 6> buffer{};
  ByteWriter writer(buffer);
  writer.write(uint32_t{7});
  EXPECT_TRUE(writer.ok());
  writer.write(uint32_t{8});
  writer.write(uint8_t{9});
  EXPECT_FALSE(writer.ok());
  EXPECT_EQ(writer.written().size(), 4U);

  buffer[4] = std::byte{1};
  ByteReader reader(buffer);
  EXPECT_EQ(reader.read<uint32_t>(), 7U);
  EXPECT_TRUE(reader.ok());
  EXPECT_EQ(reader.read<uint32_t>(), 0U);
  EXPECT_EQ(reader.read<uint8_t>(), 0U);
  EXPECT_FALSE(reader.ok());
}

TEST(Bytes, ChecksumSeesAnyOneFlippedBitAndAnyTruncation) {
  const std::array<std::byte, 21> whole{};
  const uint32_t sum = checksum(whole);
  for (size_t length = 0; length < whole.size(); ++length) EXPECT_NE(checksum(Bytes(whole).first(length)), sum);
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    auto damaged = whole;
    damaged[bit / 8] = std::byte(1 << bit % 8);
    EXPECT_NE(checksum(damaged), sum) << bit;
  }
}

class LocalSocket : public testing::Test {
 protected:
  Status send(std::string_view text, std::span<const int> descriptors = {}) {
    return send_packet(client_, bytes_at(text.data(), text.size()), descriptors);
  }
  Result<Packet> receive() { return receive_packet(server_, space_); }

  const std::string name_ = unique_socket_name();
  Descriptor listener_ = value_of(listen_locally(name_));
  Descriptor client_ = value_of(connect_locally(name_, kPatience));
  Descriptor server_{accept(listener_.get(), nullptr, nullptr)};
  std::array<std::byte, 16> space_{};
};

TEST_F(LocalSocket, KeepsMessageBoundariesAndNeverWaits) {
  EXPECT_EQ(receive().status(), Status::kNoResource);
  size_t sent = 0;
  while (send(std::to_string(sent)) == Status::kOk) ++sent;
  EXPECT_EQ(send("more"), Status::kNoResource);
  for (size_t i = 0; i < sent; ++i) ASSERT_EQ(text_of(value_of(receive()).data), std::to_string(i));
  EXPECT_EQ(send("more"), Status::kOk);
}

TEST_F(LocalSocket, PacketThatDoesNotFitIsRefusedInsteadOfCut) {
  ASSERT_EQ(send(std::string(space_.size(), 'x')), Status::kOk);
  ASSERT_EQ(send(std::string(space_.size() + 1, 'x')), Status::kOk);
  EXPECT_EQ(value_of(receive()).data.size(), space_.size());
  EXPECT_TRUE(fails_with(receive().status(), Status::kProtocol, "longer than 16 bytes"));
}

TEST_F(LocalSocket, CarriesDescriptorsInOrder) {
  std::array<Wakeup, kMaxPassedDescriptors> wakeups;
  std::array<int, kMaxPassedDescriptors> descriptors{};
  for (size_t i = 0; i < wakeups.size(); ++i) {
    wakeups[i] = value_of(Wakeup::create());
    descriptors[i] = wakeups[i].fd();
  }
  ASSERT_EQ(send("four", descriptors), Status::kOk);
  const Packet packet = value_of(receive());
  for (size_t i = 0; i < wakeups.size(); ++i) {
    const int copy = packet.descriptors[i].get();
    EXPECT_EQ(fcntl(copy, F_GETFD), FD_CLOEXEC);
    EXPECT_FALSE(wait_for_events(copy, POLLIN, now()));
    wakeups[i].ring();
    EXPECT_TRUE(wait_for_events(copy, POLLIN, now()));
  }
}

TEST_F(LocalSocket, DescriptorThatCannotBeTakenNamesTheLimit) {
  ASSERT_EQ(send("one", std::array{listener_.get()}), Status::kOk);
  const Status status = [&] {
    const LoweredLimit limit(RLIMIT_NOFILE, first_free_descriptor());
    return receive().status();
  }();
  EXPECT_TRUE(fails_with(status, Status::kSystem, "ulimit -n"));
}

TEST_F(LocalSocket, LastPacketOutlivesAPeerThatLeftSomeUnread) {
  ASSERT_EQ(send_packet(server_, bytes_of(1)), Status::kOk);
  ASSERT_EQ(send("goodbye"), Status::kOk);
  client_ = {};
  EXPECT_EQ(text_of(value_of(receive()).data), "goodbye");
  EXPECT_EQ(receive().status(), Status::kPeerClosed);
  EXPECT_EQ(send_packet(server_, bytes_of(1)), Status::kPeerClosed);
}

TEST_F(LocalSocket, KnowsWhoItsPeerIs) {
  EXPECT_EQ(peer_credentials(server_).pid, getpid());
  EXPECT_EQ(peer_credentials(server_).uid, geteuid());
  EXPECT_EQ(peer_credentials(Descriptor()).uid, uid_t(-1));
}

TEST_F(LocalSocket, NameThatIsTakenTooLongOrUnservedIsRefused) {
  EXPECT_TRUE(fails_with(listen_locally(name_).status(), Status::kSystem, name_ + ": Address already in use"));
  EXPECT_TRUE(fails_with(listen_locally(name_ + std::string(108, 'x')).status(), Status::kTooLarge, "107 bytes"));
  listener_ = {};
  EXPECT_TRUE(fails_with(connect_locally(name_, kPatience).status(), Status::kUnreachable, name_));
}

TEST_F(LocalSocket, ConnectingToAFullBacklogEndsWithThePatience) {
  ASSERT_EQ(listen(listener_.get(), 0), 0);
  const Descriptor waiting = value_of(connect_locally(name_, kPatience));
  for (const Duration patience : {0ms, 10ms}) {
    EXPECT_TRUE(fails_with(connect_locally(name_, patience).status(), Status::kTimedOut, "not accepting"));
  }
}

TEST_F(LocalSocket, OnlyASocketFileThatNobodyHoldsIsDead) {
  const std::string path = testing::TempDir() + name_.substr(1);
  EXPECT_FALSE(is_dead_socket(path));
  listener_ = value_of(listen_locally(path));
  EXPECT_FALSE(is_dead_socket(path));
  EXPECT_FALSE(wait_for_events(listener_.get(), POLLIN, now())) << "the probe must not connect";
  listener_ = {};
  EXPECT_TRUE(is_dead_socket(path));
  unlink(path.c_str());
  const Descriptor plain_file(creat(path.c_str(), 0600));
  EXPECT_FALSE(is_dead_socket(path));
  unlink(path.c_str());
}

}  // namespace
}  // namespace weft::ucs
