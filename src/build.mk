# The library. Its parts are also an archive of their own, for the unit tests.
pkginclude_HEADERS = src/uct/api/weft/gpu.h src/uct/api/weft/tag.h src/uct/api/weft/weft.h src/uct/api/weft/weft.hpp

lib_LTLIBRARIES += libweft.la
libweft_la_SOURCES =
nodist_EXTRA_libweft_la_SOURCES = link_with_the_cxx_driver.cc
libweft_la_LIBADD = libweft_parts.la
libweft_la_LDFLAGS = -version-info 1:0:0 -Wl,--version-script=$(srcdir)/src/uct/api/weft.map
EXTRA_libweft_la_DEPENDENCIES = $(srcdir)/src/uct/api/weft.map

# For the transports that are loaded at run time.
MODULE_LDFLAGS = -module -avoid-version -Wl,--gc-sections -Wl,--version-script=$(srcdir)/src/uct/base/module.map

# For the plug-ins of MPI and libfabric.
PLUGIN_LDFLAGS = -module -avoid-version -Wl,-rpath,'$$ORIGIN/..' -Wl,--version-script=$(srcdir)/src/embed/plugin.map

noinst_LTLIBRARIES += libweft_packets.la
libweft_packets_la_CPPFLAGS = $(INTERNAL_CPPFLAGS)
libweft_packets_la_CXXFLAGS = $(libweft_parts_la_CXXFLAGS)
libweft_packets_la_SOURCES = \
  src/uct/base/packet/deputy.h \
  src/uct/base/packet/dormant_link.cc \
  src/uct/base/packet/handshake.cc \
  src/uct/base/packet/packet.h \
  src/uct/base/packet/packet_interface.cc \
  src/uct/base/packet/packet_interface.h \
  src/uct/base/packet/packet_link.cc \
  src/uct/base/packet/packet_link.h \
  src/uct/base/packet/packet_pool.cc \
  src/uct/base/packet/packet_pool.h \
  src/uct/base/packet/stream.cc \
  src/uct/base/packet/stream.h \
  src/uct/base/packet/wire.h \
  src/uct/base/rdma/device.h \
  src/uct/base/rdma/domain.cc \
  src/uct/base/rdma/domain.h \
  src/uct/base/rdma/rdma_link.cc \
  src/uct/base/rdma/rdma_link.h \
  src/uct/base/rdma/transfer.h

noinst_LTLIBRARIES += libweft_parts.la
libweft_parts_la_CPPFLAGS = $(INTERNAL_CPPFLAGS) $(TOPOLOGY_CFLAGS) $(INSTALLED_PLACES)
# Only one file depends on the prefix, so that a compiler cache serves the rest wherever Weft is to be installed.
%-catalog.lo: INSTALLED_PLACES = -DSYSTEM_SETTINGS_FILE='"$(sysconfdir)/weft/weft.conf"'
libweft_parts_la_LIBADD = libweft_text.la $(TOPOLOGY_LIBS)
libweft_parts_la_CXXFLAGS = $(AM_CXXFLAGS) $(LIBWEFT_FLAGS) -fvisibility=hidden -fvisibility-inlines-hidden
libweft_parts_la_SOURCES = \
  src/ucp/chains.h \
  src/ucp/channel.cc \
  src/ucp/channel.h \
  src/ucp/channel_direct.cc \
  src/ucp/channel_receive.cc \
  src/ucp/channel_send.cc \
  src/ucp/common.h \
  src/ucp/filter.h \
  src/ucp/matcher.cc \
  src/ucp/matcher.h \
  src/ucp/posted_queue.cc \
  src/ucp/posted_queue.h \
  src/ucp/receive.h \
  src/ucp/settings.h \
  src/ucp/source.h \
  src/ucp/source_watch.cc \
  src/ucp/source_watch.h \
  src/ucp/tags.cc \
  src/ucp/tags.h \
  src/ucp/transfer.h \
  src/ucp/unexpected_queue.cc \
  src/ucp/unexpected_queue.h \
  src/ucp/wire.h \
  src/ucs/async/acceptor.cc \
  src/ucs/async/acceptor.h \
  src/ucs/async/async_thread.cc \
  src/ucs/async/async_thread.h \
  src/ucs/async/event_loop.cc \
  src/ucs/async/event_loop.h \
  src/ucs/config/setting.cc \
  src/ucs/config/setting.h \
  src/ucs/config/settings.cc \
  src/ucs/config/settings.h \
  src/ucs/config/sources.cc \
  src/ucs/config/sources.h \
  src/ucs/datastruct/arbiter.h \
  src/ucs/datastruct/callback_queue.h \
  src/ucs/datastruct/list.h \
  src/ucs/datastruct/memo.h \
  src/ucs/datastruct/ring.h \
  src/ucs/memory/address_space.cc \
  src/ucs/memory/address_space.h \
  src/ucs/memory/change_queue.h \
  src/ucs/memory/mapping.cc \
  src/ucs/memory/mapping.h \
  src/ucs/memory/mapping_events.cc \
  src/ucs/memory/mapping_events.h \
  src/ucs/memory/mapping_monitor.cc \
  src/ucs/memory/mapping_monitor.h \
  src/ucs/memory/memory_type.h \
  src/ucs/memory/pool.cc \
  src/ucs/memory/pool.h \
  src/ucs/memory/registration_cache.cc \
  src/ucs/memory/registration_cache.h \
  src/ucs/memory/registration_index.cc \
  src/ucs/memory/registration_index.h \
  src/ucs/memory/reuse_check.h \
  src/ucs/sync/biased_lock.cc \
  src/ucs/sync/biased_lock.h \
  src/ucs/sync/fence.cc \
  src/ucs/sync/fence.h \
  src/ucs/sync/futex.cc \
  src/ucs/sync/futex.h \
  src/ucs/sync/thread_mode.cc \
  src/ucs/sync/thread_mode.h \
  src/ucs/sys/bytes.h \
  src/ucs/sys/caches.cc \
  src/ucs/sys/caches.h \
  src/ucs/sys/checksum.h \
  src/ucs/sys/clock.h \
  src/ucs/sys/cpu.h \
  src/ucs/sys/descriptor.cc \
  src/ucs/sys/descriptor.h \
  src/ucs/sys/fork.cc \
  src/ucs/sys/fork.h \
  src/ucs/sys/inet.cc \
  src/ucs/sys/inet.h \
  src/ucs/sys/kernel_file.h \
  src/ucs/sys/log.cc \
  src/ucs/sys/log.h \
  src/ucs/sys/module.cc \
  src/ucs/sys/module.h \
  src/ucs/sys/random.h \
  src/ucs/sys/sanitizer.h \
  src/ucs/sys/service_thread.cc \
  src/ucs/sys/service_thread.h \
  src/ucs/sys/signal_guard.cc \
  src/ucs/sys/signal_guard.h \
  src/ucs/sys/status.cc \
  src/ucs/sys/status.h \
  src/ucs/sys/text.h \
  src/ucs/sys/topology.cc \
  src/ucs/sys/topology.h \
  src/ucs/sys/unix_socket.cc \
  src/ucs/sys/unix_socket.h \
  src/uct/api/awaited.h \
  src/uct/api/catalog.cc \
  src/uct/api/catalog.h \
  src/uct/api/context_api.cc \
  src/uct/api/endpoint_api.cc \
  src/uct/api/entry.cc \
  src/uct/api/entry.h \
  src/uct/api/gpu_api.cc \
  src/uct/api/operation_api.cc \
  src/uct/api/tag_api.cc \
  src/uct/api/worker_api.cc \
  src/uct/base/address.cc \
  src/uct/base/address.h \
  src/uct/base/atomics.h \
  src/uct/base/common.h \
  src/uct/base/context.cc \
  src/uct/base/context.h \
  src/uct/base/counters.h \
  src/uct/base/dormancy.cc \
  src/uct/base/dormancy.h \
  src/uct/base/endpoint.cc \
  src/uct/base/endpoint.h \
  src/uct/base/endpoint_handle.h \
  src/uct/base/endpoint_memory.cc \
  src/uct/base/endpoint_message.cc \
  src/uct/base/envelope.cc \
  src/uct/base/envelope.h \
  src/uct/base/frames.h \
  src/uct/base/gate.h \
  src/uct/base/gpu/allocation_cache.h \
  src/uct/base/gpu/gpu.h \
  src/uct/base/gpu/gpu_target.cc \
  src/uct/base/gpu/gpu_target.h \
  src/uct/base/gpu/gpus.cc \
  src/uct/base/gpu/gpus.h \
  src/uct/base/gpu/landing.cc \
  src/uct/base/gpu/landing.h \
  src/uct/base/gpu/outflow.cc \
  src/uct/base/gpu/outflow.h \
  src/uct/base/gpu/owners.h \
  src/uct/base/gpu/queue.cc \
  src/uct/base/gpu/queue.h \
  src/uct/base/gpu/settings.h \
  src/uct/base/gpu/stager.cc \
  src/uct/base/gpu/stager.h \
  src/uct/base/gpu/staging_pool.cc \
  src/uct/base/gpu/staging_pool.h \
  src/uct/base/initiator.cc \
  src/uct/base/initiator.h \
  src/uct/base/initiator_gpu.cc \
  src/uct/base/layer.h \
  src/uct/base/message_store.cc \
  src/uct/base/message_store.h \
  src/uct/base/module.cc \
  src/uct/base/module.h \
  src/uct/base/operation.h \
  src/uct/base/pieces.cc \
  src/uct/base/pieces.h \
  src/uct/base/region.cc \
  src/uct/base/region.h \
  src/uct/base/region_table.cc \
  src/uct/base/region_table.h \
  src/uct/base/remote_key.h \
  src/uct/base/rescue.h \
  src/uct/base/selection.cc \
  src/uct/base/selection.h \
  src/uct/base/settings.h \
  src/uct/base/sleepers.cc \
  src/uct/base/sleepers.h \
  src/uct/base/target.cc \
  src/uct/base/target.h \
  src/uct/base/transport.cc \
  src/uct/base/transport.h \
  src/uct/base/worker.cc \
  src/uct/base/worker.h \
  src/uct/base/worker_connect.cc \
  src/uct/cuda/cuda_paths.cc \
  src/uct/cuda/cuda_paths.h \
  src/uct/ofi/ofi.cc \
  src/uct/ofi/ofi.h \
  src/uct/self/self.cc \
  src/uct/self/self.h \
  src/uct/shm/control.cc \
  src/uct/shm/control.h \
  src/uct/shm/domain.cc \
  src/uct/shm/domain.h \
  src/uct/shm/interface.cc \
  src/uct/shm/interface.h \
  src/uct/shm/interface_connect.cc \
  src/uct/shm/layout.h \
  src/uct/shm/link.cc \
  src/uct/shm/link.h \
  src/uct/shm/link_control.cc \
  src/uct/shm/link_gpu.cc \
  src/uct/shm/link_memory.cc \
  src/uct/shm/peer.cc \
  src/uct/shm/peer.h \
  src/uct/shm/shared_copy.cc \
  src/uct/shm/shared_copy.h \
  src/uct/shm/shm.cc \
  src/uct/shm/shm.h \
  src/uct/tcp/connection.cc \
  src/uct/tcp/connection.h \
  src/uct/tcp/connection_receive.cc \
  src/uct/tcp/connection_send.cc \
  src/uct/tcp/dialer.cc \
  src/uct/tcp/dialer.h \
  src/uct/tcp/doorman.cc \
  src/uct/tcp/doorman.h \
  src/uct/tcp/engine.cc \
  src/uct/tcp/engine.h \
  src/uct/tcp/network.cc \
  src/uct/tcp/network.h \
  src/uct/tcp/tcp.cc \
  src/uct/tcp/tcp.h \
  src/uct/tcp/wire.h \
  src/uct/verbs/verbs.cc \
  src/uct/verbs/verbs.h
