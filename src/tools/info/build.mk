# weft_info.
bin_PROGRAMS += weft_info
weft_info_SOURCES = \
  src/tools/info/capture.cc \
  src/tools/info/check.cc \
  src/tools/info/check.h \
  src/tools/info/check_system.cc \
  src/tools/info/devices.cc \
  src/tools/info/findings.cc \
  src/tools/info/info.h \
  src/tools/info/json.cc \
  src/tools/info/machine.cc \
  src/tools/info/main.cc \
  src/tools/info/settings.cc \
  src/tools/info/system.cc \
  src/tools/info/text.cc \
  src/tools/info/trial.cc
weft_info_CPPFLAGS = $(INTERNAL_CPPFLAGS)
weft_info_LDADD = libweft.la libweft_text.la
