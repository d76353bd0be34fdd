// A worker's address, and the choice of a path to another's.
#include <algorithm>

#include "ucs/sys/text.h"
#include "uct/base/endpoint.h"
#include "uct/base/worker.h"

namespace weft::uct {
namespace {

// Transports that have no interface at all, for the reader of an error who expected one.
void add_unused_transports(const Context& context, const Interfaces& interfaces, std::vector<std::string>& reasons) {
  for (const DeviceInfo& info : context.devices()) {
    const auto has_it = [&](const auto& iface) {
      return iface->properties().transport == std::string_view(info.transport);
    };
    if (info.carrier != nullptr || !info.reaches_peers || info.unusable.empty() ||
        std::ranges::any_of(interfaces, has_it))
      continue;
    reasons.push_back(info.transport + (info.device.empty() ? "" : "/" + info.device) + ": " + info.unusable);
  }
}

// So that a loop of connects keeps pace with itself.
constexpr size_t kTrimsPerConnect = 4;

// Closes a link unless an endpoint has taken it.
struct CloseLink {
  void operator()(Link* link) const { link->close(); }
};

// For WEFT_CONNECT_ANYWAY. Its endpoint fails before anything is sent.
class NoLink final : public Link {
 public:
  std::byte* reserve(size_t /*length*/) override { return nullptr; }
  void commit(FrameType /*type*/, size_t /*length*/, bool /*more*/) override {}
  void close() override { delete this; }
  [[nodiscard]] bool is_full() const override { return true; }
  [[nodiscard]] std::string describe() const override { return ""; }
};

}  // namespace

void Worker::note_unopened(const std::string& iface) {
  unopened_.push_back(iface + ": " + last_error());
  log().info("going on without %s", unopened_.back().c_str());
}

Result<size_t> Worker::pack_address(MutableBytes buffer) const {
  PathList paths;
  for (const std::unique_ptr<Interface>& iface : interfaces_) iface->add_paths(paths);
  return uct::pack_address(identity_, paths, buffer);
}

EndpointHandle& Worker::make_endpoint(Interface& iface, Link& link, WorkerId peer, EndpointHandle::Origin origin) {
  auto handle = std::make_unique<EndpointHandle>(iface, link, peer, std::move(origin));
  new Endpoint(*handle, link);
  dormancy_.note_awake(*handle);
  return *handle.release();
}

EndpointHandle::Origin Worker::origin_of(const weft_endpoint_params_t& params, const std::string& path) {
  if (last_path_ == nullptr || *last_path_ != path) last_path_ = std::make_shared<const std::string>(path);
  return {params.user_data, last_path_};
}

Result<EndpointHandle*> Worker::connect(Bytes address, const weft_endpoint_params_t& params) {
  if (closing_) return fail(Status::kCanceled, "cannot connect: the worker is being destroyed");
  const auto is_chosen = [&](const std::unique_ptr<Interface>& iface) { return iface.get() == params.iface; };
  if (params.iface != nullptr && std::ranges::none_of(interfaces_, is_chosen)) {
    return fail(Status::kInvalid, "cannot connect: the interface belongs to another worker");
  }
  const Address peer = WEFT_TRY(Address::unpack(address));
  dormancy_.trim(kTrimsPerConnect);

  std::vector<std::string> reasons = unopened_;
  Status verdict = Status::kUnreachable;
  for (const std::unique_ptr<Interface>& iface : interfaces_) {
    if (params.iface != nullptr && !is_chosen(iface)) continue;
    Result<Link*> connected = iface->connect(peer, params.iface != nullptr);
    if (!connected.ok()) {
      reasons.push_back(iface->name() + ": " + last_error());
      if (const Status why = connected.status();
          why == Status::kSystem || why == Status::kNoMemory || why == Status::kTimedOut)
        verdict = why;
      // A path that is there but has run out of something must not quietly give way to a far slower one.
      if (verdict != Status::kUnreachable) break;
      continue;
    }
    std::unique_ptr<Link, CloseLink> link(*connected);
    std::string path =
        iface->name() + (params.iface != nullptr ? ", as the caller asked" : ", the best that reaches the peer");
    if (!reasons.empty()) path += " (passed over " + ucs::join(reasons, "; ") + ")";
    log().debug("connected to worker %016" PRIx64 " by %s", peer.id, path.c_str());
    // Until now nobody has missed it: a job within one node stays quiet.
    if (iface->properties().is_network && !unopened_.empty() && !std::exchange(has_warned_of_unopened_, true)) {
      log().warn("using %s, and going on without %s", iface->name().c_str(), unopened_.front().c_str());
    }

    EndpointHandle& handle = make_endpoint(*iface, *link, peer.id, origin_of(params, path));
    static_cast<void>(link.release());
    return &handle;
  }
  if (params.iface == nullptr && verdict == Status::kUnreachable) add_unused_transports(context_, interfaces_, reasons);
  const Status status =
      fail(verdict, "cannot reach worker %016" PRIx64 ": %s", peer.id, ucs::join(reasons, "; ").c_str());
  if (status != Status::kUnreachable || (params.flags & WEFT_CONNECT_ANYWAY) == 0) return status;
  std::unique_ptr<Link, CloseLink> link(new NoLink);
  EndpointHandle& handle = make_endpoint(*interfaces_.front(), *link, peer.id, origin_of(params, last_error()));
  static_cast<void>(link.release());
  handle.if_awake()->shut(status);
  return &handle;
}

Status Worker::accept(Interface& iface, Link& link, WorkerId peer) {
  if (closing_) return fail(Status::kPeerClosed, "the worker is being destroyed");
  return ucs::without_exceptions([&] {
    make_endpoint(iface, link, peer, {});
    return Status::kOk;
  });
}

}  // namespace weft::uct
