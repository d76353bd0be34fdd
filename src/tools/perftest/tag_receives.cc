// Posts receives, and passes what they get to the inbox.
#include "tag_receives.h"

#include <algorithm>

#include "inbox.h"
#include "link.h"

namespace perftest {

void TagReceives::restart(const weft::Worker& worker, const weft_tag_filter_t& filter, std::size_t count,
                          const Slots& slots, std::byte* buffer) {
  for (Receive& receive : receives_) weft::check(worker.tag_cancel(&receive));
  worker.wait([this] { return ended_ == receives_.size(); });

  worker_ = worker.get();
  filter_ = filter;
  ended_ = posted_ = 0;
  markers_.clear();
  receives_.resize(count);
  for (std::size_t index = 0; index < count; ++index) {
    receives_[index] = {{finish, nullptr}, this, {slots.in(buffer, index).data(), slots.size(), nullptr}, 0};
    post(receives_[index]);
  }
}

void TagReceives::post(Receive& receive) {
  receive.number = posted_++;
  if (weft_tag_receive(worker_, &filter_, &receive.piece, 1, flags_, &receive) < WEFT_OK)
    Link::raise_last_error(alarm_);
}

void TagReceives::finish(weft_receive_t* base, weft_status_t status, const weft_tag_info_t* info) noexcept {
  auto& receive = static_cast<Receive&>(*base);
  TagReceives& self = *receive.owner;
  if (status != WEFT_OK) {
    ++self.ended_;
    if (status != WEFT_ERR_CANCELED) Link::raise_last_error(self.alarm_);
    return;
  }
  if (info->envelope.has_immediate != 0) {
    self.markers_.push_back(receive.number);
  } else {
    // A marker overtakes what is still on its way into a GPU.
    const auto earlier_markers = std::ranges::lower_bound(self.markers_, receive.number) - self.markers_.begin();
    self.inbox_.take({static_cast<const std::byte*>(receive.piece.buffer), info->length},
                     receive.number - earlier_markers);
  }
  self.post(receive);
}

}  // namespace perftest
