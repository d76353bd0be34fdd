// The other ranks.
#include "peer.h"

#include <opal/mca/pmix/pmix.h>

#include <array>
#include <cstdlib>
#include <list>
#include <string_view>
#include <unordered_set>
#include <weft/weft.hpp>

#include "failure.h"
#include "mutex.h"
#include "worker.h"

namespace weft::btl {
namespace {

Mutex peers_mutex;  // Guards the list, and connecting.
std::list<Peer> peers;

// The reply endpoints that we hold. Only Weft's callbacks touch the set, and they run one at a time.
std::unordered_set<weft_endpoint_t*> watched;

// Null if the process runs without this BTL.
Peer* add_peer(const opal_proc_t& process) {
  int result = OPAL_ERROR;
  std::uint8_t* address = nullptr;
  std::size_t length = 0;
  OPAL_MODEX_RECV(result, &mca_btl_weft_component.btl_version, &process.proc_name, &address, &length);
  if (result != OPAL_SUCCESS) return nullptr;
  const std::unique_ptr<std::uint8_t, decltype(&std::free)> owner(address, std::free);
  const std::lock_guard lock(peers_mutex);
  return &peers.emplace_back(process, std::as_bytes(std::span(address, length)));
}

std::string name_of_worker(std::uint64_t worker_id) {
  const std::lock_guard lock(peers_mutex);
  for (const Peer& peer : peers) {
    if (peer.worker_id() == worker_id) return peer.name();
  }
  return "a rank that sent to it";  // Open MPI adds a rank of another host only when we first send to it.
}

}  // namespace

Peer::Peer(const opal_proc_t& process, std::span<const std::byte> address)
    : name_(name_of(process)), address_(address.begin(), address.end()) {
  if (weft_address_worker_id(address.data(), address.size(), &worker_id_) != WEFT_OK) fail("cannot use the address of");
}

void Peer::connect() {
  const std::lock_guard lock(peers_mutex);
  if (connected_.load(std::memory_order_relaxed)) return;  // the mutex orders it

  weft_endpoint_t* endpoint = nullptr;
  auto attr = sized<weft_endpoint_attr_t>();
  auto iface = sized<weft_interface_attr_t>();
  if (weft_connect(worker, address_.data(), address_.size(), nullptr, &endpoint) != WEFT_OK ||
      weft_endpoint_query(endpoint, &attr) != WEFT_OK || weft_interface_query(attr.iface, &iface) != WEFT_OK) {
    fail("cannot connect to");
  }
  opal_output_verbose(MCA_BASE_VERBOSE_INFO, opal_btl_base_framework.framework_output, "weft: connected to %s: %s",
                      name_.c_str(), attr.path);
  path_ = {endpoint, attr.max_short, attr.max_bcopy, std::string_view(iface.transport) == "shm"};
  connected_.store(true, std::memory_order_release);  // pairs with the load in path
}

void Peer::close() {
  if (connected_.exchange(false)) weft_endpoint_close(path_.endpoint, 0, nullptr);
}

void Peer::fail(const char* what) const { end_job(std::string(what) + " " + name_, weft_last_error()); }

void publish_address() {
  std::array<std::byte, WEFT_ADDRESS_MAX> address{};
  std::size_t length = address.size();
  if (weft_worker_address(worker, address.data(), &length) != WEFT_OK) end_job("has no address", weft_last_error());
  int result = OPAL_ERROR;
  OPAL_MODEX_SEND(result, OPAL_PMIX_GLOBAL, &mca_btl_weft_component.btl_version, address.data(), length);
  if (result != OPAL_SUCCESS) end_job("cannot publish its address", opal_strerror(result));
}

int add_procs(mca_btl_base_module_t* /*module*/, std::size_t count, opal_proc_t** processes,
              mca_btl_base_endpoint_t** endpoints, opal_bitmap_t* reachable) {
  for (std::size_t i = 0; i < count; ++i) {
    endpoints[i] = add_peer(*processes[i]);
    if (endpoints[i] != nullptr && reachable != nullptr) opal_bitmap_set_bit(reachable, static_cast<int>(i));
  }
  return OPAL_SUCCESS;
}

int del_procs(mca_btl_base_module_t* /*module*/, std::size_t count, opal_proc_t** /*processes*/,
              mca_btl_base_endpoint_t** endpoints) {
  for (mca_btl_base_endpoint_t* endpoint : std::span(endpoints, count)) {
    if (endpoint != nullptr) Peer::from(endpoint).close();
  }
  return OPAL_SUCCESS;
}

void watch_sender(const weft_message_t& message) {
  if (watched.insert(message.reply).second) weft_endpoint_hold(message.reply);
}

void on_endpoint_error(void* /*arg*/, weft_endpoint_t* endpoint, weft_status_t status, const char* message) {
  if (status == WEFT_ERR_PEER_CLOSED) {  // It is through MPI_Finalize, a moment before us.
    if (watched.erase(endpoint) > 0) weft_endpoint_release(endpoint);
    return;
  }
  const std::string cause = message;
  auto attr = sized<weft_endpoint_attr_t>();
  weft_endpoint_query(endpoint, &attr);
  end_job("lost " + name_of_worker(attr.peer), cause);
}

void forget_peers() {
  watched.clear();
  peers.clear();
}

}  // namespace weft::btl
