# The libfabric provider. The run path lets it find libweft wherever the installed tree is moved.
if HAVE_LIBFABRIC
providerdir = $(libdir)/libfabric
provider_LTLIBRARIES = libweft-fi.la
libweft_fi_la_SOURCES = \
  %D%/address_vector.cc %D%/address_vector.h \
  %D%/arithmetic.cc %D%/arithmetic.h \
  %D%/atomic.cc %D%/atomic.h %D%/atomic_target.cc \
  %D%/completion_queue.cc %D%/completion_queue.h \
  %D%/counter.cc %D%/counter.h \
  %D%/domain.cc %D%/domain.h \
  %D%/endpoint.cc %D%/endpoint.h \
  %D%/event_queue.cc %D%/event_queue.h \
  %D%/fabric.cc %D%/fabric.h \
  %D%/failure.cc %D%/failure.h \
  %D%/info.cc %D%/info.h \
  %D%/lane.cc %D%/lane.h \
  %D%/memory_region.cc %D%/memory_region.h \
  %D%/message.cc %D%/message.h %D%/receive.cc \
  %D%/object.h \
  %D%/operation.h \
  %D%/provider.cc \
  %D%/rma.cc %D%/rma.h \
  %D%/waitable.cc %D%/waitable.h
libweft_fi_la_CPPFLAGS = $(AM_CPPFLAGS) $(FABRIC_CFLAGS)
# libfabric's structs are made to be filled in part, and grow from one release to the next.
libweft_fi_la_CXXFLAGS = $(AM_CXXFLAGS) $(LIBWEFT_FLAGS) -Wno-missing-field-initializers \
  -fvisibility=hidden -fvisibility-inlines-hidden
# libfabric unloads its providers at exit, when a program that left a domain open still has Weft's thread running.
libweft_fi_la_LDFLAGS = $(PLUGIN_LDFLAGS) -Wl,-z,nodelete
libweft_fi_la_LIBADD = libweft.la $(FABRIC_LIBS)

# Libtool links it again when installing, against the installed libweft, which must be there by then.
install_provider = install-providerLTLIBRARIES
$(install_provider): install-libLTLIBRARIES
endif
