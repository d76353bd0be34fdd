// Checks the connections that arrive on a worker's port.
#include "uct/tcp/doorman.h"

#include <cerrno>

#include "uct/base/settings.h"

namespace weft::uct::tcp {
namespace {

// The reason is in last_error().
void refuse(const ucs::Descriptor& socket, Status status) {
  std::array<std::byte, kSmallestMaxFrame> space;
  ByteWriter writer(space);
  writer.write(Preamble{.kind = Preamble::Kind::kRefusal});
  write_refusal(writer, status);
  send(socket.get(), space.data(), writer.written().size(), MSG_NOSIGNAL);
}

}  // namespace

Doorman::Doorman(Worker& worker, const Network& network, Handler handler)
    : worker_(worker),
      network_(network),
      handler_(handler),
      acceptor_(worker.event_loop(), worker.log(), ucs::Acceptor::Handler::bind<&Doorman::on_connection>(this)) {}

Status Doorman::open() {
  Network::Listener listener = WEFT_TRY(network_.listen());
  port_ = listener.port;
  return acceptor_.start(std::move(listener.socket));
}

Doorman::Stranger::Stranger(Doorman& owner, ucs::Descriptor accepted)
    : doorman(owner),
      socket(std::move(accepted)),
      watch(owner.worker_.event_loop(), Action::bind<&Stranger::read>(this)),
      deadline(owner.worker_.event_loop(), Action::bind<&Stranger::on_timeout>(this)) {}

void Doorman::on_connection(ucs::Descriptor* socket, Status status) {
  // Strangers must not be able to keep real peers out, whichever limit they have used up.
  if (!strangers_.empty() && (failed(status) || strangers_.size() == kMaxStrangers)) {
    dismiss(strangers_.front(), fail(Status::kTimedOut, "too many others are waiting"));
  } else if (failed(status)) {
    return refuse(*socket, status);
  }
  Stranger& stranger = strangers_.emplace_back(*this, std::move(*socket));
  stranger.deadline.start(worker_.context().settings().get(kConnectTimeout));
  status = stranger.watch.start(stranger.socket.get());
  if (failed(status)) return dismiss(stranger, status);
  stranger.read();
}

void Doorman::Stranger::read() {
  const Status status = doorman.examine(*this);
  if (status != Status::kInProgress) doorman.dismiss(*this, status);
}

void Doorman::Stranger::on_timeout() { doorman.dismiss(*this, fail(Status::kTimedOut, "it showed no token in time")); }

Status Doorman::examine(Stranger& stranger) {
  const ssize_t length =
      recv(stranger.socket.get(), &stranger.hello[stranger.length], sizeof(Hello) - stranger.length, 0);
  if (length < 0 && errno == EAGAIN) return Status::kInProgress;
  if (length <= 0) return fail(Status::kPeerClosed, "it hung up");
  stranger.length += length;
  if (stranger.length < sizeof(Preamble)) return Status::kInProgress;

  const auto hello = ByteReader(stranger.hello).read<Hello>();
  if (hello.preamble.magic != Preamble::kMagic) return fail(Status::kProtocol, "it does not speak Weft's protocol");
  Status status = check_wire_version(hello.preamble.version);
  if (!failed(status) && stranger.length < sizeof(Hello)) return Status::kInProgress;

  const std::optional<ucs::IpAddress> local = ucs::IpAddress::local_end_of(stranger.socket);
  const std::optional<size_t> device = local ? network_.device_with(*local) : std::nullopt;
  if (!failed(status) &&
      (hello.preamble.kind != Preamble::Kind::kHello || !worker_.identity().is_shown_by(hello.target))) {
    status = fail(Status::kUnreachable, "another worker listens here, or the token is wrong");
  }
  if (!failed(status) && !device)
    status = fail(Status::kUnreachable, "this address is on a device that the worker does not use");
  if (!failed(status)) {
    if (ucs::has_hung_up(stranger.socket)) return fail(Status::kPeerClosed, "it gave up before it was answered");
    stranger.watch.stop();
    status = ucs::without_exceptions([&] {
      handler_(&stranger.socket, *device, &hello.sender);
      return Status::kOk;
    });
  }
  if (failed(status)) refuse(stranger.socket, status);
  return status;
}

void Doorman::dismiss(Stranger& stranger, Status status) {
  if (failed(status)) worker_.log().info("dropped a connection to port %u: %s", port_, last_error());
  strangers_.remove_if([&](const Stranger& each) { return &each == &stranger; });
}

}  // namespace weft::uct::tcp
