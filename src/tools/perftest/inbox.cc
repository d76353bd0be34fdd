// Counts and checks what arrives.
#include "inbox.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "pattern.h"

namespace perftest {
namespace {

template <void (Inbox::*Method)(const weft_message_t&)>
void handler(void* inbox, const weft_message_t* message) noexcept {
  (static_cast<Inbox*>(inbox)->*Method)(*message);
}

}  // namespace

void Inbox::listen_on(const weft::Worker& worker) {
  weft::check(weft_worker_set_handler(worker.get(), message_id(thread_), handler<&Inbox::take_message>, this));
  weft::check(weft_worker_set_handler(worker.get(), notice_id(thread_), handler<&Inbox::take_notice>, this));
}

void Inbox::reset(const Slots& slots) {
  slots_ = slots;
  count(0);
  arrived_bytes_ = 0;
  for (std::size_t slot = 0; slot < slots.count(); ++slot) {
    buffer_.write(slots.in(exposed_, slot), [&](std::span<std::byte> bytes) {
      if (spec_.kind.operation == Operation::kGet) {
        Pattern(thread_, slot).fill(bytes);
      } else if (spec_.kind.operation == Operation::kPut && spec_.verify) {
        Pattern(thread_, slot).spoil(bytes);
      } else {
        std::ranges::fill(bytes, std::byte{0});
      }
    });
  }
}

// Under --verify, each needs a slot of its own.
void Inbox::post_receives(const weft::Worker& worker, weft_endpoint_t* source) {
  const std::size_t count = std::min<std::size_t>(spec_.outstanding, spec_.verify ? slots_.count() : SIZE_MAX);
  receives_.restart(worker, {TagReceives::message(thread_).tag, UINT64_MAX, source, 0, 0}, count, slots_, exposed_);
}

void Inbox::take(std::span<const std::byte> message, std::uint64_t number) {
  if (spec_.verify) [[unlikely]]
    check_message(message, number);
  arrived_bytes_ += message.size();
  count(arrived() + 1);
}

// A handler gets host memory, so it is up to this to take the message to a GPU.
void Inbox::take_message(const weft_message_t& message) {
  std::span data(static_cast<const std::byte*>(message.data), message.length);
  if (is_on_gpu(spec_.exposed_type) && data.size() == slots_.size()) [[unlikely]] {
    buffer_.copy(slots_.in(exposed_, 0), data);
    data = first_slot();
  }
  take(data, arrived());
}

[[gnu::noinline]] void Inbox::check_message(std::span<const std::byte> message, std::uint64_t number) {
  if (message.size() != slots_.size()) {
    alarm_.raise(
        format("verification failed: a %zu-byte message arrived with %zu bytes", slots_.size(), message.size()));
  } else if (const auto wrong = Pattern(thread_, number).mismatch(buffer_.read(message), "message")) {
    alarm_.raise(*wrong);
  }
}

void Inbox::take_notice(const weft_message_t& message) {
  std::uint64_t landed = 0;
  if (message.length == sizeof landed) std::memcpy(&landed, message.data, sizeof landed);
  if (landed <= arrived() || landed - arrived() > slots_.count()) {
    alarm_.raise("a notice from the peer is damaged or out of order");
    return;
  }
  if (spec_.verify && spec_.kind.operation == Operation::kPut) {
    for (std::uint64_t put = arrived(); put < landed; ++put) {
      if (const auto wrong = Pattern(thread_, put).mismatch(buffer_.read(slots_.in(exposed_, put)), "put"))
        alarm_.raise(*wrong);
    }
  }
  count(landed);
}

void Inbox::check_word(std::uint64_t operations) {
  if (const auto wrong = word_mismatch(buffer_.read(first_slot()), thread_, operations)) alarm_.raise(*wrong);
}

void Inbox::confirm(std::uint64_t sent) {
  const Operation operation = spec_.kind.operation;
  if (is_atomic(operation)) check_word(sent);
  if (is_message(operation) && (arrived() != sent || arrived_bytes_ != sent * slots_.size())) {
    alarm_.raise(format("thread %u sent %" PRIu64 " messages of %zu bytes, but %" PRIu64 " arrived, with %" PRIu64
                        " bytes in all",
                        thread_, sent, slots_.size(), arrived(), arrived_bytes_));
  }
  if (operation == Operation::kPut && spec_.verify && arrived() != sent) {
    alarm_.raise(format("verification failed: only %" PRIu64 " of %" PRIu64 " puts were checked", arrived(), sent));
  }
}

}  // namespace perftest
