// What a fuzz target is, and what all of them use.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "uct/base/context.h"

namespace weft::fuzz {

using ucs::ByteReader;
using ucs::Bytes;
using ucs::Status;

// Bytes that are being put together.
class Blob : public std::vector<std::byte> {
 public:
  template <class... Parts>
  static Blob of(const Parts&... parts) {
    Blob blob;
    (blob.add(parts), ...);
    return blob;
  }

  // A string, a range of bytes, or else the bytes of the value.
  template <class Part>
  void add(const Part& part) {
    Bytes bytes = ucs::bytes_at(&part, sizeof part);
    if constexpr (std::is_convertible_v<Part, std::string_view>) {
      bytes = std::as_bytes(std::span(std::string_view(part)));
    } else if constexpr (std::is_convertible_v<const Part&, Bytes>) {
      bytes = part;
    }
    insert(end(), bytes.begin(), bytes.end());
  }
};

inline std::vector<std::byte> zeros(size_t length) { return std::vector<std::byte>(length); }

struct Target {
  const char* name;
  void (*run)(Bytes input);
  std::vector<Blob> (*seeds)();  // well-formed inputs
};

extern const Target kSettings, kBatch, kAddresses, kKeys, kOperations, kTags, kTcp, kUd;

// A broken promise is a finding, as a crash is.
void require(bool holds, const char* promise);

// It waits for no peer when it closes, and reads no file of settings.
std::unique_ptr<uct::Context> make_context(const uct::Catalog& catalog, std::vector<const char*> settings);

// The value of each byte of a new worker's id and token, and of a link's generation. So a seed can name them, and a
// finding repeats.
inline std::atomic<uint8_t> random_byte = 1;

template <class T>
T filled_with(uint8_t byte) {
  T value;
  std::memset(&value, byte, sizeof value);
  return value;
}

}  // namespace weft::fuzz
