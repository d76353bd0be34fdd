// The BTL's send and receive calls.
#include "message.h"

#include <sys/uio.h>

#include <array>
#include <cstring>
#include <memory>

#include "mutex.h"
#include "operation.h"
#include "peer.h"
#include "pool.h"

namespace weft::btl {
namespace {

// Returns the bytes packed, which are fewer than `size` where that would split an element.
std::size_t pack_payload(opal_convertor_t* convertor, void* destination, std::size_t size) {
  iovec piece{destination, size};
  std::uint32_t piece_count = 1;
  opal_convertor_pack(convertor, &piece, &piece_count, &size);
  return size;
}

void* next_byte(const opal_convertor_t* convertor) {
  void* position = nullptr;
  opal_convertor_get_current_pointer(convertor, &position);
  return position;
}

// A rank closes only in MPI_Finalize, and what it has not received by then it never will.
void check_sent(const Peer& peer, weft_status_t status) {
  if (status != WEFT_OK && status != WEFT_ERR_PEER_CLOSED) peer.fail("cannot send to");
}

// A descriptor: a buffer of its own, and perhaps a second segment that points into the user's data.
class Fragment : public mca_btl_base_descriptor_t, public Operation<Fragment> {
 public:
  // Null when memory has run out.
  static Fragment* take(std::size_t size, std::uint32_t flags);
  void give_back();

  [[nodiscard]] std::byte* buffer() { return static_cast<std::byte*>(segments_[0].seg_addr.pval); }
  void trim(std::size_t size) { segments_[0].seg_len = size; }
  void append(void* data, std::size_t size) {
    segments_[1].seg_addr.pval = data;
    segments_[1].seg_len = size;
    des_segment_count = 2;
  }

  // True if it went at once; otherwise its callback tells.
  bool send(Peer& peer, mca_btl_base_tag_t tag) {
    peer_ = &peer;
    tag_ = tag;
    const weft_status_t status = attempt_or_queue(peer.path().endpoint);
    if (status == WEFT_IN_PROGRESS) return false;
    check_sent(peer, status);
    retire((des_flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) != 0);
    return true;
  }

  weft_status_t attempt() {
    const std::size_t length = segments_[0].seg_len + segments_[1].seg_len;
    const Path& path = peer_->path();
    if (length <= path.max_bcopy) return weft_am_bcopy(path.endpoint, tag_, pack, this, length, 0);
    const std::array<weft_iov_t, 2> pieces{{{segments_[0].seg_addr.pval, segments_[0].seg_len, nullptr},
                                            {segments_[1].seg_addr.pval, segments_[1].seg_len, nullptr}}};
    return weft_am_zcopy(path.endpoint, tag_, pieces.data(), des_segment_count, WEFT_HOST_BUFFER, completion());
  }

  void finish(weft_status_t status) {
    const bool awaited = status != WEFT_ERR_CANCELED;  // Only MPI_Finalize cancels, when the sender is gone.
    if (awaited) check_sent(*peer_, status);
    retire(awaited);
  }

 private:
  static std::size_t pack(void* self, void* destination, std::size_t length) {
    const auto& [head, tail] = static_cast<Fragment*>(self)->segments_;
    auto* bytes = static_cast<std::byte*>(destination);
    std::memcpy(bytes, head.seg_addr.pval, head.seg_len);
    if (tail.seg_len > 0) std::memcpy(bytes + head.seg_len, tail.seg_addr.pval, tail.seg_len);
    return length;
  }

  // Null when memory has run out.
  std::byte* reserve(std::size_t size) {
    if (size <= small_.size()) return small_.data();
    if (size > large_size_) {
      large_.reset(new (std::nothrow) std::byte[size]);
      large_size_ = large_ ? size : 0;
    }
    return large_.get();
  }

  void retire(bool call_back) {
    const bool ours = (des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;  // Otherwise the callback may free it.
    if (call_back) des_cbfunc(&btl_module, peer_, this, OPAL_SUCCESS);
    if (ours) give_back();
  }

  Peer* peer_ = nullptr;
  mca_btl_base_tag_t tag_ = 0;
  std::array<mca_btl_base_segment_t, 2> segments_{};
  std::unique_ptr<std::byte[]> large_;
  std::size_t large_size_ = 0;
  // Enough for any of ob1's headers with a registration handle.
  alignas(std::max_align_t) std::array<std::byte, 128 + MCA_BTL_REG_HANDLE_MAX_SIZE> small_{};
};

Mutex fragments_mutex;
Pool<Fragment> fragments;

Fragment* Fragment::take(std::size_t size, std::uint32_t flags) {
  Fragment* fragment = [] {
    const std::lock_guard lock(fragments_mutex);
    return fragments.take();
  }();
  if (fragment == nullptr) return nullptr;
  std::byte* buffer = fragment->reserve(size);
  if (buffer == nullptr) {
    fragment->give_back();
    return nullptr;
  }
  fragment->segments_ = {};
  fragment->segments_[0].seg_addr.pval = buffer;
  fragment->segments_[0].seg_len = size;
  fragment->des_segments = fragment->segments_.data();
  fragment->des_segment_count = 1;
  fragment->des_flags = flags;
  fragment->order = MCA_BTL_NO_ORDER;
  return fragment;
}

void Fragment::give_back() {
  const std::lock_guard lock(fragments_mutex);
  fragments.give_back(this);
}

// Most headers and many payloads are one or two words, for which a call to memcpy costs more than the copy.
inline void copy_bytes(void* to, const void* from, std::size_t size) {
  constexpr std::size_t kWord = 8;
  if (size < kWord || size > 2 * kWord) {
    std::memcpy(to, from, size);
    return;
  }
  std::memcpy(to, from, kWord);
  std::memcpy(static_cast<std::byte*>(to) + size - kWord, static_cast<const std::byte*>(from) + size - kWord, kWord);
}

// The arguments of send_immediate.
struct Immediate {
  const void* header;
  std::size_t header_size;
  std::size_t payload_size;
  opal_convertor_t* convertor;  // Not even initialised if there is no payload.

  [[nodiscard]] std::size_t length() const { return header_size + payload_size; }
  [[nodiscard]] bool is_contiguous() const { return payload_size == 0 || opal_convertor_need_buffers(convertor) == 0; }

  void copy_to(std::byte* destination) const {
    copy_bytes(destination, header, header_size);
    if (payload_size > 0) copy_bytes(destination + header_size, next_byte(convertor), payload_size);
  }

  static std::size_t pack(void* arg, void* destination, std::size_t length) {
    const auto& self = *static_cast<Immediate*>(arg);
    auto* bytes = static_cast<std::byte*>(destination);
    if (self.is_contiguous()) {
      self.copy_to(bytes);
      return length;
    }
    copy_bytes(bytes, self.header, self.header_size);
    return self.header_size + pack_payload(self.convertor, bytes + self.header_size, self.payload_size);
  }

  weft_status_t send(const Path& path, mca_btl_base_tag_t tag) {
    // For a few bytes, a second copy costs less than a callback.
    alignas(32) std::array<std::byte, 32> joined;
    if (length() <= joined.size() && is_contiguous()) {
      copy_to(joined.data());
      return weft_am_short(path.endpoint, tag, joined.data(), length(), 0);
    }
    return length() <= path.max_bcopy ? weft_am_bcopy(path.endpoint, tag, pack, this, length(), 0) : WEFT_NO_RESOURCE;
  }
};

}  // namespace

mca_btl_base_descriptor_t* allocate_descriptor(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* /*endpoint*/,
                                               std::uint8_t /*order*/, std::size_t size, std::uint32_t flags) {
  return Fragment::take(size, flags);
}

mca_btl_base_descriptor_t* prepare_source(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* /*endpoint*/,
                                          opal_convertor_t* convertor, std::uint8_t /*order*/, std::size_t reserve,
                                          std::size_t* size, std::uint32_t flags) {
  const bool scattered = opal_convertor_need_buffers(convertor) != 0;
  Fragment* fragment = Fragment::take(scattered ? reserve + *size : reserve, flags);
  if (fragment == nullptr || *size == 0) return fragment;
  if (scattered) {
    *size = pack_payload(convertor, fragment->buffer() + reserve, *size);
    fragment->trim(reserve + *size);
  } else {
    fragment->append(next_byte(convertor), *size);
  }
  return fragment;
}

int free_descriptor(mca_btl_base_module_t* /*module*/, mca_btl_base_descriptor_t* descriptor) {
  static_cast<Fragment*>(descriptor)->give_back();
  return OPAL_SUCCESS;
}

int send_descriptor(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* endpoint,
                    mca_btl_base_descriptor_t* descriptor, mca_btl_base_tag_t tag) {
  constexpr int kDoneAtOnce = 1;
  return static_cast<Fragment*>(descriptor)->send(Peer::from(endpoint), tag) ? kDoneAtOnce : OPAL_SUCCESS;
}

int send_immediate(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* endpoint, opal_convertor_t* convertor,
                   void* header, std::size_t header_size, std::size_t payload_size, std::uint8_t /*order*/,
                   std::uint32_t flags, mca_btl_base_tag_t tag, mca_btl_base_descriptor_t** descriptor) {
  Peer& peer = Peer::from(endpoint);
  Immediate message{header, header_size, payload_size, convertor};
  const weft_status_t status = message.send(peer.path(), tag);
  if (status == WEFT_NO_RESOURCE) {
    if (descriptor != nullptr) *descriptor = Fragment::take(message.length(), flags);
    return OPAL_ERR_RESOURCE_BUSY;
  }
  check_sent(peer, status);
  return OPAL_SUCCESS;
}

void on_message(void* /*arg*/, const weft_message_t* message) {
  static std::uint64_t last_sender = 0;  // Handlers run one at a time.
  if (message->sender != last_sender) {
    last_sender = message->sender;
    watch_sender(*message);
  }

  // A receive callback reads only these fields, and clearing the rest would show in the message rate.
  mca_btl_base_segment_t segment;
  segment.seg_addr.pval = const_cast<void*>(message->data);
  segment.seg_len = message->length;
  mca_btl_base_descriptor_t descriptor;
  descriptor.des_segments = &segment;
  descriptor.des_segment_count = 1;
  const mca_btl_active_message_callback_t& receiver = mca_btl_base_active_message_trigger[message->id];
  receiver.cbfunc(&btl_module, static_cast<mca_btl_base_tag_t>(message->id), &descriptor, receiver.cbdata);
}

}  // namespace weft::btl
