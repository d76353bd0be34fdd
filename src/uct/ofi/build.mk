# The module of ofi. It takes what it calls from the library's parts: see uct/base/module.h.
if HAVE_LIBFABRIC
pkglib_LTLIBRARIES += weft_ofi.la
weft_ofi_la_CPPFLAGS = $(INTERNAL_CPPFLAGS) $(FABRIC_CFLAGS)
weft_ofi_la_CXXFLAGS = $(libweft_parts_la_CXXFLAGS)
weft_ofi_la_LDFLAGS = $(MODULE_LDFLAGS)
weft_ofi_la_LIBADD = libweft_packets.la libweft_parts.la $(FABRIC_LIBS)
weft_ofi_la_SOURCES = \
  %D%/interface.cc \
  %D%/interface.h \
  %D%/link.cc \
  %D%/link.h \
  %D%/loopback.cc \
  %D%/loopback.h \
  %D%/module.cc \
  %D%/port.cc \
  %D%/port.h \
  %D%/survey.cc \
  %D%/survey.h
endif
