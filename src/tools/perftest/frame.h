// The wire format of the control connection.
//
// A frame is the eight letters "weftperf", then a string whose contents are the fields, each a string itself.
// A string is a 32-bit little-endian length and that many bytes. Numbers travel as decimal text.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace perftest {

inline constexpr std::size_t kLongestFrame = 8192;

using Fields = std::vector<std::string>;

[[nodiscard]] std::string encode_frame(const Fields& fields);

// Gathers frames from a socket that anybody may have connected.
class FrameReader {
 public:
  // Takes what has arrived, without blocking and never past the frame's end. Empty until the frame is whole, which
  // then has at least one field. Throws PeerGone at the end of the stream, and Failure as soon as it sees junk.
  [[nodiscard]] std::optional<Fields> read(int socket);

 private:
  [[nodiscard]] std::size_t missing() const;

  std::string bytes_;
};

}  // namespace perftest
