// The settings of tagged messages.
#pragma once

#include <array>
#include <bit>

#include "ucp/wire.h"
#include "ucs/config/setting.h"
#include "ucs/sys/caches.h"

namespace weft::ucp {

inline constexpr ucs::SizeSetting kEagerSize{
    {"WEFT_TAG_EAGER_SIZE", "64KiB",
     "Tagged messages up to this size are sent at once. Longer ones wait for a receive to match them."},
    kLongestShort,
    kLongestEager};

inline constexpr ucs::SizeSetting kUnexpectedLimit{
    {"WEFT_TAG_UNEXPECTED_LIMIT", "64MiB",
     "While a worker holds more than this of tagged messages that no receive has matched, its senders send only "
     "envelopes, once each has used up its WEFT_MESSAGE_WINDOW."},
    0,
    uint64_t{1} << 40};

inline constexpr ucs::SizeSetting kCmaSize{
    {"WEFT_TAG_CMA_SIZE", "auto",
     "Over shm, a long tagged message of at least this size is copied once, by cross-memory attach. A shorter one is "
     "copied twice, through shared buffers, by both processes at the same time. That is faster while the message stays "
     "in the cache, so auto is an eighth of its last level."},
    0,
    uint64_t{1} << 50,
    [] { return ucs::Caches::here().last_level / 8; }};

inline constexpr ucs::SizeSetting kPieceSize{
    {"WEFT_TAG_PIECE_SIZE", "auto",
     "Over shm, a tagged message that is copied twice is cut into eight pieces, so that the two copies overlap, but "
     "into none shorter than this. With auto, it is a quarter of the first-level cache, rounded down to a power of "
     "two."},
    256,
    1 << 20,
    [] { return std::bit_floor(ucs::Caches::here().first_level / 4); }};

inline constexpr auto kSettings =
    std::to_array<const ucs::Setting*>({&kEagerSize, &kUnexpectedLimit, &kCmaSize, &kPieceSize});

}  // namespace weft::ucp
