# The module of rc and ud. It takes what it calls from the library's parts: see uct/base/module.h.
if HAVE_VERBS
pkglib_LTLIBRARIES += weft_verbs.la
weft_verbs_la_CPPFLAGS = $(INTERNAL_CPPFLAGS) $(VERBS_CFLAGS)
weft_verbs_la_CXXFLAGS = $(libweft_parts_la_CXXFLAGS)
weft_verbs_la_LDFLAGS = $(MODULE_LDFLAGS)
weft_verbs_la_LIBADD = libweft_packets.la libweft_parts.la $(VERBS_LIBS)
weft_verbs_la_SOURCES = \
  %D%/common/completion_queue.cc \
  %D%/common/completion_queue.h \
  %D%/common/device.cc \
  %D%/common/device.h \
  %D%/common/handles.cc \
  %D%/common/handles.h \
  %D%/common/path.cc \
  %D%/common/path.h \
  %D%/common/port.cc \
  %D%/common/port.h \
  %D%/common/queue_pair.cc \
  %D%/common/queue_pair.h \
  %D%/common/receive_queue.cc \
  %D%/common/receive_queue.h \
  %D%/common/registrar.cc \
  %D%/common/registrar.h \
  %D%/common/send_queue.cc \
  %D%/common/send_queue.h \
  %D%/common/settings.h \
  %D%/common/station.cc \
  %D%/common/station.h \
  %D%/common/verbs_interface.cc \
  %D%/common/verbs_interface.h \
  %D%/module.cc \
  %D%/rc/atomic.h \
  %D%/rc/engine.cc \
  %D%/rc/engine.h \
  %D%/rc/interface.cc \
  %D%/rc/interface.h \
  %D%/rc/link.cc \
  %D%/rc/link.h \
  %D%/rc/loopback.cc \
  %D%/rc/loopback.h \
  %D%/rc/rc.h \
  %D%/ud/ud.cc \
  %D%/ud/ud.h
endif
