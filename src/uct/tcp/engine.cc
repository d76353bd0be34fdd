// Polls a worker's sockets, and finds or makes the connection to a peer.
#include "uct/tcp/engine.h"

#include <algorithm>

namespace weft::uct::tcp {
namespace {

using namespace std::chrono_literals;

// While one socket is busy it is read directly, and the others are asked about only at every few polls.
constexpr unsigned kPollsWhileHot = 64;
constexpr unsigned kHotPollsPerEpoll = 8;

// Being in an epoll set slows each packet's arrival, so a socket that is read directly this often in a row leaves it.
constexpr unsigned kStreakToUnlist = 64;

// After this many polls that found nothing, a caller that spins gets a system call only at intervals, so that idle
// sockets do not slow its other transports.
constexpr unsigned kPollsUntilIdle = 4096;
constexpr Duration kIdleInterval = 10us;
constexpr unsigned kMostSkips = 4096;

constexpr Duration kShortestRescueDelay = 100us;
constexpr Duration kLongestRescueDelay = 1600us;

}  // namespace

Engine::Engine(Worker& worker, const Network& network)
    : worker_(worker),
      network_(network),
      input_buffers_({"tcp input", Connection::kInputSize, ucs::kCacheLine, 1}, worker.log()),
      output_buffers_({"tcp output", Connection::kOutputSize, ucs::kCacheLine, 1}, worker.log()),
      rescue_(worker.event_loop(), Action::bind<&Engine::rescue>(this), kShortestRescueDelay, kLongestRescueDelay) {}

Status Engine::open() {
  sockets_set_ = WEFT_TRY(ucs::PollSet::create());
  WEFT_TRY(worker_.sleep_set().add(sockets_set_.fd(), EPOLLIN, nullptr));
  return doorman_.emplace(worker_, network_, Doorman::Handler::bind<&Engine::on_greeted>(this)).open();
}

Engine::~Engine() {
  doorman_.reset();
  while (!connections_.empty()) delete &connections_.front();
}

bool Engine::finish_sending() {
  bool finished = true;
  for (Connection& connection : connections_) finished = connection.say_goodbye() && finished;
  return finished;
}

// ---- Connections

Result<Link*> Engine::connect(const Address& peer, size_t device, bool insists) {
  Connection* shared = nullptr;
  for (auto [entry, end] = by_peer_.equal_range(peer.id); entry != end; ++entry) {
    Connection& connection = *entry->second;
    if (connection.has_ended() || !connection.peer().is_shown_by(peer) || (insists && connection.device() != device))
      continue;
    if (shared == nullptr || connection.serial() < shared->serial())
      shared = &connection;  // a later one may be a stray
  }
  const std::vector<Route> routes =
      shared != nullptr ? std::vector<Route>{}
                        : WEFT_TRY(network_.routes_to(peer, insists ? std::optional(device) : std::nullopt));
  if (const size_t best = shared != nullptr ? shared->device() : routes[0].device; best != device) {
    return fail(Status::kUnreachable, "the way to the peer is by %s", network_.devices()[best].name.c_str());
  }
  if (shared == nullptr) {
    shared = &add_connection(peer, device);
    if (const Status status = shared->prepare_to_dial(routes, insists); failed(status)) {
      delete shared;  // or the next endpoint would share it
      return status;
    }
  }
  return &shared->open_channel();
}

void Engine::on_greeted(ucs::Descriptor* socket, size_t device, const Identity* peer) {
  for (auto [entry, end] = by_peer_.equal_range(peer->id); entry != end; ++entry) {
    if (entry->second->peer().is_shown_by(*peer) && entry->second->offer(*socket, device)) return;
  }
  add_connection(*peer, device).welcome(std::move(*socket), device);
}

Connection& Engine::add_connection(const Identity& peer, size_t device) {
  auto connection = std::make_unique<Connection>(*this, peer, device, ++connections_made_);
  by_peer_.emplace(peer.id, connection.get());
  connections_.push_back(*connection.release());
  return connections_.back();
}

void Engine::forget(Connection& connection) {
  auto [entry, end] = by_peer_.equal_range(connection.peer().id);
  entry = std::find_if(entry, end, [&](const auto& each) { return each.second == &connection; });
  if (entry != end) by_peer_.erase(entry);
}

Status Engine::add_socket(Connection& connection, const ucs::Descriptor& socket) {
  WEFT_TRY(sockets_set_.add(socket.get(), EPOLLIN, &connection));
  ++sockets_;
  worker_.start_polling(interface_of(0));  // a worker whose peers are all local never pays for tcp
  note_activity();
  return Status::kOk;
}

void Engine::remove_socket(Connection& connection) {
  sockets_set_.remove(connection.fd());
  --sockets_;
  if (hot_ != &connection) return;
  hot_ = nullptr;
  hot_streak_ = 0;
}

void Engine::watch_for_room(Connection& connection, bool wanted) {
  if (hot_ == &connection) relist_hot();
  sockets_set_.change(connection.fd(), wanted ? EPOLLIN | EPOLLOUT : EPOLLIN, &connection);
}

void Engine::tick() {
  for (Connection& connection : connections_) connection.tick();
  if (sockets_ != 0) return;
  input_buffers_.trim();
  output_buffers_.trim();
}

// ---- Polling

void Engine::arm() {
  polls_to_skip_ = 0;
  has_slept_ = true;
  relist_hot();
}

void Engine::relist_hot() {
  if (std::exchange(hot_streak_, 0) < kStreakToUnlist || hot_ == nullptr) return;
  if (const Status status = sockets_set_.add(hot_->fd(), EPOLLIN, hot_); failed(status)) hot_->end(status);
}

unsigned Engine::poll_sockets() {
  unsigned events = 0;
  const bool is_alone = sockets_ == 1;
  const bool reads_hot = hot_ != nullptr && !hot_->is_blocked() && (is_alone || idle_polls_ < kPollsWhileHot);
  if (reads_hot) {
    events += hot_->receive();
    const bool counts = events != 0 && hot_ != nullptr && !hot_->is_blocked() && hot_streak_ < kStreakToUnlist;
    if (counts && ++hot_streak_ == kStreakToUnlist) sockets_set_.remove(hot_->fd());
  } else {
    relist_hot();
  }
  if (!reads_hot || (!is_alone && round_ % kHotPollsPerEpoll == 0) || std::exchange(has_slept_, false)) {
    events += poll_the_rest();
  }

  if (events != 0) {
    note_activity();
  } else if (idle_polls_ < kPollsUntilIdle) {
    ++idle_polls_;
  } else {
    plan_skipping();
  }
  return events;
}

unsigned Engine::poll_the_rest() {
  unsigned events = 0;
  std::array<epoll_event, 32> space;
  // A connection that ends meanwhile is freed only after this round.
  for (const epoll_event& event : sockets_set_.ready(space)) {
    auto& connection = *static_cast<Connection*>(event.data.ptr);
    if ((event.events & EPOLLOUT) != 0) {
      connection.write();
      ++events;
    }
    if ((event.events & ~EPOLLOUT) == 0) continue;
    events += connection.receive();
    if (connection.has_ended() || hot_ == &connection) continue;
    relist_hot();
    hot_ = &connection;
  }
  return events;
}

// Counting polls is cheaper than reading the clock. The coarse clock bounds the delay for a caller that slows down.
void Engine::plan_skipping() {
  const Time time = ucs::now();
  const Duration per_poll = (time - std::exchange(planned_at_, time)) / (planned_skips_ + 1);
  planned_skips_ = polls_to_skip_ = std::min<int64_t>(kIdleInterval / std::max(per_poll, Duration(1)), kMostSkips);
  skipping_since_ = ucs::coarse_now();
}

// ---- Writing for a caller that is away

void Engine::rescue() {
  for (Connection& connection : connections_) connection.rescue_output();
}

}  // namespace weft::uct::tcp
