// Opens a device, and listens to it.
#include "uct/verbs/common/device.h"

#include "ucs/sys/fork.h"
#include "uct/base/context.h"

namespace weft::uct::verbs {

Device::Device(std::string name, ucs::EventLoop& loop, const Context& owner)
    : RdmaDevice(std::move(name)), log_(owner.log()), events_(loop, Action::bind<&Device::take_events>(this)) {}

Result<std::unique_ptr<Device>> Device::open(ibv_device& device, ucs::EventLoop& loop, const Context& owner) {
  if (device.transport_type != IBV_TRANSPORT_IB) {
    return fail(Status::kUnsupported, "it is neither InfiniBand nor RoCE: try the ofi transport");
  }
  std::unique_ptr<Device> self(new Device(ibv_get_device_name(&device), loop, owner));
  self->context_ = WEFT_TRY(adopt(ibv_open_device(&device), "open a context", self->name()));
  // A child's share in the context would keep the queue pairs of a dead parent answering its peers.
  ucs::close_in_children(self->context_->cmd_fd, true);
  ucs::unmap_in_children("/infiniband/uverbs");

  if (const int error = ibv_query_device(self->context(), &self->limits_)) {
    return refused(error, "query the limits", self->name());
  }
  self->domain_ = WEFT_TRY(adopt(ibv_alloc_pd(self->context()), "create a protection domain", self->name()));
  self->registrar_.emplace(*self->domain_, self->name(), owner.settings());

  WEFT_TRY(ucs::make_non_blocking(self->context_->async_fd));
  WEFT_TRY(self->events_.start(self->context_->async_fd));
  return self;
}

Device::~Device() {
  if (context_) ucs::close_in_children(context_->cmd_fd, false);
}

// Soft-RoCE gives this for its vendor.
bool Device::is_software() const { return limits_.vendor_id == 0xffffff; }

// Each is acknowledged at once, as destroying the queue that it is about waits for that.
void Device::take_events() {
  for (ibv_async_event event{}; ibv_get_async_event(context(), &event) == 0;) {
    const ibv_event_type type = event.event_type;
    const auto port = uint8_t(event.element.port_num);
    ibv_ack_async_event(&event);
    switch (type) {
      case IBV_EVENT_PORT_ACTIVE:
      case IBV_EVENT_PORT_ERR:
      case IBV_EVENT_LID_CHANGE:
      case IBV_EVENT_PKEY_CHANGE:
        take_port_event(type, port);
        break;
      case IBV_EVENT_DEVICE_FATAL:
        has_failed_.store(true, std::memory_order_relaxed);
        log_.error("%s has failed or was removed, and its endpoints with it: see dmesg", name().c_str());
        return events_.stop();  // its descriptor stays ready for good
      case IBV_EVENT_CQ_ERR:
      case IBV_EVENT_SRQ_ERR:
        has_failed_.store(true, std::memory_order_relaxed);
        log_.error("%s reports \"%s\", so its endpoints fail: see dmesg", name().c_str(), ibv_event_type_str(type));
        break;
      default:  // a queue pair's trouble also reaches its endpoint, as a completion
        log_.debug("%s reports \"%s\"", name().c_str(), ibv_event_type_str(type));
    }
  }
}

void Device::take_port_event(ibv_event_type type, uint8_t port) {
  if (type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR) {
    const bool is_down = type == IBV_EVENT_PORT_ERR;
    if (is_down_[port].exchange(is_down, std::memory_order_relaxed) == is_down) return;
  }
  if (!is_used_[port].load(std::memory_order_relaxed)) return;
  const char* news = "has a new address or partition from the subnet manager: peers may no longer reach it";
  if (type == IBV_EVENT_PORT_ACTIVE) news = "is up again";
  if (type == IBV_EVENT_PORT_ERR) news = "has gone down";
  log_.warn("port %s:%u %s", name().c_str(), port, news);
}

}  // namespace weft::uct::verbs
