// The harness's adapter to Weft. Each try_ call returns false on back-pressure.
#pragma once

#include <dlfcn.h>
#include <weft/weft.hpp>

#include <algorithm>

#include "../common/pair.h"
#include "../common/payload.h"

namespace bench {

class WeftLink {
 public:
  // Opens whatever the settings allow, as a program would.
  explicit WeftLink(const Options& options)
      : options_(options), worker_(context_, options.multi ? WEFT_THREAD_MULTI : WEFT_THREAD_SINGLE) {
    const auto is_beside = [&](const weft_device_attr_t& device) {
      return device.unusable == nullptr && options.beside == device.transport;
    };
    if (!options.beside.empty() && std::ranges::none_of(context_.devices(), is_beside))
      fail(options.beside + " is not open");
  }

  ~WeftLink() {
    if (options_.beside == "cuda_copy" && has_cuda_started()) fail("a program with only host memory has started CUDA");
  }

  // `handler(words)` must outlive the link.
  template <class Handler>
  void set_handler(unsigned id, Handler& handler) {
    const auto call = [](void* arg, const weft_message_t* message) {
      (*static_cast<Handler*>(arg))({static_cast<const Word*>(message->data), message->length / sizeof(Word)});
    };
    weft::check(weft_worker_set_handler(worker_.get(), id, call, &handler));
  }

  // Weft chooses the path, and the test fails if that is not the one that it is meant to measure.
  void connect(const Peer& peer) {
    peer.send(worker_.address());
    endpoint_ = weft::Endpoint(worker_, peer.receive());
    const weft_endpoint_attr_t attr = endpoint_.query();
    if (options_.transport != weft::Interface(attr.iface).query().transport) {
      fail("transport=" + options_.transport + " was asked for, but the path is: " + attr.path);
    }
  }

  void progress() const { worker_.progress(); }

  // Messages always go as short, which takes as much as bcopy does.
  [[nodiscard]] std::size_t max_message() const { return endpoint_.query().max_short; }
  [[nodiscard]] bool try_send_word(unsigned id, Word word) const { return try_send(id, {&word, 1}); }
  [[nodiscard]] bool try_send(unsigned id, std::span<const Word> words) const {
    return accepted(endpoint_.am_short(id, words.data(), words.size_bytes()));
  }

  // A link has one buffer for puts and gets: the library's own, or the caller's.
  Words allocate(std::size_t size) {
    memory_ = weft::Memory::allocate(context_, size);
    return {static_cast<Word*>(memory_.data()), size / sizeof(Word)};
  }
  Words adopt(Words words) {
    memory_ = weft::Memory(context_, words.data(), words.size_bytes());
    return words;
  }

  // The target offers its buffer, and the initiator accepts it.
  void offer_memory(const Peer& peer) const {
    peer.send(memory_.pack_key());
    peer.send_value(memory_.data());
  }
  void accept_memory(const Peer& peer) {
    rkey_ = weft::RemoteKey(endpoint_, peer.receive());
    remote_ = peer.receive_value<std::uintptr_t>();
  }

  // These are over by the next flush. An `offset` counts bytes.
  [[nodiscard]] bool try_put(Data data, std::size_t offset) const {
    if (options_.layout == Layout::kShort) return accepted(rkey_.put_short(data.words, data.size, remote_ + offset));
    const weft_iov_t iov{data.words, data.size, memory_.get()};
    return accepted(rkey_.put_zcopy(&iov, 1, remote_ + offset, nullptr));
  }
  [[nodiscard]] bool try_get(Data data) const {
    const weft_iov_t iov{data.words, data.size, memory_.get()};
    return accepted(rkey_.get_zcopy(&iov, 1, remote_, nullptr));
  }
  void move_and_wait(Data data, bool by_get) const {
    const weft_iov_t iov{data.words, data.size, memory_.get()};
    weft::Completion moved;
    const auto start = [&] {
      return by_get ? rkey_.get_zcopy(&iov, 1, remote_, &moved)
                    : rkey_.put_zcopy(&iov, 1, remote_, &moved, WEFT_REMOTE_COMPLETE);
    };
    while (!accepted(moved.track(start()))) progress();
    while (!moved.done()) progress();
    moved.check();
  }
  // Calls the completion even when the word is there at once.
  [[nodiscard]] bool try_get_word(Word* word, std::size_t offset, weft_completion_t* completion) const {
    const weft_status_t status = rkey_.get_short(word, sizeof *word, remote_ + offset, completion);
    if (status == WEFT_OK) completion->callback(completion, WEFT_OK);
    return accepted(status);
  }

  void flush() const {
    weft::Completion flushed;
    weft::check(flushed.track(endpoint_.flush(&flushed)));
    while (!flushed.done()) progress();
    flushed.check();
  }

  [[nodiscard]] const weft::Worker& worker() const { return worker_; }
  [[nodiscard]] const weft::Endpoint& endpoint() const { return endpoint_; }

 private:
  // No context can exist before cuInit, until which every call gives this error.
  static bool has_cuda_started() {
    constexpr int kNotInitialized = 3;
    void* count_devices = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuDeviceGetCount");
    int count = 0;
    return reinterpret_cast<int (*)(int*)>(count_devices)(&count) != kNotInitialized;
  }

  static bool accepted(weft_status_t status) {
    if (status >= WEFT_OK) return true;
    if (status != WEFT_NO_RESOURCE) fail(weft_last_error());
    return false;
  }

  const Options& options_;
  weft::Context context_;
  weft::Memory memory_;
  weft::Worker worker_;
  weft::Endpoint endpoint_;
  weft::RemoteKey rkey_;
  std::uint64_t remote_ = 0;
};

}  // namespace bench
