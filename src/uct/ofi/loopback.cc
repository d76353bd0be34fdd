// Does atomics through a provider, on this process's own memory.
#include "uct/ofi/loopback.h"

namespace weft::uct::ofi {

Result<RdmaDevice*> OfiLoopback::open() {
  const std::lock_guard lock(mutex_);
  if (self_ == FI_ADDR_NOTAVAIL && !broken_) broken_.capture(connect());
  WEFT_TRY(broken_.raise());
  return &port_;
}

Status OfiLoopback::connect() {
  WEFT_TRY(port_.open());
  words_ = WEFT_TRY(ucs::Mapping::for_device(ucs::page_size(), false));
  registration_ = WEFT_TRY(port_.pin(words_.data(), words_.size(), WEFT_ACCESS_LOCAL_WRITE));
  self_ = WEFT_TRY(port_.insert(port_.own_name()));
  return Status::kOk;
}

Result<uint64_t> OfiLoopback::apply(const weft_atomic_t& atomic, uint64_t address, uint64_t key) {
  const std::lock_guard lock(mutex_);
  WEFT_TRY(broken_.raise());
  Request request(Request::Kind::kAtomic, {words_.data(), words_.size()}, DeviceMemory::of(*registration_).local_key);
  request.set_atomic(atomic);
  request.peer = self_;
  request.remote = {address, key};
  outcome_ = Status::kNoResource;
  for (const Time deadline = ucs::after(timeout_);
       outcome_ == Status::kNoResource || outcome_ == Status::kInProgress;) {
    if (outcome_ == Status::kNoResource) outcome_ = port_.post(request);
    if (outcome_ == Status::kOk) outcome_ = Status::kInProgress;
    port_.poll(Port::Handler::bind<&OfiLoopback::on_completion>(this));
    if (ucs::now() < deadline) continue;
    port_.shut();  // it has the request
    broken_.capture(fail(Status::kTimedOut, "%s does not complete an atomic on this process's memory", name().c_str()));
    return broken_.raise();
  }
  WEFT_TRY(outcome_);
  return Request::old_value_in(words_.data());
}

}  // namespace weft::uct::ofi
