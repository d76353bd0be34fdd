// The harness's adapter to UCX's UCT. The calls mean what they do in WeftLink.
#pragma once

#include <array>
#include <optional>

#include "../common/payload.h"
#include "ucx_interface.h"

namespace bench {

class UcxLink {
 public:
  // Opens only the transport under test. cma has no messages, so posix carries those beside it.
  explicit UcxLink(const Options& options)
      : layout_(options.layout),
        async_(create_async()),
        worker_(create_worker(async_.get())),
        messages_(worker_.get(), options.transport == "cma" ? "posix" : options.transport) {
    if (options.transport == "cma") cma_.emplace(worker_.get(), "cma");
  }
  UcxLink(const UcxLink&) = delete;
  UcxLink& operator=(const UcxLink&) = delete;
  ~UcxLink() {
    if (rkey_.rkey != UCT_INVALID_RKEY) uct_rkey_release(data().component(), &rkey_);
    if (allocated_.method == UCT_ALLOC_METHOD_MMAP) uct_md_mem_dereg(data().md(), allocated_.memh);
    if (allocated_.address != nullptr) uct_mem_free(&allocated_);
  }

  template <class Handler>
  void set_handler(std::uint8_t id, Handler& handler) {
    const auto call = [](void* arg, void* data, std::size_t length, unsigned) {
      (*static_cast<Handler*>(arg))({static_cast<const Word*>(data), length / sizeof(Word)});
      return UCS_OK;
    };
    check_ucx(uct_iface_set_am_handler(messages_.iface(), id, call, &handler, 0), "set a handler");
  }

  void connect(const Peer& peer) {
    messages_.connect(peer);
    if (cma_) cma_->connect(peer);
  }

  void progress() const { uct_worker_progress(worker_.get()); }

  [[nodiscard]] std::size_t max_message() const {
    const auto& limits = messages_.attr().cap.am;
    return layout_ == Layout::kShort ? limits.max_short : limits.max_bcopy;
  }
  [[nodiscard]] bool try_send_word(std::uint8_t id, Word word) const {
    return accepted(uct_ep_am_short(messages_.endpoint(), id, word, nullptr, 0));
  }
  [[nodiscard]] bool try_send(std::uint8_t id, std::span<const Word> words) const {
    // A release build of UCX does not check this.
    if (words.size_bytes() > max_message()) fail("the message is too long for this layout");
    if (layout_ != Layout::kShort) {
      Data source(const_cast<Word*>(words.data()), words.size_bytes());
      return accepted(uct_ep_am_bcopy(messages_.endpoint(), id, pack, &source, 0));
    }
    const std::span<const Word> rest = words.subspan(1);
    return accepted(uct_ep_am_short(messages_.endpoint(), id, words[0], rest.data(), rest.size_bytes()));
  }

  Words allocate(std::size_t size) {
    const std::array methods{UCT_ALLOC_METHOD_MD, UCT_ALLOC_METHOD_MMAP};
    uct_md_h md = data().md();
    uct_mem_alloc_params_t params{};
    params.field_mask = UCT_MEM_ALLOC_PARAM_FIELD_FLAGS | UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE |
                        UCT_MEM_ALLOC_PARAM_FIELD_MDS | UCT_MEM_ALLOC_PARAM_FIELD_NAME;
    params.flags = UCT_MD_MEM_ACCESS_ALL;
    params.mem_type = UCS_MEMORY_TYPE_HOST;
    params.mds = {&md, 1};
    params.name = "bench";
    check_ucx(uct_mem_alloc(size, methods.data(), methods.size(), &params, &allocated_), "allocate memory");
    if (allocated_.method != UCT_ALLOC_METHOD_MD) {
      check_ucx(uct_md_mem_reg(md, allocated_.address, size, UCT_MD_MEM_ACCESS_RMA, &allocated_.memh),
                "register memory");
    }
    return adopt({static_cast<Word*>(allocated_.address), size / sizeof(Word)});
  }
  // cma and tcp need no registration, and posix and sysv need none for a source.
  Words adopt(Words words) {
    local_ = words.data();
    return words;
  }

  void offer_memory(const Peer& peer) const {
    peer.send_value(local_);
    if (key_size() == 0) return;
    if (allocated_.address == nullptr) fail("this transport reaches only memory=mapped");
    Bytes key(key_size());
    check_ucx(uct_md_mkey_pack(data().md(), allocated_.memh, key.data()), "pack a key");
    peer.send(key);
  }
  void accept_memory(const Peer& peer) {
    remote_ = peer.receive_value<std::uintptr_t>();
    if (key_size() != 0) check_ucx(uct_rkey_unpack(data().component(), peer.receive().data(), &rkey_), "unpack a key");
  }

  [[nodiscard]] bool try_put(Data source, std::size_t offset) const {
    uct_ep_h endpoint = data().endpoint();
    const std::uint64_t address = remote_ + offset;
    if (layout_ == Layout::kShort) {
      require(UCT_IFACE_FLAG_PUT_SHORT);
      return accepted(uct_ep_put_short(endpoint, source.words, source.size, address, rkey_.rkey));
    }
    if (layout_ == Layout::kBcopy) {
      require(UCT_IFACE_FLAG_PUT_BCOPY);
      return accepted(uct_ep_put_bcopy(endpoint, pack, &source, address, rkey_.rkey));
    }
    require(UCT_IFACE_FLAG_PUT_ZCOPY);
    const uct_iov_t iov = iov_of(source);
    return accepted(uct_ep_put_zcopy(endpoint, &iov, 1, address, rkey_.rkey, nullptr));
  }
  [[nodiscard]] bool try_get(Data room) const {
    if (layout_ == Layout::kBcopy) {
      require(UCT_IFACE_FLAG_GET_BCOPY);
      const auto unpack = [](void* to, const void* from, std::size_t size) { std::memcpy(to, from, size); };
      return accepted(uct_ep_get_bcopy(data().endpoint(), unpack, room.words, room.size, remote_, rkey_.rkey, nullptr));
    }
    require(UCT_IFACE_FLAG_GET_ZCOPY);
    const uct_iov_t iov = iov_of(room);
    return accepted(uct_ep_get_zcopy(data().endpoint(), &iov, 1, remote_, rkey_.rkey, nullptr));
  }

  void flush() const {
    uct_completion_t flushed{[](uct_completion_t*) {}, 1, UCS_OK};
    ucs_status_t status = UCS_OK;
    while (!accepted(status = uct_ep_flush(data().endpoint(), 0, &flushed))) progress();
    while (status == UCS_INPROGRESS && flushed.count > 0) progress();
    check_ucx(flushed.status, "flush");
  }

 private:
  static ucs_async_context_t* create_async() {
    ucs_async_context_t* async = nullptr;
    check_ucx(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async), "create an async context");
    return async;
  }
  static uct_worker_h create_worker(ucs_async_context_t* async) {
    uct_worker_h worker = nullptr;
    check_ucx(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker), "create a worker");
    return worker;
  }

  // Takes a status, or the length that a bcopy call returns.
  static bool accepted(ssize_t result) {
    if (result >= 0) return true;
    if (result != UCS_ERR_NO_RESOURCE) check_ucx(static_cast<ucs_status_t>(result), "start an operation");
    return false;
  }
  static std::size_t pack(void* destination, void* source) {
    const Data from = *static_cast<Data*>(source);
    std::memcpy(destination, from.words, from.size);
    return from.size;
  }
  static uct_iov_t iov_of(Data piece) { return {piece.words, piece.size, UCT_MEM_HANDLE_NULL, 0, 1}; }

  // The interface that carries puts and gets.
  [[nodiscard]] const UcxInterface& data() const { return cma_ ? *cma_ : messages_; }
  void require(std::uint64_t capability) const {
    if ((data().attr().cap.flags & capability) == 0) fail("this transport lacks that operation in that layout");
  }
  [[nodiscard]] std::size_t key_size() const {
    uct_md_attr_t attr{};
    check_ucx(uct_md_query(data().md(), &attr), "query a memory domain");
    return attr.rkey_packed_size;
  }

  Layout layout_;
  UcxOwned<ucs_async_context_t*, ucs_async_context_destroy> async_;
  UcxOwned<uct_worker_h, uct_worker_destroy> worker_;
  UcxInterface messages_;
  std::optional<UcxInterface> cma_;
  uct_allocated_memory_t allocated_{};
  uct_rkey_bundle_t rkey_{UCT_INVALID_RKEY, nullptr, nullptr};
  void* local_ = nullptr;
  std::uint64_t remote_ = 0;
};

}  // namespace bench
