# The provider's own tests, through libfabric's API. Only a false peer uses Weft's.
if HAVE_GTEST
if HAVE_LIBFABRIC
check_PROGRAMS += test/gtest/provider
test_gtest_provider_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS) $(GTEST_CFLAGS)
test_gtest_provider_CXXFLAGS = $(AM_CXXFLAGS) -Wno-missing-field-initializers
test_gtest_provider_LDFLAGS = -no-install
test_gtest_provider_LDADD = libweft.la $(FABRIC_LIBS) $(GTEST_LIBS)
EXTRA_test_gtest_provider_DEPENDENCIES = libweft-fi.la
test_gtest_provider_SOURCES = \
  %D%/atomic_test.cc \
  %D%/failure_test.cc \
  %D%/fault_test.cc \
  %D%/message_test.cc \
  %D%/node.cc %D%/node.h \
  %D%/protocol_test.cc \
  %D%/rma_test.cc \
  %D%/setup_test.cc \
  %D%/shortage_test.cc \
  %D%/wait_test.cc

if HAVE_CUDA
test_gtest_provider_CPPFLAGS += $(CUDA_CPPFLAGS)
test_gtest_provider_SOURCES += %D%/hmem_test.cc
endif

%D%/%.$(OBJEXT): CXXFLAGS = $(TEST_BODY_CXXFLAGS) -O0
%D%/%.$(OBJEXT): WEFT_FLAGS = $(TEST_BODY_FLAGS)
%D%/%fault_test.$(OBJEXT): CPPFLAGS += -DSANITIZER_$(SANITIZER)
%D%/%shortage_test.$(OBJEXT): CPPFLAGS += -DSANITIZER_$(SANITIZER)
endif
endif
