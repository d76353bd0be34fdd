// The driver of the tcp transport, and its interfaces: one for each device, all over one engine.
#include "uct/tcp/tcp.h"

#include "uct/tcp/engine.h"

namespace weft::uct::tcp {
namespace {

class TcpInterface final : public Interface {
 public:
  TcpInterface(std::shared_ptr<Engine> engine, size_t device)
      : Interface(engine->worker(), properties_of(engine->network().devices()[device])),
        engine_(std::move(engine)),
        device_(device) {
    engine_->add_interface(*this);
  }

  Result<Link*> connect(const Address& peer, bool insists) override { return engine_->connect(peer, device_, insists); }

  // The first interface does these for all.
  void add_paths(PathList& paths) const override {
    if (device_ == 0) engine_->network().add_paths(engine_->port(), paths);
  }
  unsigned poll() override { return engine_->poll(); }
  bool arm() override {
    engine_->arm();
    return true;
  }
  bool finish_sending() override { return device_ != 0 || engine_->finish_sending(); }
  void tick() override {
    if (device_ == 0) engine_->tick();
  }

 private:
  // What a full socket refuses of a piece is copied, so a network gets short ones. On loopback, the kernel reuses its
  // pages after each, and those that are still in the receiver's cache are slow to write.
  static Properties properties_of(const ucs::NetworkDevice& device) {
    return {.transport = "tcp",
            .device = device.name,
            .max_frame = kMaxFrame,
            .max_piece = device.is_loopback ? kMaxDataFrame : kMaxDataFrame / 4,
            .latency = device.is_loopback ? 5e-6 : 20e-6,
            .bandwidth = bandwidth_of(device),
            .is_network = true};
  }

  std::shared_ptr<Engine> engine_;
  size_t device_;
};

class TcpDriver final : public Driver {
 public:
  explicit TcpDriver(Network network) : network_(std::move(network)) {}

  Status open_interfaces(Worker& worker, Interfaces& interfaces) override {
    const auto engine = std::make_shared<Engine>(worker, network_);
    WEFT_TRY(engine->open());
    for (size_t i = 0; i < network_.devices().size(); ++i)
      interfaces.push_back(std::make_unique<TcpInterface>(engine, i));
    return Status::kOk;
  }

 private:
  Network network_;
};

}  // namespace

Result<std::unique_ptr<Driver>> open(Context& context) {
  return std::make_unique<TcpDriver>(WEFT_TRY(Network::discover(context)));
}

}  // namespace weft::uct::tcp
