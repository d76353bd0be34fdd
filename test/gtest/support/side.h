// One party to a test: its worker, its waits, and its line to the other sides.
#pragma once

#include <functional>
#include <memory>

#include "support/operations.h"
#include "support/paths.h"
#include "support/processes.h"

namespace weft::test {

class Channel;
class Node;

// What the error callback was given.
struct Failure {
  weft_endpoint_t* endpoint;
  weft_status_t status;
  std::string message;
};

// Whether a side calls Weft while it waits. Where sides share a worker, the others may still progress it.
enum Presence { kProgressing, kAway };

// In place of a rank: side 1 for side 0, and side 0 for the rest. A side that is alone is its own partner.
constexpr int kPartner = -1;

struct RegionOptions {
  std::uint32_t access = 0;
  std::uint32_t flags = 0;
  std::uint64_t key = 0;
  const char* atomics_device = nullptr;
};

weft_memory_params_t params_for(RegionOptions options);
weft_status_t create_context(const std::vector<std::string>& settings, weft_context_t** context);
weft_status_t wait_for(weft_worker_t* worker, std::chrono::nanoseconds timeout, Condition done);
Bytes address_of(weft_worker_t* worker);
Bytes packed_key_of(weft_memory_t* memory);

// What a side makes lasts until every side has finished, and until then it keeps progressing. So a side that only
// serves as a target needs no more than `target.expose(length)`.
class Side {
 public:
  using Operation = Call<weft_status_t(weft_completion_t*)>;

  Side(const Path& path, int rank, Node& node, Channel& channel);
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;
  ~Side();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] weft_context_t* context() const;
  [[nodiscard]] weft_worker_t* worker() const;
  [[nodiscard]] const Bytes& address(int rank = kPartner) const { return addresses_.at(resolve(rank)); }
  [[nodiscard]] std::uint64_t worker_id(int rank = kPartner) const;
  // Of the interface that the path uses.
  [[nodiscard]] weft_counters_t counters() const;

  // ---- Messages ----
  Link connect(int rank = kPartner, Where where = {});
  Link connect_with(const weft_endpoint_params_t& params, Where where = {});
  // The replies to it, for kReplyId, must be the numbers from 0 up. Link::replies counts them.
  Link connect_counting_replies(Where where = {});
  // Set handlers before the first wait, or before a barrier that the sender waits at.
  void handle(unsigned id, std::function<void(const weft_message_t&)> handler);
  // Collects copies of the messages for `id`, which receive() gives out in order.
  void listen(unsigned id = kId);
  Bytes receive(unsigned id = kId, Where where = {});
  // Expects the numbers from 0 up, as Link::fill sends them.
  void receive_numbers(std::uint64_t count, unsigned id = kId, Where where = {});
  [[nodiscard]] std::size_t unread(unsigned id = kId) const;
  // Answers each short message for kId with the same bytes, for kReplyId.
  void echo();
  // Waits for a message for `id`, and holds its reply endpoint.
  Link hold_reply(unsigned id = kId, Where where = {});

  // ---- Memory ----
  // Zeroed memory of the path's kind.
  Region& make_region(std::size_t length, RegionOptions options = {});
  // Registers memory that outlives the side.
  Region& enrol(Buffer bytes, RegionOptions options = {});
  weft_memory_t* enrol_address_space();
  // Makes a region and offers it. Each other side takes it up with attach(), in order with its notes.
  Region& expose(std::size_t length, RegionOptions options = {});
  Region& expose(const Bytes& contents, RegionOptions options = {});
  void offer(weft_memory_t* memory);
  Remote attach(int rank = kPartner, Where where = {});

  // ---- Waiting on the library. These work from in_threads() too. ----
  void until(Condition done, Where where = {});
  // The same, but in weft_worker_wait alone, with no short timeout that would hide a lost wake-up.
  void sleep_until(Condition done, Where where = {});
  // Calls `attempt` until it meets no back-pressure.
  weft_status_t retry(Call<weft_status_t()> attempt, Where where = {});
  // Retries an operation until it is accepted, and has `tracker` count it.
  void start(Tracker& tracker, Operation operation, Where where = {});
  // Retries an operation and waits for it. Gives the error of the call or of its completion, or WEFT_OK.
  weft_status_t outcome(Operation operation, Where where = {});
  void complete(Operation operation, Where where = {}) { expect_ok(outcome(operation, where), where); }
  // Waits for all that `tracker` counts, which must end with `expected`.
  void await(const Tracker& tracker, weft_status_t expected = WEFT_OK, Where where = {});

  // Progresses until nothing has happened for a moment: what was going to go wrong has then had its chance.
  void settle();
  // The next call of the error callback. One that no test takes fails the test, unless the peer merely closed.
  Failure next_failure(Where where = {});
  [[nodiscard]] std::size_t untaken_failures() const;
  void on_failure(std::function<void(const Failure&)> callback);

  // ---- Waiting on other sides ----
  void barrier(Presence presence = kProgressing, Where where = {});
  void tell_bytes(View note, int rank = kPartner);
  [[nodiscard]] bool has_note(int rank = kPartner) const;
  Bytes hear_bytes(int rank = kPartner, Presence presence = kProgressing, Where where = {});
  template <class Value>
  void tell(const Value& value, int rank = kPartner) {
    tell_bytes(bytes_of(value), rank);
  }
  template <class Value>
  Value hear(int rank = kPartner, Presence presence = kProgressing, Where where = {}) {
    return value_in<Value>(hear_bytes(rank, presence, where));
  }

  // ---- Threads and endings ----
  // Runs `body` on `count` new threads at once, and joins them.
  static void in_threads(int count, Call<void(int index)> body);
  void destroy_worker();
  // Ends the process with SIGKILL. Barriers no longer wait for this side.
  [[noreturn]] void die();
  void die_after(std::chrono::nanoseconds delay);

  // For the harness: trades addresses, runs the body, and serves the other sides until they finish too.
  void play(Call<void(Side&)> body);

 private:
  struct Belongings;

  [[nodiscard]] int resolve(int rank) const;
  void wait(Condition done, Presence presence, Clock::time_point deadline, Where where);
  bool spin();
  void rest(Presence presence);
  [[noreturn]] void give_up(const char* why, Where where) const;

  const Path& path_;
  int rank_;
  Node& node_;
  Channel& channel_;
  std::vector<Bytes> addresses_;
  std::unique_ptr<Belongings> belongings_;
  int barriers_ = 0;
  unsigned spins_in_vain_ = 0;
  bool others_have_started_ = false;
};

}  // namespace weft::test
