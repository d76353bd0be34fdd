// Gets a socket to a peer, on the background thread: tries its addresses in turn until one answers with the right id.
#pragma once

#include <string>
#include <vector>

#include "ucs/async/event_loop.h"
#include "uct/base/worker.h"
#include "uct/tcp/network.h"

namespace weft::uct::tcp {

class Dialer {
 public:
  // Called once: with the socket and its device, or with null and an error. It must not destroy the dialer.
  using Handler = ucs::Method<void(ucs::Descriptor*, size_t, Status)>;

  Dialer(Worker& worker, const Network& network, const Identity& peer, const std::vector<Route>& routes,
         Handler handler);

  void start();
  void cancel();
  [[nodiscard]] bool has_started() const { return deadline_ != Time{}; }
  [[nodiscard]] std::string describe() const;

 private:
  struct Candidate {
    Route route;
    bool is_hopeless = false;
    std::string outcome = "not tried";
  };

  template <void (Dialer::*kStep)()>
  void take();
  void try_next();
  Status begin_attempt();
  void start_timer(Duration patience);
  void on_ready();
  Status advance();
  Status read_answer();
  void on_timeout();
  [[nodiscard]] std::string outcomes() const;
  void give_up_attempt(Status status, bool for_good);

  Worker& worker_;
  const Network& network_;
  Identity peer_;
  Handler handler_;
  std::vector<Candidate> candidates_;
  size_t current_ = 0;
  Time deadline_{};
  Duration patience_;  // for one attempt in this round
  Status verdict_ = Status::kUnreachable;

  ucs::Descriptor socket_;
  bool has_greeted_ = false;
  std::array<std::byte, kSmallestMaxFrame> answer_{};
  size_t answer_length_ = 0;
  ucs::Watch watch_;
  ucs::Timer timer_;
};

}  // namespace weft::uct::tcp
