// Does atomics through a device, on this process's own memory.
#include "uct/verbs/rc/loopback.h"

#include <thread>

namespace weft::uct::verbs::rc {
namespace {

// Twice as long as the device's own retries take. Only one that has stopped gets there.
constexpr int kTimeoutsUntilGivingUp = 14;

}  // namespace

Result<RdmaDevice*> RcLoopback::open() {
  const std::lock_guard lock(mutex_);
  WEFT_TRY(connect());
  return &port_.device();
}

Status RcLoopback::connect() {
  if (pair_.handle) return Status::kOk;
  Device& device = port_.device();
  registration_.reset();
  answer_ = WEFT_TRY(ucs::Mapping::for_device(ucs::page_size(), false));
  registration_ = WEFT_TRY(device.pin(answer_.data(), answer_.size(), WEFT_ACCESS_LOCAL_WRITE));
  completions_ = WEFT_TRY(
      adopt(ibv_create_cq(device.context(), 1, nullptr, nullptr, 0), "create a completion queue", device.name()));
  QueuePair pair = WEFT_TRY(QueuePair::create(port_, {IBV_QPT_RC, completions_.get(), nullptr, 1, 1}));
  const QueuePair::Terms terms = WEFT_TRY(pair.terms(port_));
  WEFT_TRY(pair.connect(port_, port_.location(), terms, terms, timeout_));
  pair_ = std::move(pair);
  return Status::kOk;
}

Result<uint64_t> RcLoopback::apply(const weft_atomic_t& wanted, uint64_t address, uint64_t key) {
  DeviceAtomic atomic(wanted, address, key);
  const std::lock_guard lock(mutex_);
  WEFT_TRY(ucs::without_exceptions([&] { return connect(); }));
  do {
    if (const Status status = post_and_wait(atomic.request()); failed(status)) {
      pair_ = {};  // the next one gets another
      return status;
    }
  } while (!atomic.take_answer(*answer_.at<uint64_t>()));
  return atomic.old_value();
}

Status RcLoopback::post_and_wait(const Request& request) {
  ibv_sge piece{reinterpret_cast<uintptr_t>(answer_.data()), sizeof(uint64_t),
                uint32_t(DeviceMemory::of(*registration_).local_key)};
  ibv_send_wr entry{};
  entry.sg_list = &piece;
  entry.num_sge = 1;
  entry.opcode = request.opcode;
  entry.send_flags = IBV_SEND_SIGNALED;
  entry.wr = request.remote;
  ibv_send_wr* refused_request = nullptr;
  if (const int error = ibv_post_send(pair_.handle.get(), &entry, &refused_request)) {
    return refused(error, "post an atomic", port_.name());
  }
  const Time start = ucs::now();
  ibv_wc completion{};
  while (ibv_poll_cq(completions_.get(), 1, &completion) != 1) {
    if ((ucs::now() - start) / kTimeoutsUntilGivingUp > timeout_) {
      return fail(Status::kTimedOut, "%s does not complete an atomic on this process's memory: see dmesg",
                  port_.name().c_str());
    }
    std::this_thread::yield();
  }
  return completion.status == IBV_WC_SUCCESS ? Status::kOk
                                             : explain_failure("an atomic on the target's side", completion);
}

}  // namespace weft::uct::verbs::rc
