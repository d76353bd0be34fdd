// How a worker's shm interface is made, found and connected to.
#include <dirent.h>
#include <unistd.h>

#include "ucs/sys/text.h"
#include "uct/base/settings.h"
#include "uct/shm/interface.h"

namespace weft::uct::shm {
namespace {

constexpr size_t kBulkStride = ucs::align_up(kMaxFrame, ucs::kCacheLine);
constexpr size_t kFirstBulkBuffers = 8;

constexpr std::string_view kSocketPrefix = "weft-shm-";

std::string socket_name(WorkerId id) { return std::string(kSocketPrefix) + ucs::format("%016" PRIx64, id); }

Interface::Properties properties_for(const Options& options) {
  return {.transport = "shm",
          .device = "memory",
          .max_frame = kMaxFrame,
          .max_piece = kMaxFrame - kFrameOverhead,
          .native_allocated = kAllOperations,
          .native_registered = options.cma ? kZcopyOperations : 0,
          .latency = 100e-9,
          .bandwidth = 15e9,
          .shared_memory = true};
}

// Whoever shares memory with a process can corrupt it. Returns the peer's pid.
Result<pid_t> check_same_user(const ucs::Descriptor& socket) {
  const ucred peer = ucs::peer_credentials(socket);
  if (peer.uid == geteuid()) return peer.pid;
  return fail(Status::kUnreachable, "the two run as different users, %u and %u", peer.uid, geteuid());
}

// A socket in a directory is the one thing that a killed worker leaves, so each new worker clears such away.
void remove_dead_sockets(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(directory.c_str()), closedir);
  while (const dirent* entry = entries ? readdir(entries.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (!name.starts_with(kSocketPrefix) || name.size() != socket_name(0).size()) continue;
    const std::string path = directory + "/" + entry->d_name;
    if (ucs::is_dead_socket(path)) unlink(path.c_str());
  }
}

}  // namespace

ShmInterface::ShmInterface(Worker& worker, Commons& commons, ucs::SharedSegment inbox)
    : Interface(worker, properties_for(commons.options)),
      inbox_(std::move(inbox)),
      commons_(commons),
      bulk_pool_({"shm bulk buffers", kMaxFrame, ucs::kCacheLine, kFirstBulkBuffers, options().bulk_buffers},
                 worker.log(), *this) {
  polled_.reserve(options().hot_peers);
}

Result<std::unique_ptr<Interface>> ShmInterface::create(Worker& worker, Commons& commons) {
  const size_t size = Inbox::kBulkOffset + commons.options.bulk_buffers * kBulkStride;
  auto iface = std::make_unique<ShmInterface>(
      worker, commons, WEFT_TRY(ucs::SharedSegment::create("weft-inbox", size, Inbox::kBulkOffset)));
  WEFT_TRY(iface->listen());
  return iface;
}

ShmInterface::~ShmInterface() {
  inbox().closed.store(1, std::memory_order_relaxed);
  if (!socket_file_.empty()) unlink(socket_file_.c_str());
  // Peers may not have read the bulk buffers yet, and putting one back would write to it.
  bulk_pool_.abandon();
  while (!links_.empty()) delete &links_.front();
}

Status ShmInterface::listen() {
  const std::string name = socket_name(worker().identity().id);
  WEFT_TRY(listen_on("@" + name));
  if (options().directory.empty()) return Status::kOk;
  remove_dead_sockets(options().directory);
  const std::string path = options().directory + "/" + name;
  if (const Status status = listen_on(path); failed(status))
    return fail(status, "%s: %s", kDirectory.name, last_error());
  socket_file_ = path;
  return Status::kOk;
}

Status ShmInterface::listen_on(const std::string& name) {
  const auto handler = ucs::Acceptor::Handler::bind<&ShmInterface::on_connection>(this);
  return acceptors_.emplace_back(worker().event_loop(), worker().log(), handler)
      .start(WEFT_TRY(ucs::listen_locally(name)));
}

void ShmInterface::on_connection(ucs::Descriptor* socket, Status status) {
  if (failed(status)) return Control::refuse(*socket, status);
  Result<pid_t> pid = check_same_user(*socket);
  if (!pid.ok()) return Control::refuse(*socket, pid.status());
  auto link = std::make_unique<ShmLink>(*this, std::move(*socket), *pid);
  if (failed(link->await_greeting())) return worker().log().warn("dropped a local connection: %s", last_error());
  links_.push_back(*link.release());
}

Result<Link*> ShmInterface::connect(const Address& peer, bool /*insists*/) {
  if (!peer.paths.first(kCode)) return fail(Status::kUnreachable, "the peer does not use shm");
  const Duration patience = worker().context().settings().get(kConnectTimeout);
  Result<ucs::Descriptor> connected = ucs::connect_locally("@" + socket_name(peer.id), patience);
  if (connected.status() == Status::kUnreachable && !options().directory.empty()) {
    connected = ucs::connect_locally(options().directory + "/" + socket_name(peer.id), patience);
  }
  if (connected.status() == Status::kUnreachable) {
    return fail(Status::kUnreachable,
                "the peer has ended, or is on another machine, or in another network namespace with "
                "no %s in common",
                kDirectory.name);
  }
  ucs::Descriptor socket = WEFT_TRY(std::move(connected));
  const pid_t pid = WEFT_TRY(check_same_user(socket));
  auto link = std::make_unique<ShmLink>(*this, std::move(socket), pid);
  WEFT_TRY(link->greet(peer));
  links_.push_back(*link.release());
  return &links_.back();
}

Introduction ShmInterface::introduction() const {
  return {.probe_address = reinterpret_cast<uintptr_t>(&commons_.options.ring_size),
          .ring_size = uint32_t(options().ring_size),
          .heavy_fences = options().heavy_fences,
          .allows_cma = options().cma};
}

std::vector<int> ShmInterface::shared_descriptors() const {
  return {inbox_.fd.get(), domain().ledger_fd(), worker().sleepers().wakeup().fd()};
}

Result<std::shared_ptr<Peer>> ShmInterface::meet(WorkerId id, const Introduction& introduction,
                                                 std::span<ucs::Descriptor> descriptors, pid_t pid) {
  std::weak_ptr<Peer>& known = peers_[id];
  std::shared_ptr<Peer> peer = known.lock();
  if (peer == nullptr) known = peer = WEFT_TRY(Peer::create(introduction, descriptors, pid));
  return peer;
}

void ShmInterface::tick() {
  for (ShmLink& link : links_) link.tick();
  std::erase_if(peers_, [](const auto& entry) {
    const std::shared_ptr<Peer> peer = entry.second.lock();
    if (peer != nullptr) peer->drop_freed_segments();
    return peer == nullptr;
  });
}

}  // namespace weft::uct::shm
