// The adapter to UCP's tagged messages. Requests lie in the caller's memory, which is UCX's fastest way.
#pragma once

#include <ucp/api/ucp.h>

#include "tag_traffic.h"
#include "ucx_interface.h"

namespace bench {

class UcxTags {
 public:
  // UCX keeps its part in the bytes before the address that it is given.
  struct alignas(64) Request {
    void* handle() { return &is_active; }

    std::byte room[448];
    bool is_active = false;
  };

  UcxTags(const Options& /*options*/, const Peer& peer) {
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_TAG;
    ucp_context_h context = nullptr;
    check_ucx(ucp_init(&params, nullptr, &context), "make a context");
    context_.reset(context);
    ucp_context_attr_t attr{};
    attr.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE;
    check_ucx(ucp_context_query(context, &attr), "query a context");
    if (attr.request_size > sizeof Request::room) fail("this UCX needs more room for a request");

    ucp_worker_params_t worker_params{};
    worker_params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    worker_params.thread_mode = UCS_THREAD_MODE_SINGLE;
    ucp_worker_h worker = nullptr;
    check_ucx(ucp_worker_create(context, &worker_params, &worker), "make a worker");
    worker_.reset(worker);
    connect(peer);
  }

  void progress() const { ucp_worker_progress(worker_.get()); }
  void wait(Request& request) const {
    if (!request.is_active) return;
    ucs_status_t status = UCS_OK;
    while ((status = ucp_request_check_status(request.handle())) == UCS_INPROGRESS) progress();
    check_ucx(status, "complete a request");
    request.is_active = false;
  }

  void send(Request& request, Word tag, Data data) const {
    const ucp_request_param_t params = params_for(request);
    note(request, ucp_tag_send_nbx(endpoint_, data.words, data.size, tag, &params));
  }
  void receive(Request& request, Word tag, Data data) const {
    const ucp_request_param_t params = params_for(request);
    note(request, ucp_tag_recv_nbx(worker_.get(), data.words, data.size, tag, UINT64_MAX, &params));
  }

 private:
  void connect(const Peer& peer) {
    ucp_address_t* address = nullptr;
    std::size_t length = 0;
    check_ucx(ucp_worker_get_address(worker_.get(), &address, &length), "get an address");
    const auto* bytes = reinterpret_cast<const std::byte*>(address);
    peer.send(Bytes(bytes, bytes + length));
    ucp_worker_release_address(worker_.get(), address);

    const Bytes remote = peer.receive();
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address = reinterpret_cast<const ucp_address_t*>(remote.data());
    check_ucx(ucp_ep_create(worker_.get(), &params, &endpoint_), "connect");
  }

  static ucp_request_param_t params_for(Request& request) {
    ucp_request_param_t params;
    params.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST;
    params.request = request.handle();
    return params;
  }

  static void note(Request& request, ucs_status_ptr_t result) {
    if (UCS_PTR_IS_ERR(result)) check_ucx(UCS_PTR_STATUS(result), "start a request");
    request.is_active = result != nullptr;
  }

  UcxOwned<ucp_context_h, ucp_cleanup> context_;
  UcxOwned<ucp_worker_h, ucp_worker_destroy> worker_;
  ucp_ep_h endpoint_ = nullptr;  // goes with its worker
};

}  // namespace bench
