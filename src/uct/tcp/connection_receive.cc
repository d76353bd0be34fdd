// Reads frames and delivers them. Nothing that is read is trusted.
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "uct/tcp/connection.h"
#include "uct/tcp/engine.h"

namespace weft::uct::tcp {
namespace {

// Shorter data is cheaper to copy than to give a system call of its own.
constexpr size_t kShortestInPlace = 8 << 10;

// After long data, more is likely. Reading only this much finds its header, and leaves the rest to be read in place.
constexpr size_t kGlimpse = 128;

static_assert(Connection::kInputSize >= sizeof(FrameHeader) + padded(kMaxFrame) + 8);

}  // namespace

unsigned Connection::receive() {
  unsigned count = 0;
  read_was_full_ = true;
  for (size_t total = 0; socket_ && read_was_full_ && total < Endpoint::kBytesPerTurn / 4;) {
    Channel* channel = data_frame_.length != 0 ? find_channel(data_frame_.channel ^ 1) : nullptr;
    if (channel != nullptr && channel->endpoint_->takes_data_in_place() && data_frame_.length >= kShortestInPlace) {
      const auto read = ucs::Method<size_t(MutableBytes)>::bind<&Connection::read_some>(this);
      const size_t length = channel->endpoint_->receive_in_place(FrameType(data_frame_.type), data_frame_.length, read);
      data_frame_.length -= length;
      total += length;
      count += length != 0 ? 1 : 0;
      expects_data_ = true;
    } else if (const Status status = read_into_buffer(count, total); failed(status)) {
      if (status != Status::kPeerClosed) engine_.worker().log().info("dropped a tcp connection: %s", last_error());
      end(status);
    }
    if (read_error_ != 0) end(explain_hang_up());
  }
  return count + (end_ ? 1 : 0);
}

// It only notes an error, as the endpoint may be in the middle of receiving.
size_t Connection::read_some(MutableBytes space) {
  const ssize_t length =
      syscall(SYS_recvfrom, fd(), space.data(), space.size(), 0, nullptr, nullptr);  // as in write_some
  read_was_full_ = length == ssize_t(space.size());
  if (length > 0) return length;
  if (length == 0) read_error_ = write_error_ != 0 ? write_error_ : ECONNRESET;  // a write may have taken the cause
  if (length < 0 && errno != EAGAIN) read_error_ = errno;
  return 0;
}

Status Connection::explain_hang_up() const {
  if (read_error_ == ECONNRESET || read_error_ == EPIPE) return peer_process_ended();
  errno = read_error_;
  static_cast<void>(ucs::fail_errno("the connection to the peer broke"));
  return read_error_ == EFAULT ? Status::kAccess : Status::kPeerLost;
}

Status Connection::read_into_buffer(unsigned& count, size_t& total) {
  if (in_ == nullptr) {
    in_ = static_cast<std::byte*>(WEFT_TRY(engine_.input_buffers().get()));
    in_begin_ = in_end_ = -(data_frame_.length + padding_) % 8;
  }
  const size_t wanted = expects_data_ ? kGlimpse + data_frame_.length : kInputSize;
  const size_t length = read_some({in_ + in_end_, std::min(wanted, kInputSize - in_end_)});
  in_end_ += length;
  total += length;
  if (length != 0) {
    expects_data_ = false;
    WEFT_TRY(deliver_input(count));
  }
  if (in_begin_ == in_end_) {
    engine_.input_buffers().put(std::exchange(in_, nullptr));
  } else if (in_begin_ != 0) {  // the start of a frame
    std::memmove(in_, in_ + in_begin_, in_end_ - in_begin_);
    in_end_ -= std::exchange(in_begin_, 0);
  }
  return Status::kOk;
}

Status Connection::deliver_input(unsigned& count) {
  while (!end_) {
    const Bytes input(in_ + in_begin_, in_ + in_end_);
    if (data_frame_.length != 0 || padding_ != 0) [[unlikely]] {
      if (input.empty()) break;
      const Bytes data = input.first(std::min<size_t>(input.size(), data_frame_.length));
      const size_t padding = std::min(input.size() - data.size(), padding_);
      data_frame_.length -= data.size();
      padding_ -= padding;
      in_begin_ += data.size() + padding;
      if (!data.empty()) WEFT_TRY(deliver(data_frame_, data));
      ++count;
      continue;
    }

    if (input.size() < sizeof(FrameHeader)) break;
    FrameHeader header{};
    std::memcpy(&header, input.data(), sizeof header);
    if (header.length > (is_data(FrameType(header.type)) ? kMaxDataFrame : kMaxFrame)) [[unlikely]] {
      return fail(Status::kProtocol, "the peer sent a frame of %u bytes, which is past the limit", header.length);
    }
    if (is_data(FrameType(header.type))) [[unlikely]] {
      data_frame_ = header;
      padding_ = padded(header.length) - header.length;
      in_begin_ += sizeof header;
      continue;
    }
    if (input.size() < sizeof header + padded(header.length)) break;
    in_begin_ += sizeof header + padded(header.length);
    WEFT_TRY(deliver(header, input.subspan(sizeof header, header.length)));
    ++count;
  }
  return Status::kOk;
}

[[gnu::always_inline]] inline Status Connection::deliver(const FrameHeader& header, Bytes payload) {
  const ChannelId id = header.channel ^ 1;
  if (header.type <= uint32_t(FrameType::kLast) || header.type == kCloseChannel) [[likely]] {
    Channel* channel = find_channel(id);
    if (channel != nullptr && header.type != kCloseChannel) [[likely]] {
      channel->endpoint_->receive(FrameType(header.type), payload);
    } else if (channel != nullptr) {
      channel->endpoint_->on_failure(peer_has_closed());
    } else if (id < 2 || id / 2 > (id % 2 == 0 ? opened_there_ : opened_here_)) {
      return fail(Status::kProtocol, "the peer sent a frame on channel %u, which was never opened", id / 2);
    }
    return Status::kOk;
  }
  if (header.type == kOpenChannel) return accept_channel(id);
  if (header.type == kGoodbye) return fail(Status::kPeerClosed, "the peer has closed its worker");
  return fail(Status::kProtocol, "the peer sent a frame of unknown type %u", header.type);
}

}  // namespace weft::uct::tcp
