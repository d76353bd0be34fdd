// Messages that outlive a frame: those being put together from several, and those that handlers keep.
#pragma once

#include <array>
#include <optional>

#include "ucs/memory/pool.h"
#include "uct/base/common.h"
#include "uct/base/frames.h"

namespace weft::uct {

class Target;

// What a handler's weft_message_t really is.
struct Message : weft_message_t {
  enum class State : uint8_t { kInTransport, kStored, kKept };

  State state = State::kInTransport;
};

struct alignas(16) StoredMessage : Message {
  std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }

  uint8_t size_class = 0;
  bool in_handler = false;  // a handler may keep and release it, and still read it until it returns
};

class MessageStore {
 public:
  MessageStore(size_t keep_limit, const ucs::Log& log) : keep_limit_(keep_limit), log_(log) {}
  ~MessageStore();

  // With room for `heading.length` bytes, and a copy of the other fields.
  Result<StoredMessage*> create(const weft_message_t& heading);
  void destroy(StoredMessage& message);

  Result<const weft_message_t*> keep(const Message& message);
  Status release(const Message& message);

  // False while too much is kept. Target::grant_credit is then called once there is room, longest waiter first.
  bool admits_more(Target& target);

  [[nodiscard]] size_t kept_bytes() const { return accounts_[0].bytes + accounts_[1].bytes; }

 private:
  static constexpr unsigned kSmallestClass = 6;
  static constexpr unsigned kClasses = std::bit_width(kLongestMessage) - kSmallestClass;

  // Requests and replies have one each. Otherwise two workers that keep requests until they can reply would stop each
  // other's replies for ever.
  struct Account {
    size_t bytes = 0;
    List<Target, Target> starved;
  };

  static size_t footprint(unsigned size_class) {
    return sizeof(StoredMessage) + (size_t{1} << (kSmallestClass + size_class));
  }
  Account& account_of(const Endpoint& endpoint);

  size_t keep_limit_;
  const ucs::Log& log_;
  std::array<Account, 2> accounts_;
  std::array<std::optional<ucs::MemoryPool>, kClasses> pools_;
};

}  // namespace weft::uct
