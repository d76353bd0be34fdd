// Calls Weft's operations by layout.
#include "support/operations.h"

#include <algorithm>
#include <cstring>

#include "support/side.h"

namespace weft::test {
namespace {

// Stands in for "any length".
constexpr std::size_t kLongestTransfer = 4 * kMiB + 1;

std::size_t pack_view(void* view, void* destination, std::size_t length) {
  const View data = *static_cast<View*>(view);
  overwrite({static_cast<std::uint8_t*>(destination), length}, data);
  return data.size();
}

void unpack_into(void* buffer, const void* data, std::size_t length) {
  if (length > 0)
    overwrite({static_cast<std::uint8_t*>(buffer), length}, {static_cast<const std::uint8_t*>(data), length});
}

weft_iov_t piece_of(View data) { return {const_cast<std::uint8_t*>(data.data()), data.size(), nullptr}; }

Buffer bytes_in(const weft_iov_t& piece) { return {static_cast<std::uint8_t*>(piece.buffer), piece.length}; }

void spoil(Buffer bytes) { overwrite(bytes, Bytes(bytes.size())); }

}  // namespace

std::string describe(Layout layout, std::size_t length) {
  constexpr const char* kNames[] = {"short", "bcopy", "zcopy"};
  return std::string(kNames[layout]) + ", " + std::to_string(length) + " bytes";
}

std::uint64_t apply(const weft_atomic_t& atomic, std::uint64_t before) {
  const std::uint64_t mask = atomic.width == 4 ? UINT32_MAX : UINT64_MAX;
  const bool equal = (before & mask) == (atomic.compare & mask);
  const std::uint64_t by_operation[] = {before + atomic.operand, before & atomic.operand,
                                        before | atomic.operand, before ^ atomic.operand,
                                        atomic.operand,          equal ? atomic.operand : before};
  return by_operation[atomic.op] & mask;
}

std::vector<weft_iov_t> cut(Buffer bytes, std::size_t pieces, weft_memory_t* memory) {
  std::vector<weft_iov_t> iov;
  for (std::size_t index = 0; index < pieces; ++index) {
    const std::size_t uneven = index % 4 == 1 ? 0 : bytes.size() / (2 + index % 5);
    const std::size_t length = index + 1 == pieces ? bytes.size() : uneven;
    // Taken from the end, so that treating the pieces as one buffer gives the wrong bytes.
    iov.push_back({bytes.last(length).data(), length, memory});
    bytes = bytes.first(bytes.size() - length);
  }
  return iov;
}

void scatter(const std::vector<weft_iov_t>& iov, View data) {
  for (const weft_iov_t& piece : iov) {
    overwrite(bytes_in(piece), data.first(piece.length));
    data = data.subspan(piece.length);
  }
}

Bytes gather(const std::vector<weft_iov_t>& iov) {
  Bytes data;
  for (const weft_iov_t& piece : iov) {
    data.resize(data.size() + piece.length);
    overwrite(Buffer(data).last(piece.length), bytes_in(piece));
  }
  return data;
}

std::size_t Packer::pack(void* packer, void* destination, std::size_t length) {
  auto* self = static_cast<Packer*>(packer);
  ++self->calls;
  View data = self->data;
  return pack_view(&data, destination, length);
}

Tracker::Tracker(Where where) : weft_completion_t{&Tracker::finish}, where_(where) {}

Tracker::~Tracker() {
  if (calls_ == started_) return;
  fail(std::to_string(started_) + " operations in progress led to " + std::to_string(calls_) + " completions", where_);
}

weft_status_t Tracker::track(weft_status_t result) {
  if (result == WEFT_IN_PROGRESS) ++started_;
  return result;
}

void Tracker::finish(weft_completion_t* base, weft_status_t status) {
  auto* self = static_cast<Tracker*>(base);
  if (status != WEFT_OK && status > WEFT_ERR_INVALID) fail("a completion was given no final status", self->where_);
  if (status != WEFT_OK && *weft_last_error() == '\0') fail("a completion's error has no message", self->where_);
  if (self->status_ == WEFT_OK) self->status_ = status;
  if (self->on_call) self->on_call();
  ++self->calls_;  // Last: another thread may now destroy the tracker.
}

Request::Request(Action initial_action) : weft_pending_t{}, action(std::move(initial_action)) {
  callback = [](weft_pending_t* self, weft_status_t status) {
    const Action copy = static_cast<Request*>(self)->action;  // The action may free its request.
    return copy(status);
  };
}

unsigned Link::buffer_flag() const { return side_->path().has_gpu() ? WEFT_ANY_BUFFER : 0; }

std::size_t Link::longest_message(Layout layout) const {
  const weft_endpoint_attr_t attr = query(weft_endpoint_query, endpoint_);
  const std::size_t by_layout[] = {attr.max_short, attr.max_bcopy, attr.max_am_zcopy};
  return by_layout[layout];
}

std::size_t Link::longest_transfer(Layout layout) const {
  return layout == kZcopy ? kLongestTransfer : longest_message(layout);
}

std::vector<std::size_t> Link::lengths_up_to(std::size_t longest) const {
  std::vector<std::size_t> lengths = {longest - 1, longest};
  // Beyond a mebibyte, only the limits are worth their time.
  for (std::size_t power = 1; power <= kMiB; power *= 2) lengths.insert(lengths.end(), {power - 1, power, power + 1});
  for (const Layout layout : {kShort, kBcopy}) {
    // A header of up to 64 bytes may share the transport's buffer with the data.
    const std::size_t limit = longest_message(layout);
    for (std::size_t near = limit - 64; near <= limit; near += 8) lengths.insert(lengths.end(), {near, near + 1});
    lengths.push_back(limit - 1);
  }
  for (std::size_t small = 0; small <= 72; ++small) lengths.push_back(small);
  std::erase_if(lengths, [&](std::size_t length) { return length > longest; });
  std::sort(lengths.begin(), lengths.end());
  lengths.erase(std::unique(lengths.begin(), lengths.end()), lengths.end());
  return lengths;
}

weft_status_t Link::try_send(Layout layout, View data, unsigned id, unsigned flags,
                             weft_completion_t* completion) const {
  if (layout == kShort) return weft_am_short(endpoint_, id, data.data(), data.size(), flags | buffer_flag());
  if (layout == kBcopy) return weft_am_bcopy(endpoint_, id, pack_view, &data, data.size(), flags);
  const weft_iov_t piece = piece_of(data);
  return weft_am_zcopy(endpoint_, id, &piece, 1, flags, completion);
}

void Link::send(Layout layout, View data, unsigned id, unsigned flags, Where where) const {
  const Storage copy(side_->path().local, data);
  side_->complete([&](weft_completion_t* done) { return try_send(layout, copy.bytes(), id, flags, done); }, where);
  spoil(copy.bytes());
}

void Link::send_number(std::uint64_t number, unsigned id, Where where) const {
  send(kShort, bytes_of(number), id, 0, where);
}

void Link::send_or_queue(View data, unsigned id) const {
  const weft_status_t status = try_send(kShort, data, id);
  if (status != WEFT_NO_RESOURCE) return expect_ok(status);
  auto* request = new Request;
  request->action = [request, link = *this, id, copy = Bytes(data.begin(), data.end())](weft_status_t turn) {
    expect_ok(turn);
    const weft_status_t sent = link.try_send(kShort, copy, id);
    if (sent == WEFT_NO_RESOURCE) return sent;
    expect_ok(sent);
    delete request;
    return WEFT_OK;
  };
  expect_ok(weft_pending_add(endpoint_, request));
}

std::uint64_t Link::fill(Where where) const {
  for (std::uint64_t number = 0; number < 16 * kMiB; ++number) {
    const weft_status_t status = try_send(kShort, bytes_of(number));
    if (status == WEFT_NO_RESOURCE) return number;
    expect_ok(status, where);
  }
  fail("the endpoint never pushed back", where);
}

std::uint64_t Link::replies() const {
  return *static_cast<std::uint64_t*>(query(weft_endpoint_query, endpoint_).user_data);
}

weft_status_t Link::flush_outcome(Where where) const {
  return side_->outcome([&](weft_completion_t* done) { return weft_endpoint_flush(endpoint_, 0, done); }, where);
}

void Link::close(unsigned flags, Where where) const {
  side_->complete([&](weft_completion_t* done) { return weft_endpoint_close(endpoint_, flags, done); }, where);
}

void Link::provoke_failure(Where where) const {
  constexpr unsigned kIdWithNoHandler = 213;
  send_number(0, kIdWithNoHandler, where);
}

Remote Link::unpack(View packed_key, Where where) const {
  weft_rkey_t* rkey = nullptr;
  expect_ok(weft_rkey_unpack(endpoint_, packed_key.data(), packed_key.size(), &rkey), where);
  return {*this, rkey, query(weft_rkey_query, rkey).address};
}

Remote Link::from_key(std::uint64_t key, std::uint64_t base, Where where) const {
  weft_rkey_t* rkey = nullptr;
  expect_ok(weft_rkey_from_key(endpoint_, key, &rkey), where);
  return {*this, rkey, base};
}

Remote Remote::settled(Where where) const {
  side_->until([&] { return (query(weft_rkey_query, rkey).flags & WEFT_RKEY_PROVISIONAL) == 0; }, where);
  return *this;
}

weft_status_t Remote::try_put(Layout layout, View data, std::uint64_t offset, unsigned flags,
                              weft_completion_t* completion) const {
  if (layout == kShort)
    return weft_put_short(endpoint_, data.data(), data.size(), base + offset, rkey, flags | buffer_flag());
  if (layout == kBcopy) return weft_put_bcopy(endpoint_, pack_view, &data, data.size(), base + offset, rkey, flags);
  const weft_iov_t piece = piece_of(data);
  return weft_put_zcopy(endpoint_, &piece, 1, base + offset, rkey, flags, completion);
}

weft_status_t Remote::try_get(Layout layout, Buffer buffer, std::uint64_t offset, weft_completion_t* completion) const {
  const std::uint64_t address = base + offset;
  if (layout == kShort)
    return weft_get_short(endpoint_, buffer.data(), buffer.size(), address, rkey, buffer_flag(), completion);
  if (layout == kBcopy) {
    return weft_get_bcopy(endpoint_, unpack_into, buffer.data(), buffer.size(), address, rkey, 0, completion);
  }
  const weft_iov_t piece = piece_of(buffer);
  return weft_get_zcopy(endpoint_, &piece, 1, address, rkey, 0, completion);
}

weft_status_t Remote::try_post(const weft_atomic_t& atomic, std::uint64_t offset) const {
  return weft_atomic_post(endpoint_, &atomic, base + offset, rkey, 0);
}

weft_status_t Remote::try_fetch(const weft_atomic_t& atomic, void* result, std::uint64_t offset,
                                weft_completion_t* completion) const {
  return weft_atomic_fetch(endpoint_, &atomic, result, base + offset, rkey, buffer_flag(), completion);
}

void Remote::put(Layout layout, View data, std::uint64_t offset, unsigned flags, Where where) const {
  const Storage copy(side_->path().local, data);
  side_->complete([&](weft_completion_t* done) { return try_put(layout, copy.bytes(), offset, flags, done); }, where);
  spoil(copy.bytes());
}

Bytes Remote::get(Layout layout, std::size_t length, std::uint64_t offset, Where where) const {
  constexpr std::size_t kMargin = 64;
  constexpr std::uint8_t kUntouched = 0xee;
  const Storage buffer(side_->path().local, Bytes(length + kMargin, kUntouched));
  const Buffer wanted = buffer.bytes().first(length);
  side_->complete([&](weft_completion_t* done) { return try_get(layout, wanted, offset, done); }, where);
  expect_bytes(buffer.bytes().last(kMargin), Bytes(kMargin, kUntouched), where);
  return contents_of(wanted);
}

void Remote::post(const weft_atomic_t& atomic, std::uint64_t offset, Where where) const {
  expect_ok(side_->retry([&] { return try_post(atomic, offset); }, where), where);
}

std::uint64_t Remote::fetch(const weft_atomic_t& atomic, std::uint64_t offset, Where where) const {
  const Storage result(side_->path().local, atomic.width);
  side_->complete([&](weft_completion_t* done) { return try_fetch(atomic, result.bytes().data(), offset, done); },
                  where);
  return atomic.width == 4 ? value_in<std::uint32_t>(result.bytes()) : value_in<std::uint64_t>(result.bytes());
}

weft_status_t Remote::try_access(std::uint32_t operation, std::uint64_t& word, std::uint64_t offset,
                                 weft_completion_t* completion) const {
  const Buffer bytes(reinterpret_cast<std::uint8_t*>(&word), sizeof word);
  for (const Layout layout : kLayouts) {
    if (operation == kAccesses[layout]) return try_put(layout, bytes, offset, 0, completion);
    if (operation == kAccesses[std::size(kLayouts) + layout]) return try_get(layout, bytes, offset, completion);
  }
  return try_fetch(kAddOne, &word, offset, completion);
}

Region::Region(weft_memory_t* handle) : memory(handle) {
  const weft_memory_attr_t attr = query(weft_memory_query, memory);
  bytes = {static_cast<std::uint8_t*>(attr.address), attr.length};
  key = attr.key;
}

void Region::release() {
  expect_ok(weft_memory_release(memory));
  memory = nullptr;
}

}  // namespace weft::test
