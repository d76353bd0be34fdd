// The harness's adapter to bare libfabric, in its fastest form: no locks, no wait object, and inject. The calls mean
// what they do in WeftLink. It serves providers that need no local registration, such as tcp.
#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <array>
#include <functional>

#include "../common/pair.h"
#include "../common/payload.h"

namespace bench {

// Nothing is closed, as its process ends with it.
class FabricLink {
 public:
  explicit FabricLink(const Options& options) {
    fi_info* hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup(options.transport.c_str());
    hints->addr_format = FI_SOCKADDR_IN;
    fi_info* info = nullptr;
    accepted(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints, &info));
    for (fi_info* other = info->next; other != nullptr; other = other->next) {  // as Weft does, prefer it with no layer
      if (other->fabric_attr->prov_name == options.transport && info->fabric_attr->prov_name != options.transport) {
        info = other;
      }
    }

    fid_fabric* fabric = nullptr;
    fi_av_attr table{};
    fi_cq_attr queue{};
    queue.format = FI_CQ_FORMAT_MSG;
    accepted(fi_fabric(info->fabric_attr, &fabric, nullptr));
    accepted(fi_domain(fabric, info, &domain_, nullptr));
    accepted(fi_av_open(domain_, &table, &addresses_, nullptr));
    accepted(fi_cq_open(domain_, &queue, &queue_, nullptr));
    accepted(fi_endpoint(domain_, info, &endpoint_, nullptr));
    accepted(fi_ep_bind(endpoint_, &addresses_->fid, 0));
    accepted(fi_ep_bind(endpoint_, &queue_->fid, FI_TRANSMIT | FI_RECV));
    accepted(fi_enable(endpoint_));
    for (Message& message : inbox_) post(message);
  }

  template <class Handler>
  void set_handler(unsigned id, Handler& handler) {
    handlers_.at(id) = std::ref(handler);
  }

  void connect(const Peer& peer) {
    std::array<char, 64> name{};
    std::size_t length = name.size();
    accepted(fi_getname(&endpoint_->fid, name.data(), &length));
    accepted(fi_av_insert(addresses_, peer.exchange(name).data(), 1, &peer_, 0, nullptr));
  }

  // A buffer is posted again in the next call, after any reply has gone.
  void progress() {
    for (; used_count_ > 0; --used_count_) post(*used_[used_count_ - 1]);
    std::array<fi_cq_msg_entry, kBatch> entries;
    const ssize_t count = fi_cq_read(queue_, entries.data(), entries.size());
    if (!accepted(count)) return;
    for (const fi_cq_msg_entry& entry : std::span(entries).first(count)) {
      auto* message = static_cast<Message*>(entry.op_context);
      if (message == nullptr) {
        --writes_;
        continue;
      }
      handlers_.at(message->front())(std::span(*message).subspan(1, entry.len / sizeof(Word) - 1));
      used_[used_count_++] = message;
    }
  }

  [[nodiscard]] static std::size_t max_message() { return sizeof(Message) - sizeof(Word); }

  [[nodiscard]] bool try_send_word(unsigned id, Word word) const { return try_send(id, {&word, 1}); }

  [[nodiscard]] bool try_send(unsigned id, std::span<const Word> words) const {
    if (words.size_bytes() > max_message()) fail("the message is too long to inject");
    Message message{id};
    std::ranges::copy(words, &message[1]);
    return accepted(fi_inject(endpoint_, message.data(), sizeof(Word) + words.size_bytes(), peer_));
  }

  [[noreturn]] static Words allocate(std::size_t /*size*/) { fail("libfabric allocates no memory"); }

  Words adopt(Words words) {
    fid_mr* region = nullptr;
    accepted(fi_mr_reg(domain_, words.data(), words.size_bytes(), FI_REMOTE_WRITE, 0, kKey, 0, &region, nullptr));
    return words;
  }

  static void offer_memory(const Peer& peer) { peer.barrier(); }
  static void accept_memory(const Peer& peer) { peer.barrier(); }

  [[nodiscard]] bool try_put(Data data, std::size_t offset) {
    const iovec local{data.words, data.size};
    const fi_rma_iov remote{offset, data.size, kKey};
    const fi_msg_rma message{&local, nullptr, 1, peer_, &remote, 1, nullptr, 0};
    return accepted(fi_writemsg(endpoint_, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)) && ++writes_ != 0;
  }

  [[noreturn]] static bool try_get(Data /*data*/) { fail("operation takes put|message here"); }

  void flush() {
    while (writes_ != 0) progress();
  }

 private:
  using Message = std::array<Word, 8>;  // an id, and the words
  static constexpr std::size_t kBatch = 16;
  static constexpr std::uint64_t kKey = 1;

  static bool accepted(ssize_t result) {
    if (result < 0 && result != -FI_EAGAIN) fail(std::string("libfabric says: ") + fi_strerror(int(-result)));
    return result >= 0;
  }

  void post(Message& message) const {
    if (!accepted(fi_recv(endpoint_, message.data(), sizeof message, nullptr, FI_ADDR_UNSPEC, &message))) {
      fail("libfabric takes no more receives");
    }
  }

  fid_domain* domain_ = nullptr;
  fid_av* addresses_ = nullptr;
  fid_cq* queue_ = nullptr;
  fid_ep* endpoint_ = nullptr;
  fi_addr_t peer_ = FI_ADDR_UNSPEC;
  std::array<std::function<void(std::span<const Word>)>, 4> handlers_;
  std::array<Message, 4 * kBatch> inbox_{};
  std::array<Message*, kBatch> used_{};
  std::size_t used_count_ = 0;
  std::size_t writes_ = 0;
};

}  // namespace bench
