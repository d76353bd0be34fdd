// The short files of /sys and /proc.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <span>
#include <string_view>

#include "ucs/sys/descriptor.h"

namespace weft::ucs {

// As much of the file as fits in `space`. Empty if it cannot be read.
inline std::string_view read_kernel_file(const char* path, std::span<char> space) {
  const Descriptor file(open(path, O_RDONLY | O_CLOEXEC));
  const ssize_t length = file ? read(file.get(), space.data(), space.size()) : 0;
  return {space.data(), length > 0 ? size_t(length) : 0};
}

}  // namespace weft::ucs
