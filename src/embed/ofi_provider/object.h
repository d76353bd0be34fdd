// What all of the provider's libfabric objects share: closing, counting their users, and the way errors get out.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <atomic>
#include <memory>
#include <utility>

#include "failure.h"

namespace weft::ofi {

// Fills any slot of a function table.
struct Unsupported {
  template <class Result, class... Arguments>
  using Function = Result (*)(Arguments...);

  template <class Result, class... Arguments>
  constexpr operator Function<Result, Arguments...>() const {
    return [](Arguments...) -> Result { return -FI_ENOSYS; };
  }
};
inline constexpr Unsupported kUnsupported;

// Keeps an object from being closed.
struct EndUse {
  void operator()(auto* object) const { --object->users; }
};
template <class Object>
using Use = std::unique_ptr<Object, EndUse>;

template <class Object>
Use<Object> use(Object& object) {
  ++object.users;
  return Use<Object>(&object);
}

// `Handle` is the struct that the application sees, such as fid_cq. `Self` may hide bind and control with its own.
template <class Self, class Handle>
class Object : public Handle {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  static Self& of(Handle* handle) { return *static_cast<Self*>(handle); }
  static Self& of(fid_t handle) { return of(reinterpret_cast<Handle*>(handle)); }

  // Null for an object of another class, or of another provider.
  static Self* try_of(fid_t handle) { return handle != nullptr && handle->ops == &base_table ? &of(handle) : nullptr; }

  template <class... Arguments>
  static int open(Handle** opened, Arguments&&... arguments) {
    return guarded([&] {
      *opened = new Self(arguments...);
      return 0;
    });
  }

  int bind(fid_t /*other*/, uint64_t /*flags*/) { return -FI_ENOSYS; }
  int control(int /*command*/, void* /*argument*/) { return -FI_ENOSYS; }

  std::atomic<unsigned> users = 0;

 protected:
  Object(size_t object_class, void* context) : Handle{} { this->fid = {object_class, context, &base_table}; }
  ~Object() = default;

 private:
  static int close(fid_t handle) {
    if (of(handle).users != 0) return -FI_EBUSY;
    delete &of(handle);
    return 0;
  }
  static int bind_to(fid_t handle, fid_t other, uint64_t flags) {
    return guarded([&] { return of(handle).bind(other, flags); });
  }
  static int command(fid_t handle, int code, void* argument) {
    return guarded([&] { return of(handle).control(code, argument); });
  }

  static inline fi_ops base_table = {sizeof(fi_ops), close, bind_to, command, kUnsupported, kUnsupported, kUnsupported};
};

}  // namespace weft::ofi
