// The limits of shm and tcp, and what they do with a bad handshake.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <filesystem>

#include "base/actor.h"
#include "ucs/sys/text.h"
#include "uct/shm/control.h"
#include "uct/shm/domain.h"
#include "uct/tcp/tcp.h"
#include "uct/tcp/wire.h"

namespace weft::test {
namespace {

using uct::shm::Control;

// One end of a control socket, on an event loop that the test serves.
struct Talker final : Control::Listener {
  explicit Talker(ucs::Descriptor socket) : control(loop, std::move(socket), *this) {
    expect_ok(uct::to_public(loop.open()));
    expect_ok(uct::to_public(control.start()));
  }

  ucs::Status on_packet(Control::Kind /*kind*/, ucs::ByteReader body, std::span<ucs::Descriptor> /*passed*/) override {
    EXPECT_EQ(body.read<std::size_t>(), heard++);
    return ucs::Status::kOk;
  }
  void on_sent() override { ++all_sent; }
  void on_end(ucs::Status status) override { end.capture(status); }

  bool serve() { return loop.dispatch() == ucs::Status::kOk; }

  ucs::EventLoop loop;
  Control control;
  std::size_t heard = 0;
  int all_sent = 0;
  ucs::Failure end;
};

TEST(Shm, ControlPacketsThatFindTheSocketFullFollowInOrder) {
  std::array<int, 2> ends{};
  expect_system(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
  Talker near{ucs::Descriptor(ends[0])}, far{ucs::Descriptor(ends[1])};
  std::size_t sent = 0;
  for (int waiting = 0; waiting < 3; ++sent) {
    near.control.send(Control::Kind::kWantSegment, ucs::bytes_of(sent));
    waiting += near.control.is_sending() ? 1 : 0;
  }
  run({}, [&] { return far.serve() && near.serve() && far.heard == sent; });
  EXPECT_EQ(near.all_sent, 1);
}

TEST(Shm, ARingOfAnImpossibleSizeIsRefused) {
  const Stage stage({"WEFT_TLS=shm"});
  const Actor actor(stage);
  const uct::Identity identity = uct::impl(actor.worker).identity();
  for (const std::uint32_t size : {0, 4097}) {
    auto socket = ucs::connect_locally(ucs::format("@weft-shm-%016" PRIx64, identity.id), kPatience);
    ASSERT_TRUE(socket.ok());
    Talker peer(std::move(*socket));
    peer.control.send(Control::Kind::kHello, ucs::bytes_of(uct::shm::Hello{identity, 1}));
    peer.control.send(Control::Kind::kOpen, ucs::bytes_of(uct::shm::Introduction{0, size, 0, 0}));
    run({&actor}, [&] { return peer.serve() && peer.end; });
    expect_error(uct::to_public(peer.end.raise()), WEFT_ERR_PROTOCOL, {"a ring cannot have " + std::to_string(size)});
  }
}

TEST(Shm, AControlPacketOutOfTurnIsRefused) {
  const Stage stage({"WEFT_TLS=shm"});
  const Actor actor(stage);
  const std::string name = ucs::format("@weft-shm-%016" PRIx64, uct::impl(actor.worker).identity().id);
  using Kind = Control::Kind;
  for (const Kind kind : {Kind::kOpen, Kind::kWelcome, Kind::kWantSegment, Kind::kSegment, Kind(99)}) {
    auto socket = ucs::connect_locally(name, kPatience);
    ASSERT_TRUE(socket.ok());
    Talker peer(std::move(*socket));
    peer.control.send(kind, {});
    run({&actor}, [&] { return peer.serve() && peer.end; });
    expect_error(uct::to_public(peer.end.raise()), WEFT_ERR_PROTOCOL,
                 {"of kind " + std::to_string(unsigned(kind)) + " came out of turn"});
  }
}

TEST(Shm, ATaggedMessageGoesByCopyUntilItsAllocationIsMapped) {
  const Stage stage({"WEFT_TLS=shm,cma", "WEFT_TAG_EAGER_SIZE=4KiB", "WEFT_TAG_CMA_SIZE=8KiB"});
  const Bytes data = pattern(16 * kKiB, 1);
  const Exposed memory(stage, data.size());
  const Buffer source(static_cast<std::uint8_t*>(query(weft_memory_query, memory.memory).address), data.size());
  overwrite(source, data);
  const Actor near(stage), far(stage);
  weft_endpoint_t* endpoint = near.greet(far);
  weft_interface_t* iface = query(weft_endpoint_query, far.connect(near)).iface;
  const auto goes_by_get = [&] {
    Bytes got(data.size());
    const weft_iov_t from = piece_of(source), to = piece_of(got);
    const weft_envelope_t envelope{};
    const weft_tag_filter_t any{};
    Outcome sent, received;
    expect_accepted(weft_tag_receive(far.worker, &any, &to, 1, 0, &received));
    expect_status(weft_tag_send(endpoint, &envelope, &from, 1, 0, &sent), WEFT_IN_PROGRESS);
    run({&near, &far}, [&] { return sent.calls != 0 && received.calls != 0; });
    expect_ok(sent.status);
    expect_ok(received.status);
    expect_bytes(got, data);
    return query(weft_interface_counters, iface).gets != 0;
  };
  EXPECT_FALSE(goes_by_get());
  run({&near, &far}, goes_by_get);
}

TEST(Shm, ALinkThatFoundNoBulkBufferGoesOnWhenAnotherReturnsOne) {
  const Stage stage({"WEFT_TLS=shm", "WEFT_SHM_BULK_BUFFERS=1"});
  Bytes data(40 * kKiB);
  const Actor sender(stage), slow(stage), starved(stage);
  weft_endpoint_t* to_slow = sender.greet(slow);
  weft_endpoint_t* to_starved = sender.greet(starved);
  const weft_iov_t one_frame = piece_of(Buffer(data).first(8 * kKiB));
  const weft_iov_t two_frames = piece_of(data);
  expect_ok(weft_am_zcopy(to_slow, 0, &one_frame, 1, 0, nullptr));
  expect_status(weft_am_zcopy(to_starved, 0, &two_frames, 1, 0, nullptr), WEFT_IN_PROGRESS);
  run({&sender, &slow, &starved}, [&] { return starved.arrived == 2; });
}

TEST(Shm, AFullLedgerRefusesAllocationsUntilAPlaceIsFree) {
  const Stage stage({"WEFT_TLS=self"});
  const Exposed memory(stage, 1);
  const auto domain = std::move(*uct::shm::Domain::create());
  std::vector<std::unique_ptr<uct::MemoryDomain::Registration>> taken(uct::shm::Ledger::kSlots);
  const auto enter = [&] { return domain->register_region(uct::impl(memory.memory), {}); };
  for (auto& place : taken) place = std::move(*enter());
  EXPECT_EQ(enter().status(), ucs::Status::kUnsupported);  // which leaves it to emulation
  expect_error(uct::to_public(domain->allocate(4096).status()), WEFT_ERR_NO_MEMORY, {"places in the ledger are taken"});
  taken.pop_back();
  EXPECT_TRUE(domain->allocate(4096).ok());
}

TEST(Shm, ADirectoryThatTakesNoSocketIsNamed) {
  const Stage stage({"WEFT_TLS=shm", "WEFT_SHM_DIR=/dev/null"});
  expect_error(Actor().open(stage), WEFT_ERR_SYSTEM, {"WEFT_SHM_DIR", "cannot listen on /dev/null/"});
}

// The test's own socket stands for the peer's, with a backlog that one connection fills.
TEST(Shm, AFullBacklogIsAnErrorThoughTcpIsThereToTry) {
  const Stage stage({"WEFT_TLS=shm,tcp", "WEFT_CONNECT_TIMEOUT=10ms"});
  Actor near(stage), far(stage);
  const Bytes address = far.address();
  const std::string name = ucs::format("@weft-shm-%016" PRIx64, uct::impl(far.worker).identity().id);
  expect_ok(far.close());
  {
    auto listener = ucs::listen_locally(name);
    ASSERT_TRUE(listener.ok() && listen(listener->get(), 0) == 0);
    const auto waiting = ucs::connect_locally(name, kPatience);
    weft_endpoint_t* endpoint = nullptr;
    expect_error(weft_connect(near.worker, address.data(), address.size(), nullptr, &endpoint), WEFT_ERR_TIMED_OUT,
                 {"shm/memory: ", "not accepting connections"});
  }
  expect_words(query(weft_endpoint_query, near.connect(address)).path, {"tcp/lo, the best"});
}

TEST(Tcp, OneEndpointTooManyFailsAlone) {
  const Stage stage({"WEFT_TLS=tcp"});
  const Actor near(stage), far(stage);
  weft_endpoint_t* first = near.greet(far);
  const Bytes address = far.address();
  for (std::size_t count = 1; count < uct::tcp::kMaxChannels; ++count) {
    weft_endpoint_t* endpoint = near.connect(address);
    run({&near, &far}, [&] { return weft_am_short(endpoint, 0, nullptr, 0, WEFT_MORE) == WEFT_OK; });
  }
  run({&near, &far}, [&] { return far.arrived == uct::tcp::kMaxChannels; });
  expect_error(weft_am_short(near.connect(address), 0, nullptr, 0, 0), WEFT_ERR_TOO_LARGE, {"at most 16384 endpoints"});
  expect_ok(weft_am_short(first, 0, nullptr, 0, 0));
  run({&near, &far}, [&] { return far.arrived == uct::tcp::kMaxChannels + 1; });
}

TEST(Tcp, AWrongTokenDoesNotRideOnTheSocketOfTheRightOne) {
  const Stage stage({"WEFT_TLS=tcp"});
  Actor near(stage), far(stage);
  std::ignore = near.greet(far);
  weft_am_short(near.connect(far.address_with_wrong_token()), 0, nullptr, 0, 0);
  near.expect_failure(WEFT_ERR_UNREACHABLE, {"the token is wrong"});
}

// The address is the peer's, but for the port, which is that of the test's own socket.
TEST(Tcp, AnAnswerThatIsNotThePeersWelcomeIsRefused) {
  using uct::tcp::Preamble;
  using uct::tcp::Welcome;
  const Stage stage({"WEFT_TLS=tcp"});
  Actor near(stage), far(stage);
  const ucs::Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  sockaddr_in local{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t length = sizeof local;
  auto* any = reinterpret_cast<sockaddr*>(&local);
  expect_system(bind(listener.get(), any, length) == 0 && listen(listener.get(), 1) == 0 &&
                getsockname(listener.get(), any, &length) == 0);

  uct::PathList paths;
  for (const auto& iface : uct::impl(far.worker).interfaces()) iface->add_paths(paths);
  std::erase_if(paths, [](const uct::Path& path) { return path.code != uct::tcp::kCode; });
  const uct::Identity identity = uct::impl(far.worker).identity();
  ASSERT_FALSE(paths.empty());
  paths.resize(1);
  std::vector<std::byte>& bytes = paths[0].bytes;
  auto home = ucs::ByteReader(bytes).read<uct::tcp::Home>();
  home.port = ntohs(local.sin_port);
  std::memcpy(bytes.data(), &home, sizeof home);
  Bytes address(WEFT_ADDRESS_MAX);
  address.resize(*uct::pack_address(identity, paths, std::as_writable_bytes(std::span(address))));

  for (const Welcome& answer :
       {Welcome{.id = identity.id + 1}, Welcome{{.kind = Preamble::Kind::kHello}, identity.id}}) {
    weft_am_short(near.connect(address), 0, nullptr, 0, 0);
    ucs::Descriptor caller;
    run({&near}, [&] { return bool(caller = ucs::Descriptor(accept(listener.get(), nullptr, nullptr))); });
    expect_system(send(caller.get(), &answer, sizeof answer, MSG_NOSIGNAL) == sizeof answer);
    near.expect_failure(WEFT_ERR_UNREACHABLE, {"what answers there is not the peer"});
  }
}

TEST(Tcp, BothEndsOfALoopbackSocketUseReno) {
  const Stage stage({"WEFT_TLS=tcp"});
  const Actor near(stage), far(stage);
  std::ignore = near.greet(far);
  expect_words(near.describe(), {"its socket, on lo"});
  int ends = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    tcp_info info{};
    socklen_t length = sizeof info;
    if (fd <= 2 || getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0) continue;
    if (info.tcpi_state != TCP_ESTABLISHED) continue;
    std::array<char, 17> algorithm{};
    length = algorithm.size() - 1;
    expect_system(getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, algorithm.data(), &length) == 0);
    EXPECT_STREQ(algorithm.data(), "reno");
    ++ends;
  }
  EXPECT_EQ(ends, 2);
}

// Without its lock, the peer's background thread is as good as stopped, while the kernel still takes connections.
TEST(Tcp, APeerThatIsStoppedBeforeItsFirstConnectionIsUnreachable) {
  const Stage impatient({"WEFT_TLS=tcp", "WEFT_CONNECT_TIMEOUT=100ms"}), usual({"WEFT_TLS=tcp"});
  Actor near(impatient), far(usual);
  weft_endpoint_t* endpoint = near.connect(far);
  const ucs::BiasedLock::Borrowed stopped(uct::impl(far.worker).lock());
  weft_am_short(endpoint, 0, nullptr, 0, 0);
  near.expect_failure(WEFT_ERR_UNREACHABLE, {"WEFT_CONNECT_TIMEOUT"});
}

TEST(Tcp, DestroyingAWorkerGivesUpOnAPeerThatTakesNothing) {
  const Stage stage({"WEFT_TLS=tcp", "WEFT_TCP_SOCKET_BUFFER=4k", "WEFT_CLOSE_TIMEOUT=10ms"});
  Actor near(stage), far(stage);
  weft_endpoint_t* endpoint = near.greet(far);
  const Bytes data(kKiB);
  while (weft_am_short(endpoint, 0, data.data(), data.size(), 0) == WEFT_OK) continue;
  expect_ok(near.close());
  expect_words(stage.log(), {"has not taken all that it was sent within WEFT_CLOSE_TIMEOUT"});
}

}  // namespace
}  // namespace weft::test
