// The local buffers of an operation, and how far it has got through them.
#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <span>

#include "uct/base/common.h"

namespace weft::uct {

using Iov = std::span<const weft_iov_t>;

// Which pieces of an Iov lie in GPU memory.
struct Placement {
  Gpu* gpu = nullptr;   // null if none does
  uint32_t pieces = 0;  // a bit for each
};

// The local side of an operation, as its caller gave it.
struct Buffers {
  [[nodiscard]] Gpu* gpu() const { return placement.gpu; }

  Iov iov;
  size_t length = 0;
  Placement placement = {};
};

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

  void assign(Iov iov, Placement placement = {}) {
    first_ = end_ = remaining_ = 0;
    for (const weft_iov_t& piece : iov) {
      if (piece.length != 0) pieces_[end_++] = {piece.buffer, piece.length};
      remaining_ += piece.length;
    }
    placement_ = placement.gpu != nullptr ? without_empty_pieces(iov, placement) : placement;
    landing_ = nullptr;
  }

  // Pieces in GPU memory need one before they are written to.
  void use(Landing& landing) { landing_ = &landing; }

  [[nodiscard]] Pieces first(size_t length) const;

  [[nodiscard]] size_t remaining() const { return remaining_; }

  // None of them is empty.
  [[nodiscard]] std::span<const iovec> rest() const { return {pieces_.data() + first_, end_ - first_}; }

  // These three are about the rest.
  [[nodiscard]] Placement placement() const { return {placement_.gpu, placement_.pieces >> first_}; }
  [[nodiscard]] bool is_on_gpu(size_t index) const { return (placement().pieces >> index & 1) != 0; }
  [[nodiscard]] bool is_all_on_gpu() const { return placement().pieces == (1U << (end_ - first_)) - 1; }
  [[nodiscard]] Gpu* gpu() const { return placement_.gpu; }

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

  // For writing: host memory for some of the next bytes, and then, at once, how many went there.
  MutableBytes room(size_t limit) { return is_on_gpu(0) ? room_for_gpu(limit) : front(limit); }
  void fill(size_t length) {
    if (is_on_gpu(0)) [[unlikely]]
      pass_to_gpu(length);
    advance(length);
  }

  // `data` must be no longer than what remains.
  void scatter(Bytes data) {
    while (!data.empty()) {
      const MutableBytes to = room(data.size());
      ucs::copy_bytes(to.data(), data.data(), to.size());
      fill(to.size());
      data = data.subspan(to.size());
    }
  }

 private:
  static Placement without_empty_pieces(Iov iov, Placement placement);
  MutableBytes room_for_gpu(size_t limit);
  void pass_to_gpu(size_t length);

  size_t first_ = 0;
  size_t end_ = 0;
  size_t remaining_ = 0;
  Placement placement_;
  Landing* landing_ = nullptr;
  std::array<iovec, WEFT_IOV_MAX> pieces_;
};

}  // namespace weft::uct
