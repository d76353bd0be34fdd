// What the two directions of a channel share.
#include "ucp/channel.h"

#include "ucp/settings.h"
#include "ucs/sys/text.h"

namespace weft::ucp {

Commons::Commons(Worker& worker)
    : matcher(worker),
      transfers(worker.log()),
      eager_size(worker.context().settings().get(kEagerSize)),
      cma_size(worker.context().settings().get(kCmaSize)),
      piece_size(worker.context().settings().get(kPieceSize)) {}

// ---- Frames that arrive. Nothing in them is trusted.

Status Channel::receive(FrameType type, Bytes frame) {
  if (type == FrameType::kLayerData) return on_data(frame);
  const auto kind = Frame(unsigned(type) - unsigned(FrameType::kLayer));
  const auto holds = [&](Frame expected, size_t header_size, size_t key_size = 0) {
    return kind == expected && frame.size() >= header_size && frame.size() <= header_size + key_size;
  };
  ByteReader reader(frame);
  if (holds(Frame::kStream, sizeof(Heading))) return on_stream(reader.read<Heading>());
  if (holds(Frame::kOffer, sizeof(Heading), WEFT_PACKED_KEY_COMPACT)) return on_offer(frame);
  if (holds(Frame::kAccept, sizeof(Acceptance), WEFT_PACKED_KEY_COMPACT)) {
    const auto acceptance = reader.read<Acceptance>();
    return on_accept(acceptance, reader.rest());
  }
  if (holds(Frame::kStart, sizeof(TransferId))) return on_start(reader.read<TransferId>());
  if (holds(Frame::kDone, sizeof(TransferId))) return on_done(reader.read<TransferId>());
  if (!holds(Frame::kCredit, sizeof credit_)) return uct::malformed(type, frame);
  credit_ = std::max(credit_, reader.read<uint64_t>());
  return Status::kOk;
}

Result<Transfer*> Channel::find(TransferId id, Step step, Step other_step) const {
  Transfer* transfer = commons_.transfers.find(*this, id);
  if (transfer != nullptr && (transfer->step == step || transfer->step == other_step)) return transfer;
  return fail(Status::kProtocol, "a frame came for tagged transfer %u, which does not await it", id);
}

Status Channel::on_done(TransferId id) {
  // A receive is over by the peer's word only if it has let the peer write, or has all its data.
  const Transfer* named = commons_.transfers.find(*this, id);
  const bool awaits_word =
      named != nullptr && named->receive != nullptr && (named->exposed != nullptr || named->left == 0);
  finish(*WEFT_TRY(find(id, Step::kOffered, awaits_word ? Step::kAccepted : Step::kSent)), Status::kOk);
  return Status::kOk;
}

// ---- Frames that are owed

void Channel::set_step(Transfer& transfer, Step step) {
  transfer.step = step;
  switch (step) {
    case Step::kToAccept:
    case Step::kToSayDone:
      return owing_.push_back(transfer);
    case Step::kToStart:
    case Step::kSending:
      return outgoing_.push_back(transfer);
    case Step::kToMove:
      return to_move_.push_back(transfer);
    case Step::kMoving:
      return moving_.push_back(transfer);
    default:
      return waiting_.push_back(transfer);
  }
}

void Channel::pump() {
  if (!can_send()) return;
  pump_moves();
  pump_frames();
  pump_data();
}

void Channel::pump_frames() {
  if (owes_credit_) owes_credit_ = !endpoint_.link().send(type_of(Frame::kCredit), ucs::bytes_of(granted_), false);
  while (!owing_.empty() && tell_peer(owing_.front())) {
  }
}

// False if the link is full. A transfer ends only once it has said so, as its caller may then never call again.
bool Channel::tell_peer(Transfer& transfer) {
  uct::Link& link = endpoint_.link();
  if (transfer.step == Step::kToSayDone) {
    if (!link.send(type_of(Frame::kDone), ucs::bytes_of(transfer.peer_id), false)) return false;
    finish(transfer, Status::kOk);
    return true;
  }
  std::byte* room = link.reserve(sizeof(Acceptance) + WEFT_PACKED_KEY_COMPACT);
  if (room == nullptr) return false;
  const Acceptance acceptance{.length = transfer.left, .send = transfer.peer_id, .receive = transfer.id};
  std::memcpy(room, &acceptance, sizeof acceptance);
  const size_t key_size = expose_for_put(transfer, {room + sizeof acceptance, WEFT_PACKED_KEY_COMPACT});
  link.commit(type_of(Frame::kAccept), sizeof acceptance + key_size, false);
  set_step(transfer, Step::kAccepted);
  return true;
}

void Channel::greet() {
  owes_credit_ = true;
  endpoint_.on_writable();
}

// ---- The end of a transfer

// Gives the buffer back to its owner. The cause of an error is in last_error().
void Channel::settle(Transfer& transfer, Status status) {
  transfer.outflow.reset();
  if (uct::Region* region = std::exchange(transfer.exposed, nullptr)) region->context().regions().release(*region);
  if (uct::Operation* send = std::exchange(transfer.send, nullptr)) endpoint_.initiator().finish(*send, status);
  if (Receive* receive = std::exchange(transfer.receive, nullptr)) commons_.matcher.complete(*receive, status);
}

void Channel::finish(Transfer& transfer, Status status) {
  settle(transfer, status);
  if (transfer.key != nullptr) endpoint_.worker().destroy_key(*transfer.key);
  commons_.transfers.destroy(transfer);
}

void Channel::end(const Failure& cause) {
  List<Channel, Starved>::remove(*this);
  incoming_ = nullptr;
  for (const List<Transfer>* list : lists()) {
    for (Transfer& transfer : *list) {
      if (transfer.step == Step::kMoving) {
        settle(transfer, cause.raise());  // its get or put has yet to call back
      } else {
        const bool has_data = transfer.step == Step::kToSayDone && transfer.receive != nullptr;
        finish(transfer, has_data ? Status::kOk : cause.raise());
      }
    }
  }
}

// A source that nothing awaits can be forgotten: the next receive that names it has it watched again.
bool Channel::is_at_rest() const {
  return !is_waiting() && !owes_credit_ && !List<Channel, Starved>::is_linked(*this) && !source_.is_awaited();
}

// ---- For whoever is looking into a hang

bool Channel::is_waiting() const {
  return !std::ranges::all_of(lists(), [](const List<Transfer>* list) { return list->empty(); });
}

std::string Channel::describe() const {
  constexpr std::array kWaits{"sends wait for a receive to match them",
                              "sends wait for their turn",
                              "sends wait for room for their data",
                              "sends wait for the receiver to confirm them",
                              "receives wait for room to answer",
                              "receives wait for their sender to call progress",
                              "messages are arriving, as their sender calls progress",
                              "messages wait for a get or put to start",
                              "messages wait for a get or put to end",
                              "messages wait for room to say that they are done"};
  std::array<size_t, kWaits.size()> counts{};
  std::array<const Transfer*, kWaits.size()> oldest{};
  for (const List<Transfer>* list : lists()) {
    for (const Transfer& transfer : *list) {
      if (counts[size_t(transfer.step)]++ == 0) oldest[size_t(transfer.step)] = &transfer;
    }
  }
  std::vector<std::string> facts;
  for (size_t step = 0; step < kWaits.size(); ++step) {
    if (counts[step] == 0) continue;
    facts.push_back(ucs::format("%zu tagged %s, the oldest with tag 0x%" PRIx64 " and %zu bytes to go", counts[step],
                                kWaits[step], oldest[step]->tag, oldest[step]->left));
  }
  return ucs::join(facts, "; ");
}

}  // namespace weft::ucp
