# Unit tests of the services in src/ucs, of the state machines in src/uct/base and src/embed, and of error paths.
if HAVE_GTEST
check_PROGRAMS += test/gtest/unit
test_gtest_unit_CPPFLAGS = $(INTERNAL_CPPFLAGS) -I$(srcdir)/test/gtest $(GTEST_CFLAGS) $(TOPOLOGY_CFLAGS)
test_gtest_unit_LDFLAGS = -no-install \
  -Wl,--wrap=_Znwm,--wrap=_ZnwmSt11align_val_t,--wrap=_ZnwmRKSt9nothrow_t,--wrap=_ZnamRKSt9nothrow_t,--wrap=posix_memalign \
  -Wl,--wrap=_ZnwmSt11align_val_tRKSt9nothrow_t,--wrap=_ZdlPv,--wrap=_ZdlPvm
test_gtest_unit_LDADD = libweft_packets.la libweft_parts.la -lgtest_main $(GTEST_LIBS)
test_gtest_unit_SOURCES = \
  test/gtest/base/actor.cc \
  test/gtest/base/actor.h \
  test/gtest/base/broken_peer_test.cc \
  test/gtest/base/denial_test.cc \
  test/gtest/base/flow_test.cc \
  test/gtest/base/shortage.cc \
  test/gtest/base/shortage.h \
  test/gtest/base/shortage_test.cc \
  test/gtest/base/transport_test.cc \
  test/gtest/base/worker_test.cc \
  test/gtest/embed/idler_test.cc \
  test/gtest/packet/burst_test.cc \
  test/gtest/packet/damage_test.cc \
  test/gtest/packet/dormancy_test.cc \
  test/gtest/packet/party.h \
  test/gtest/packet/simulated_ud.cc \
  test/gtest/packet/simulated_ud.h \
  test/gtest/packet/stream_test.cc \
  test/gtest/support/basics.cc \
  test/gtest/support/confinement.cc \
  test/gtest/support/no_gpu.cc \
  test/gtest/ucs/async_test.cc \
  test/gtest/ucs/cache_support.h \
  test/gtest/ucs/cache_test.cc \
  test/gtest/ucs/caches_test.cc \
  test/gtest/ucs/config_test.cc \
  test/gtest/ucs/datastruct_test.cc \
  test/gtest/ucs/histogram_test.cc \
  test/gtest/ucs/invalidation_test.cc \
  test/gtest/ucs/mapping_change_test.cc \
  test/gtest/ucs/mapping_monitor_test.cc \
  test/gtest/ucs/memory_test.cc \
  test/gtest/ucs/pinning_device.cc \
  test/gtest/ucs/pinning_device.h \
  test/gtest/ucs/ring_test.cc \
  test/gtest/ucs/support.h \
  test/gtest/ucs/sync_test.cc \
  test/gtest/ucs/sys_test.cc \
  test/gtest/ucs/topology_test.cc

# The run path has libtool build it as a shared object, though it is not installed.
check_LTLIBRARIES += test/gtest/base/foreign.la
test_gtest_base_foreign_la_SOURCES = test/gtest/base/foreign_module.cc
test_gtest_base_foreign_la_CPPFLAGS = $(INTERNAL_CPPFLAGS)
test_gtest_base_foreign_la_LDFLAGS = -module -avoid-version -rpath $(libdir)
EXTRA_test_gtest_unit_DEPENDENCIES = test/gtest/base/foreign.la

# Fully optimising GoogleTest's macros would take far longer than the tests run.
test/gtest/ucs/%.$(OBJEXT): CXXFLAGS += -O1 -g1
test/gtest/base/%.$(OBJEXT): CXXFLAGS += -O1 -g1
test/gtest/packet/%.$(OBJEXT): CXXFLAGS += -O1 -g1
test/gtest/embed/%.$(OBJEXT): CXXFLAGS += -O1 -g1
endif
