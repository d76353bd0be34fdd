// The loop at the heart of a test, as one thread runs it for one round. A new kind of test is a new Loop.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "lane.h"

namespace perftest {

class alignas(128) Loop {
 public:
  Loop() = default;
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  virtual ~Loop() = default;

  // The client's part: runs so many iterations, and counts them in the lane's `sent`.
  virtual void run(std::uint64_t count, Meter& meter) = 0;
  // Returns once every iteration so far has arrived. Only then may they be reported.
  virtual void settle() {}

  // The server's part, beyond progress: whether the client awaits an answer, and giving it.
  [[nodiscard]] virtual bool owes_answer() const { return false; }
  virtual void answer() {}
};

[[nodiscard]] std::unique_ptr<Loop> make_stream(Lane& lane, const Round& round);
[[nodiscard]] std::unique_ptr<Loop> make_ping_pong(Lane& lane, const Round& round);

}  // namespace perftest
