# Unit tests of the services in src/ucs, and of the state machines in src/uct/base and src/embed.
if HAVE_GTEST
check_PROGRAMS += test/gtest/unit
test_gtest_unit_CPPFLAGS = $(INTERNAL_CPPFLAGS) -I$(srcdir)/test/gtest $(GTEST_CFLAGS) $(TOPOLOGY_CFLAGS)
test_gtest_unit_LDFLAGS = -no-install
test_gtest_unit_LDADD = libweft_packets.la libweft_parts.la -lgtest_main $(GTEST_LIBS)
test_gtest_unit_SOURCES = \
  test/gtest/embed/idler_test.cc \
  test/gtest/packet/burst_test.cc \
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

# Fully optimising GoogleTest's macros would take far longer than the tests run.
test/gtest/ucs/%.$(OBJEXT): CXXFLAGS += -O1 -g1
test/gtest/packet/%.$(OBJEXT): CXXFLAGS += -O1 -g1
test/gtest/embed/%.$(OBJEXT): CXXFLAGS += -O1 -g1
endif
