// What a worker's tcp interfaces share: one port, and all the connections.
#pragma once

#include <unordered_map>
#include <vector>

#include "ucs/memory/pool.h"
#include "uct/base/rescue.h"
#include "uct/tcp/connection.h"
#include "uct/tcp/doorman.h"

namespace weft::uct::tcp {

class Engine {
 public:
  Engine(Worker& worker, const Network& network);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  Status open();
  void add_interface(Interface& iface) { interfaces_.push_back(&iface); }  // in the order of the network's devices

  // Unless the caller insists on the device, this fails where another is better, and falls back on the others.
  Result<Link*> connect(const Address& peer, size_t device, bool insists);

  unsigned poll() {
    ++round_;
    rescue_.note_visit();

    return sockets_ == 0 || (polls_to_skip_ != 0 && may_skip()) ? 0 : poll_sockets();
  }
  void arm();
  void tick();
  bool finish_sending();

  // ---- For its connections.

  Status add_socket(Connection& connection, const ucs::Descriptor& socket);
  void remove_socket(Connection& connection);
  void watch_for_room(Connection& connection, bool wanted);
  void forget(Connection& connection);

  void note_write() {
    rescue_.note_visit();
    note_activity();  // an answer is likely
  }

  // Has the background thread write soon what the caller may have left.
  void arrange_rescue() { rescue_.arrange(); }

  [[nodiscard]] uint64_t round() const { return round_; }  // counts the progress calls
  [[nodiscard]] Worker& worker() const { return worker_; }
  [[nodiscard]] const Network& network() const { return network_; }
  [[nodiscard]] uint16_t port() const { return doorman_->port(); }
  [[nodiscard]] Interface& interface_of(size_t device) const { return *interfaces_[device]; }
  ucs::MemoryPool& input_buffers() { return input_buffers_; }
  ucs::MemoryPool& output_buffers() { return output_buffers_; }

 private:
  void note_activity() { idle_polls_ = polls_to_skip_ = 0; }
  bool may_skip() {
    --polls_to_skip_;
    return ucs::coarse_now() == skipping_since_;
  }
  unsigned poll_sockets();
  unsigned poll_the_rest();
  void relist_hot();
  void plan_skipping();

  void rescue();
  void on_greeted(ucs::Descriptor* socket, size_t device, const Identity* peer);
  Connection& add_connection(const Identity& peer, size_t device);

  uint64_t round_ = 1;
  size_t sockets_ = 0;
  unsigned polls_to_skip_ = 0;
  Time skipping_since_{};
  unsigned planned_skips_ = 0;
  Time planned_at_{};
  unsigned idle_polls_ = 0;
  bool has_slept_ = false;
  Connection* hot_ = nullptr;  // the last to bring anything
  unsigned hot_streak_ = 0;

  Worker& worker_;
  const Network& network_;
  std::vector<Interface*> interfaces_;
  ucs::PollSet sockets_set_;
  ucs::MemoryPool input_buffers_;
  ucs::MemoryPool output_buffers_;

  Rescue rescue_;

  uint64_t connections_made_ = 0;
  std::unordered_multimap<WorkerId, Connection*> by_peer_;
  List<Connection, Connection> connections_;
  std::optional<Doorman> doorman_;
};

}  // namespace weft::uct::tcp
