// The other ranks: their addresses, the endpoints to them, and what happens when one is lost.
#pragma once

#include <weft/weft.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "open_mpi.h"

// Open MPI leaves this type to each BTL.
struct mca_btl_base_endpoint_t {};  // NOLINT(readability-identifier-naming)

namespace weft::btl {

// An endpoint, with what the data path needs to know of it.
struct Path {
  weft_endpoint_t* endpoint = nullptr;
  std::size_t max_short = 0;
  std::size_t max_bcopy = 0;
  bool is_shm = false;
};

// One rank, which may be this one. It lasts until MPI_Finalize, as canceled operations may still refer to it.
class Peer : public mca_btl_base_endpoint_t {
 public:
  Peer(const opal_proc_t& process, std::span<const std::byte> address);
  static Peer& from(mca_btl_base_endpoint_t* endpoint) { return *static_cast<Peer*>(endpoint); }

  // Connects on first use, so that ranks that never speak cost each other nothing.
  [[nodiscard]] const Path& path() {
    if (!connected_.load(std::memory_order_acquire)) connect();  // pairs with the store in connect
    return path_;
  }
  void close();

  [[nodiscard]] std::uint64_t worker_id() const { return worker_id_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  // Ends the job, as in fail("cannot send to"), with the message of this thread's latest Weft error.
  [[noreturn]] void fail(const char* what) const;

  bool unflushed = false;  // It has had a short put since its last flush. transfer.cc owns and guards this.

 private:
  void connect();

  std::atomic<bool> connected_ = false;
  Path path_;
  std::uint64_t worker_id_ = 0;
  std::string name_;
  std::vector<std::byte> address_;
};

// Hands this rank's address to the launcher, from which add_procs gets those of the others.
void publish_address();

int add_procs(mca_btl_base_module_t* module, std::size_t count, opal_proc_t** processes,
              mca_btl_base_endpoint_t** endpoints, opal_bitmap_t* reachable);
int del_procs(mca_btl_base_module_t* module, std::size_t count, opal_proc_t** processes,
              mca_btl_base_endpoint_t** endpoints);

// Makes Weft report the loss of a rank that we hear from, even if we never send to it. Only a handler may call it.
void watch_sender(const weft_message_t& message);

void on_endpoint_error(void* arg, weft_endpoint_t* endpoint, weft_status_t status, const char* message);

// Frees them all, once the worker is gone.
void forget_peers();

}  // namespace weft::btl
