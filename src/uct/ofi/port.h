// One endpoint of libfabric's, in a domain of its own: providers progress a whole domain at once, so workers that
// shared one would share its lock, and take each other's wake-ups.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <mutex>

#include "uct/base/rdma/transfer.h"
#include "uct/ofi/survey.h"

namespace weft::uct::ofi {

class OfiLink;
struct Peer;

// A provider may write to its context while it has it.
struct Request : fi_context2, ListNode<> {
  enum class Kind : uint8_t { kReceive, kSend, kWrite, kRead, kAtomic };

  Request(Kind what, MutableBytes bytes, uintptr_t key) : kind(what), local(bytes), local_key(key) {}

  // An atomic's local bytes are its operand, its value to compare with and the old value, of 8 bytes each.
  void set_atomic(const weft_atomic_t& wanted);
  static uint64_t old_value_in(const std::byte* local);

  Kind kind;
  MutableBytes local;
  uintptr_t local_key;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  DeviceAddress remote{};
  weft_atomic_op_t op{};
  uint32_t width = 0;

  // The rest is for its owner.
  Packet* packet = nullptr;  // which it holds
  Transfer* transfer = nullptr;
  OfiLink* link = nullptr;
  Peer* orphaned_at = nullptr;
  uint64_t number = 0;
};

// Any thread may pin memory. The rest is for one at a time.
class Port final : public RdmaDevice {
 public:
  // The message of an error is in last_error(). `length` is what a receive got.
  using Handler = ucs::Method<void(Request& request, size_t length, Status status)>;

  explicit Port(const Offer& offer) : RdmaDevice(offer.name), offer_(offer) {}
  ~Port() { shut(); }

  Status open();

  // Ends every request without a completion, for good.
  void shut();
  [[nodiscard]] bool is_shut() const { return !endpoint_; }

  Result<std::unique_ptr<ucs::Pinned>> pin(std::byte* address, size_t length, uint32_t rights) override;

  // Names come and go without the zeros at their end.
  [[nodiscard]] Bytes own_name() const { return own_name_; }
  Result<fi_addr_t> insert(Bytes name);
  void remove(fi_addr_t peer) { fi_av_remove(addresses_.get(), &peer, 1, 0); }
  [[nodiscard]] std::string describe(Bytes name) const;
  [[nodiscard]] std::optional<ucs::IpAddress> ip_in(Bytes name) const;

  // kNoResource is the provider's "try again", and all that a shut port answers.
  Status post(Request& request);
  Status inject(Bytes packet, fi_addr_t peer);
  void cancel(Request& request) { fi_cancel(&endpoint_->fid, static_cast<fi_context2*>(&request)); }

  // Progresses the provider, and returns how many requests have ended.
  size_t poll(const Handler& handler);

  // Whether the descriptor will tell of the next thing to poll for. It is -1 where the provider has none,
  // and once the port is shut.
  bool arm();
  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] const Offer& offer() const { return offer_; }
  [[nodiscard]] size_t max_inject() const { return offer_.info->tx_attr->inject_size; }

  // Whether a provider has all of Weft's atomics.
  static bool has_atomics(const Offer& offer);

 private:
  struct Close {
    void operator()(auto* object) const { fi_close(&object->fid); }
  };
  template <class Object>
  using Owned = std::unique_ptr<Object, Close>;

  class Memory;

  template <class Object, class Open>
  Status make(Owned<Object>& owner, const char* attempt, Open open);
  Status check(ssize_t result, const char* attempt) const;
  template <class Call>
  Status submit(const char* attempt, Call call);
  Status open_domain();
  Status open_queue();
  ssize_t post_atomic(Request& request);
  size_t take_error(const Handler& handler);

  const Offer& offer_;
  Owned<fid_fabric> fabric_;
  Owned<fid_eq> events_;
  Owned<fid_domain> domain_;
  Owned<fid_av> addresses_;
  Owned<fid_cq> queue_;
  int descriptor_ = -1;
  std::vector<std::byte> own_name_;

  std::mutex mutex_;  // guards the list, and the endpoint against being shut while memory is bound to it
  List<Memory> memories_;
  Owned<fid_ep> endpoint_;
};

}  // namespace weft::uct::ofi
