# The fuzz targets, in one program. test/fuzz/run builds it.
EXTRA_PROGRAMS = test/fuzz/fuzzer
CLEANFILES += test/fuzz/fuzzer
test_fuzz_fuzzer_CPPFLAGS = $(INTERNAL_CPPFLAGS) -I$(srcdir)/test/gtest
test_fuzz_fuzzer_LDFLAGS = -no-install -fsanitize=fuzzer
test_fuzz_fuzzer_LDADD = libweft_packets.la libweft_parts.la
test_fuzz_fuzzer_SOURCES = \
  src/tools/perftest/batch.cc \
  src/tools/perftest/errors.cc \
  src/tools/perftest/scanner.cc \
  src/tools/perftest/test_flags.cc \
  src/tools/perftest/values.cc \
  test/fuzz/envelopes.cc \
  test/fuzz/exchanges.cc \
  test/fuzz/frames.cc \
  test/fuzz/fuzz.h \
  test/fuzz/main.cc \
  test/fuzz/tcp_stream.cc \
  test/fuzz/typed_files.cc \
  test/fuzz/ud_packets.cc \
  test/fuzz/victim.cc \
  test/fuzz/victim.h \
  test/gtest/packet/simulated_ud.cc
