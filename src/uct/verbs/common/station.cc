// Sends and receives a worker's datagrams, and brings their queue pair back when it fails.
#include "uct/verbs/common/station.h"

#include "ucs/sys/topology.h"
#include "uct/verbs/common/settings.h"

namespace weft::uct::verbs {
namespace {

constexpr size_t kMostSendBuffers = 4096;
constexpr Duration kPauseBeforeRestart = std::chrono::milliseconds(100);

}  // namespace

size_t depth_within(uint64_t setting, int device_limit, const Device& device) {
  return std::min<uint64_t>({setting, uint64_t(device_limit), uint64_t(device.limits().max_cqe / 2)});
}

Station::Station(Worker& worker, Port& port, bool huge_pages)
    : worker_(worker),
      port_(port),
      home_(worker.context(), port.device(), huge_pages),
      send_depth_(
          depth_within(worker.context().settings().get(kSendQueue), port.device().limits().max_qp_wr, port.device())),
      receive_depth_(depth_within(worker.context().settings().get(kReceiveQueue), port.device().limits().max_qp_wr,
                                  port.device())),
      restarter_(worker.event_loop(), Action::bind<&Station::restart>(this)),
      send_pool_({"ud send", bytes_in(port.location().mtu), kNarrowestWindow, kMostSendBuffers}, home_),
      receive_pool_({"ud receive", bytes_in(port.location().mtu), kNarrowestWindow}, home_),
      chain_(send_depth_, home_, "ud signals"),
      completions_(worker, {ucs::Method<void(Packet&, const ibv_wc&)>::bind<&Station::on_receive>(this),
                            Action::bind<&Station::settle_all>(this)}) {}

Status Station::open() {
  const ucs::PreferNode preference(home_.numa_node);
  WEFT_TRY(chain_.open());
  WEFT_TRY(completions_.open(port_.device(), send_depth_ + receive_depth_));
  pair_ = WEFT_TRY(QueuePair::create(
      port_, {IBV_QPT_UD, completions_.get(), nullptr, uint32_t(send_depth_), uint32_t(receive_depth_)}));
  return start();
}

Status Station::start() {
  WEFT_TRY(pair_.start_datagrams(port_));
  sends_.emplace(chain_, pair_, send_depth_, static_cast<Owner&>(*this));
  receives_.emplace(receive_pool_, ReceiveQueue::Shape{nullptr, pair_.handle.get(), receive_depth_, sizeof(ibv_grh),
                                                       uint32_t(bytes_in(port_.location().mtu))});
  return receives_->fill_to(expected_receives_);
}

void Station::add_service(Service service, PacketInterface& iface) {
  services_[service] = &iface;
  uint8_t offered = 0;
  for (const Service each : {kRc, kUd}) offered |= services_[each] != nullptr ? 1 << each : 0;
  path_ = DatagramPath{port_.location(), pair_.handle->qp_num, offered}.pack();
}

Status Station::prepare_for_data(size_t window) {
  WEFT_TRY(send_pool_.open());
  WEFT_TRY(completions_.wake_sleepers());
  expected_receives_ = 2 * window;
  if (!is_broken_) static_cast<void>(receives_->fill_to(expected_receives_));  // all that it has may be in use just now
  return Status::kOk;
}

// ---- Sending

Request Station::datagram(ibv_ah* way, uint32_t queue_pair) {
  Request request{IBV_WR_SEND};
  request.remote.ud = {way, queue_pair, kDatagramKey};
  return request;
}

Result<Request> Station::request_to(Bytes path) {
  const std::optional<DatagramPath> peer = DatagramPath::unpack(path);
  if (!peer || peer->location.fabric != port_.location().fabric) {
    return fail(Status::kProtocol, "the peer's path makes no sense on %s", port_.name().c_str());
  }
  return datagram(WEFT_TRY(port_.handle_for(peer->location)), peer->queue_pair);
}

bool Station::send(const Request& to, Packet& packet) {
  if (is_broken_ || !sends_->has_room()) return false;
  sends_->add(to, packet);
  return true;
}

void Station::on_room() {
  if (services_[kUd] != nullptr) services_[kUd]->note_room();
}

// ---- Receiving

void Station::on_receive(Packet& packet, const ibv_wc& completion) {
  receives_->take(packet, completion);
  if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
    packet.release();
    if (!is_broken_) on_broken(explain_failure("a receive", completion));
    return;
  }
  const uint8_t service = packet.header().service;

  // Anybody can send a datagram, so none may pose as part of an rc connection.
  const bool is_allowed = service == kUd || (service == kRc && packet.header().kind >= PacketHeader::kHello);
  if (!is_allowed || services_[service] == nullptr) return packet.release();
  services_[service]->receive(packet, receives_->has_spare());
  if (service == kRc) services_[kRc]->settle_soon();  // the harvest may be ud's
}

void Station::replenish() {
  if (!is_broken_) receives_->replenish();
}

void Station::settle_all() {
  for (PacketInterface* service : services_) {
    if (service != nullptr) service->settle();
  }
}

// ---- Failure

// One datagram that cannot be sent, as when the port is down, stops the queue pair for all peers. To them it is loss.
void Station::on_broken(Status status) {
  if (std::exchange(is_broken_, true)) return;
  if (!last_failure_) worker_.log().info("restarting the datagram queue on %s: %s", port_.name().c_str(), last_error());
  last_failure_ = {};
  last_failure_.capture(status);
  restarter_.start(kPauseBeforeRestart);
}

// A queue pair keeps its number through a reset, so the worker's address still holds.
void Station::restart() {
  chain_.ring();
  pair_.move_to(IBV_QPS_RESET);
  completions_.harvest();
  sends_.reset();
  receives_.reset();
  is_broken_ = false;
  if (const Status status = ucs::without_exceptions([&] { return start(); }); failed(status)) return on_broken(status);
  on_room();
  settle_all();
}

std::string Station::trouble() const {
  std::string text = port_.trouble();
  if (text.empty() && is_broken_) text = std::string(". On this side, ") + last_failure_.message();
  return text;
}

}  // namespace weft::uct::verbs
