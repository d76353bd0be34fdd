// Turns failures into libfabric's codes, and says why in its log.
#pragma once

#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>
#include <weft/weft.h>

#include <stdexcept>
#include <string>

namespace weft::ofi {

extern fi_provider provider;

// Ends a call that cannot be served. Back-pressure and the failures of accepted operations are never thrown.
struct Failure : std::runtime_error {
  Failure(int positive_code, const std::string& reason) : std::runtime_error(reason), code(positive_code) {}
  int code;
};

[[noreturn, gnu::cold]] void refuse(int code, const char* reason);

inline void require(bool condition, int code, const char* reason) {
  if (!condition) [[unlikely]]
    refuse(code, reason);
}

// The positive code that is nearest to an error of Weft's.
int code_of(weft_status_t status);

inline void require_ok(weft_status_t status) {
  if (status != WEFT_OK) refuse(code_of(status), weft_last_error());
}

void log_warning(const char* text);
void log_info(const char* text);

// For what ends a job. An MPI shows only the code, and libfabric's log is off by default, so this is standard error.
void tell_user(const char* what, const char* reason);

// As require_ok, for making a context or a worker.
void require_started(weft_status_t status);

// From a catch block: logs the exception and gives its negative code.
int caught();

// No exception may reach libfabric or Weft.
template <class Body>
[[gnu::always_inline]] inline auto guarded(Body body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    return static_cast<decltype(body())>(caught());
  }
}

}  // namespace weft::ofi
