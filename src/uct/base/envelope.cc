// Writes and checks the form that packed addresses and keys share.
#include "uct/base/envelope.h"

#include "ucs/sys/checksum.h"

namespace weft::uct {
namespace {

struct Header {
  uint8_t tag;
  uint8_t version;
  uint16_t length;
};

using Checksum = uint32_t;

static_assert(sizeof(Header) + sizeof(Checksum) == EnvelopeWriter::kOverhead);

}  // namespace

EnvelopeWriter::EnvelopeWriter(const EnvelopeKind& kind, MutableBytes buffer) : writer_(buffer) {
  writer_.write(Header{kind.tag, kind.version, 0});
}

bool EnvelopeWriter::has_room_for_part(size_t length) const {
  return length <= kLongestPart && writer_.room() >= kPartOverhead + length + sizeof(Checksum);
}

bool EnvelopeWriter::add_part(TransportCode code, Bytes part) {
  if (!has_room_for_part(part.size())) return false;
  writer_.write(code);
  writer_.write(uint8_t(part.size()));
  writer_.append(part);
  return true;
}

std::optional<size_t> EnvelopeWriter::finish() {
  if (!writer_.ok() || writer_.room() < sizeof(Checksum)) return std::nullopt;
  const auto length = uint16_t(writer_.written().size() + sizeof(Checksum));
  std::memcpy(&writer_.written()[offsetof(Header, length)], &length, sizeof length);
  writer_.write(ucs::checksum(writer_.written()));
  return length;
}

std::optional<Bytes> Parts::next(TransportCode code) {
  for (ByteReader reader(bytes_); !reader.rest().empty();) {
    const auto found = reader.read<TransportCode>();
    const Bytes part = reader.take(reader.read<uint8_t>());
    bytes_ = reader.rest();
    if (reader.ok() && found == code) return part;
  }
  return std::nullopt;
}

Result<Parts> open_envelope(const EnvelopeKind& kind, Bytes packed, MutableBytes fields) {
  ByteReader reader(packed);
  const auto header = reader.read<Header>();
  if (!reader.ok())
    return fail(Status::kInvalid, "the %s is truncated: it has only %zu bytes", kind.name, packed.size());
  if (header.tag != kind.tag) {
    return fail(Status::kInvalid, "this is not a Weft %s, or it is damaged: it starts with 0x%02x", kind.name,
                header.tag);
  }
  if (header.version != kind.version) {
    return fail(Status::kVersion,
                "the %s has format version %u, and this library reads version %u: it is damaged, or "
                "the two sides need the same release of Weft",
                kind.name, header.version, kind.version);
  }
  if (header.length > packed.size()) {
    return fail(Status::kInvalid, "the %s is truncated or damaged: it has %zu of its %u bytes", kind.name,
                packed.size(), header.length);
  }
  const size_t least = EnvelopeWriter::kOverhead + fields.size();
  const Bytes own_fields = reader.take(fields.size());
  const Bytes parts = reader.take(header.length - least);  // too short a length wraps round, and fails
  const auto expected = reader.read<Checksum>();
  if (!reader.ok() || expected != ucs::checksum(packed.first(header.length - sizeof(Checksum)))) {
    return fail(Status::kInvalid, "the %s is damaged: its checksum does not match", kind.name);
  }
  std::memcpy(fields.data(), own_fields.data(), fields.size());
  return Parts(parts);
}

}  // namespace weft::uct
