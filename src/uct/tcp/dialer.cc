// Tries a peer's addresses. One that stays silent gets a short turn first, and longer ones after the others have had
// theirs.
#include "uct/tcp/dialer.h"

#include <algorithm>
#include <cerrno>

#include "ucs/sys/text.h"
#include "uct/base/settings.h"

namespace weft::uct::tcp {
namespace {

constexpr Duration kFirstPatience = std::chrono::milliseconds(1500);  // long enough for TCP to send its SYN twice
constexpr Duration kPauseBetweenRounds = std::chrono::milliseconds(100);

}  // namespace

// A step that runs out of memory may leave neither a watch nor a timer, so it is the last.
template <void (Dialer::*kStep)()>
void Dialer::take() {
  const Status status = ucs::without_exceptions([&] {
    (this->*kStep)();
    return Status::kOk;
  });
  if (!failed(status)) return;
  cancel();
  handler_(nullptr, 0, status);
}

Dialer::Dialer(Worker& worker, const Network& network, const Identity& peer, const std::vector<Route>& routes,
               Handler handler)
    : worker_(worker),
      network_(network),
      peer_(peer),
      handler_(handler),
      patience_(kFirstPatience),
      watch_(worker.event_loop(), Action::bind<&Dialer::take<&Dialer::on_ready>>(this)),
      timer_(worker.event_loop(), Action::bind<&Dialer::take<&Dialer::on_timeout>>(this)) {
  for (const Route& route : routes) candidates_.push_back({route});
}

void Dialer::start() {
  deadline_ = ucs::after(worker_.context().settings().get(kConnectTimeout));
  take<&Dialer::try_next>();
}

void Dialer::cancel() {
  watch_.stop();
  timer_.stop();
  socket_ = {};
}

void Dialer::try_next() {
  while (current_ < candidates_.size() && candidates_[current_].is_hopeless) ++current_;
  if (current_ < candidates_.size()) {
    if (const Status status = begin_attempt(); failed(status)) give_up_attempt(status, true);
  } else if (std::ranges::all_of(candidates_, &Candidate::is_hopeless) || ucs::now() >= deadline_) {
    handler_(nullptr, 0, fail(verdict_, "cannot connect to the peer (%s)", outcomes().c_str()));
  } else {
    current_ = 0;
    patience_ = std::min<Duration>(2 * patience_, std::chrono::hours(1));
    timer_.start(kPauseBetweenRounds);
  }
}

Status Dialer::begin_attempt() {
  const Route& route = candidates_[current_].route;
  socket_ = WEFT_TRY(network_.make_socket(route.address.family()));
  has_greeted_ = false;
  answer_length_ = 0;
  const ucs::SocketAddress target = route.address.with_port(route.port);
  if (connect(socket_.get(), target.get(), target.length) != 0 && errno != EINPROGRESS) {
    static_cast<void>(ucs::fail_errno("no connection"));
    return Status::kUnreachable;
  }
  start_timer(patience_);
  return watch_.start(socket_.get(), EPOLLOUT);
}

// The only address left may as well have all the time. Otherwise none gets more than its share.
void Dialer::start_timer(Duration patience) {
  const auto rivals = std::ranges::count(candidates_, false, &Candidate::is_hopeless);
  const Duration left = deadline_ - ucs::now();
  timer_.start(rivals == 1 ? left : std::min(patience, left / rivals + kPauseBetweenRounds));
}

void Dialer::on_ready() {
  const Status status = advance();
  if (status == Status::kInProgress) return;
  // A listener that is swamped with strangers hangs up without a word, so that is worth another try.
  if (failed(status)) return give_up_attempt(status, status != Status::kPeerClosed);
  watch_.stop();
  timer_.stop();
  candidates_[current_].outcome = "connected";
  if (current_ != 0)
    worker_.log().info("reached worker %016" PRIx64 " only by a later address (%s)", peer_.id, outcomes().c_str());
  handler_(&socket_, candidates_[current_].route.device, Status::kOk);
}

Status Dialer::advance() {
  if (has_greeted_) return read_answer();
  const Hello hello{.target = peer_, .sender = worker_.identity()};
  if (send(socket_.get(), &hello, sizeof hello, MSG_NOSIGNAL) != sizeof hello) {  // it reports a failed connect too
    if (errno == EAGAIN) return Status::kInProgress;
    if (errno == ECONNREFUSED)
      return fail(Status::kUnreachable, "nothing listens there: the peer has ended, or a firewall refuses");
    static_cast<void>(ucs::fail_errno("no connection"));
    return Status::kUnreachable;
  }
  has_greeted_ = true;
  start_timer(Duration::max());  // this is most likely the peer, and it may only be slow
  WEFT_TRY(watch_.start(socket_.get(), EPOLLIN));
  return Status::kInProgress;
}

Status Dialer::read_answer() {
  // No more than a Welcome, as frames follow it.
  const ssize_t length = recv(socket_.get(), &answer_[answer_length_], sizeof(Welcome) - answer_length_, 0);
  if (length < 0 && errno == EAGAIN) return Status::kInProgress;
  if (length <= 0) return fail(Status::kPeerClosed, "it hung up without an answer");
  answer_length_ += length;
  if (answer_length_ < sizeof(Welcome)) return Status::kInProgress;

  const auto welcome = ByteReader(answer_).read<Welcome>();
  if (welcome.preamble.magic != Preamble::kMagic) return fail(Status::kUnreachable, "what answers there is not Weft");
  WEFT_TRY(check_wire_version(welcome.preamble.version));
  if (welcome.preamble.kind == Preamble::Kind::kRefusal) {
    answer_length_ +=
        std::max<ssize_t>(0, recv(socket_.get(), &answer_[answer_length_], answer_.size() - answer_length_, 0));
    return read_refusal(Bytes(answer_).first(answer_length_).subspan(sizeof(Preamble)));
  }
  const bool is_peer = welcome.preamble.kind == Preamble::Kind::kWelcome && welcome.id == peer_.id;
  return is_peer ? Status::kOk : fail(Status::kUnreachable, "what answers there is not the peer");
}

void Dialer::on_timeout() {
  if (!socket_) return try_next();
  const char* outcome = has_greeted_
                            ? "it took the connection, but did not answer within WEFT_CONNECT_TIMEOUT: is it stopped?"
                            : "no answer within WEFT_CONNECT_TIMEOUT: a firewall may be dropping the packets";
  give_up_attempt(fail(Status::kUnreachable, "%s", outcome), false);
}

void Dialer::give_up_attempt(Status status, bool for_good) {
  cancel();
  candidates_[current_].outcome = last_error();
  candidates_[current_].is_hopeless = for_good;
  if (for_good && status != Status::kUnreachable) verdict_ = status;
  ++current_;
  try_next();
}

std::string Dialer::outcomes() const {
  std::vector<std::string> lines;
  lines.reserve(candidates_.size());
  for (const Candidate& each : candidates_)
    lines.push_back(each.route.address.text(each.route.port) + ": " + each.outcome);
  return ucs::join(lines, "; ");
}

std::string Dialer::describe() const {
  if (!socket_) return has_started() ? "it is between attempts to connect" : "it has never been used";
  const Route& route = candidates_[current_].route;
  return (has_greeted_ ? "it waits for the peer's background thread to answer at " : "it is connecting to ") +
         route.address.text(route.port);
}

}  // namespace weft::uct::tcp
