// Encodes frames, and decodes them with every length checked.
#include "frame.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <string_view>
#include <utility>

#include "errors.h"

namespace perftest {
namespace {

constexpr std::string_view kMagic = "weftperf";
constexpr std::size_t kLengthSize = 4;
constexpr std::size_t kHeaderSize = kMagic.size() + kLengthSize;

void append_string(std::string& bytes, const std::string& contents) {
  for (std::size_t index = 0; index < kLengthSize; ++index) bytes += static_cast<char>(contents.size() >> (8 * index));
  bytes += contents;
}

std::size_t decode_length(std::string_view bytes) {
  std::size_t length = 0;
  for (std::size_t index = kLengthSize; index-- > 0;) length = length << 8 | static_cast<unsigned char>(bytes[index]);
  return length;
}

Fields decode_fields(std::string_view body) {
  Fields fields;
  do {
    if (body.size() < kLengthSize || decode_length(body) > body.size() - kLengthSize) {
      throw Failure("it sent a damaged frame");
    }
    const std::string& field = fields.emplace_back(body.substr(kLengthSize, decode_length(body)));
    body.remove_prefix(kLengthSize + field.size());
  } while (!body.empty());
  return fields;
}

}  // namespace

std::string encode_frame(const Fields& fields) {
  std::string body;
  for (const std::string& field : fields) append_string(body, field);
  if (body.size() > kLongestFrame) {
    throw Failure(format("cannot send a frame of %zu bytes: the limit is %zu", body.size(), kLongestFrame));
  }
  std::string frame(kMagic);
  append_string(frame, body);
  return frame;
}

std::size_t FrameReader::missing() const {
  const std::string_view bytes = bytes_;
  if (!kMagic.starts_with(bytes.substr(0, kMagic.size()))) throw Failure("it does not speak weft_perftest's protocol");
  if (bytes.size() < kHeaderSize) return kHeaderSize - bytes.size();
  const std::size_t length = decode_length(bytes.substr(kMagic.size()));
  if (length > kLongestFrame) {
    throw Failure(format("it announced a frame of %zu bytes, and the limit is %zu", length, kLongestFrame));
  }
  return kHeaderSize + length - bytes.size();
}

std::optional<Fields> FrameReader::read(int socket) {
  std::array<char, kLongestFrame> buffer{};
  while (const std::size_t wanted = missing()) {
    const ssize_t count = recv(socket, buffer.data(), wanted, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return std::nullopt;
    if (count < 0) throw PeerGone(error_text(errno));
    if (count == 0) throw PeerGone("it closed the connection");
    bytes_.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return decode_fields(std::exchange(bytes_, {}).substr(kHeaderSize));
}

}  // namespace perftest
