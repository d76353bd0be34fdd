// The receives that one thread keeps posted for its twin's tagged messages.
#pragma once

#include <weft/weft.hpp>

#include <cstdint>
#include <vector>

#include "alarm.h"
#include "round.h"

namespace perftest {

class Inbox;

// Each is posted again by its own callback, on whichever thread progresses the worker.
class TagReceives {
 public:
  TagReceives(Inbox& inbox, Alarm& alarm, unsigned flags) : inbox_(inbox), alarm_(alarm), flags_(flags) {}

  // A thread's messages have its number as their tag. One with an immediate value is only a marker, and is not counted.
  [[nodiscard]] static weft_envelope_t message(unsigned thread) { return {thread, 0, 0, 0}; }
  [[nodiscard]] static weft_envelope_t marker(unsigned thread) { return {thread, 0, 1, 0}; }

  // Replaces the last round's receives, while nothing is in flight. They take turns in the slots of `buffer`.
  void restart(const weft::Worker& worker, const weft_tag_filter_t& filter, std::size_t count, const Slots& slots,
               std::byte* buffer);

 private:
  struct Receive : weft_receive_t {
    TagReceives* owner;
    weft_iov_t piece;
    std::uint64_t number;  // In the order of posting, which is that of matching, though not always of completing.
  };

  void post(Receive& receive);
  static void finish(weft_receive_t* base, weft_status_t status, const weft_tag_info_t* info) noexcept;

  Inbox& inbox_;
  Alarm& alarm_;
  const unsigned flags_;
  weft_worker_t* worker_ = nullptr;
  weft_tag_filter_t filter_{};
  std::vector<Receive> receives_;
  std::size_t ended_ = 0;
  std::uint64_t posted_ = 0;
  std::vector<std::uint64_t> markers_;  // The numbers of the receives that they took.
};

}  // namespace perftest
