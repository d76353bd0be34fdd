// A port of its own, which does atomics on itself.
#pragma once

#include "ucs/memory/mapping.h"
#include "uct/ofi/port.h"

namespace weft::uct::ofi {

class OfiLoopback final : public Loopback {
 public:
  OfiLoopback(const Offer& offer, Duration timeout) : Loopback(offer.name), port_(offer), timeout_(timeout) {}
  ~OfiLoopback() override { port_.shut(); }

  Result<RdmaDevice*> open() override;
  Result<uint64_t> apply(const weft_atomic_t& atomic, uint64_t address, uint64_t key) override;

 private:
  Status connect();
  void on_completion(Request& /*request*/, size_t /*length*/, Status status) { outcome_ = status; }

  std::mutex mutex_;
  Port port_;
  const Duration timeout_;
  ucs::Mapping words_;
  std::unique_ptr<ucs::Pinned> registration_;
  fi_addr_t self_ = FI_ADDR_NOTAVAIL;
  Status outcome_ = Status::kOk;
  ucs::Failure broken_;
};

}  // namespace weft::uct::ofi
