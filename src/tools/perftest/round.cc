// Chooses a layout for each size, and holds the flags against the path's limits.
#include "round.h"

#include <algorithm>

#include "errors.h"

namespace perftest {
namespace {

constexpr std::size_t kSlotBytes = 1 << 20;
// Under 256, so that even a one-byte pattern differs from the one that its slot held before.
constexpr std::size_t kMostSlots = 255;
// From here on, the fixed cost of a native zcopy transfer is less than that of copying through messages.
constexpr std::size_t kNativeZcopySize = 8192;

bool is_native(const Path& path, Operation operation, Layout layout) {
  if (is_message(operation)) return true;
  if (is_atomic(operation)) return (path.native & WEFT_OP_ATOMIC) != 0;
  constexpr std::array kPutBits = {WEFT_OP_PUT_SHORT, WEFT_OP_PUT_BCOPY, WEFT_OP_PUT_ZCOPY};
  constexpr std::array kGetBits = {WEFT_OP_GET_SHORT, WEFT_OP_GET_BCOPY, WEFT_OP_GET_ZCOPY};
  return (path.native & (operation == Operation::kPut ? kPutBits : kGetBits).at(static_cast<std::size_t>(layout))) != 0;
}

Layout best_layout(const Path& path, Operation operation, std::size_t size) {
  if (size > (operation == Operation::kTag ? path.max_tag_short : path.max_bcopy)) return Layout::kZcopy;
  const Layout copying = size <= path.max_short ? Layout::kShort : Layout::kBcopy;
  const bool only_zcopy_is_native = !is_native(path, operation, copying) && is_native(path, operation, Layout::kZcopy);
  return only_zcopy_is_native && size >= kNativeZcopySize ? Layout::kZcopy : copying;
}

std::size_t longest(const Path& path, Operation operation, Layout layout) {
  if (layout == Layout::kShort) return operation == Operation::kTag ? path.max_tag_short : path.max_short;
  if (layout == Layout::kBcopy) return path.max_bcopy;
  return operation == Operation::kMessage ? path.max_am_zcopy : SIZE_MAX;
}

}  // namespace

Slots::Slots(const TestSpec& spec, std::size_t size) : size_(size) {
  if (!spec.verify || spec.is_ping_pong()) return;
  count_ = std::clamp<std::size_t>(kSlotBytes / std::max<std::size_t>(size, 1), 2, kMostSlots);
}

Round plan_round(const TestSpec& spec, const Path& path, std::size_t size) {
  const Operation operation = spec.kind.operation;
  const Layout layout = spec.layout.value_or(best_layout(path, operation, size));
  if (const std::size_t limit = longest(path, operation, layout); size > limit) {
    throw Failure(format("%s cannot move %zu bytes as %s over %s: the limit is %zu. Lower -s%s.", spec.kind.name, size,
                         kLayoutNames.at(static_cast<std::size_t>(layout)), path.transport.c_str(), limit,
                         layout == Layout::kZcopy ? "" : ", or leave out -D"));
  }
  const bool emulated = !is_native(path, operation, layout);
  if (spec.demands_cma() && layout == Layout::kZcopy && emulated) {
    throw Failure(
        "-x cma cannot be honoured: Weft would copy through messages, as CMA is denied between these processes or "
        "WEFT_EMULATE is set. Measure that with -x shm --registered.");
  }
  return {Slots(spec, size), layout, emulated};
}

}  // namespace perftest
