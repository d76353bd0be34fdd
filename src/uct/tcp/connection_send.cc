// Gathers frames and writes them.
//
// A system call costs as much as hundreds of small frames. So the first frame after a progress call, or after a pause,
// is written at once, and those that follow it closely are gathered. They go out when there are enough, at the end of
// the next progress call, or else from the background thread.
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "uct/tcp/connection.h"
#include "uct/tcp/engine.h"

namespace weft::uct::tcp {
namespace {

// A frame that comes later than this after the last write is no part of a burst.
constexpr Duration kBurstGap = std::chrono::microseconds(10);

// Shorter data is cheaper to copy than to give a system call of its own.
constexpr size_t kShortestDirect = 8 << 10;

}  // namespace

std::byte* Channel::reserve(size_t length) {
  if ((id_ == 0 || !connection_.has_room(length)) && !connection_.make_room(*this, length)) [[unlikely]]
    return nullptr;
  return connection_.room();
}

void Channel::commit(FrameType type, size_t length, bool more) {
  connection_.append(id_, uint32_t(type), length);
  connection_.after_append(more);
}

bool Channel::send(FrameType type, Bytes frame, bool more) {
  std::byte* room = reserve(frame.size());
  if (room == nullptr) [[unlikely]]
    return false;
  ucs::copy_bytes(room, frame.data(), frame.size());
  commit(type, frame.size(), more);
  return true;
}

size_t Channel::send_data(FrameType type, Bytes data) {
  if (data.size() >= kShortestDirect) return connection_.write_data(*this, type, data);
  return send(type, data, false) ? data.size() : 0;
}

bool Connection::make_room(Channel& channel, size_t length) {
  if (!has_room(length + sizeof(FrameHeader)) && !blocked_) write();
  Status status = end_.raise();
  if (!end_ && write_error_ == 0 && take_output_buffer() && has_room(length + sizeof(FrameHeader))) {
    status = channel.id_ != 0 ? Status::kOk : ucs::without_exceptions([&] { return number(channel); });
    if (status == Status::kOk) return true;
  } else if (!has_ended() && out_ == nullptr) {
    status = Status::kNoMemory;
  }
  if (failed(status)) channel.endpoint_->on_failure(status);
  if (!channel.is_full()) waiting_.push_back(channel);
  return false;
}

// On its first use, so that the peer sees the numbers in order.
Status Connection::number(Channel& channel) {
  if (by_id_.size() >= kMaxChannels || opened_here_ == UINT32_MAX / 2) {
    return fail(Status::kTooLarge, "two workers may have at most %zu endpoints between them", kMaxChannels);
  }
  const ChannelId id = 2 * (opened_here_ + 1) + 1;
  by_id_[id] = &channel;
  channel.id_ = id;
  ++opened_here_;
  append(id, kOpenChannel, 0);
  if (!socket_ && !dialer_->has_started()) dialer_->start();
  return end_.raise();
}

bool Connection::take_output_buffer() {
  if (out_ != nullptr) return true;
  Result<void*> buffer = engine_.output_buffers().get();
  if (!buffer.ok()) return false;
  out_ = static_cast<std::byte*>(*buffer);
  out_limit_ = kOutputLimit;
  return true;
}

void Connection::append(ChannelId id, uint32_t type, size_t length) {
  std::byte* const start = out_ + out_end_;
  const uint64_t header = std::bit_cast<uint64_t>(FrameHeader{uint32_t(length), type, id});
  std::memcpy(start, &header, sizeof header);
  if (length % 8 != 0) std::memset(start + sizeof header + length, 0, 8);  // the buffer has held other peers' data
  out_end_ += sizeof header + padded(length);
  farewell_bytes_ = 0;
}

bool Connection::append_farewell(ChannelId id, uint32_t type) {
  if (!take_output_buffer() || !has_room(0)) return false;
  const size_t before = farewell_bytes_;
  append(id, type, 0);
  farewell_bytes_ = before + sizeof(FrameHeader);
  return true;
}

void Connection::after_append(bool more) {
  if (out_end_ >= kOutputLimit / 4 && !blocked_) [[unlikely]]
    return write();
  if (gathering_) [[likely]]
    return;
  const bool in_burst = written_in_round_ == engine_.round() && ucs::now() - written_at_ < kBurstGap;
  if (more || in_burst) return gather();
  write();
}

void Connection::gather() {
  gathering_ = true;
  engine_.worker().before_leaving(writer_);
  engine_.arrange_rescue();
}

void Connection::write() {
  writer_.cancel();
  if (!socket_ || write_error_ != 0) return;  // establish writes it all
  if (out_begin_ != out_end_) {
    iovec all{out_ + out_begin_, out_end_ - out_begin_};
    out_begin_ += write_some({&all, 1});
  }
  after_write();
}

// The data goes from the caller's buffer. Only what the socket refuses of a frame that it has begun is copied, so the
// buffer is free at once, and no close has to wait for it.
size_t Connection::write_data(Channel& channel, FrameType type, Bytes data) {
  if (channel.reserve(0) == nullptr) return 0;
  if (!socket_ || blocked_) {
    if (!channel.is_full()) waiting_.push_back(channel);
    return 0;
  }
  const auto header = std::bit_cast<uint64_t>(FrameHeader{uint32_t(data.size()), uint32_t(type), channel.id_});
  std::memcpy(out_ + out_end_, &header, sizeof header);
  out_end_ += sizeof header;
  farewell_bytes_ = 0;

  uint64_t zeros = 0;
  const size_t gathered = out_end_ - out_begin_;
  std::array<iovec, 3> pieces{{{out_ + out_begin_, gathered},
                               {const_cast<std::byte*>(data.data()), data.size()},
                               {&zeros, padded(data.size()) - data.size()}}};
  const size_t written = write_some(pieces);

  // The output goes on as if the whole frame had been copied to it.
  const size_t data_written = std::min(written - std::min(written, gathered), data.size());
  std::memcpy(out_ + out_end_ + data_written, data.data() + data_written, data.size() - data_written);
  std::memcpy(out_ + out_end_ + data.size(), &zeros, sizeof zeros);
  out_end_ += padded(data.size());
  out_begin_ += written;
  after_write();
  return data.size();
}

// Not through libc's wrappers, which are cancellation points: that costs time, and a cancelled thread would keep the
// lock.
size_t Connection::write_some(std::span<iovec> pieces) {
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  const ssize_t written =
      pieces.size() == 1 ? syscall(SYS_sendto, fd(), pieces[0].iov_base, pieces[0].iov_len, MSG_NOSIGNAL, nullptr, 0)
                         : syscall(SYS_sendmsg, fd(), &message, MSG_NOSIGNAL);
  if (written >= 0) return written;
  if (errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM) return 0;
  // The end is left to receive(), as what the peer sent before it went comes first.
  write_error_ = errno;
  shutdown(socket_.get(), SHUT_RDWR);
  return 0;
}

void Connection::after_write() {
  engine_.note_write();
  written_in_round_ = engine_.round();
  written_at_ = ucs::now();
  const bool blocked = out_begin_ != out_end_ && write_error_ == 0;
  if (blocked != std::exchange(blocked_, blocked)) engine_.watch_for_room(*this, blocked);
  gathering_ = blocked;
  if (blocked) {
    if (!writable_.active()) engine_.arrange_rescue();
    return;
  }
  writable_.stop();
  if (out_ != nullptr) engine_.output_buffers().put(std::exchange(out_, nullptr));
  out_begin_ = out_end_ = out_limit_ = 0;
  if (waiting_.empty() || write_error_ != 0) return;

  List<Channel, Waiting> round;
  round.take_all(waiting_);
  while (Channel* channel = round.pop_front()) {
    if (channel->endpoint_ != nullptr) {
      channel->endpoint_->on_writable();
    } else {
      close_channel(*channel);
    }
  }
}

void Connection::rescue_output() {
  if (out_end_ == 0 || !socket_) return;
  write();
  if (blocked_ && !writable_.active() && failed(writable_.start(socket_.get(), EPOLLOUT))) engine_.arrange_rescue();
}

}  // namespace weft::uct::tcp
