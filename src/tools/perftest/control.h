// The connection over which the two sides agree on a test, keep in step and learn of each other's end.
#pragma once

#include <string>

#include "clock.h"
#include "descriptor.h"
#include "frame.h"

namespace perftest {

// Every call throws if the peer is gone, has reported a failure, or says what was not expected.
class Control {
 public:
  static constexpr Duration kPatience = std::chrono::seconds(60);

  // `peer` is what messages call the other side: "server" or "client".
  Control(Descriptor socket, const char* peer) : socket_(std::move(socket)), peer_(peer) {}
  // For a process that runs against itself: it receives what it last sent.
  Control() = default;

  [[nodiscard]] int fd() const { return socket_.get(); }

  void send(const std::string& subject, const Fields& fields = {});
  Fields receive(const std::string& subject, std::size_t field_count, Duration patience = kPatience);
  // The next frame, with its subject first. `awaited` names it if none comes.
  Fields receive_any(const std::string& awaited, Duration patience = kPatience);
  // Both sides call it at the same step, each with as many fields.
  Fields exchange(const std::string& subject, const Fields& fields = {});

  // For when something has gone wrong: if the peer's end or failure is the cause, throws that. Never waits.
  void blame_peer();
  // Tells the peer why this side gives up, if it is still there.
  void confess(const char* reason) const;

 private:
  [[nodiscard]] std::optional<Fields> read();
  [[nodiscard]] int write(const Fields& frame) const;

  Descriptor socket_;
  const char* peer_ = "process";
  FrameReader reader_;
  Fields echo_;
};

}  // namespace perftest
