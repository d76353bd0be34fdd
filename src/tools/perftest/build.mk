# weft_perftest, the benchmark.
bin_PROGRAMS += weft_perftest
weft_perftest_CPPFLAGS = $(INTERNAL_CPPFLAGS) $(PMIX_CPPFLAGS)
weft_perftest_LDADD = libweft.la libweft_text.la
weft_perftest_SOURCES = \
  src/tools/perftest/batch.cc \
  src/tools/perftest/buffer.cc \
  src/tools/perftest/command_line.cc \
  src/tools/perftest/control.cc \
  src/tools/perftest/cpus.cc \
  src/tools/perftest/crew.cc \
  src/tools/perftest/errors.cc \
  src/tools/perftest/figures.cc \
  src/tools/perftest/formats.cc \
  src/tools/perftest/frame.cc \
  src/tools/perftest/greeting.cc \
  src/tools/perftest/inbox.cc \
  src/tools/perftest/interruption.cc \
  src/tools/perftest/launcher_pmi.cc \
  src/tools/perftest/launcher_pmix.cc \
  src/tools/perftest/link.cc \
  src/tools/perftest/lobby.cc \
  src/tools/perftest/main.cc \
  src/tools/perftest/meter.cc \
  src/tools/perftest/output_file.cc \
  src/tools/perftest/pair.cc \
  src/tools/perftest/pattern.cc \
  src/tools/perftest/ping_pong.cc \
  src/tools/perftest/race.cc \
  src/tools/perftest/ranks.cc \
  src/tools/perftest/report.cc \
  src/tools/perftest/results_json.cc \
  src/tools/perftest/results_svg.cc \
  src/tools/perftest/round.cc \
  src/tools/perftest/scanner.cc \
  src/tools/perftest/series.cc \
  src/tools/perftest/session.cc \
  src/tools/perftest/stream.cc \
  src/tools/perftest/tag_receives.cc \
  src/tools/perftest/tcp.cc \
  src/tools/perftest/test_flags.cc \
  src/tools/perftest/values.cc
