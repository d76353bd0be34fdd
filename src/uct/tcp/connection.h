// The socket between two workers, and the channels that share it.
//   connection.cc          getting the socket, channels, and the end
//   connection_send.cc     gathering and writing frames
//   connection_receive.cc  reading and delivering them
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "uct/base/endpoint.h"
#include "uct/tcp/dialer.h"

namespace weft::uct::tcp {

class Connection;
class Engine;

struct InConnection;
struct Waiting;  // for room in the output: to send a frame, or to say that it has closed

class Channel final : public Link, public ListNode<InConnection>, public ListNode<Waiting> {
 public:
  Channel(Connection& connection, ChannelId id) : connection_(connection), id_(id) {}

  std::byte* reserve(size_t length) override;
  void commit(FrameType type, size_t length, bool more) override;
  bool send(FrameType type, Bytes frame, bool more) override;
  size_t send_data(FrameType type, Bytes data) override;
  void close() override;
  [[nodiscard]] bool is_full() const override { return List<Channel, Waiting>::is_linked(*this); }
  [[nodiscard]] std::string describe() const override;

 private:
  friend class Connection;

  Connection& connection_;
  ChannelId id_;  // zero until its first frame
};

class Connection : public ListNode<Connection> {
 public:
  // Frames are refused once this much waits, and written without more ado once a quarter of it does.
  static constexpr size_t kOutputLimit = 128 << 10;
  static constexpr size_t kOutputSize = kOutputLimit + kMaxDataFrame + 64;
  static constexpr size_t kInputSize = 64 << 10;

  Connection(Engine& engine, const Identity& peer, size_t device, uint64_t serial);
  ~Connection();

  // It dials when the first frame is sent.
  Status prepare_to_dial(const std::vector<Route>& routes, bool insists_on_device);

  // Takes a socket that the peer has dialled, unless it already has one, or insists on another device.
  bool offer(ucs::Descriptor& socket, size_t device);
  void welcome(ucs::Descriptor socket, size_t device);

  Channel& open_channel();

  // From progress; it may run handlers. Returns how many things happened.
  unsigned receive();
  void write();

  // Fails every channel; the cause is in last_error().
  void end(Status status);

  // On the background thread.
  void rescue_output();
  void tick();

  // For a worker that is being destroyed: false while the peer's kernel lacks something that was reported done.
  bool say_goodbye();

  [[nodiscard]] const Identity& peer() const { return peer_; }
  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] size_t device() const { return device_; }
  [[nodiscard]] uint64_t serial() const { return serial_; }
  [[nodiscard]] bool has_ended() const { return bool(end_) || write_error_ != 0; }
  [[nodiscard]] bool is_blocked() const { return blocked_; }

 private:
  friend class Channel;

  void on_dialled(ucs::Descriptor* socket, size_t device, Status status);
  void use_parked();
  void establish(ucs::Descriptor socket, size_t device);
  void close_channel(Channel& channel);
  Channel* find_channel(ChannelId id);
  Status accept_channel(ChannelId id);

  void reap();
  [[nodiscard]] std::string describe() const;

  [[nodiscard]] bool has_room(size_t length) const {
    return out_end_ + sizeof(FrameHeader) + padded(length) <= out_limit_;
  }
  [[nodiscard]] std::byte* room() const { return out_ + out_end_ + sizeof(FrameHeader); }
  bool make_room(Channel& channel, size_t length);
  Status number(Channel& channel);
  bool take_output_buffer();
  void append(ChannelId id, uint32_t type, size_t length);
  bool append_farewell(ChannelId id, uint32_t type);
  void after_append(bool more);
  void gather();
  size_t write_data(Channel& channel, FrameType type, Bytes data);
  size_t write_some(std::span<iovec> pieces);
  void after_write();

  [[gnu::always_inline]] inline size_t read_some(MutableBytes space);
  Status explain_hang_up() const;
  [[gnu::always_inline]] inline Status read_into_buffer(unsigned& count, size_t& total);
  Status deliver_input(unsigned& count);
  inline Status deliver(const FrameHeader& header, Bytes payload);

  // The output is [out_begin_, out_end_) of a pooled buffer, which it holds only while there is any.
  std::byte* out_ = nullptr;
  size_t out_end_ = 0;
  size_t out_limit_ = 0;  // zero without a buffer
  size_t out_begin_ = 0;
  bool gathering_ = false;
  bool blocked_ = false;  // the socket has refused some of the output
  int write_error_ = 0;
  uint64_t written_in_round_ = 0;
  Time written_at_{};
  size_t farewell_bytes_ = 0;  // at the end of the output so far, those that only say that something has closed
  bool said_goodbye_ = false;

  // Likewise the input. It lies so that frames start on multiples of 8.
  std::byte* in_ = nullptr;
  size_t in_begin_ = 0;
  size_t in_end_ = 0;
  FrameHeader data_frame_{};  // that is arriving in pieces, with the length that is still to come
  size_t padding_ = 0;        // still to come after it
  bool expects_data_ = false;
  bool read_was_full_ = false;
  int read_error_ = 0;

  Engine& engine_;
  Identity peer_;
  size_t device_;
  uint64_t serial_;
  bool insists_on_device_ = false;
  ucs::Descriptor socket_;
  std::unique_ptr<Dialer> dialer_;
  ucs::Descriptor parked_;  // dialled by the peer at the same time, and kept in case this side's attempt fails
  size_t parked_device_ = 0;
  ucs::Timer parking_limit_;
  ucs::Watch writable_;  // lets the background thread go on with a blocked output

  List<Channel, InConnection> channels_;
  List<Channel, Waiting> waiting_;
  std::unordered_map<ChannelId, Channel*> by_id_;
  Channel* last_found_ = nullptr;
  uint32_t opened_here_ = 0;
  uint32_t opened_there_ = 0;

  ucs::Failure end_;
  ucs::Callback writer_{Action::bind<&Connection::write>(this)};
  ucs::Callback reaper_{Action::bind<&Connection::reap>(this)};
};

}  // namespace weft::uct::tcp
