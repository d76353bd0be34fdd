// The packet links of endpoints that lie dormant (see uct/base/dormancy.h): what is kept of them, and their keepalive.
#include <algorithm>

#include "uct/base/packet/packet_interface.h"

namespace weft::uct {
namespace {

// Each dormant link is woken this often within the keepalive timeout. So many go at once, lest their probes come as a
// flood.
constexpr int kRoundsPerTimeout = 8;
constexpr size_t kLinksPerVisit = 64;

}  // namespace

// One whose second probe is unanswered stays awake, and so is probed at every tick.
bool PacketLink::is_at_rest() const {
  const bool has_work = List<PacketLink, WithWork>::is_linked(*this) ||
                        List<PacketLink, WithArrivals>::is_linked(*this) ||
                        List<PacketLink, WithoutRoom>::is_linked(*this);
  return (state_ == State::kUnused || state_ == State::kOpen) && !has_work && !end_ && !is_full_ &&
         (has_heard_ || probes_ <= 1) && stream_.is_at_rest();
}

void PacketLink::transcribe(ucs::Memo& memo) {
  memo(state_, max_frame_);
  if (state_ == State::kOpen) {
    memo(has_heard_, probes_, heard_at_);
    stream_.transcribe(memo);
    return transcribe_way(memo);
  }
  if (!handshake_) handshake_ = std::make_unique<Handshake>();
  memo(handshake_->peer.id, handshake_->peer.token[0], handshake_->peer.token[1]);
  const auto copy_size = [&](auto& vector) {
    size_t size = vector.size();
    memo(size);
    vector.resize(size);
  };
  copy_size(handshake_->paths);
  for (PathBytes& path : handshake_->paths) {
    copy_size(path);
    for (std::byte& byte : path) memo(byte);
  }
}

void PacketInterface::write_down(Link& link, ucs::Memo& memo) {
  LinkId id = static_cast<PacketLink&>(link).stream_.id();
  memo(id.index, id.generation);
  static_cast<PacketLink&>(link).transcribe(memo);
}

void PacketInterface::put_away(Link& link, EndpointHandle& handle) {
  auto& own = static_cast<PacketLink&>(link);
  answered_.erase(own.hello_key_);  // the caller has been welcomed, so a second link would come to nothing
  slots_[own.stream_.id().index] = {.link = nullptr, .dormant = &handle};
  if (handle.is_unused()) return;
  ++watched_count_;
  if (!night_watch_.active()) plan_visit();
}

Result<Link*> PacketInterface::bring_back(ucs::Memo& memo) {
  LinkId id{};
  memo(id.index, id.generation);
  std::unique_ptr<PacketLink> link = WEFT_TRY(make_link(id));
  link->transcribe(memo);
  watched_count_ -= slots_[id.index].dormant->is_unused() ? 0 : 1;
  slots_[id.index] = {.link = std::move(link)};
  return slots_[id.index].link.get();
}

void PacketInterface::plan_visit() {
  const auto visits_per_round = int64_t((slots_.size() + kLinksPerVisit - 1) / kLinksPerVisit);
  night_watch_.start(keepalive_timeout_ / kRoundsPerTimeout / visits_per_round);
}

void PacketInterface::visit_dormant() {
  const Time time = ucs::now();
  for (size_t left = std::min(kLinksPerVisit, slots_.size()); left != 0; --left) {
    next_visit_ = (next_visit_ + 1) % slots_.size();
    EndpointHandle* handle = slots_[next_visit_].dormant;
    if (handle == nullptr || handle->is_unused() || failed(worker().dormancy().wake_briefly(*handle))) continue;
    if (slots_[next_visit_].link) slots_[next_visit_].link->keep_alive(time);
  }
  settle();
  if (watched_count_ != 0) plan_visit();
}

}  // namespace weft::uct
