// A provider that stands on libfabric's tcp, and is as difficult as the manual pages let real ones be. It ends the
// process when a demand is not met. It is built twice:
//
//   strict  FI_CONTEXT2, and no inject (efa, opx); local registration, its own keys and virtual addresses (verbs, gni,
//           efa); regions that are bound to an endpoint (cxi); completions in any order (efa); -FI_EAGAIN at any time
//   bare    the same, but without RMA, atomics or a wait object (gni, opx)
//
// LOSE_SEND=N has it lose the Nth send without a word, as a provider does that reconnects by itself.
// POSE_AS_EFA gives strict that name, and two more of its demands.
// SHOW_VARIABLES has it print the environment in which it starts.
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/providers/fi_prov.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <utility>

#include "provider_state.h"

namespace {

constexpr bool kIsBare = std::string_view(PROVIDER_NAME) == "bare";
constexpr int kMemoryModes = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;
constexpr int kAddressBits = 47;  // a key is a serial number, and the address of its first byte

bool has_fault(std::string_view name) { return std::string_view(state().fault.load()).find(name) != std::string::npos; }

bool poses_as_efa() { return !kIsBare && std::getenv("POSE_AS_EFA") != nullptr; }

// ---- Requests

void check_buffer(fid_ep* endpoint, void* descriptor, const void* buffer, size_t length, uint64_t access) {
  const std::lock_guard lock(state().mutex);
  const auto found = state().regions.find(descriptor);
  demand(found != state().regions.end(), "a buffer has no descriptor");
  const Region& region = found->second;
  const auto* first = static_cast<const char*>(buffer);
  demand(first >= region.first && first + length <= region.first + region.length, "a buffer lies outside its region");
  demand((region.access & access) == access, "a region lacks a right");
  demand(region.is_enabled && region.endpoint == &endpoint->fid, "a region is not enabled on this endpoint");
}

template <class Post>
ssize_t start(fid_ep* endpoint, void* context, Post post) {
  {
    const std::lock_guard lock(state().mutex);
    demand(context != nullptr && state().contexts.emplace(context, &endpoint->fid).second, "a context is in use");
  }
  std::memset(context, 0xa5, sizeof(fi_context2));
  const ssize_t result = post();
  const std::lock_guard lock(state().mutex);
  if (result != 0) state().contexts.erase(context);
  return result;
}

bool is_busy() { return ++state().requests % 13 < 2; }

template <class Message>
Message checked(fid_ep* endpoint, const Message& message, uint64_t access) {
  demand(message.iov_count == 1 && message.desc != nullptr, "a request has several pieces, or no descriptor");
  check_buffer(endpoint, *message.desc, message.msg_iov->iov_base, message.msg_iov->iov_len, access);
  Message plain = message;
  plain.desc = nullptr;
  return plain;
}

uint64_t offset_of(uint64_t address, uint64_t key) { return address - key % (uint64_t{1} << kAddressBits); }

ssize_t receive(fid_ep* endpoint, const fi_msg* message, uint64_t flags) {
  if (has_fault("fi_recvmsg")) return -FI_EOTHER;
  const fi_msg plain = checked(endpoint, *message, FI_RECV);
  return start(endpoint, plain.context, [&] { return real(endpoint->msg).recvmsg(endpoint, &plain, flags); });
}

ssize_t send(fid_ep* endpoint, const fi_msg* message, uint64_t flags) {
  fi_msg plain = checked(endpoint, *message, FI_SEND);
  if (is_busy()) return -FI_EAGAIN;
  const char* victim = std::getenv("LOSE_SEND");
  const bool is_lost = victim != nullptr && state().sends + 1 == std::strtol(victim, nullptr, 10);
  const iovec nothing = {};
  if (is_lost) plain.msg_iov = &nothing;
  const ssize_t result =
      start(endpoint, plain.context, [&] { return real(endpoint->msg).sendmsg(endpoint, &plain, flags); });
  if (result == 0) ++state().sends;
  return result;
}

template <uint64_t kKind>
ssize_t access(fid_ep* endpoint, const fi_msg_rma* message, uint64_t flags) {
  demand(!kIsBare, "it has no RMA");
  demand(kKind == FI_READ || (flags & FI_DELIVERY_COMPLETE) != 0, "a write could complete before it has arrived");
  fi_msg_rma plain = checked(endpoint, *message, kKind);
  if (kKind == FI_READ && has_fault("lost reads")) return 0;
  if (has_fault("denied access")) return state().denied = plain.context, 0;
  const fi_rma_iov remote = {offset_of(plain.rma_iov->addr, plain.rma_iov->key), plain.rma_iov->len,
                             plain.rma_iov->key};
  plain.rma_iov = &remote;
  const auto post = kKind == FI_READ ? real(endpoint->rma).readmsg : real(endpoint->rma).writemsg;
  return is_busy() ? -FI_EAGAIN : start(endpoint, plain.context, [&] { return post(endpoint, &plain, flags); });
}

ssize_t compare(fid_ep* endpoint, const fi_msg_atomic* message, const fi_ioc* compared, void** compared_descriptor,
                size_t compared_count, fi_ioc* result, void** result_descriptor, size_t /*count*/, uint64_t flags) {
  demand((flags & FI_DELIVERY_COMPLETE) != 0, "an atomic could complete before its target can see it");
  check_buffer(endpoint, *message->desc, message->msg_iov->addr, sizeof(uint64_t), FI_WRITE);
  check_buffer(endpoint, *result_descriptor, result->addr, sizeof(uint64_t), FI_READ);
  if (compared_count != 0) check_buffer(endpoint, *compared_descriptor, compared->addr, sizeof(uint64_t), FI_WRITE);
  if (has_fault("lost atomics")) return 0;
  fi_msg_atomic plain = *message;
  const fi_rma_ioc remote = {offset_of(plain.rma_iov->addr, plain.rma_iov->key), 1, plain.rma_iov->key};
  plain.rma_iov = &remote;
  plain.desc = nullptr;
  if (is_busy()) return -FI_EAGAIN;
  return start(endpoint, plain.context, [&] {
    const fi_ops_atomic& atomics = real(endpoint->atomic);
    if (compared_count == 0) return atomics.readwritemsg(endpoint, &plain, result, nullptr, 1, flags);
    return atomics.compwritemsg(endpoint, &plain, compared, nullptr, 1, result, nullptr, 1, flags);
  });
}

ssize_t fetch(fid_ep* endpoint, const fi_msg_atomic* message, fi_ioc* result, void** descriptor, size_t count,
              uint64_t flags) {
  return compare(endpoint, message, nullptr, nullptr, 0, result, descriptor, count, flags);
}

// ---- Completions

void end(void* context) {
  const auto* bytes = static_cast<const unsigned char*>(context);
  if (state().contexts.erase(context) == 0) return;
  demand(std::count(bytes, bytes + sizeof(fi_context2), 0xa5) == sizeof(fi_context2), "a context was changed");
}

// The latest come first, and one that has just come may have to wait for the next call.
ssize_t read_queue(fid_cq* queue, void* buffer, size_t count) {
  if (has_fault("late completions")) return -FI_EAGAIN;
  if (state().denied != nullptr) return -FI_EAVAIL;
  auto* entries = static_cast<fi_cq_msg_entry*>(buffer);
  const ssize_t found = real(queue->ops).read(queue, buffer, count);
  const std::lock_guard lock(state().mutex);
  std::vector<fi_cq_msg_entry>& held = state().held_back[&queue->fid];
  held.insert(held.end(), entries, entries + std::max<ssize_t>(found, 0));
  const size_t given = std::min(count, held.size() - (found > 0 && ++state().requests % 3 == 0 ? 1 : 0));
  for (size_t i = 0; i < given; ++i, held.pop_back()) end((entries[i] = held.back()).op_context);
  return given != 0 ? ssize_t(given) : (found > 0 ? -FI_EAGAIN : found);
}

ssize_t read_error(fid_cq* queue, fi_cq_err_entry* entry, uint64_t flags) {
  *entry = {.op_context = state().denied.exchange(nullptr), .err = FI_EACCES};
  const ssize_t found = entry->op_context != nullptr ? 1 : real(queue->ops).readerr(queue, entry, flags);
  const std::lock_guard lock(state().mutex);
  if (found == 1) end(entry->op_context);
  return found;
}

int try_wait(fid_fabric* fabric, fid** queues, int count) {
  if (const std::lock_guard lock(state().mutex); !state().held_back[*queues].empty()) return -FI_EAGAIN;
  return real(fabric->ops).trywait(fabric, queues, count);
}

// ---- Objects

int close_object(fid* object) {
  {
    const std::lock_guard lock(state().mutex);
    for (const auto& [descriptor, region] : state().regions)
      demand(region.endpoint != object, "a region is still bound");
    std::erase_if(state().contexts, [&](const auto& entry) { return entry.second == object; });
    state().regions.erase(object);
    state().held_back.erase(object);
  }
  return real(object->ops).close(object);
}

int register_memory(fid* domain, const void* buffer, size_t length, uint64_t access, uint64_t offset,
                    uint64_t /*wanted_key*/, uint64_t flags, fid_mr** region, void* context) {
  if (has_fault("fi_mr_reg")) return -FI_EAGAIN;
  const uint64_t key = ++state().keys << kAddressBits | reinterpret_cast<uintptr_t>(buffer);
  const int result = real(reinterpret_cast<fid_domain*>(domain)->mr)
                         .reg(domain, buffer, length, access, offset, key, flags, region, context);
  if (result != 0) return result;
  replace((*region)->fid.ops, [](fi_ops& table) {
    table.close = close_object;
    table.bind = [](fid* self, fid* endpoint, uint64_t) {
      const std::lock_guard lock(state().mutex);
      state().regions.at(self).endpoint = endpoint;
      return has_fault("fi_mr_bind") ? -FI_EOTHER : 0;
    };
    table.control = [](fid* self, int command, void*) {
      const std::lock_guard lock(state().mutex);
      state().regions.at(self).is_enabled = command == FI_ENABLE;
      return 0;
    };
  });
  (*region)->mem_desc = *region;
  const std::lock_guard lock(state().mutex);
  state().regions.emplace(*region, Region{static_cast<const char*>(buffer), length, access});
  return 0;
}

// A fabric's name here is the real provider's, a bar, and its own.
void restore(fi_fabric_attr& fabric, std::string& names) {
  names = fabric.name;
  names[names.find('|')] = '\0';
  fabric.prov_name = names.data();
  fabric.prov_version = 0;
  fabric.name = names.data() + std::strlen(names.c_str()) + 1;
}

template <class Open>
int with_real(const fi_info& given, Open open) {
  fi_info info = given;
  fi_fabric_attr fabric = *given.fabric_attr;
  fi_domain_attr domain = *given.domain_attr;
  std::string names;
  restore(fabric, names);
  domain.mr_mode = 0;
  info.fabric_attr = &fabric;
  info.domain_attr = &domain;
  return open(&info);
}

int open_endpoint(fid_domain* domain, fi_info* given, fid_ep** opened, void* context) {
  if (has_fault("fi_endpoint")) return -FI_EOTHER;
  demand(!poses_as_efa() || (given->caps & FI_LOCAL_COMM) == 0, "it would run shm underneath");
  const int result =
      with_real(*given, [&](fi_info* info) { return real(domain->ops).endpoint(domain, info, opened, context); });
  if (result != 0) return result;
  fid_ep& endpoint = **opened;
  replace(endpoint.fid.ops, [](fi_ops& table) {
    table.close = close_object;
    table.bind = [](fid* self, fid* other, uint64_t flags) {
      if (other->fclass == FI_CLASS_EQ) ++state().event_queues;
      // Not the address vector: version 1.17's ofi_rxm crashes on closing an endpoint that has none.
      if (other->fclass == FI_CLASS_CQ && has_fault("fi_ep_bind")) return -FI_EOTHER;
      return real(self->ops).bind(self, other, flags);
    };
    table.control = [](fid* self, int command, void* argument) {
      if (command == FI_ENABLE && poses_as_efa()) demand(state().event_queues-- > 0, "an endpoint has no event queue");
      return has_fault("fi_enable") ? -FI_EOTHER : real(self->ops).control(self, command, argument);
    };
  });
  replace(endpoint.msg, [](fi_ops_msg& table) { table = {.size = sizeof table, .recvmsg = receive, .sendmsg = send}; });
  replace(endpoint.rma, [](fi_ops_rma& table) {
    table = {.size = sizeof table, .readmsg = access<FI_READ>, .writemsg = access<FI_WRITE>};
  });
  if ((given->caps & FI_ATOMIC) == 0) return 0;
  replace(endpoint.atomic,
          [](fi_ops_atomic& table) { table = {.size = sizeof table, .readwritemsg = fetch, .compwritemsg = compare}; });
  return 0;
}

int open_queue(fid_domain* domain, fi_cq_attr* shape, fid_cq** queue, void* context) {
  if (has_fault("fi_cq_open")) return -FI_EOTHER;
  const int result = kIsBare && shape->wait_obj != FI_WAIT_NONE
                         ? -FI_ENOSYS
                         : real(domain->ops).cq_open(domain, shape, queue, context);
  if (result != 0) return result;
  replace((*queue)->fid.ops, [](fi_ops& table) { table.close = close_object; });
  replace((*queue)->ops, [](fi_ops_cq& table) {
    table.read = read_queue;
    table.readerr = read_error;
  });
  return 0;
}

int open_addresses(fid_domain* domain, fi_av_attr* shape, fid_av** addresses, void* context) {
  const int result =
      has_fault("fi_av_open") ? -FI_EOTHER : real(domain->ops).av_open(domain, shape, addresses, context);
  if (result != 0 || !has_fault("fi_av_insert")) return result;
  replace((*addresses)->ops, [](fi_ops_av& table) {
    table.insert = [](fid_av*, const void*, size_t, fi_addr_t*, uint64_t, void*) { return 0; };
  });
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* given, fid_domain** domain, void* context) {
  if (has_fault("fi_domain")) return -FI_EOTHER;
  const int result =
      with_real(*given, [&](fi_info* info) { return real(fabric->ops).domain(fabric, info, domain, context); });
  if (result != 0) return result;
  replace((*domain)->mr, [](fi_ops_mr& table) { table.reg = register_memory; });
  replace((*domain)->ops, [](fi_ops_domain& table) {
    table.endpoint = open_endpoint;
    table.cq_open = open_queue;
    table.av_open = open_addresses;
  });
  return 0;
}

int open_fabric(fi_fabric_attr* given, fid_fabric** fabric, void* context) {
  if (has_fault("fi_fabric")) return -FI_EOTHER;
  fi_fabric_attr attributes = *given;
  std::string names;
  restore(attributes, names);
  const int result = fi_fabric(&attributes, fabric, context);
  if (result != 0) return result;
  replace((*fabric)->ops, [](fi_ops_fabric& table) {
    table.domain = open_domain;
    table.trywait = try_wait;
  });
  return 0;
}

int get_info(uint32_t version, const char* /*node*/, const char* /*service*/, uint64_t /*flags*/, const fi_info* hints,
             fi_info** found) {
  if (hints == nullptr || hints->ep_attr->type != FI_EP_RDM || (hints->mode & FI_CONTEXT2) == 0 ||
      (hints->domain_attr->mr_mode & kMemoryModes) != kMemoryModes || (kIsBare && hints->caps != FI_MSG)) {
    return -FI_ENODATA;
  }
  fi_info* question = fi_dupinfo(hints);
  std::free(std::exchange(question->fabric_attr->prov_name, strdup("tcp")));
  question->mode = question->domain_attr->mr_mode = 0;
  const int result = fi_getinfo(version, nullptr, nullptr, 0, question, found);
  fi_freeinfo(question);
  for (fi_info* info = result == 0 ? *found : nullptr; info != nullptr; info = info->next) {
    fi_fabric_attr& fabric = *info->fabric_attr;
    std::free(std::exchange(fabric.name, strdup((std::string(fabric.prov_name) + "|" + fabric.name).c_str())));
    std::free(std::exchange(fabric.prov_name, nullptr));
    if (kIsBare) info->caps &= ~uint64_t{FI_RMA | FI_ATOMIC};
    info->mode = FI_CONTEXT2;
    info->domain_attr->mr_mode = kMemoryModes;
    info->tx_attr->inject_size = 0;
    if (poses_as_efa()) info->caps |= FI_LOCAL_COMM;
    if (has_fault("short messages")) info->ep_attr->max_msg_size = 200;
  }
  return result;
}

}  // namespace

// From now on the calls that it names fail, or it has those defects: see each has_fault.
extern "C" [[gnu::visibility("default")]] void set_fault(const char* name) { state().fault = name; }

extern "C" FI_EXT_INI {
  for (char** entry = environ; std::getenv("SHOW_VARIABLES") != nullptr && *entry != nullptr; ++entry) {
    std::printf("provider sees %s\n", *entry);
  }
  setenv("FI_DEMANDING", "y", 1);                        // as cxi, opx and psm2 set variables of their own
  static fi_provider provider = {.version = UINT32_MAX,  // of two with one name, libfabric keeps the newer
                                 .fi_version = fi_version(),
                                 .name = poses_as_efa() ? "efa" : PROVIDER_NAME,
                                 .getinfo = get_info,
                                 .fabric = open_fabric};
  return &provider;
}
