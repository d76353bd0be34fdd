// Stores messages in pools of doubling sizes, and holds senders back while too much is kept.
#include "uct/base/message_store.h"

#include <algorithm>

#include "uct/base/endpoint.h"

namespace weft::uct {
namespace {

// It is awake while the message is in a handler, or kept.
Endpoint& endpoint_of(const Message& message) { return *static_cast<EndpointHandle*>(message.reply)->if_awake(); }

// Handlers get it as const, but it is the store's own.
StoredMessage& stored(const Message& message) { return static_cast<StoredMessage&>(const_cast<Message&>(message)); }

}  // namespace

// The program need not release what it has kept.
MessageStore::~MessageStore() {
  if (kept_bytes() == 0) return;
  log_.info("a worker is destroyed with %zu bytes of kept messages never released", kept_bytes());
  for (std::optional<ucs::MemoryPool>& pool : pools_) {
    if (pool) pool->abandon();
  }
}

Result<StoredMessage*> MessageStore::create(const weft_message_t& heading) {
  const unsigned size_class = std::bit_width((std::max<size_t>(heading.length, 1) - 1) >> kSmallestClass);
  std::optional<ucs::MemoryPool>& pool = pools_[size_class];
  if (!pool)
    pool.emplace(ucs::MemoryPool::Shape{"kept messages", footprint(size_class), alignof(StoredMessage), 1}, log_);

  void* element = WEFT_TRY(pool->get());
  auto* message = new (element) StoredMessage{{heading, Message::State::kStored}, uint8_t(size_class)};
  message->data = message->bytes();
  return message;
}

void MessageStore::destroy(StoredMessage& message) { pools_[message.size_class]->put(&message); }

Result<const weft_message_t*> MessageStore::keep(const Message& message) {
  const bool is_ours = message.state == Message::State::kStored;
  StoredMessage* kept = is_ours ? &stored(message) : WEFT_TRY(create(message));
  if (!is_ours) ucs::copy_bytes(kept->bytes(), message.data, message.length);
  kept->state = Message::State::kKept;
  endpoint_of(message).retain();
  account_of(endpoint_of(message)).bytes += footprint(kept->size_class);
  return kept;
}

Status MessageStore::release(const Message& message) {
  if (message.state != Message::State::kKept) {
    return fail(Status::kInvalid, "only a message that came from weft_message_keep can be released");
  }
  StoredMessage& kept = stored(message);
  Endpoint& endpoint = endpoint_of(kept);
  Account& account = account_of(endpoint);
  account.bytes -= footprint(kept.size_class);
  kept.state = Message::State::kStored;
  if (!kept.in_handler) destroy(kept);

  while (account.bytes <= keep_limit_ && !account.starved.empty()) account.starved.pop_front()->grant_credit();
  endpoint.release();
  return Status::kOk;
}

bool MessageStore::admits_more(Target& target) {
  Account& account = account_of(target.endpoint());
  if (account.bytes <= keep_limit_) return true;
  if (!target.linked()) account.starved.push_back(target);
  return false;
}

MessageStore::Account& MessageStore::account_of(const Endpoint& endpoint) {
  return accounts_[endpoint.is_reply() ? 0 : 1];
}

}  // namespace weft::uct
