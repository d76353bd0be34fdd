// Weft's operations in a form that tests can loop over: by layout, with or without waiting.
#pragma once

#include <atomic>
#include <functional>

#include "support/storage.h"

namespace weft::test {

class Side;
class Remote;

// The handler ids of most tests.
constexpr unsigned kId = 7;
constexpr unsigned kReplyId = 8;

enum Layout { kShort, kBcopy, kZcopy };
constexpr Layout kLayouts[] = {kShort, kBcopy, kZcopy};

// For SCOPED_TRACE.
std::string describe(Layout layout, std::size_t length);

constexpr weft_atomic_t kAddOne = {WEFT_ATOMIC_ADD, 8, 1, 0};

// What `atomic` leaves in a word that held `before`.
std::uint64_t apply(const weft_atomic_t& atomic, std::uint64_t before);

// Cuts `bytes` into pieces of uneven length, some of them empty.
std::vector<weft_iov_t> cut(Buffer bytes, std::size_t pieces, weft_memory_t* memory = nullptr);
void scatter(const std::vector<weft_iov_t>& iov, View data);
Bytes gather(const std::vector<weft_iov_t>& iov);

// The argument of a pack callback that writes `data` and counts its calls.
struct Packer {
  static std::size_t pack(void* packer, void* destination, std::size_t length);

  Bytes data;
  int calls = 0;
};

// A completion that insists on exactly one call for each operation in progress. Any thread may call it.
class Tracker : public weft_completion_t {
 public:
  Tracker(Where where = {});
  Tracker(const Tracker&) = delete;
  Tracker& operator=(const Tracker&) = delete;
  ~Tracker();

  // Takes the result of a call that was given this completion, and passes it on.
  weft_status_t track(weft_status_t result);
  [[nodiscard]] bool done() const { return calls_ >= started_; }
  [[nodiscard]] int calls() const { return calls_; }
  // The first error, if any.
  [[nodiscard]] weft_status_t status() const { return status_; }

  std::function<void()> on_call;

 private:
  static void finish(weft_completion_t* base, weft_status_t status);

  Where where_;
  std::atomic<int> started_ = 0;
  std::atomic<int> calls_ = 0;
  std::atomic<weft_status_t> status_ = WEFT_OK;
};

// A pending request that calls a lambda.
struct Request : weft_pending_t {
  using Action = std::function<weft_status_t(weft_status_t)>;
  explicit Request(Action initial_action = {});

  Action action;
};

// An endpoint. The try_ forms make one call to Weft. The others retry, wait for completion, and expect success,
// with the data in the path's local type of memory.
class Link {
 public:
  Link(Side& side, weft_endpoint_t* endpoint) : side_(&side), endpoint_(endpoint) {}
  operator weft_endpoint_t*() const { return endpoint_; }

  [[nodiscard]] std::size_t longest_message(Layout layout) const;
  [[nodiscard]] std::size_t longest_transfer(Layout layout) const;
  // Lengths up to `longest`: around each power of two and each of the endpoint's limits.
  [[nodiscard]] std::vector<std::size_t> lengths_up_to(std::size_t longest) const;

  weft_status_t try_send(Layout layout, View data, unsigned id = kId, unsigned flags = 0,
                         weft_completion_t* completion = nullptr) const;
  // Spoils its copy of the data as soon as Weft says that the buffer is free, and so does put().
  void send(Layout layout, View data, unsigned id = kId, unsigned flags = 0, Where where = {}) const;
  void send_number(std::uint64_t number, unsigned id = kId, Where where = {}) const;
  // For callbacks, which cannot wait: a short message, through the pending queue if need be.
  void send_or_queue(View data, unsigned id) const;
  // Sends the numbers from 0 up, with no progress, until there is back-pressure. Returns how many.
  [[nodiscard]] std::uint64_t fill(Where where = {}) const;
  // See Side::connect_counting_replies.
  [[nodiscard]] std::uint64_t replies() const;

  [[nodiscard]] weft_status_t flush_outcome(Where where = {}) const;
  void flush(Where where = {}) const { expect_ok(flush_outcome(where), where); }
  void close(unsigned flags = 0, Where where = {}) const;
  // Makes the endpoint fail with WEFT_ERR_PROTOCOL, once both workers have progressed.
  void provoke_failure(Where where = {}) const;

  [[nodiscard]] Remote unpack(View packed_key, Where where = {}) const;
  [[nodiscard]] Remote from_key(std::uint64_t key, std::uint64_t base, Where where = {}) const;

 protected:
  // What makes Weft look at a buffer where the path has them in GPU memory.
  [[nodiscard]] unsigned buffer_flag() const;

  Side* side_;
  weft_endpoint_t* endpoint_;
};

// A peer's memory through an endpoint. Offsets count from `base`.
class Remote : public Link {
 public:
  Remote(const Link& link, weft_rkey_t* remote_key, std::uint64_t remote_base)
      : Link(link), rkey(remote_key), base(remote_base) {}

  // Waits until the key is no longer provisional, for a test that counts on what is native.
  [[nodiscard]] Remote settled(Where where = {}) const;

  weft_status_t try_put(Layout layout, View data, std::uint64_t offset, unsigned flags = 0,
                        weft_completion_t* completion = nullptr) const;
  weft_status_t try_get(Layout layout, Buffer buffer, std::uint64_t offset, weft_completion_t* completion) const;
  weft_status_t try_post(const weft_atomic_t& atomic, std::uint64_t offset) const;
  weft_status_t try_fetch(const weft_atomic_t& atomic, void* result, std::uint64_t offset,
                          weft_completion_t* completion) const;

  void put(Layout layout, View data, std::uint64_t offset = 0, unsigned flags = 0, Where where = {}) const;
  [[nodiscard]] Bytes get(Layout layout, std::size_t length, std::uint64_t offset = 0, Where where = {}) const;
  void post(const weft_atomic_t& atomic, std::uint64_t offset = 0, Where where = {}) const;
  [[nodiscard]] std::uint64_t fetch(const weft_atomic_t& atomic, std::uint64_t offset = 0, Where where = {}) const;

  // One attempt at any put, get or atomic, named by its WEFT_OP_ bit, on the eight bytes of `word`.
  weft_status_t try_access(std::uint32_t operation, std::uint64_t& word, std::uint64_t offset,
                           weft_completion_t* completion) const;

  weft_rkey_t* rkey;
  std::uint64_t base;
};

constexpr std::uint32_t kAccesses[] = {WEFT_OP_PUT_SHORT, WEFT_OP_PUT_BCOPY, WEFT_OP_PUT_ZCOPY, WEFT_OP_GET_SHORT,
                                       WEFT_OP_GET_BCOPY, WEFT_OP_GET_ZCOPY, WEFT_OP_ATOMIC};

// Registered memory of this side.
struct Region {
  explicit Region(weft_memory_t* handle);
  void release();

  [[nodiscard]] std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(bytes.data()); }
  [[nodiscard]] std::uint64_t first_word() const { return value_in<std::uint64_t>(bytes); }  // also in GPU memory
  [[nodiscard]] std::atomic_ref<std::uint64_t> word(std::size_t index = 0) const {
    return std::atomic_ref(reinterpret_cast<std::uint64_t*>(bytes.data())[index]);
  }

  weft_memory_t* memory;
  Buffer bytes;
  std::uint64_t key;
};

}  // namespace weft::test
