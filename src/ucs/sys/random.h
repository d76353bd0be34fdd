// Unguessable values, for ids, tokens and keys.
#pragma once

#include <sys/random.h>

#include <cerrno>

#include "ucs/sys/status.h"

namespace weft::ucs {

template <class T>
Result<T> random_value() {
  static_assert(sizeof(T) <= 256, "the kernel never cuts such a request short");
  T value{};
  while (getrandom(&value, sizeof value, 0) < 0) {
    if (errno != EINTR) return fail_errno("cannot get random bytes");
  }
  return value;
}

}  // namespace weft::ucs
