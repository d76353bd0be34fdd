// One UCT interface with its memory domain and an endpoint to the peer, all at UCX's default settings.
#pragma once

#include <uct/api/uct.h>

#include <memory>

#include "../common/pair.h"

namespace bench {

inline void check_ucx(ucs_status_t status, const char* action) {
  if (status < UCS_OK) fail(std::string("cannot ") + action + ": " + ucs_status_string(status));
}

template <auto Destroy>
struct UcxDeleter {
  void operator()(auto* object) const { Destroy(object); }
};

template <class Handle, auto Destroy>
using UcxOwned = std::unique_ptr<std::remove_pointer_t<Handle>, UcxDeleter<Destroy>>;

class UcxInterface {
 public:
  // Where UCX keeps a transport. rc_verbs is on the guest's device.
  struct Place {
    static Place of(const std::string& transport) {
      if (transport == "rc_verbs") return {"ib", "rxe0", "rxe0:1"};
      return {transport, transport, transport == "tcp" ? "lo" : "memory"};
    }

    std::string component;
    std::string domain;
    std::string device;
  };

  UcxInterface(uct_worker_h worker, const std::string& transport) {
    const Place place = Place::of(transport);
    component_ = find_component(place.component);
    uct_md_config_t* md_config = nullptr;
    uct_md_h md = nullptr;
    check_ucx(uct_md_config_read(component_, nullptr, nullptr, &md_config), "read a memory domain's settings");
    check_ucx(uct_md_open(component_, place.domain.c_str(), md_config, &md), "open a memory domain");
    uct_config_release(md_config);
    md_.reset(md);

    uct_iface_params_t params{};
    params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                        UCT_IFACE_PARAM_FIELD_RX_HEADROOM | UCT_IFACE_PARAM_FIELD_ERR_HANDLER;
    params.open_mode = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device.tl_name = transport.c_str();
    params.mode.device.dev_name = place.device.c_str();
    // A peer that closes first is no error, and run_pair sees one that dies.
    params.err_handler = [](void*, uct_ep_h, ucs_status_t) { return UCS_OK; };
    uct_iface_config_t* config = nullptr;
    uct_iface_h iface = nullptr;
    check_ucx(uct_md_iface_config_read(md, transport.c_str(), nullptr, nullptr, &config), "read its settings");
    check_ucx(uct_iface_open(md, worker, &params, config, &iface), "open an interface");
    uct_config_release(config);
    iface_.reset(iface);
    check_ucx(uct_iface_query(iface, &attr_), "query an interface");
    uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
  }

  void connect(const Peer& peer) {
    Bytes device(attr_.device_addr_len);
    check_ucx(uct_iface_get_device_address(iface(), reinterpret_cast<uct_device_addr_t*>(device.data())),
              "get a device address");
    peer.send(device);
    device = peer.receive();
    uct_ep_params_t params{};
    params.field_mask = UCT_EP_PARAM_FIELD_IFACE;
    params.iface = iface();
    params.dev_addr = reinterpret_cast<const uct_device_addr_t*>(device.data());
    (attr_.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_IFACE) != 0 ? connect_to_interface(peer, params)
                                                             : connect_to_endpoint(peer, params);
  }

  [[nodiscard]] uct_component_h component() const { return component_; }
  [[nodiscard]] uct_md_h md() const { return md_.get(); }
  [[nodiscard]] uct_iface_h iface() const { return iface_.get(); }
  [[nodiscard]] uct_ep_h endpoint() const { return endpoint_.get(); }
  [[nodiscard]] const uct_iface_attr_t& attr() const { return attr_; }

 private:
  void create_endpoint(const uct_ep_params_t& params) {
    uct_ep_h endpoint = nullptr;
    check_ucx(uct_ep_create(&params, &endpoint), "make an endpoint");
    endpoint_.reset(endpoint);
  }

  void connect_to_interface(const Peer& peer, uct_ep_params_t& params) {
    Bytes address(attr_.iface_addr_len);
    check_ucx(uct_iface_get_address(iface(), reinterpret_cast<uct_iface_addr_t*>(address.data())), "get an address");
    peer.send(address);
    address = peer.receive();
    params.field_mask |= UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
    params.iface_addr = reinterpret_cast<const uct_iface_addr_t*>(address.data());
    create_endpoint(params);
  }

  void connect_to_endpoint(const Peer& peer, const uct_ep_params_t& params) {
    create_endpoint(params);
    Bytes address(attr_.ep_addr_len);
    check_ucx(uct_ep_get_address(endpoint(), reinterpret_cast<uct_ep_addr_t*>(address.data())), "get an address");
    peer.send(address);
    address = peer.receive();
    check_ucx(uct_ep_connect_to_ep(endpoint(), params.dev_addr, reinterpret_cast<const uct_ep_addr_t*>(address.data())),
              "connect");
    peer.barrier();
  }

  static uct_component_h find_component(const std::string& name) {
    uct_component_h* list = nullptr;
    unsigned count = 0;
    check_ucx(uct_query_components(&list, &count), "list the components");
    uct_component_h found = nullptr;
    for (unsigned i = 0; i < count; i++) {
      uct_component_attr_t attr{};
      attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
      check_ucx(uct_component_query(list[i], &attr), "query a component");
      if (name == attr.name) found = list[i];
    }
    uct_release_component_list(list);
    if (found == nullptr) fail("UCX has no transport \"" + name + '"');
    return found;
  }

  uct_component_h component_ = nullptr;
  UcxOwned<uct_md_h, uct_md_close> md_;
  UcxOwned<uct_iface_h, uct_iface_close> iface_;
  UcxOwned<uct_ep_h, uct_ep_destroy> endpoint_;
  uct_iface_attr_t attr_{};
};

}  // namespace bench
