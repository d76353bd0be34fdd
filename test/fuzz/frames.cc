// Fuzzes emulated operations and tagged messages, through a transport that hands an endpoint whatever it is fed.
#include "ucp/settings.h"
#include "victim.h"

namespace weft::fuzz {
namespace {

using uct::FrameType;

constexpr size_t kMaxFrame = 1024;

class FedLink final : public uct::Link {
 public:
  // Just that much, so that the sanitizer sees any write past it.
  std::byte* reserve(size_t length) override {
    require(length <= kMaxFrame, "a frame fits its link");
    if (is_full_) return nullptr;
    room_.reset(new std::byte[length]);
    return room_.get();
  }
  void commit(FrameType /*type*/, size_t length, bool /*more*/) override {
    static_cast<void>(Blob::of(Bytes(room_.get(), length)));
  }
  void close() override { endpoint_ = nullptr; }
  [[nodiscard]] bool is_full() const override { return is_full_; }
  [[nodiscard]] std::string describe() const override { return ""; }

  // Only for the keys of tagged messages: the victim's own is made from a number, and must stay emulated.
  Status attach(uct::RemoteKey& key) override {
    if (!key.by_number) key.native.operations = uct::kZcopyOperations;
    return Status::kOk;
  }
  Status transfer(uct::Operation& operation, uct::Iov /*iov*/, uct::RemoteKey& /*key*/, uint64_t /*at*/) override {
    return operation.data.remaining() % 2 == 0 ? Status::kOk : Status::kUnsupported;
  }

  void set_full(bool is_full) {
    is_full_ = is_full;
    if (!is_full && endpoint_ != nullptr) endpoint_->on_writable();
  }
  void lose_peer() {
    if (endpoint_ != nullptr) endpoint_->on_failure(uct::peer_process_ended());
  }

  void deliver(const Frame& frame, bool in_place) {
    unread_ = frame.bytes;
    if (!in_place || !is_data(frame.type)) {
      if (endpoint_ != nullptr) endpoint_->receive(frame.type, unread_);
      return;
    }
    const auto read = ucs::Method<size_t(ucs::MutableBytes)>::bind<&FedLink::read>(this);
    while (endpoint_ != nullptr && endpoint_->takes_data_in_place() && !unread_.empty())
      endpoint_->receive_in_place(frame.type, unread_.size(), read);
  }

 private:
  size_t read(ucs::MutableBytes room) {
    ucs::copy_bytes(room.data(), unread_.data(), room.size());
    unread_ = unread_.subspan(room.size());
    return room.size();
  }

  std::unique_ptr<std::byte[]> room_;
  Bytes unread_;
  bool is_full_ = false;
};

// It has two links: the victim's, and the one that the peer has opened.
class FedInterface final : public uct::Interface {
 public:
  explicit FedInterface(uct::Worker& worker)
      : Interface(worker, {.transport = "fed",
                           .device = "script",
                           .max_frame = kMaxFrame,
                           .max_piece = kMaxFrame,
                           .native_registered = uct::kZcopyOperations,
                           .latency = 1,
                           .bandwidth = 1}) {}

  void add_paths(uct::PathList& /*paths*/) const override {}
  ucs::Result<uct::Link*> connect(const uct::Address& peer, bool /*insists*/) override {
    WEFT_TRY(worker().accept(*this, link(Step::kOne), peer.id));
    worker().start_polling(*this);
    return &link(0);
  }
  unsigned poll() override {
    if (!next) return 0;
    link(next_options).deliver(*next, (next_options & Step::kOther) != 0);
    next.reset();
    return 1;
  }

  FedLink& link(uint8_t options) { return links_[options & Step::kOne]; }

  std::optional<Frame> next;
  uint8_t next_options = 0;

 private:
  std::array<FedLink, 2> links_;
};

class FedDriver final : public uct::Driver {
 public:
  Status open_interfaces(uct::Worker& worker, uct::Interfaces& interfaces) override {
    interfaces.push_back(std::make_unique<FedInterface>(worker));
    return Status::kOk;
  }

  static ucs::Result<std::unique_ptr<Driver>> open(uct::Context& context) {
    context.add_device({"fed", "script"});
    return std::make_unique<FedDriver>();
  }
};

// What is fed is a frame: its type, counted from the first that the target is about, and its bytes.
template <unsigned kFirst, unsigned kCount>
class FrameWire final : public Wire {
 public:
  void feed(uct::Worker& worker, uint8_t options, Bytes bytes) override {
    ByteReader reader(bytes);
    const auto type = FrameType(kFirst + reader.read<uint16_t>() % kCount);
    iface_of(worker).next = {type, Blob::of(reader.rest())};
    iface_of(worker).next_options = options;
  }
  void meddle(uct::Worker& worker, uint8_t options) override {
    FedLink& link = iface_of(worker).link(options);
    if ((options & Step::kLong) != 0) return link.lose_peer();
    link.set_full((options & Step::kOther) != 0);
  }

  static void play(Bytes script) {
    static constexpr std::array kTransports{uct::Transport{.name = "fed", .open = FedDriver::open}};
    static Home home({kTransports, {}, ucp::kSettings}, {});
    FrameWire wire;
    home.play(wire, script);
  }

  template <auto kExchanges>
  static std::vector<Blob> seeds() {
    std::vector<Blob> scripts;
    for (const Exchange& exchange : kExchanges()) {
      Blob& script = scripts.emplace_back(calls_of(exchange));
      for (const Frame& frame : exchange.frames)
        script.add(feeding(Blob::of(uint16_t(unsigned(frame.type) - kFirst), frame.bytes)));
    }
    return scripts;
  }

 private:
  static FedInterface& iface_of(uct::Worker& worker) { return static_cast<FedInterface&>(*worker.interfaces()[0]); }
};

using OperationWire = FrameWire<0, unsigned(FrameType::kLayerData)>;
using TagWire = FrameWire<unsigned(FrameType::kLayerData), 20>;  // a few more than there are

}  // namespace

const Target kOperations{"operations", OperationWire::play, OperationWire::seeds<operation_exchanges>};
const Target kTags{"tags", TagWire::play, TagWire::seeds<tag_exchanges>};

}  // namespace weft::fuzz
