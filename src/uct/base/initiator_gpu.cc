// Operations whose local buffers lie in GPU memory.
#include "uct/base/endpoint.h"
#include "uct/base/gpu/stager.h"

namespace weft::uct {

// It may have been admitted behind others, so its header waits for its turn too.
Status Initiator::stage(OperationPtr operation) {
  const Pieces& data = operation->data;
  operation->outflow = WEFT_TRY(endpoint_.worker().stager().make_outflow(endpoint_, data, data.remaining()));
  WEFT_TRY(operation->outflow->read_ahead());
  operation->needs_header = true;
  enqueue(adopt(std::move(operation)));
  pump();
  return Status::kInProgress;
}

Status Initiator::prepare_landing(Operation& operation) {
  Worker& worker = endpoint_.worker();
  if (worker.holds_input()) return endpoint_.refuse();  // a native operation's result would add to what waits
  const Action on_landed = Action::bind<&Operation::on_landed>(&operation);
  operation.landing = WEFT_TRY(worker.stager().make_landing(*operation.data.gpu(), on_landed));
  operation.data.use(*operation.landing);
  return Status::kOk;
}

Status Initiator::copy_on_gpu(Operation& operation, const std::shared_ptr<std::byte>& remote) {
  if (operation.landing == nullptr) WEFT_TRY(prepare_landing(operation));
  WEFT_TRY(operation.landing->copy(operation.data, remote, operation.kind == Operation::Kind::kPut));
  await_landing(operation);
  return Status::kInProgress;
}

Status Initiator::land(OperationPtr operation, Bytes result) {
  operation->data.scatter(result);
  finish(adopt(std::move(operation)), Status::kOk);
  return Status::kInProgress;
}

void Initiator::await_landing(Operation& operation) {
  operation.awaits_landing = true;
  landings_ += operation.landing->reaches_peer() ? 0 : 1;
}

void Operation::on_landed() {
  if (!awaits_landing) return;  // more is to come
  endpoint.on_writable();       // a failed endpoint may be waiting for this
  // A peer that has closed may have reused its memory.
  endpoint.initiator().finish(*this, landing->reaches_peer() ? endpoint.link().check_peer() : Status::kOk);
}

}  // namespace weft::uct
