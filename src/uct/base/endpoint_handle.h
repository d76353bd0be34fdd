// What a weft_endpoint_t is: the part of an endpoint that stays while the rest lies dormant (see dormancy.h).
#pragma once

#include <memory>
#include <string>

#include "uct/base/transport.h"

namespace weft::uct {

class EndpointHandle : public weft_endpoint, public ListNode<EndpointHandle> {  // in one of Dormancy's lists, or none
 public:
  // What an endpoint from weft_connect has, and a reply endpoint lacks.
  struct Origin {
    void* user_data = nullptr;
    std::shared_ptr<const std::string> path;
  };

  EndpointHandle(Interface& iface, const Link& link, WorkerId peer, Origin origin)
      : worker_(iface.worker()),
        max_bcopy_(link.max_frame_ != 0 ? link.max_frame_ - kFrameOverhead : iface.max_bcopy()),
        peer_(peer),
        iface_(iface),
        origin_(std::move(origin)) {}

  // These two need the worker's lock. Only a lack of memory keeps an endpoint from waking.
  [[nodiscard]] Endpoint* if_awake() const { return endpoint_; }
  Result<Endpoint*> wake() {
    if (endpoint_ == nullptr) [[unlikely]]
      WEFT_TRY(wake_slowly());
    return endpoint_;
  }

  [[nodiscard]] Worker& worker() const { return worker_; }
  [[nodiscard]] Interface& iface() const { return iface_; }
  [[nodiscard]] WorkerId peer() const { return peer_; }
  [[nodiscard]] size_t max_bcopy() const { return max_bcopy_; }
  [[nodiscard]] bool is_reply() const { return origin_.path == nullptr; }
  [[nodiscard]] bool is_unused() const { return usage_ == 0; }  // only while it is dormant
  [[nodiscard]] const Origin& origin() const { return origin_; }

 private:
  friend class Dormancy;
  friend class Endpoint;

  Status wake_slowly() noexcept;

  Endpoint* endpoint_ = nullptr;
  Worker& worker_;
  const uint32_t max_bcopy_;
  uint32_t usage_ = 0;  // its link's, when Dormancy last found it at rest
  const WorkerId peer_;
  Interface& iface_;
  const Origin origin_;
  std::unique_ptr<std::byte[]> memo_;  // while it is dormant
};

}  // namespace weft::uct
