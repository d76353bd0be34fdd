// Packs and unpacks a worker's address.
#include "uct/base/address.h"

#include <algorithm>

namespace weft::uct {
namespace {

constexpr EnvelopeKind kAddress{.tag = 0xa7, .version = 1, .name = "address"};

}  // namespace

Result<Address> Address::unpack(Bytes packed) {
  Identity identity{};
  const Parts paths = WEFT_TRY(open_envelope(kAddress, packed, std::as_writable_bytes(std::span(&identity, 1))));
  return Address{identity, paths};
}

Result<size_t> pack_address(const Identity& identity, const PathList& paths, MutableBytes buffer) {
  EnvelopeWriter writer(kAddress, buffer.first(std::min<size_t>(buffer.size(), WEFT_ADDRESS_MAX)));
  writer.write(identity);
  bool has_path = paths.empty();
  for (const Path& path : paths) has_path = writer.add_part(path.code, path.bytes) || has_path;
  if (const std::optional<size_t> length = writer.finish(); length && has_path) return *length;
  return fail(Status::kTooLarge, "the address does not fit in %zu bytes; %d are always enough", buffer.size(),
              WEFT_ADDRESS_COMPACT);
}

}  // namespace weft::uct
