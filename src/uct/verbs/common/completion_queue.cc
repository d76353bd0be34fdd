// Hands each completion to the queue that it came from.
#include "uct/verbs/common/completion_queue.h"

#include "uct/base/worker.h"
#include "uct/verbs/common/send_queue.h"

namespace weft::uct::verbs {

CompletionQueue::CompletionQueue(Worker& worker, const Handlers& handlers)
    : worker_(worker),
      handlers_(handlers),
      deputy_(worker.event_loop(), Deputy::Serve::bind<&CompletionQueue::serve>(this)) {}

Status CompletionQueue::open(Device& device, size_t entries) {
  channel_ = WEFT_TRY(adopt(ibv_create_comp_channel(device.context()), "create a completion channel", device.name()));
  WEFT_TRY(ucs::make_non_blocking(channel_->fd));
  const int vector =
      int(worker_.identity().id % std::max(device.context()->num_comp_vectors, 1));  // spreads interrupts
  queue_ = WEFT_TRY(adopt(ibv_create_cq(device.context(), int(entries), nullptr, channel_.get(), vector),
                          "create a completion queue", device.name()));
  arm();
  return deputy_.start(channel_->fd);
}

Status CompletionQueue::wake_sleepers() {
  if (!wakes_sleepers_) WEFT_TRY(worker_.sleep_set().add(channel_->fd, EPOLLIN, nullptr));
  wakes_sleepers_ = true;
  return Status::kOk;
}

int CompletionQueue::take_batch() {
  std::array<ibv_wc, kBatch> completions;
  const int count = std::max(ibv_poll_cq(queue_.get(), kBatch, completions.data()), 0);
  for (const ibv_wc& completion : std::span(completions).first(count)) {
    if (SendQueue::is_its(completion)) {  // the opcode of a failed one is undefined
      SendQueue::complete(completion);
    } else {
      handlers_.on_receive(*reinterpret_cast<Packet*>(completion.wr_id), completion);  // NOLINT(*-no-int-to-ptr)
    }
  }
  return count;
}

// It ends, as nothing is posted meanwhile.
void CompletionQueue::harvest() {
  while (take_batch() == kBatch) {
  }
}

void CompletionQueue::arm() {
  ibv_cq* ready = nullptr;
  void* unused = nullptr;
  if (is_armed_ && ibv_get_cq_event(channel_.get(), &ready, &unused) == 0) {  // each arming gives at most one
    ibv_ack_cq_events(ready, 1);
    is_armed_ = false;
  }
  if (!is_armed_) is_armed_ = ibv_req_notify_cq(queue_.get(), 0) == 0;
  harvest();
}

bool CompletionQueue::serve() {
  arm();
  handlers_.on_deputy_harvest();
  return is_armed_;
}

}  // namespace weft::uct::verbs
