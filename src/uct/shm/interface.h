// A worker's shm interface: it accepts peers, chooses which rings to poll, and owns the bulk buffers.
//
// The busiest few rings are polled directly, and their writers do nothing but write. Every other writer sets a bit in
// the worker's doorbell after each record, and wakes the worker if it sleeps. So idle progress costs the same however
// many peers there are.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "ucs/async/acceptor.h"
#include "ucs/memory/pool.h"
#include "uct/shm/domain.h"
#include "uct/shm/link.h"
#include "uct/shm/shm.h"

namespace weft::uct::shm {

struct Options {
  size_t ring_size;
  size_t bulk_quota;
  size_t bulk_buffers;
  size_t hot_peers;
  size_t share_size;
  std::string directory;
  bool cma;
  bool heavy_fences;
};

// What the interfaces of one context share.
struct Commons {
  Options options;
  std::unique_ptr<Domain> domain;
  std::atomic<bool> cma_noticed = false;
};

class ShmInterface final : public Interface, private ucs::ChunkSource {
 public:
  ShmInterface(Worker& worker, Commons& commons, ucs::SharedSegment inbox);
  static Result<std::unique_ptr<Interface>> create(Worker& worker, Commons& commons);
  ~ShmInterface() override;

  void add_paths(PathList& paths) const override { paths.push_back({kCode, {}}); }  // the worker's id names its socket
  Result<Link*> connect(const Address& peer, bool insists) override;
  unsigned poll() override;
  bool arm() override;
  void tick() override;
  [[nodiscard]] GpuPath gpu_path() const override;

  // ---- For its links.

  [[nodiscard]] Introduction introduction() const;
  [[nodiscard]] std::vector<int> shared_descriptors() const;
  Result<std::shared_ptr<Peer>> meet(WorkerId id, const Introduction& introduction,
                                     std::span<ucs::Descriptor> descriptors, pid_t pid);

  uint64_t next_bell() { return uint64_t{1} << (bells_given_++ % unpolled_.size()); }
  void add_receiver(ShmLink& link);
  void remove_receiver(ShmLink& link);
  void add_waiting(ShmLink& link);

  // The buffer that the next take_bulk_buffer takes. After kNoResource, the link hears of the next one that is free.
  Result<std::byte*> next_bulk_buffer(ShmLink& link);
  uint32_t take_bulk_buffer(ShmLink& holder);  // returns its offset
  void prepare_bulk_buffer(size_t length);     // for a frame that is likely to come
  void return_bulk_buffer(std::byte* buffer);
  [[nodiscard]] bool has_starved() const { return !starved_.empty(); }
  // The second half of the buffers goes one to a link, so that peers that do not progress cannot take them all.
  [[nodiscard]] size_t bulk_quota() const {
    return bulk_pool_.in_use() <= options().bulk_buffers / 2 ? options().bulk_quota : 1;
  }

  [[nodiscard]] const Options& options() const { return commons_.options; }
  [[nodiscard]] Domain& domain() const { return *commons_.domain; }
  [[nodiscard]] std::atomic<bool>& cma_noticed() const { return commons_.cma_noticed; }

 private:
  Status listen();
  Status listen_on(const std::string& name);
  void on_connection(ucs::Descriptor* socket, Status status);

  [[gnu::noinline]] unsigned poll_all();
  unsigned answer_doorbell();
  unsigned resume_waiting();
  void stop_polling(bool all);
  void ring_own_bell(const ShmLink& link) { inbox().doorbell.fetch_or(link.bell(), std::memory_order_relaxed); }
  List<ShmLink, Unpolled>& bucket_of(const ShmLink& link) { return unpolled_[std::countr_zero(link.bell())]; }
  void end_famine();
  Result<std::byte*> find_bulk_buffer();

  Result<std::byte*> allocate(size_t size, size_t alignment) override;
  void release(MutableBytes /*chunk*/) override {}  // the pages go with the inbox

  [[nodiscard]] Inbox& inbox() const { return *inbox_.mapping.at<Inbox>(); }

  ShmLink* only_work_ = nullptr;  // set while it is the one link that is polled, and none is waiting
  std::vector<ShmLink*> polled_;
  unsigned polls_to_review_ = 1;
  List<ShmLink, Waiting> waiting_;
  ucs::SharedSegment inbox_;
  std::array<List<ShmLink, Unpolled>, 64> unpolled_;
  size_t bells_given_ = 0;

  Commons& commons_;
  size_t inbox_used_ = Inbox::kBulkOffset;
  ucs::MemoryPool bulk_pool_;
  std::byte* next_bulk_ = nullptr;
  List<ShmLink, Holding> holding_;
  List<ShmLink, Starved> starved_;
  ucs::Callback famine_ender_{Action::bind<&ShmInterface::end_famine>(this)};

  std::list<ucs::Acceptor> acceptors_;
  std::string socket_file_;
  List<ShmLink, Owned> links_;
  std::unordered_map<WorkerId, std::weak_ptr<Peer>> peers_;
};

}  // namespace weft::uct::shm
