// A worker's receives and unexpected messages: their memory, their queues, and the receives' callbacks.
#pragma once

#include <array>
#include <string>

#include "ucp/posted_queue.h"
#include "ucp/source.h"
#include "ucp/unexpected_queue.h"

namespace weft::ucp {

class Matcher {
 public:
  explicit Matcher(Worker& worker);
  ~Matcher();

  // ---- Receives

  [[gnu::always_inline]] Result<Receive*> create(weft_receive_t& user, const Buffers& buffers) {
    Receive* receive = WEFT_TRY(receive_pool_.make(user, buffers.length));
    user.reserved = nullptr;
    if (buffers.iov.size() > 1 || buffers.gpu() != nullptr) [[unlikely]]
      return scatter(*receive, buffers);
    if (!buffers.iov.empty()) receive->buffer = buffers.iov[0].buffer;
    return receive;
  }

  void post(Receive& receive, uint32_t space, const Filter& filter, Source* source) {
    receive.filter = filter;
    receive.user.reserved = &receive;
    receive.source = source;
    if (source != nullptr) ++source->receives;
    spaces_[space].posted.add(receive);
  }

  // Takes the receive that a message matches, if there is one.
  [[gnu::always_inline]] Receive* take_receive(const weft_tag_info_t& info) {
    Receive* receive = spaces_[info.envelope.space].posted.find(info.envelope.tag, info.sender);
    if (receive != nullptr) withdraw(*receive);
    return receive;
  }

  // Has its callback run from progress, once its data has reached its GPU. The cause of an error is in last_error().
  void complete(Receive& receive, Status status);

  // For a receive that was taken for a message that is all here. Only from progress, as it may run the callback.
  [[gnu::always_inline]] void deliver(Receive& receive, const weft_tag_info_t& info, Bytes data) {
    receive.fill(data);
    if (data.size() <= receive.capacity && due_.empty() && !receive.is_on_gpu()) [[likely]]
      return call_back(receive, Status::kOk, &info);
    match(receive, info);
    complete(receive, Status::kOk);
  }

  [[nodiscard]] bool has_receives(uint32_t space) const { return !spaces_[space].posted.empty(); }
  [[nodiscard]] uint64_t completions() const { return completions_; }

  static void match(Receive& receive, const weft_tag_info_t& info) {
    receive.matched = true;
    receive.info = info;
  }

  Status cancel(weft_receive_t& user);

  // These fail the posted receives that name the source, and all that are not over. The cause is in last_error().
  void fail_posted(const Source* source, Status status);
  void fail_all(Status status);

  // ---- Messages

  // Queues a message with a copy of the bytes; or with room for all its data, if that is still arriving.
  Result<Message*> keep(const weft_tag_info_t& info, Message::State state, Bytes bytes);

  Message* find_message(uint32_t space, const Filter& filter) { return spaces_[space].unexpected.find(filter); }
  [[nodiscard]] bool has_messages(uint32_t space) const { return spaces_[space].unexpected.size() != 0; }
  void claim(Message& message) {
    spaces_[message.info.envelope.space].unexpected.remove(message);
    message.claimed_in = this;
    claimed_.push_back(message);
  }
  void destroy(Message& message);  // once it is claimed

  [[nodiscard]] bool holds_too_much() const { return held_bytes_ > unexpected_limit_; }

  // ---- For whoever is looking into a hang

  void watch_for_stall(Time time);
  [[nodiscard]] std::string describe() const;

 private:
  struct Space {
    [[nodiscard]] std::string describe() const;

    PostedQueue posted;
    UnexpectedQueue unexpected;

    uint64_t changes_seen = 0;
    Time unchanged_since = ucs::kNever;
    bool stall_logged = false;
  };

  Result<Receive*> scatter(Receive& receive, const Buffers& buffers);
  bool finish_landing(Receive& receive);

  [[gnu::always_inline]] static void withdraw(Receive& receive) {
    receive.queue->remove(receive);
    receive.user.reserved = nullptr;
    if (receive.source != nullptr) --receive.source->receives;
  }

  [[gnu::always_inline]] void destroy(Receive& receive) {
    if (receive.scattered != nullptr) [[unlikely]]
      pieces_pool_.destroy(*receive.scattered);
    receive_pool_.destroy(receive);
  }

  [[gnu::always_inline]] void call_back(Receive& receive, Status status, const weft_tag_info_t* info) {
    weft_receive_t& user = receive.user;
    destroy(receive);
    const ucs::BiasedLock::Released released(worker_.lock());
    user.callback(&user, uct::to_public(status), info);
  }

  void run_callbacks();

  Worker& worker_;
  List<Receive> due_;
  List<Receive> landing_;
  uint64_t completions_ = 0;  // of those that were ever due
  ucs::ObjectPool<Receive> receive_pool_;
  ucs::ObjectPool<Message> message_pool_;
  ucs::ObjectPool<Scattered> pieces_pool_;
  size_t held_bytes_ = 0;  // of the messages that take credit
  const size_t unexpected_limit_;
  List<Message> claimed_;
  ucs::Callback caller_{Action::bind<&Matcher::run_callbacks>(this)};
  std::array<Space, WEFT_TAG_SPACES> spaces_;
};

}  // namespace weft::ucp
