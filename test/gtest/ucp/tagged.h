// Tagged sends and receives that check themselves.
#pragma once

#include <weft/tag.h>

#include <optional>

#include "support/harness.h"

namespace weft::test {

// One length for each way that a message can go, with kDirectFrom set.
constexpr std::size_t kShortLength = 100;
constexpr std::size_t kFrameLength = 900;
constexpr std::size_t kStreamLength = 50 * kKiB + 1;
constexpr std::size_t kCopyLength = 100 * kKiB + 3;
constexpr std::size_t kDirectLength = 400 * kKiB + 5;
constexpr std::size_t kEveryWay[] = {kShortLength, kFrameLength, kStreamLength, kCopyLength, kDirectLength};
constexpr const char* kDirectFrom = "WEFT_TAG_CMA_SIZE=256k";

constexpr weft_envelope_t tagged(std::uint64_t tag) { return {tag, 0, 0, 0}; }
constexpr weft_tag_filter_t exactly(std::uint64_t tag, weft_endpoint_t* source = nullptr) {
  return {tag, UINT64_MAX, source, 0, 0};
}
constexpr weft_tag_filter_t kAnything = {};

// Pieces that lie apart, each between bytes that must not change.
class Scattered {
 public:
  Scattered(weft_memory_type_t type, std::size_t length, std::size_t pieces);
  void check_guards(Where where) const;

  std::vector<weft_iov_t> iov;

 private:
  std::vector<Storage> blocks_;
};

// Its data is pattern(length, seed), and is spoilt as soon as Weft says that the buffer is free.
class Send {
 public:
  struct Options {
    std::size_t pieces = 1;
    unsigned flags = 0;
    std::optional<std::uint64_t> seed = std::nullopt;  // the tag
  };

  Send(Side& side, weft_endpoint_t* endpoint, const weft_envelope_t& envelope, std::size_t length, Options options,
       Where where = {});
  Send(Side& side, weft_endpoint_t* endpoint, std::uint64_t tag, std::size_t length, Where where = {});

  [[nodiscard]] bool done() const { return tracker_.done(); }
  void await(weft_status_t expected = WEFT_OK, Where where = {}) const { side_.await(tracker_, expected, where); }
  [[nodiscard]] weft_status_t outcome(Where where = {}) const;
  void spoil();

 private:
  Side& side_;
  Scattered data_;
  Tracker tracker_;
};

// It insists on exactly one callback.
class Receive : public weft_receive_t {
 public:
  Receive(Side& side, const weft_tag_filter_t& filter, std::size_t capacity, std::size_t pieces = 1, Where where = {});
  Receive(Side& side, weft_claim_t* claim, std::size_t capacity, std::size_t pieces = 1, Where where = {});
  Receive(const Receive&) = delete;
  Receive& operator=(const Receive&) = delete;
  ~Receive();

  [[nodiscard]] bool done() const { return done_; }
  weft_status_t outcome(Where where = {}) const;

  // Waits for pattern(length, seed), or for as much as fits.
  void expect(std::uint64_t seed, std::size_t length, Where where = {}) const;
  void expect_failure(weft_status_t status, Words words = {}, Where where = {}) const;
  void cancel(Where where = {});
  [[nodiscard]] Bytes contents() const { return gather(buffer_.iov); }

  std::optional<weft_tag_info_t> info;
  std::function<void()> on_call;

 private:
  static void finish(weft_receive_t* base, weft_status_t status, const weft_tag_info_t* given);

  Side& side_;
  Where where_;
  std::size_t capacity_;
  Scattered buffer_;
  weft_status_t status_ = WEFT_OK;
  std::string message_;
  std::atomic<bool> done_ = false;
};

std::optional<weft_tag_info_t> probe(Side& side, const weft_tag_filter_t& filter, weft_claim_t** claim = nullptr,
                                     Where where = {});
weft_tag_info_t await_message(Side& side, const weft_tag_filter_t& filter, weft_claim_t** claim = nullptr,
                              Where where = {});

}  // namespace weft::test
