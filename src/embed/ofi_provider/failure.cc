// Turns failures into libfabric's codes, and says why in its log.
#include "failure.h"

#include <rdma/providers/fi_log.h>

#include <cstdio>

namespace weft::ofi {

void refuse(int code, const char* reason) { throw Failure(code, reason); }

int code_of(weft_status_t status) {
  switch (status) {
    case WEFT_ERR_INVALID:
    case WEFT_ERR_VERSION:
      return FI_EINVAL;
    case WEFT_ERR_TOO_LARGE:
      return FI_EMSGSIZE;
    case WEFT_ERR_NO_MEMORY:
      return FI_ENOMEM;
    case WEFT_ERR_UNSUPPORTED:
      return FI_EOPNOTSUPP;
    case WEFT_ERR_NO_DEVICE:
      return FI_ENODEV;
    case WEFT_ERR_UNREACHABLE:
      return FI_EHOSTUNREACH;
    case WEFT_ERR_ACCESS:
      return FI_EACCES;
    case WEFT_ERR_PEER_CLOSED:
      return FI_ESHUTDOWN;
    case WEFT_ERR_PEER_LOST:
      return FI_ECONNRESET;
    case WEFT_ERR_CANCELED:
      return FI_ECANCELED;
    case WEFT_ERR_TIMED_OUT:
      return FI_ETIMEDOUT;
    case WEFT_ERR_EXISTS:
      return FI_ENOKEY;
    case WEFT_ERR_TRUNCATED:
      return FI_ETRUNC;
    default:
      return FI_EIO;
  }
}

void log_warning(const char* text) { FI_WARN(&provider, FI_LOG_CORE, "%s\n", text); }
void log_info(const char* text) { FI_INFO(&provider, FI_LOG_CORE, "%s\n", text); }

void tell_user(const char* what, const char* reason) { std::fprintf(stderr, "weft: %s: %s\n", what, reason); }

void require_started(weft_status_t status) {
  if (status != WEFT_OK) tell_user("cannot start", weft_last_error());
  require_ok(status);
}

int caught() {
  try {
    throw;
  } catch (const Failure& failure) {
    log_warning(failure.what());
    return -failure.code;
  } catch (const std::exception& exception) {  // Only the containers throw anything else.
    log_warning(exception.what());
    return -FI_ENOMEM;
  }
}

}  // namespace weft::ofi
