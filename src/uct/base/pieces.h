// The local buffers of an operation, and how far it has got through them.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <span>

#include "uct/base/common.h"

namespace weft::uct {

using Iov = std::span<const weft_iov_t>;

// A pack or unpack callback, with the length that goes with it.
template <class Function>
struct Copier {
  Function function;
  void* arg;
  size_t length;
};

inline Result<size_t> run_pack(const Copier<weft_pack_t>& pack, std::byte* room) {
  const size_t length = pack.function(pack.arg, room, pack.length);
  if (length <= pack.length) [[likely]]
    return length;
  return fail(Status::kInvalid, "the pack callback returned %zu, but was given only %zu bytes", length, pack.length);
}

inline void gather(std::byte* to, Iov iov) {
  for (const weft_iov_t& piece : iov) {
    ucs::copy_bytes(to, piece.buffer, piece.length);
    to += piece.length;
  }
}

inline void scatter(Iov iov, const std::byte* from) {
  for (const weft_iov_t& piece : iov) {
    ucs::copy_bytes(piece.buffer, from, piece.length);
    from += piece.length;
  }
}

class Pieces {
 public:
  Pieces() {}  // NOLINT(modernize-use-equals-default): that would zero the array, once for each operation

  void assign(Iov iov) {
    first_ = end_ = remaining_ = 0;
    for (const weft_iov_t& piece : iov) {
      if (piece.length != 0) pieces_[end_++] = {piece.buffer, piece.length};
      remaining_ += piece.length;
    }
  }

  [[nodiscard]] size_t remaining() const { return remaining_; }

  // None of them is empty.
  [[nodiscard]] std::span<const iovec> rest() const { return {pieces_.data() + first_, end_ - first_}; }

  // The next bytes that lie together. There must be some.
  [[nodiscard]] MutableBytes front(size_t limit) const {
    return {static_cast<std::byte*>(pieces_[first_].iov_base), std::min(limit, pieces_[first_].iov_len)};
  }

  void advance(size_t length) {
    remaining_ -= length;
    while (length != 0) {
      const MutableBytes done = front(length);
      pieces_[first_] = {done.data() + done.size(), pieces_[first_].iov_len - done.size()};
      if (pieces_[first_].iov_len == 0) ++first_;
      length -= done.size();
    }
  }

  // `data` must be no longer than what remains.
  void scatter(Bytes data) {
    while (!data.empty()) {
      const MutableBytes room = front(data.size());
      ucs::copy_bytes(room.data(), data.data(), room.size());
      advance(room.size());
      data = data.subspan(room.size());
    }
  }

 private:
  size_t first_ = 0;
  size_t end_ = 0;
  size_t remaining_ = 0;
  std::array<iovec, WEFT_IOV_MAX> pieces_;
};

}  // namespace weft::uct
