// Tagged sends and receives that check themselves.
#include "tagged.h"

namespace weft::test {
namespace {

constexpr std::size_t kGuard = 8;
constexpr std::uint8_t kUntouched = 0xa5;

}  // namespace

Scattered::Scattered(weft_memory_type_t type, std::size_t length, std::size_t pieces) {
  Bytes whole(length);
  for (const weft_iov_t& piece : cut(whole, pieces)) {
    const Buffer block = blocks_.emplace_back(type, Bytes(piece.length + 2 * kGuard, kUntouched)).bytes();
    iov.push_back({&block[kGuard], piece.length, nullptr});
  }
}

void Scattered::check_guards(Where where) const {
  const Bytes guard(kGuard, kUntouched);
  for (const Storage& block : blocks_) {
    expect_bytes(block.bytes().first(kGuard), guard, where);
    expect_bytes(block.bytes().last(kGuard), guard, where);
  }
}

Send::Send(Side& side, weft_endpoint_t* endpoint, const weft_envelope_t& envelope, std::size_t length, Options options,
           Where where)
    : side_(side), data_(side.path().local, length, options.pieces), tracker_(where) {
  scatter(data_.iov, pattern(length, options.seed.value_or(envelope.tag)));
  tracker_.on_call = [this] { spoil(); };
  const auto send = [&] {
    return weft_tag_send(endpoint, &envelope, data_.iov.data(), data_.iov.size(), options.flags, &tracker_);
  };
  const weft_status_t status = tracker_.track(side.retry(send, where));
  expect_accepted(status, where);
  if (status == WEFT_OK) spoil();
}

Send::Send(Side& side, weft_endpoint_t* endpoint, std::uint64_t tag, std::size_t length, Where where)
    : Send(side, endpoint, tagged(tag), length, {}, where) {}

weft_status_t Send::outcome(Where where) const {
  side_.until([&] { return done(); }, where);
  return tracker_.status();
}

void Send::spoil() {
  for (const weft_iov_t& piece : data_.iov) scatter({piece}, Bytes(piece.length, 0xee));
}

Receive::Receive(Side& side, const weft_tag_filter_t& filter, std::size_t capacity, std::size_t pieces, Where where)
    : weft_receive_t{finish, nullptr},
      side_(side),
      where_(where),
      capacity_(capacity),
      buffer_(side.path().remote, capacity, pieces) {
  expect_status(weft_tag_receive(side.worker(), &filter, buffer_.iov.data(), buffer_.iov.size(), 0, this),
                WEFT_IN_PROGRESS, where);
}

Receive::Receive(Side& side, weft_claim_t* claim, std::size_t capacity, std::size_t pieces, Where where)
    : weft_receive_t{finish, nullptr},
      side_(side),
      where_(where),
      capacity_(capacity),
      buffer_(side.path().remote, capacity, pieces) {
  expect_status(weft_tag_receive_claimed(side.worker(), claim, buffer_.iov.data(), buffer_.iov.size(), 0, this),
                WEFT_IN_PROGRESS, where);
}

Receive::~Receive() {
  if (!done_) fail("the receive never completed", where_);
  buffer_.check_guards(where_);
}

void Receive::finish(weft_receive_t* base, weft_status_t status, const weft_tag_info_t* given) {
  auto& self = static_cast<Receive&>(*base);
  if (self.done_) fail("the receive completed twice", self.where_);
  self.status_ = status;
  if (status != WEFT_OK) self.message_ = weft_last_error();
  if (given != nullptr) self.info = *given;
  if (self.on_call) self.on_call();
  self.done_ = true;
}

weft_status_t Receive::outcome(Where where) const {
  side_.until([&] { return done(); }, where);
  return status_;
}

void Receive::expect(std::uint64_t seed, std::size_t length, Where where) const {
  expect_status(outcome(where), length <= capacity_ ? WEFT_OK : WEFT_ERR_TRUNCATED, where);
  if (!info || info->length != length) fail("the receive was not told of " + std::to_string(length) + " bytes", where);
  Bytes expected = pattern(length, seed);
  expected.resize(capacity_, kUntouched);
  expect_bytes(contents(), expected, where);
}

void Receive::expect_failure(weft_status_t status, Words words, Where where) const {
  expect_status(outcome(where), status, where);
  expect_words(message_, words, where);
}

void Receive::cancel(Where where) {
  expect_ok(weft_tag_cancel(side_.worker(), this), where);
  expect_failure(WEFT_ERR_CANCELED, {"canceled"}, where);
  if (info) fail("a canceled receive was told of a message", where);
  expect_bytes(contents(), Bytes(capacity_, kUntouched), where);
}

std::optional<weft_tag_info_t> probe(Side& side, const weft_tag_filter_t& filter, weft_claim_t** claim, Where where) {
  weft_tag_info_t info;
  const weft_status_t status = weft_tag_probe(side.worker(), &filter, &info, sizeof info, claim);
  if (status == WEFT_ERR_NOT_FOUND) return std::nullopt;
  expect_ok(status, where);
  return info;
}

weft_tag_info_t await_message(Side& side, const weft_tag_filter_t& filter, weft_claim_t** claim, Where where) {
  std::optional<weft_tag_info_t> info;
  side.until([&] { return (info = probe(side, filter, claim, where)).has_value(); }, where);
  return info.value_or(weft_tag_info_t{});
}

}  // namespace weft::test
