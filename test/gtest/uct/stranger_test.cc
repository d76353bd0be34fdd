// Anything can arrive on a worker's port. Side 0 is the worker; side 1 misbehaves, and has real traffic with it too.
//
// The wire format is written out here, apart from src/uct/tcp/wire.h, so that a change to it shows.
#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cinttypes>
#include <list>
#include <optional>

#include "support/harness.h"
#include "support/usage.h"

namespace weft::test {
namespace {

struct Identity {
  std::uint64_t id;
  std::uint64_t token[2];
};

struct Hello {
  std::uint32_t magic = 0x54464557;
  std::uint16_t version = 1;
  std::uint16_t kind = 0;
  Identity target = {};
  Identity sender = {};
};

constexpr std::size_t kWelcomeLength = 16;
constexpr std::size_t kMaxStrangers = 256;
constexpr std::uint32_t kMaxChannels = 16384;
constexpr std::uint32_t kMaxFrame = 32 * kKiB + 24;
constexpr std::uint32_t kMaxDataFrame = kMiB;
constexpr std::uint32_t kFirstChannel = 3;

enum FrameType : std::uint32_t {
  kMessageStart = 256,
  kPut,
  kRequestData,
  kGet,
  kAtomicPost,
  kAnswer = 264,
  kAnswerData,
  kRefusal = 267,
  kUnknownType = 0x200,
  kOpenChannel = 0x3fd,
};

struct FrameHeader {
  std::uint32_t length : 22;
  std::uint32_t type : 10;
  std::uint32_t channel;
};

Bytes operator+(Bytes front, View back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Bytes header(std::uint32_t type, std::uint32_t length, std::uint32_t channel = kFirstChannel) {
  return Bytes() + bytes_of(FrameHeader{length, type, channel});
}

// Every payload here is whole words, which need no padding.
Bytes frame(std::uint32_t type, const std::vector<std::uint64_t>& words, std::size_t junk_bytes = 0) {
  Bytes bytes = header(type, 8 * words.size() + junk_bytes);
  for (const std::uint64_t word : words) bytes = std::move(bytes) + bytes_of(word);
  return std::move(bytes) + Bytes(junk_bytes, 0xff);
}

constexpr std::uint64_t pair(std::uint64_t low, std::uint64_t high) { return high << 32 | low; }

// What side 0 tells side 1.
struct Victim {
  int port;
  std::uint64_t key;
  std::uint64_t start;
  std::uint64_t end;
};

// A plain connection to the port or the local socket of the test's own worker.
class Stranger {
 public:
  explicit Stranger(const Victim& victim) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address = {};
    address.sin_family = AF_INET;
    address.sin_port = htons(victim.port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    expect_system(connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
  }
  explicit Stranger(std::uint64_t worker_id) : socket_(socket(AF_UNIX, SOCK_SEQPACKET, 0)) {
    sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
    const int length =
        std::snprintf(&address.sun_path[1], sizeof address.sun_path - 1, "weft-shm-%016" PRIx64, worker_id);
    expect_system(connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address.sun_family + 1 + length) == 0);
  }
  Stranger(const Stranger&) = delete;
  Stranger& operator=(const Stranger&) = delete;
  ~Stranger() { close(socket_); }

  // The worker may hang up before the end.
  void write(View bytes) const { send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }

  // Fewer bytes only if the worker hangs up.
  [[nodiscard]] Bytes read(std::size_t length) const {
    Bytes bytes(length);
    std::size_t total = 0;
    for (ssize_t got = 1; total < length && got > 0; total += std::max<ssize_t>(got, 0)) {
      if (!has_news(kPatience)) fail("the worker neither answered nor hung up");
      got = recv(socket_, &bytes[total], length - total, 0);
    }
    bytes.resize(total);
    return bytes;
  }

  [[nodiscard]] std::string last_words() const {
    const Bytes bytes = read(kKiB);
    return {bytes.begin(), bytes.end()};
  }

  // The payload of the next frame of `type`; nothing if the worker hangs up first.
  [[nodiscard]] std::optional<Bytes> await_frame(FrameType type) const {
    for (Bytes start; (start = read(sizeof(FrameHeader))).size() == sizeof(FrameHeader);) {
      const auto next = value_in<FrameHeader>(start);
      Bytes payload = read((next.length + 7) / 8 * 8);
      if (next.type == type) return payload;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool has_news(std::chrono::nanoseconds timeout = 0s) const {
    pollfd source = {socket_, POLLIN, 0};
    return poll(&source, 1, static_cast<int>(timeout / 1ms)) == 1;
  }

 private:
  int socket_;
};

Hello hello_to_partner(const Side& side) {
  static std::uint64_t senders = 0;
  constexpr std::size_t kIdentityInAddress = 4;
  return {.target = value_in<Identity>(View(side.address()).subspan(kIdentityInAddress)), .sender = {++senders, {}}};
}

// Shows the right token, and opens the first channel.
void enter(const Stranger& stranger, const Side& side) {
  stranger.write(bytes_of(hello_to_partner(side)));
  const Bytes welcome = stranger.read(kWelcomeLength);
  if (welcome.size() != kWelcomeLength) fail("the right token was not welcome");
  expect_bytes(View(welcome).last(8), bytes_of(side.worker_id()));
  stranger.write(header(kOpenChannel, 0));
}

// Serves echoes, with a registered range between two guards. Nothing may be written to any of the three.
constexpr auto kVictim = [](Side& side) {
  const Pages pages(3 * kMiB);
  Region& region = side.enrol(pages.bytes().subspan(kMiB, kMiB));
  side.echo();
  side.tell(Victim{listening_ports().at(0), region.key, region.address(), region.address() + kMiB});
  side.barrier();
  expect_zeroes(pages.bytes());
  EXPECT_EQ(logged_text(), "") << "a stranger can fill the log";
  side.until([] { return connected_ports().size() == 1; });
  region.release();
};

void expect_echo(Side& side, const Link& link) {
  const std::uint64_t number = link.replies();
  link.send_number(number);
  side.until([&] { return link.replies() > number; });
}

TEST_F(Tcp, AStrangerThatShowsNoTokenIsDroppedByTheDeadline) {
  set_for(0, "WEFT_CONNECT_TIMEOUT=500ms");
  run(kVictim, [](Side& side) {
    const auto victim = side.hear<Victim>();
    const Hello hello = hello_to_partner(side);
    std::list<Stranger> strangers;
    for (const std::size_t length : {std::size_t{0}, std::size_t{4}, sizeof hello / 2, sizeof hello - 1})
      strangers.emplace_back(victim).write(bytes_of(hello).first(length));
    const Link link = side.connect_counting_replies();
    expect_echo(side, link);
    const auto start = Clock::now();
    for (const Stranger& stranger : strangers) EXPECT_EQ(stranger.last_words(), "");
    EXPECT_TRUE(Clock::now() - start < 15s) << "it took the default deadline";
    expect_echo(side, link);
    side.barrier();
  });
}

TEST_F(Tcp, JunkAWrongTokenOrAWrongVersionIsDroppedAtOnce) {
  set_for(0, "WEFT_CONNECT_TIMEOUT=1000s");
  run(kVictim, [](Side& side) {
    const auto victim = side.hear<Victim>();
    const Link link = side.connect_counting_replies();
    const auto answer_to = [&](View greeting) {
      const Stranger stranger(victim);
      stranger.write(Bytes() + greeting + header(kOpenChannel, 0) + frame(kPut, {victim.key, victim.start, 8}, 8));
      expect_echo(side, link);
      return stranger.last_words();
    };
    for (const std::size_t length : {std::size_t{8}, sizeof(Hello), kMiB}) EXPECT_EQ(answer_to(pattern(length, 1)), "");

    for (const int word : {0, 1}) {
      Hello hello = hello_to_partner(side);
      hello.target.token[word] ^= 1;
      expect_words(answer_to(bytes_of(hello)), {"token"});
    }
    Hello hello = hello_to_partner(side);
    hello.version = 77;
    expect_words(answer_to(bytes_of(hello)), {"version", "77"});
    side.barrier();
  });
}

TEST_F(Tcp, MoreStrangersThanTheLimitDropTheOldestAndKeepNoPeerOut) {
  constexpr std::size_t kExtra = 50;
  set_for(0, "WEFT_CONNECT_TIMEOUT=1000s");
  run(kVictim, [](Side& side) {
    const auto victim = side.hear<Victim>();
    std::list<Stranger> strangers;
    for (std::size_t i = 0; i < kMaxStrangers + kExtra; ++i) strangers.emplace_back(victim);
    for (std::size_t i = 0; i < kExtra; ++i, strangers.pop_front()) EXPECT_EQ(strangers.front().last_words(), "");
    for (const Stranger& stranger : strangers) EXPECT_FALSE(stranger.has_news());
    expect_echo(side, side.connect_counting_replies());
    strangers.clear();
    side.barrier();
  });
}

TEST_F(Tcp, APeerThatBreaksTheFramingLosesItsConnection) {
  run(kVictim, [](Side& side) {
    const auto victim = side.hear<Victim>();
    const Link link = side.connect_counting_replies();
    Bytes too_many_channels;
    for (std::uint32_t i = 1; i <= kMaxChannels; ++i)
      too_many_channels = std::move(too_many_channels) + header(kOpenChannel, 0, kFirstChannel + 2 * i);
    const Bytes offences[] = {header(kUnknownType, 0),
                              header(kId, kMaxFrame + 1),
                              header(kRequestData, kMaxDataFrame + 1),
                              header(kId, 0, kFirstChannel + 2),
                              header(kId, 0, kFirstChannel - 1),
                              header(kOpenChannel, 0, kFirstChannel),
                              header(kOpenChannel, 0, kFirstChannel + 4),
                              too_many_channels,
                              pattern(64 * kKiB, 1)};
    for (const Bytes& offence : offences) {
      SCOPED_TRACE(&offence - offences);
      const Stranger peer(victim);
      enter(peer, side);
      peer.write(offence);
      EXPECT_FALSE(peer.await_frame(kAnswer).has_value());
      expect_echo(side, link);
    }
    side.barrier();
  });
}

TEST_F(Tcp, ABadKeyRangeOrLengthIsRefusedAndTouchesNothing) {
  run(kVictim, [](Side& side) {
    const auto victim = side.hear<Victim>();
    const Link link = side.connect_counting_replies();
    const auto expect_refused = [&](weft_status_t expected, const Bytes& request, Where where = {}) {
      const Stranger peer(victim);
      enter(peer, side);
      peer.write(frame(kGet, {victim.key, victim.start, 8}));
      if (peer.await_frame(kAnswer) != Bytes(8)) fail("a sound request was not answered", where);
      // Nor does a sound put count once the peer has been refused.
      peer.write(request + frame(kPut, {victim.key, victim.start, 8}, 8));
      const Bytes refusal = peer.await_frame(kRefusal).value_or(Bytes(4));
      expect_status(static_cast<weft_status_t>(value_in<std::int32_t>(refusal)), expected, where);
      expect_echo(side, link);
    };
    const auto [port, key, start, end] = victim;
    constexpr std::uint64_t kLong = 64 * kKiB;  // Data this long is received in place.

    expect_refused(WEFT_ERR_ACCESS, frame(kPut, {key + 1, start, 8}, 8));
    expect_refused(WEFT_ERR_ACCESS, frame(kPut, {key, start - 1, 8}, 8));
    expect_refused(WEFT_ERR_ACCESS, frame(kPut, {key, end - 7, 8}, 8));
    expect_refused(WEFT_ERR_ACCESS, frame(kPut, {key, end - kLong + 1, kLong}) + frame(kRequestData, {}, kLong));
    expect_refused(WEFT_ERR_ACCESS, frame(kPut, {key, start + 8, UINT64_MAX}, 8));
    expect_refused(WEFT_ERR_ACCESS, frame(kGet, {key + 1, start, 8}));
    expect_refused(WEFT_ERR_ACCESS, frame(kGet, {key, end - 7, 8}));
    expect_refused(WEFT_ERR_ACCESS, frame(kGet, {key, start + 8, UINT64_MAX}));
    expect_refused(WEFT_ERR_ACCESS, frame(kAtomicPost, {key, end, 1, 0, pair(WEFT_ATOMIC_ADD, 8)}));

    expect_refused(WEFT_ERR_PROTOCOL, frame(kPut, {key, start}));
    expect_refused(WEFT_ERR_PROTOCOL, frame(kPut, {key, end - 8, 8}, 16));
    expect_refused(WEFT_ERR_PROTOCOL, frame(kPut, {key, end - 8, 8}) + frame(kGet, {key, start, 8}));
    expect_refused(WEFT_ERR_PROTOCOL, frame(kAtomicPost, {key, start, 1, 0, pair(WEFT_ATOMIC_ADD, 16)}));
    expect_refused(WEFT_ERR_PROTOCOL, frame(kAtomicPost, {key, start, 1, 0, pair(99, 8)}));
    expect_refused(WEFT_ERR_PROTOCOL, frame(kMessageStart, {pair(kId, UINT32_MAX)}));
    expect_refused(WEFT_ERR_PROTOCOL, frame(kMessageStart, {pair(WEFT_HANDLER_COUNT, 0)}));
    expect_refused(WEFT_ERR_PROTOCOL, frame(kMessageStart, {pair(kId, 8)}) + frame(kRequestData, {}, kLong));
    for (const FrameType unasked : {kRequestData, kAnswerData}) {
      for (const std::size_t length : {std::size_t{8}, kLong})
        expect_refused(WEFT_ERR_PROTOCOL, frame(unasked, {}, length));
    }
    expect_refused(WEFT_ERR_PROTOCOL, frame(kAnswer, {0}));

    // Requests whose answers are not read would otherwise queue without bound.
    Bytes flood;
    for (int i = 0; i < 20000; ++i) flood = std::move(flood) + frame(kGet, {key, start, end - start});
    expect_refused(WEFT_ERR_PROTOCOL, flood);
    side.barrier();
  });
}

TEST_F(Api, AStrangerOnTheLocalSocketIsDroppedAndToldWhy) {
  set_for(0, "WEFT_CONNECT_TIMEOUT=1s");
  run([](Side& victim) { victim.echo(); },
      [](Side& side) {
        const Stranger silent(side.worker_id());
        const Link link = side.connect_counting_replies();
        const auto answer_to = [&](View packet) {
          const Stranger stranger(side.worker_id());
          stranger.write(packet);
          expect_echo(side, link);
          return stranger.last_words();
        };
        constexpr std::uint16_t kLocalHello[] = {1, 0};  // The version and the kind.
        Hello hello = hello_to_partner(side);
        hello.target.token[0] ^= 1;
        expect_words(answer_to(Bytes() + bytes_of(kLocalHello) + bytes_of(hello.target) + bytes_of(hello.sender.id)),
                     {"show", "token"});
        expect_words(answer_to(bytes_of(kLocalHello)), {"show", "token"});
        expect_words(answer_to(pattern(100, 1)), {"version"});
        expect_words(answer_to(pattern(64 * kKiB, 1)), {"longer"});
        expect_words(silent.last_words(), {"WEFT_CONNECT_TIMEOUT"});
        expect_echo(side, link);
      });
}

}  // namespace
}  // namespace weft::test
