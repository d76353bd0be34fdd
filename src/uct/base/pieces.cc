// Pieces in GPU memory.
#include "uct/base/pieces.h"

#include "uct/base/gpu/landing.h"

namespace weft::uct {

Placement Pieces::without_empty_pieces(Iov iov, Placement placement) {
  uint32_t kept = 0;
  for (size_t index = iov.size(); index-- != 0;) {
    if (iov[index].length != 0) kept = kept << 1 | (placement.pieces >> index & 1);
  }
  return {placement.gpu, kept};
}

Pieces Pieces::first(size_t length) const {
  Pieces start = *this;
  start.remaining_ = length;
  for (start.end_ = first_; length != 0; ++start.end_) {
    size_t& kept = start.pieces_[start.end_].iov_len;
    kept = std::min(kept, length);
    length -= kept;
  }
  start.placement_.pieces &= (1U << start.end_) - 1;
  return start;
}

MutableBytes Pieces::room_for_gpu(size_t limit) { return landing_->room(front(limit).size()); }

void Pieces::pass_to_gpu(size_t length) {
  const MutableBytes piece = front(SIZE_MAX);
  landing_->commit(piece.data(), length);
  if (length == piece.size()) landing_->end_run();
}

}  // namespace weft::uct
