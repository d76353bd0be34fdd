# weft_info.
bin_PROGRAMS += weft_info
weft_info_SOURCES = \
  src/tools/info/devices.cc \
  src/tools/info/info.h \
  src/tools/info/main.cc \
  src/tools/info/settings.cc \
  src/tools/info/system.cc \
  src/tools/info/text.cc
weft_info_LDADD = libweft.la
