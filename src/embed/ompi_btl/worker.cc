// This rank's Weft context and worker.
#include "worker.h"

#include <cinttypes>
#include <cstdio>
#include <string>
#include <weft/weft.hpp>

#include "../gpu_driver.h"
#include "../idler.h"
#include "failure.h"
#include "mutex.h"
#include "parameters.h"

namespace weft::btl {
namespace {

using embed::Idler;

void check_start(weft_status_t status) {
  if (status != WEFT_OK) end_job("cannot start", weft_last_error());
}

// In a plug-in, a thread's own variable takes a call to find, so it is used only where threads can meet.
Idler& this_threads_idler() {
  static Idler shared;
  if (!thread_multiple) return shared;
  static thread_local Idler own;
  return own;
}

}  // namespace

void open_worker(weft_handler_t on_message, weft_error_callback_t on_error) {
  check_start(weft_context_create(nullptr, &context));
  buffer_flag = has_gpu_driver(context) ? WEFT_ANY_BUFFER : WEFT_HOST_BUFFER;
  auto params = sized<weft_worker_params_t>();
  // Open MPI does not tell MPI_THREAD_SERIALIZED from the levels below it, and the mode costs nothing.
  params.thread_mode = thread_multiple ? WEFT_THREAD_MULTI : WEFT_THREAD_SERIALIZED;
  params.on_error = on_error;
  check_start(weft_worker_create(context, &params, &worker));
  for (unsigned tag = 0; tag < MCA_BTL_TAG_MAX; ++tag) {
    check_start(weft_worker_set_handler(worker, tag, on_message, nullptr));
  }
}

void close_worker() {
  // No last progress: every rank has reached MPI_Finalize, and the layers that would take a message are gone.
  weft_worker_destroy(std::exchange(worker, nullptr));
  weft_context_destroy(std::exchange(context, nullptr));
}

int progress() {
  const unsigned events = weft_worker_progress(worker);
  if (parameters.yield) this_threads_idler().after_poll(events > 0);
  return static_cast<int>(events);
}

void print_counters() {
  weft_interface_t* iface = nullptr;
  for (std::size_t index = 0; weft_worker_interface(worker, index, &iface) == WEFT_OK; ++index) {
    const weft_interface_attr_t attr = Interface(iface).query();
    const weft_counters_t count = Interface(iface).counters();
    std::fprintf(stderr,
                 "weft: counters rank=%" PRIu32 " transport=%s device=%s am_sent=%" PRIu64 " am_sent_bytes=%" PRIu64
                 " am_received=%" PRIu64 " am_received_bytes=%" PRIu64 " puts=%" PRIu64 " put_bytes=%" PRIu64
                 " gets=%" PRIu64 " get_bytes=%" PRIu64 " atomics=%" PRIu64 " emulated=%" PRIu64 " no_resource=%" PRIu64
                 " pending=%" PRIu64 "\n",
                 OPAL_PROC_MY_NAME.vpid, attr.transport, attr.device, count.am_sent, count.am_sent_bytes,
                 count.am_received, count.am_received_bytes, count.puts, count.put_bytes, count.gets, count.get_bytes,
                 count.atomics, count.emulated, count.no_resource, count.pending);
  }
  auto cache = sized<weft_cache_attr_t>();
  if (weft_context_query_cache(context, &cache) != WEFT_OK) return;
  std::fprintf(stderr,
               "weft: cache rank=%" PRIu32 " hits=%" PRIu64 " misses=%" PRIu64 " evictions=%" PRIu64
               " invalidations=%" PRIu64 " entries=%" PRIu64 " bytes=%" PRIu64 "\n",
               OPAL_PROC_MY_NAME.vpid, cache.hits, cache.misses, cache.evictions, cache.invalidations, cache.entries,
               cache.bytes);
}

void dump(mca_btl_base_module_t* /*module*/, mca_btl_base_endpoint_t* /*endpoint*/, int /*verbose*/) {
  std::string text(1, '\0');
  std::size_t length = text.size();
  while (weft_worker_describe(worker, text.data(), &length) == WEFT_ERR_TOO_LARGE) text.resize(length);
  std::fputs(text.c_str(), stderr);
}

}  // namespace weft::btl
