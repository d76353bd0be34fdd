// The defaults for what a transport need not supply.
#include "uct/base/transport.h"

#include <algorithm>

namespace weft::uct {

bool Link::send(FrameType type, Bytes frame, bool more) {
  std::byte* room = reserve(frame.size());
  if (room == nullptr) return false;
  ucs::copy_bytes(room, frame.data(), frame.size());
  commit(type, frame.size(), more);
  return true;
}

size_t Link::send_data(FrameType type, Bytes data) { return send(type, data, false) ? data.size() : 0; }

Status peer_process_ended() { return fail(Status::kPeerLost, "the peer's process has ended without closing"); }

Status peer_has_closed() { return fail(Status::kPeerClosed, "the peer has closed its worker or its endpoint"); }

Status check_wire_version(uint16_t version) {
  if (version == kWireVersion) return Status::kOk;
  return fail(
      Status::kVersion,
      "one side speaks version %u of the protocol, and the other version %u: both need the same release of Weft",
      version, kWireVersion);
}

Status malformed(FrameType type, Bytes frame) {
  return fail(Status::kProtocol, "a frame of type %u and %zu bytes makes no sense", unsigned(type), frame.size());
}

void write_refusal(ByteWriter& writer, Status status) {
  writer.write(int32_t(status));
  writer.append(ucs::bytes_at(last_error(), std::min(std::strlen(last_error()), writer.room())));
}

Status read_refusal(Bytes body) {
  ByteReader reader(body);
  const auto claimed = Status(reader.read<int32_t>());
  const std::string_view reason = ucs::text_of(reader.rest());
  std::array<char, kSmallestMaxFrame> text{};
  std::ranges::transform(reason.substr(0, text.size() - 1), text.begin(),
                         [](char c) { return c < ' ' || c > '~' ? '?' : c; });
  const bool is_error = claimed <= Status::kInvalid && claimed >= Status::kExists;
  return fail(is_error ? claimed : Status::kProtocol, "the peer refused: %s", text.data());
}

}  // namespace weft::uct
