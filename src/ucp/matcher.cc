// Keeps unexpected messages, and ends receives.
#include "ucp/matcher.h"

#include "ucp/settings.h"
#include "ucs/sys/text.h"
#include "uct/base/gpu/stager.h"

namespace weft::ucp {
namespace {

size_t held_by(const Message& message) {
  return message.stored != nullptr && message.state != Message::State::kOffered ? message.info.length : 0;
}

Status outcome_of(const Receive& receive) {
  if (receive.failure || receive.info.length <= receive.capacity) return receive.failure.raise();
  return fail(Status::kTruncated,
              "a message of %zu bytes with tag 0x%" PRIx64 " from worker %016" PRIx64
              " was cut to the %zu of its receive",
              receive.info.length, receive.info.envelope.tag, receive.info.sender, receive.capacity);
}

}  // namespace

Matcher::Matcher(Worker& worker)
    : worker_(worker),
      receive_pool_("tagged receives", worker.log()),
      message_pool_("unexpected messages", worker.log()),
      pieces_pool_("pieces of tagged receives", worker.log()),
      unexpected_limit_(worker.context().settings().get(kUnexpectedLimit)) {}

Matcher::~Matcher() {
  for (Space& space : spaces_) {
    while (space.unexpected.size() != 0) claim(space.unexpected.oldest());
  }
  while (!claimed_.empty()) destroy(claimed_.front());
}

// ---- Receives

Result<Receive*> Matcher::scatter(Receive& receive, const Buffers& buffers) {
  const auto prepare = [&] {
    Scattered& scattered = *(receive.scattered = WEFT_TRY(pieces_pool_.make(*this, receive)));
    scattered.pieces.assign(buffers.iov, buffers.placement);
    if (buffers.gpu() == nullptr) return Status::kOk;
    const Action on_landed = Action::bind<&Scattered::on_landed>(&scattered);
    scattered.landing = WEFT_TRY(worker_.stager().make_landing(*buffers.gpu(), on_landed));
    scattered.pieces.use(*scattered.landing);
    return Status::kOk;
  };
  const Status status = prepare();
  if (!failed(status)) return &receive;
  destroy(receive);
  return status;
}

void Scattered::on_landed() {
  if (awaits_landing) matcher.complete(receive, Status::kOk);
}

// False if it has to wait.
bool Matcher::finish_landing(Receive& receive) {
  Scattered& scattered = *receive.scattered;
  scattered.awaits_landing = !receive.failure && scattered.landing->is_busy();
  if (scattered.awaits_landing) return false;
  receive.failure.capture(scattered.landing->status());
  scattered.landing.reset();  // which waits until no GPU touches the buffers
  return true;
}

void Matcher::complete(Receive& receive, Status status) {
  if (failed(status)) receive.failure.capture(status);
  if (receive.is_on_gpu() && !finish_landing(receive)) return landing_.push_back(receive);
  due_.push_back(receive);
  ++completions_;
  worker_.schedule(caller_);
}

void Matcher::run_callbacks() {
  List<Receive> round;
  round.take_all(due_);
  while (Receive* receive = round.pop_front()) {
    const Status status = outcome_of(*receive);
    if (receive->matched) {
      const weft_tag_info_t info = receive->info;
      call_back(*receive, status, &info);
    } else {
      call_back(*receive, status, nullptr);
    }
  }
}

Status Matcher::cancel(weft_receive_t& user) {
  auto* receive = static_cast<Receive*>(user.reserved);
  if (receive == nullptr) return fail(Status::kNotFound, "the receive is not posted, or a message has matched it");
  if (std::ranges::none_of(spaces_, [&](const Space& space) { return receive->queue == &space.posted; })) {
    return fail(Status::kInvalid, "the receive was posted on another worker");
  }
  withdraw(*receive);
  complete(*receive, fail(Status::kCanceled, "the receive was canceled"));
  return Status::kOk;
}

void Matcher::fail_posted(const Source* source, Status status) {
  for (const Space& space : spaces_) {
    if (source != nullptr && source->receives == 0) return;
    space.posted.for_each([&](Receive& receive) {
      if (source != nullptr && receive.source != source) return;
      withdraw(receive);
      complete(receive, status);
    });
  }
}

void Matcher::fail_all(Status status) {
  fail_posted(nullptr, status);
  while (!landing_.empty()) complete(landing_.front(), status);
}

// ---- Messages

Result<Message*> Matcher::keep(const weft_tag_info_t& info, Message::State state, Bytes bytes) {
  const size_t length = state == Message::State::kArriving ? info.length : bytes.size();
  Message* message = WEFT_TRY(message_pool_.make(info, state));
  message->bytes = {message->few.data(), length};
  if (length > message->few.size()) {
    Result<uct::StoredMessage*> stored =
        worker_.messages().create({.data = nullptr, .length = length, .sender = 0, .reply = nullptr, .id = 0});
    if (!stored.ok()) {
      destroy(*message);
      return stored.status();
    }
    message->stored = *stored;
    message->bytes = {message->stored->bytes(), length};
    held_bytes_ += held_by(*message);
  }
  ucs::copy_bytes(message->bytes.data(), bytes.data(), bytes.size());
  spaces_[info.envelope.space].unexpected.add(*message);
  return message;
}

void Matcher::destroy(Message& message) {
  held_bytes_ -= held_by(message);
  if (message.stored != nullptr) worker_.messages().destroy(*message.stored);
  message_pool_.destroy(message);
}

// ---- For whoever is looking into a hang

// A receive may rightly wait for ever, and so may a message. Both at once look like tags that were meant to match.
void Matcher::watch_for_stall(Time time) {
  for (Space& space : spaces_) {
    const uint64_t changes = space.posted.changes() + space.unexpected.changes();
    if (std::exchange(space.changes_seen, changes) != changes) {
      space.unchanged_since = time;
      space.stall_logged = false;
    }
    if (space.posted.empty() || space.unexpected.size() == 0) continue;
    const ucs::Duration waited = time - space.unchanged_since;
    if (waited < worker_.limits().stall_warning || std::exchange(space.stall_logged, true)) continue;
    worker_.log().warn("worker %016" PRIx64 " has matched nothing for %.3g s in tag space %td: %s",
                       worker_.identity().id, ucs::to_seconds(waited), &space - spaces_.data(),
                       space.describe().c_str());
  }
}

std::string Matcher::Space::describe() const {
  std::vector<std::string> facts;
  const Receive* oldest = nullptr;
  posted.for_each([&](const Receive& receive) {
    if (oldest == nullptr || receive.sequence < oldest->sequence) oldest = &receive;
  });
  if (oldest != nullptr) {
    const Filter& filter = oldest->filter;
    const std::string source = filter.source != 0 ? ucs::format("worker %016" PRIx64, filter.source) : "any source";
    facts.push_back(ucs::format("%zu receives wait for a message, the oldest for tag 0x%" PRIx64
                                " under mask 0x%" PRIx64 " from %s",
                                posted.size(), filter.tag, filter.pattern.mask, source.c_str()));
  }
  if (unexpected.size() != 0) {
    const weft_tag_info_t& info = unexpected.oldest().info;
    facts.push_back(ucs::format("%zu messages wait for a receive, the oldest with tag 0x%" PRIx64
                                " and %zu bytes from worker %016" PRIx64,
                                unexpected.size(), info.envelope.tag, info.length, info.sender));
  }
  return ucs::join(facts, "; ");
}

std::string Matcher::describe() const {
  std::string text;
  for (const Space& space : spaces_) {
    if (const std::string facts = space.describe(); !facts.empty())
      text += ucs::format("  tag space %td: %s\n", &space - spaces_.data(), facts.c_str());
  }
  if (!claimed_.empty()) text += ucs::format("  %zu tagged messages are claimed, and not received\n", claimed_.count());
  if (held_bytes_ != 0) {
    text += ucs::format("  unexpected messages hold %zu bytes%s\n", held_bytes_,
                        holds_too_much() ? ", more than WEFT_TAG_UNEXPECTED_LIMIT" : "");
  }
  return text;
}

}  // namespace weft::ucp
