// A worker's port on one device, with its buffers and its peers.
//
// Its path in an address is a code for its provider (2 bytes); for a software provider, one for its network namespace
// (4); and the port's name.
#pragma once

#include <map>

#include "uct/base/packet/deputy.h"
#include "uct/base/packet/packet_interface.h"
#include "uct/base/packet/packet_pool.h"
#include "uct/base/rdma/rdma_link.h"
#include "uct/ofi/port.h"

namespace weft::uct::ofi {

// A port of another worker.
struct Peer {
  fi_addr_t address;
  unsigned users = 0;  // links, and requests that have none
  unsigned idle_ticks = 0;
  unsigned refusals = 0;  // in a row
  Time next_attempt{};
};

class OfiInterface final : public PacketInterface {
 public:
  OfiInterface(Worker& worker, const Offer& offer, RdmaDomain& domain, bool has_atomics);
  ~OfiInterface() override;

  Status open();

  void add_paths(PathList& paths) const override { paths.push_back({domain().code(), path_}); }
  Result<Link*> connect(const Address& peer, bool insists) override;

  void ring() override {}
  Packet* take_packet() override { return send_pool_.get(); }
  void harvest() override;
  void tick() override;

  // ---- For its links.

  Status prepare_for_link();
  Result<Peer*> find_peer(Bytes path);
  Packet* take_scrap() { return scrap_pool_.get(); }

  // Null without memory. It holds the packet, and uses all its bytes.
  Request* make_request(Request::Kind kind, Packet& packet);
  Request* make_request(Request::Kind kind, MutableBytes bytes, uintptr_t local_key);
  void destroy(Request& request);

  // kNoResource if the provider cannot take it yet. The links get another turn when that may have changed.
  Status post(Request& request, Peer& peer);
  Status send_copy(Bytes packet, Peer& peer);

  // Takes over the requests that a link has with the provider. On return none of them uses a caller's memory.
  void reclaim(List<Request>& requests, Peer& peer);

  // A provider that has a connection to the peer ends it, and so every link to that worker.
  void disconnect(Peer& peer);

  [[nodiscard]] RdmaDomain& domain() const { return commons_.domain; }
  [[nodiscard]] const Port& port() const { return port_; }
  [[nodiscard]] size_t send_depth() const { return send_depth_; }

 private:
  static constexpr size_t kFirstReceives = 2;  // enough for a handshake

  Result<std::unique_ptr<PacketLink>> make_link(LinkId id) override;
  void harvest_for_caller() override;
  void arm_device() override;
  void replenish() override;
  Status send_letter(Bytes path, Bytes packet) override;
  [[nodiscard]] Bytes own_path() const override { return path_; }
  [[nodiscard]] std::string describe_path(Bytes path) const override { return port_.describe(name_in(path)); }
  [[nodiscard]] std::string own_trouble() const override;

  [[nodiscard]] Bytes name_in(Bytes path) const { return path.subspan(std::min(path.size(), heading_size_)); }
  [[nodiscard]] Status check_reaches(Bytes path, bool insists) const;
  template <class Attempt>
  Status try_on(Peer& peer, Attempt attempt);
  void adopt(Request& request, Peer& peer);
  size_t poll_port();
  void on_completion(Request& request, size_t length, Status status);
  bool try_to_arm();

  Port port_;
  RdmaCommons commons_;
  const size_t send_depth_;
  const size_t receive_depth_;
  PathBytes path_;
  size_t heading_size_ = 0;
  std::map<PathBytes, Peer> peers_;

  const PacketHome home_;
  PacketPool send_pool_;
  PacketPool receive_pool_;
  PacketPool scrap_pool_;
  ucs::ObjectPool<Request> requests_;
  List<Request> receives_;
  List<Request> orphans_;  // with the provider, and of no link
  size_t posted_receives_ = 0;
  size_t wanted_receives_ = kFirstReceives;
  size_t borrowing_orphans_ = 0;
  bool was_refused_ = false;
  bool wakes_sleepers_ = false;
  Deputy deputy_;
};

}  // namespace weft::uct::ofi
