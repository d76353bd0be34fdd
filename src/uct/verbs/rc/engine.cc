// Sizes rc's queues from the device's limits, and makes and frees its queue pairs.
#include "uct/verbs/rc/engine.h"

#include "ucs/sys/topology.h"
#include "uct/verbs/common/settings.h"

namespace weft::uct::verbs::rc {
namespace {

constexpr size_t kMaxPacket = kPacketOverhead + kMaxFrame;
constexpr size_t kMostSendCompletions = 4096;
constexpr size_t kMostReceiveCompletions = 1 << 16;

// Without a shared queue, every connection has buffers of its own, and a few more for packets that take no credit.
constexpr size_t kUnsharedWindow = 16;
constexpr size_t kSpareReceives = 4;

// A failed queue pair gives back the receives that it had begun, within microseconds. Destroying it sooner would lose
// them, as mlx5 then takes its completions out of the queue.
constexpr Duration kTimeToFlush = std::chrono::milliseconds(20);

bool has_shared_queues(const Device& device) { return device.limits().max_srq != 0; }

}  // namespace

Engine::Engine(PacketInterface& iface, Station& station)
    : iface_(iface),
      port_(station.port()),
      numa_node_(station.home().numa_node),
      send_depth_(depth_within(iface.worker().context().settings().get(kSendQueue), port_.device().limits().max_qp_wr,
                               port_.device())),
      send_completions_(depth_within(kMostSendCompletions, INT32_MAX, port_.device())),
      receive_completions_(has_shared_queues(port_.device())
                               ? depth_within(iface.worker().context().settings().get(kReceiveQueue),
                                              port_.device().limits().max_srq_wr, port_.device())
                               : depth_within(kMostReceiveCompletions, INT32_MAX, port_.device())),
      send_pool_({"rc send", kMaxPacket, kNarrowestWindow}, station.home()),
      receive_pool_({"rc receive", kMaxPacket, kWidestWindow / 2}, station.home()),
      chain_(send_completions_, station.home(), "rc signals"),
      completions_(iface.worker(), {ucs::Method<void(Packet&, const ibv_wc&)>::bind<&Engine::on_receive>(this),
                                    Action::bind<&PacketInterface::settle>(&iface)}),
      sexton_(iface.worker().event_loop(), Action::bind<&Engine::free_buried>(this)) {}

Engine::~Engine() {
  long_buried_.take_all(buried_);
  while (!long_buried_.empty()) delete &long_buried_.front();
}

size_t Engine::window_on(const Device& device) { return has_shared_queues(device) ? kWidestWindow : kUnsharedWindow; }

size_t Engine::own_receive_depth() const { return iface_.stream_options().window + kSpareReceives; }

// Receiving comes last, as it takes whatever memory it can get.
Status Engine::open() {
  const ucs::PreferNode preference(numa_node_);
  Device& device = port_.device();
  WEFT_TRY(chain_.open());
  WEFT_TRY(completions_.open(device, send_completions_ + receive_completions_));
  WEFT_TRY(send_pool_.open());
  if (has_shared_queues(device)) {
    ibv_srq_init_attr attributes{.srq_context = nullptr, .attr = {uint32_t(receive_completions_), 1, 0}};
    shared_queue_ =
        WEFT_TRY(adopt(ibv_create_srq(device.domain(), &attributes), "create a shared receive queue", device.name()));
    shared_receives_.emplace(receive_pool_,
                             ReceiveQueue::Shape{shared_queue_.get(), nullptr, receive_completions_, 0, kMaxPacket});
    WEFT_TRY(shared_receives_->fill_to(iface_.stream_options().window + kSpareReceives));
  }
  return completions_.wake_sleepers();
}

Result<std::unique_ptr<Connection>> Engine::make_connection(SendQueue::Owner& owner) {
  const size_t receives = shared_queue_ ? 0 : own_receive_depth();
  if (receives > receive_completions_) {
    return fail(Status::kNoMemory, "%s has no shared receive queue, and no room for more connections: use ud",
                port_.name().c_str());
  }
  const ucs::PreferNode preference(numa_node_);
  auto connection = std::make_unique<Connection>();
  connection->pair = WEFT_TRY(QueuePair::create(
      port_, {IBV_QPT_RC, completions_.get(), shared_queue_.get(), uint32_t(send_depth_), uint32_t(receives)}));
  connection->terms = WEFT_TRY(connection->pair.terms(port_));
  connection->sends.emplace(chain_, connection->pair, send_depth_, owner);
  if (receives != 0) {
    connection->receives.emplace(receive_pool_,
                                 ReceiveQueue::Shape{nullptr, connection->pair.handle.get(), receives, 0, kMaxPacket});
    receive_completions_ -= receives;
  }
  return connection;
}

// A receive fails only with its queue pair, whose link then finds that out by sending.
void Engine::on_receive(Packet& packet, const ibv_wc& completion) {
  static_cast<ReceiveQueue*>(packet.poster)->take(packet, completion);
  if (completion.status == IBV_WC_SUCCESS) return iface_.receive(packet, true);
  packet.release();
}

void Engine::bury(std::unique_ptr<Connection> connection) {
  chain_.ring();
  connection->sends->disown();
  connection->pair.move_to(IBV_QPS_ERR);
  buried_.push_back(*connection.release());
  if (!sexton_.active()) sexton_.start(kTimeToFlush);
}

void Engine::free_buried() {
  completions_.harvest();
  for (Connection& connection : long_buried_) connection.pair = {};
  completions_.harvest();  // whatever points into them
  for (Connection& connection : long_buried_) {
    if (connection.receives) receive_completions_ += own_receive_depth();
    delete &connection;
  }
  long_buried_.take_all(buried_);
  if (!long_buried_.empty()) sexton_.start(kTimeToFlush);
  iface_.note_room();
  iface_.settle();
}

}  // namespace weft::uct::verbs::rc
