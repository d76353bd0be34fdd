// A worker's address: who it is, and the paths by which it can be reached.
#pragma once

#include <vector>

#include "uct/base/envelope.h"

namespace weft::uct {

struct Identity {
  // Takes the same time wherever the two differ.
  [[nodiscard]] bool is_shown_by(const Identity& other) const {
    return ((id ^ other.id) | (token[0] ^ other.token[0]) | (token[1] ^ other.token[1])) == 0;
  }

  WorkerId id;
  Token token;
};

struct Path {
  TransportCode code;
  std::vector<std::byte> bytes;
};

using PathList = std::vector<Path>;

struct Address : Identity {
  // The paths point into `packed`.
  static Result<Address> unpack(Bytes packed);

  Parts paths;
};

// Takes the paths in order, and leaves out each one that does not fit. Returns the length.
Result<size_t> pack_address(const Identity& identity, const PathList& paths, MutableBytes buffer);

}  // namespace weft::uct
