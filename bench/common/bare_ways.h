// The ways of sweep.h with no library, which show the machine's limits.
#pragma once

#include <sys/socket.h>

#include <atomic>

#include "sweep.h"

namespace bench {

// Messages that are written in shared memory and read there, so never copied. Make it before the fork.
class SharedSlots {
 public:
  void take_side(int side) {
    out_ = &lanes_[side];
    in_ = &lanes_[1 - side];
  }

  void send(std::size_t size, Word stamp) {
    post(size, [&](Data data) { write_bytes(data, stamp); });
  }
  void receive(std::size_t size, Word stamp) {
    take(size, [&](Data data) { check_bytes(data, stamp); });
  }
  void exchange(std::size_t size, Word stamp) {
    send(size, stamp);
    receive(size, stamp);
  }

  // A message's place depends on its size, so each batch starts with empty lanes.
  void tell(Word word) {
    while (load(out_->consumed()) != out_->count) {
    }
    post(sizeof word, [&](Data data) { *data.words = word; });
    while (load(out_->consumed()) != out_->count) {
    }
  }
  Word hear() {
    store(in_->consumed(), in_->count);
    Word word = 0;
    take(sizeof word, [&](Data data) { word = *data.words; });
    store(in_->consumed(), in_->count);
    return word;
  }

 private:
  static constexpr std::size_t kLineWords = 8;
  static constexpr Word kMark = Word{1} << 63;  // which no pattern has

  // A slot has a message's number, and then its bytes.
  struct Lane {
    static std::size_t stride(std::size_t size) {
      return (size / sizeof(Word) + 1 + kLineWords) / kLineWords * kLineWords;
    }
    static Word slots(std::size_t size) { return size <= 1024 ? 64 : (size <= 16 << 10 ? 8 : 2); }

    [[nodiscard]] Word& consumed() const { return memory.words()[0]; }
    [[nodiscard]] Word* slot(std::size_t size) const {
      return &memory.words()[2 * kLineWords + (count & (slots(size) - 1)) * stride(size)];
    }

    Buffer memory{2 * kLongestSwept + 4096, MAP_SHARED};
    Word count = 0;
    Word seen = 0;  // of consumed, by the writer
  };

  static Word load(Word& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }
  static void store(Word& word, Word value) { std::atomic_ref(word).store(value, std::memory_order_release); }

  template <class Write>
  void post(std::size_t size, Write write) {
    while (out_->count - out_->seen >= Lane::slots(size)) out_->seen = load(out_->consumed());
    Word* slot = out_->slot(size);
    write(Data(slot + 1, size));
    store(*slot, kMark | ++out_->count);
  }

  template <class Read>
  void take(std::size_t size, Read read) {
    Word* slot = in_->slot(size);
    for (const Word expected = kMark | ++in_->count; load(*slot) != expected;) {
    }
    read(Data(slot + 1, size));
    if ((in_->count & (Lane::slots(size) / 2 - 1)) == 0) store(in_->consumed(), in_->count);
  }

  Lane lanes_[2];
  Lane* out_ = nullptr;
  Lane* in_ = nullptr;
};

// A polled socket, with a system call for each message.
struct SocketCalls {
  void send(Data data) const { exchange(data, {nullptr, 0}); }
  void receive(Data data) const { exchange({nullptr, 0}, data); }
  void exchange(Data out, Data in) const {
    const auto moved = [](ssize_t result) {
      check_system(result > 0 || (result < 0 && errno == EAGAIN), "use the socket");
      return static_cast<std::size_t>(std::max<ssize_t>(result, 0));
    };
    for (std::size_t sent = 0, received = 0; sent != out.size || received != in.size;) {
      if (sent != out.size) sent += moved(::send(socket, out.bytes() + sent, out.size - sent, MSG_DONTWAIT));
      if (received != in.size) received += moved(recv(socket, in.bytes() + received, in.size - received, MSG_DONTWAIT));
    }
  }

  int socket;
};

}  // namespace bench
