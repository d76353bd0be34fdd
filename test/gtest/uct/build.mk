# The conformance suite: what weft.h promises, checked over every path through the public API alone.
if HAVE_GTEST
check_PROGRAMS += test/gtest/conformance
test_gtest_conformance_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/test/gtest $(GTEST_CFLAGS)
test_gtest_conformance_LDFLAGS = -no-install
test_gtest_conformance_LDADD = libweft.la -lgtest_main $(GTEST_LIBS) -ldl
test_gtest_conformance_SOURCES = \
  test/gtest/support/atomics.cc \
  test/gtest/support/atomics.h \
  test/gtest/support/basics.cc \
  test/gtest/support/basics.h \
  test/gtest/support/channel.cc \
  test/gtest/support/channel.h \
  test/gtest/support/confinement.cc \
  test/gtest/support/confinement.h \
  test/gtest/support/full_heap.cc \
  test/gtest/support/full_heap.h \
  test/gtest/support/harness.cc \
  test/gtest/support/harness.h \
  test/gtest/support/heap_in_use.h \
  test/gtest/support/node.cc \
  test/gtest/support/node.h \
  test/gtest/support/operations.cc \
  test/gtest/support/operations.h \
  test/gtest/support/paths.cc \
  test/gtest/support/paths.h \
  test/gtest/support/processes.cc \
  test/gtest/support/processes.h \
  test/gtest/support/seed.h \
  test/gtest/support/side.cc \
  test/gtest/support/side.h \
  test/gtest/support/storage.cc \
  test/gtest/support/storage.h \
  test/gtest/support/usage.cc \
  test/gtest/support/usage.h \
  test/gtest/support/waiting.cc \
  test/gtest/ofi/failure_test.cc \
  test/gtest/ofi/ofi_test.cc \
  test/gtest/ucp/tag_failure_test.cc \
  test/gtest/ucp/tag_limit_test.cc \
  test/gtest/ucp/tag_match_test.cc \
  test/gtest/ucp/tag_message_test.cc \
  test/gtest/ucp/tag_random_test.cc \
  test/gtest/ucp/tagged.cc \
  test/gtest/ucp/tagged.h \
  test/gtest/uct/access_test.cc \
  test/gtest/uct/atomic_test.cc \
  test/gtest/uct/bad_input_test.cc \
  test/gtest/uct/cache_test.cc \
  test/gtest/uct/close_test.cc \
  test/gtest/uct/container_test.cc \
  test/gtest/uct/crowd_test.cc \
  test/gtest/uct/damage_test.cc \
  test/gtest/uct/flush_test.cc \
  test/gtest/uct/key_test.cc \
  test/gtest/uct/message_test.cc \
  test/gtest/uct/peer_failure_test.cc \
  test/gtest/uct/pending_test.cc \
  test/gtest/uct/process_test.cc \
  test/gtest/uct/random_test.cc \
  test/gtest/uct/reply_test.cc \
  test/gtest/uct/rma_test.cc \
  test/gtest/uct/selection_test.cc \
  test/gtest/uct/settings_test.cc \
  test/gtest/uct/sleep_test.cc \
  test/gtest/uct/stranger_test.cc \
  test/gtest/uct/thread_test.cc \
  test/gtest/uct/worker_test.cc \
  test/gtest/uct/wrapper_test.cc \
  test/gtest/verbs/couple.h

if HAVE_CUDA
test_gtest_conformance_CPPFLAGS += $(CUDA_CPPFLAGS) -I$(srcdir)/test
test_gtest_conformance_SOURCES += \
  test/gtest/gpu/driver.cc \
  test/gtest/gpu/driver.h \
  test/gtest/gpu/failure_test.cc \
  test/gtest/gpu/memory_test.cc \
  test/gtest/gpu/refusal_test.cc \
  test/gtest/gpu/sharing_test.cc \
  test/gtest/gpu/staging_test.cc
else
test_gtest_conformance_SOURCES += test/gtest/support/no_gpu.cc
endif

if HAVE_VERBS
test_gtest_conformance_CPPFLAGS += $(VERBS_CFLAGS)
test_gtest_conformance_LDFLAGS += -Wl,--export-dynamic-symbol='ibv_*'
test_gtest_conformance_LDADD += $(VERBS_LIBS)
test_gtest_conformance_SOURCES += \
  test/gtest/verbs/datagram_test.cc \
  test/gtest/verbs/device_atomic_test.cc \
  test/gtest/verbs/device_test.cc \
  test/gtest/verbs/failure_test.cc \
  test/gtest/verbs/faults.cc \
  test/gtest/verbs/faults.h \
  test/gtest/verbs/infiniband_test.cc \
  test/gtest/verbs/pool_test.cc
endif

CONFORMANCE_BODIES = $(foreach folder,gpu ofi ucp uct verbs,test/gtest/$(folder)/%.$(OBJEXT))
$(CONFORMANCE_BODIES): CXXFLAGS = $(TEST_BODY_CXXFLAGS)
$(CONFORMANCE_BODIES): WEFT_FLAGS = $(TEST_BODY_FLAGS)
endif
