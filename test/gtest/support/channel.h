// Carries notes and barriers between the sides of a test, without Weft.
#pragma once

#include <array>
#include <deque>

#include "support/basics.h"

namespace weft::test {

// One socket for each side, which every side can write to. Make it before the sides start.
class Switchboard {
 public:
  explicit Switchboard(int sides);
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;
  ~Switchboard();

  [[nodiscard]] int sides() const { return static_cast<int>(sockets_.size()); }
  [[nodiscard]] int reading_end(int rank) const { return sockets_.at(rank)[0]; }
  [[nodiscard]] int writing_end(int rank) const { return sockets_.at(rank)[1]; }

 private:
  std::vector<std::array<int, 2>> sockets_;
};

// One side's use of the switchboard. It leaves the waiting to its caller, who may have a worker to progress.
class Channel {
 public:
  enum class Kind : std::uint8_t { kNote, kBarrier, kFinished, kGone };

  Channel(const Switchboard& switchboard, int rank)
      : switchboard_(switchboard), rank_(rank), peers_(switchboard.sides()) {}

  void send(int to, Kind kind, View note = {}) const;
  void broadcast(Kind kind, View note = {}) const;

  // Readable when there is something to collect.
  [[nodiscard]] int descriptor() const { return switchboard_.reading_end(rank_); }
  void collect();

  [[nodiscard]] int sides() const { return switchboard_.sides(); }
  [[nodiscard]] bool has_note(int from) const { return !peers_.at(from).notes.empty(); }
  Bytes take_note(int from);
  // A side that is gone holds nobody up.
  [[nodiscard]] bool all_reached(int barrier) const;
  [[nodiscard]] bool all_finished(int rounds) const;

 private:
  struct Peer {
    std::deque<Bytes> notes;
    int barriers = 0;
    int finishing_rounds = 0;
    bool gone = false;
  };

  const Switchboard& switchboard_;
  int rank_;
  std::vector<Peer> peers_;
};

}  // namespace weft::test
