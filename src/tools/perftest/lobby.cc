// Hears all new connections at once, with bounds on their number and their time.
#include "lobby.h"

#include <list>

#include "greeting.h"
#include "tcp.h"

namespace perftest {
namespace {

constexpr std::size_t kMostVisitors = 64;

// A connection that has not greeted yet.
struct Visitor {
  Descriptor socket;
  std::string name;
  Time deadline;
  FrameReader reader;
};

class Lobby {
 public:
  Lobby(Descriptor listener, std::string token) : listener_(std::move(listener)), token_(std::move(token)) {}

  std::optional<Client> await_client(Time deadline) {
    while (Clock::now() < deadline) {
      wait(deadline);
      if (std::optional<Client> client = hear_visitors()) return client;
      // One at a time, so that a flood cannot push a client out before it has been heard.
      admit_one();
    }
    return std::nullopt;
  }

 private:
  using Visitors = std::list<Visitor>;  // The oldest first.

  void wait(Time deadline) const {
    std::vector<pollfd> watched = {{listener_.get(), POLLIN, 0}};
    for (const Visitor& visitor : visitors_) watched.push_back({visitor.socket.get(), POLLIN, 0});
    poll_until(watched, visitors_.empty() ? deadline : std::min(deadline, visitors_.front().deadline));
  }

  std::optional<Client> hear_visitors() {
    for (auto visitor = visitors_.begin(); visitor != visitors_.end();) {
      try {
        if (std::optional<Client> client = hear(*visitor)) return client;
        ++visitor;
      } catch (const Failure& failure) {
        visitor = drop(visitor, failure.what());
      }
    }
    return std::nullopt;
  }

  std::optional<Client> hear(Visitor& visitor) const {
    if (const std::optional<Fields> frame = visitor.reader.read(visitor.socket.get())) {
      Control control(std::move(visitor.socket), "client");
      TestSpec test = answer_greeting(control, *frame, token_);
      return Client{std::move(control), std::move(test)};
    }
    if (Clock::now() >= visitor.deadline) throw Failure(format("no greeting in %g seconds", seconds(kGreetingTime)));
    return std::nullopt;
  }

  void admit_one() {
    if (Descriptor socket = accept_from(listener_)) {
      std::string name = peer_name(socket);
      visitors_.push_back({std::move(socket), std::move(name), Clock::now() + kGreetingTime, {}});
      if (visitors_.size() > kMostVisitors) drop(visitors_.begin(), "too many connections have not greeted");
    } else if (errno == EMFILE || errno == ENFILE) {
      if (visitors_.empty()) throw_errno("cannot accept a client (see ulimit -n)");
      // Linux says this even when nobody is waiting.
      if (poll_until(listener_.get(), POLLIN, Clock::now())) drop(visitors_.begin(), "out of descriptors");
    }
  }

  Visitors::iterator drop(Visitors::iterator visitor, const char* reason) {
    complain(format("dropped a connection from %s: %s", visitor->name.c_str(), reason));
    return visitors_.erase(visitor);
  }

  Descriptor listener_;
  std::string token_;
  Visitors visitors_;
};

}  // namespace

std::optional<Client> await_client(Descriptor listener, const std::string& token, Time deadline) {
  return Lobby(std::move(listener), token).await_client(deadline);
}

}  // namespace perftest
