// Registers memory for Open MPI.
#include "registration.h"

#include <cstdio>
#include <weft/weft.hpp>

#include "failure.h"
#include "mutex.h"
#include "parameters.h"
#include "peer.h"
#include "pool.h"
#include "worker.h"

namespace weft::btl {
namespace {

struct Registration : Handle {
  weft_memory_t* memory = nullptr;
};

Mutex registrations_mutex;
Pool<Registration> registrations;

// Only what is asked for, so that read-only memory can be sent.
std::uint32_t access_for(std::uint32_t flags) {
  std::uint32_t access = WEFT_ACCESS_LOCAL_READ;
  if ((flags & MCA_BTL_REG_FLAG_LOCAL_WRITE) != 0) access |= WEFT_ACCESS_LOCAL_WRITE;
  if ((flags & MCA_BTL_REG_FLAG_REMOTE_READ) != 0) access |= WEFT_ACCESS_REMOTE_READ;
  if ((flags & MCA_BTL_REG_FLAG_REMOTE_WRITE) != 0) access |= WEFT_ACCESS_REMOTE_WRITE;
  if ((flags & MCA_BTL_REG_FLAG_REMOTE_ATOMIC) != 0) access |= WEFT_ACCESS_REMOTE_ATOMIC;
  return access;
}

// Whether this is a message that ob1 offers for a get, and fragments would be faster. Within a node they keep both
// cores copying, with no system call and no pinning of pages.
bool is_better_sent(mca_btl_base_endpoint_t* endpoint, std::size_t size, std::uint32_t flags) {
  return endpoint != MCA_BTL_ENDPOINT_ANY && flags == MCA_BTL_REG_FLAG_REMOTE_READ && size < parameters.shm_get_size &&
         Peer::from(endpoint).path().is_shm;
}

// A message's buffer is likely to come again, so a device's registration of it is cached. A window is registered once,
// for any peer, and is not: its bounds are then exact, and its key ends with it. Shared memory needs no device at all.
std::uint32_t memory_flags_for(mca_btl_base_endpoint_t* endpoint) {
  if (endpoint == MCA_BTL_ENDPOINT_ANY) return 0;
  return Peer::from(endpoint).path().is_shm ? WEFT_MEMORY_UNPINNED : WEFT_MEMORY_CACHED;
}

// Each rank counts on from its worker's id, which is random.
std::uint64_t first_id() {
  auto attr = sized<weft_worker_attr_t>();
  weft_worker_query(worker, &attr);
  return attr.id;
}

Registration* take_registration() {
  const std::lock_guard lock(registrations_mutex);
  static std::uint64_t next_id = first_id();
  Registration* registration = registrations.take();
  if (registration != nullptr) registration->id = next_id++;
  return registration;
}

// Open MPI passes on no reason, and for a message it would not even tell of the slower path.
void warn_once_of_refusal() {
  static std::once_flag once;
  std::call_once(once, [cause = std::string(weft_last_error())] {
    std::fprintf(stderr, "weft: %s cannot register memory: %s\n", name_of(*opal_proc_local_get()).c_str(),
                 cause.c_str());
  });
}

}  // namespace

Handle* register_memory(mca_btl_base_module_t* module, mca_btl_base_endpoint_t* endpoint, void* base, std::size_t size,
                        std::uint32_t flags) {
  if (is_better_sent(endpoint, size, flags)) return nullptr;

  Registration* registration = take_registration();
  if (registration == nullptr) return nullptr;
  auto params = sized<weft_memory_params_t>();
  params.access = access_for(flags);
  params.flags = memory_flags_for(endpoint);
  std::size_t key_length = registration->packed_key.size();
  registration->memory = nullptr;
  if (weft_memory_register(context, base, size, &params, &registration->memory) == WEFT_OK &&
      weft_memory_pack_key(registration->memory, registration->packed_key.data(), &key_length) == WEFT_OK) {
    return registration;
  }
  warn_once_of_refusal();
  deregister_memory(module, registration);
  return nullptr;
}

int deregister_memory(mca_btl_base_module_t* /*module*/, Handle* handle) {
  weft_memory_release(memory_of(handle));
  const std::lock_guard lock(registrations_mutex);
  registrations.give_back(static_cast<Registration*>(handle));
  return OPAL_SUCCESS;
}

weft_memory_t* memory_of(Handle* handle) {
  return handle != nullptr ? static_cast<Registration*>(handle)->memory : nullptr;
}

}  // namespace weft::btl
