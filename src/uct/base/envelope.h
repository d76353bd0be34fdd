// The form that packed addresses and keys share:
//
//   kind (1 byte)  version (1)  total length (2)  the kind's own fields  parts...  checksum (4)
//
// A part is a transport's code (1), a length (1) and that many bytes. Parts of unknown transports are passed over, so
// adding a transport needs no new version.
#pragma once

#include <optional>

#include "uct/base/common.h"

namespace weft::uct {

struct EnvelopeKind {
  uint8_t tag;
  uint8_t version;
  const char* name;
};

class EnvelopeWriter {
 public:
  static constexpr size_t kOverhead = 8;
  static constexpr size_t kPartOverhead = 2;
  static constexpr size_t kLongestPart = UINT8_MAX;

  EnvelopeWriter(const EnvelopeKind& kind, MutableBytes buffer);

  template <ucs::Plain Fields>
  void write(const Fields& fields) {
    writer_.write(fields);
  }

  [[nodiscard]] bool has_room_for_part(size_t length) const;

  // False, with nothing written, if it has no room.
  bool add_part(TransportCode code, Bytes part);

  // The total length; nothing if even the fields did not fit.
  std::optional<size_t> finish();

 private:
  ByteWriter writer_;
};

// The parts of an envelope that has been checked.
class Parts {
 public:
  Parts() = default;
  explicit Parts(Bytes bytes) : bytes_(bytes) {}

  // Removes and returns the next part of a transport.
  std::optional<Bytes> next(TransportCode code);

  [[nodiscard]] std::optional<Bytes> first(TransportCode code) const { return Parts(*this).next(code); }
  [[nodiscard]] Bytes bytes() const { return bytes_; }

 private:
  Bytes bytes_;
};

// Checks the envelope at the front of `packed`, copies out its fields and returns its parts.
Result<Parts> open_envelope(const EnvelopeKind& kind, Bytes packed, MutableBytes fields);

}  // namespace weft::uct
