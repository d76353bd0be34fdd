// The interface of rc. Its handshakes go by its station, and all else by its engine.
#pragma once

#include "uct/base/rdma/rdma_link.h"
#include "uct/verbs/rc/engine.h"
#include "uct/verbs/rc/rc.h"

namespace weft::uct::verbs::rc {

class RcInterface final : public VerbsInterface {
 public:
  RcInterface(Worker& worker, const Site& site, RdmaDomain& domain);
  ~RcInterface() override { destroy_links(); }

  Status open_engine();
  [[nodiscard]] Engine& engine() const { return *engine_; }

  [[nodiscard]] GpuPath gpu_path() const override { return port().device().gpu_path(); }

  void ring() override {
    if (engine_) engine_->chain().ring();
  }
  void ring_for_caller() override {
    ring();
    if (engine_) engine_->completions().note_post();
  }
  Packet* take_packet() override { return engine_->take_packet(); }
  void harvest() override {
    if (engine_) engine_->completions().harvest();
  }

 private:
  Result<std::unique_ptr<PacketLink>> make_link(LinkId id) override;
  [[nodiscard]] size_t max_packet_to(const Location& /*peer*/) const override { return max_packet(); }
  void harvest_for_caller() override { engine_->completions().harvest_for_caller(); }
  void arm_device() override { engine_->completions().arm(); }
  void replenish() override;

  RdmaCommons commons_;
  std::unique_ptr<Engine> engine_;  // there by the time that it is polled
};

}  // namespace weft::uct::verbs::rc
