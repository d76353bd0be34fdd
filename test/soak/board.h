// What the processes of a soak share, apart from Weft: addresses, and a ledger of what has been flushed.
#pragma once

#include <weft/weft.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

namespace weft::soak {

// The first nodes live throughout. The others are killed and started again.
inline constexpr unsigned kNodes = 4;
inline constexpr unsigned kStayers = 2;

struct Usage {
  long descriptors;
  long shared_mappings;
  long heap_kib;
  long resident_kib;

  static Usage here();
};

struct Card {
  std::array<std::byte, WEFT_ADDRESS_MAX> address;
  std::array<std::array<std::byte, WEFT_PACKED_KEY_MAX>, 2> keys;  // of allocated memory, and of registered
};

struct Place {
  std::atomic<uint32_t> life;     // raised just before its process is killed, and never zero
  std::atomic<uint32_t> card_of;  // the life that wrote the card
  Card card;
  std::atomic<uint64_t> beats;
  std::atomic<uint32_t> pauses;  // raised once its endpoints are closed for a rest
  std::atomic<uint32_t> rests;   // raised once `usage` is written
  Usage usage;

  // For each sender, a round that it has flushed. The owner clears it, once it has found every byte.
  std::array<std::atomic<uint64_t>, kNodes> flushed;
};

struct Board {
  enum class Phase { kWork, kRest, kEnd };

  std::atomic<Phase> phase;
  std::array<Place, kNodes> places;
  std::atomic<uint64_t> rounds;  // these two count what was found whole
  std::atomic<uint64_t> bytes;
  std::atomic<uint64_t> broken_rounds;  // whose target was killed under them
};

// Runs until the end. A broken promise ends the process.
void run_node(Board& board, unsigned index, uint32_t life, std::chrono::microseconds pause);

}  // namespace weft::soak
