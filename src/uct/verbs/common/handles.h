// Owners for the objects of libibverbs, and the words for its refusals.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>

#include "uct/base/common.h"

namespace weft::uct::verbs {

struct Destroy {
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
  void operator()(ibv_ah* handle) const { ibv_destroy_ah(handle); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
  void operator()(ibv_srq* queue) const { ibv_destroy_srq(queue); }
  void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
  void operator()(ibv_device** list) const { ibv_free_device_list(list); }
};

template <class Object>
using Owned = std::unique_ptr<Object, Destroy>;

// "cannot ATTEMPT on DEVICE", with the text for `error`, its likely cause and the mend.
[[gnu::cold]] Status refused(int error, const char* attempt, const std::string& device);

// Takes the result of a verb that makes an object and sets errno.
template <class Object>
Result<Owned<Object>> adopt(Object* object, const char* attempt, const std::string& device) {
  if (object == nullptr) return refused(errno, attempt, device);
  return Owned<Object>(object);
}

}  // namespace weft::uct::verbs
