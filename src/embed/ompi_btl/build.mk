# Open MPI's BTL. The run path lets it find libweft wherever the installed tree is moved.
if HAVE_OMPI
openmpidir = $(libdir)/openmpi
openmpi_LTLIBRARIES = mca_btl_weft.la
mca_btl_weft_la_SOURCES = \
  %D%/component.cc \
  %D%/failure.cc %D%/failure.h \
  %D%/key_cache.h \
  %D%/message.cc %D%/message.h \
  %D%/mutex.h \
  %D%/one_sided.cc %D%/one_sided.h \
  %D%/open_mpi.h \
  %D%/operation.h \
  %D%/parameters.h \
  %D%/peer.cc %D%/peer.h \
  %D%/pool.h \
  %D%/registration.cc %D%/registration.h \
  %D%/transfer.cc %D%/transfer.h \
  %D%/worker.cc %D%/worker.h
mca_btl_weft_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CPPFLAGS)
mca_btl_weft_la_CXXFLAGS = $(AM_CXXFLAGS) $(LIBWEFT_FLAGS) -fvisibility=hidden -fvisibility-inlines-hidden
mca_btl_weft_la_LDFLAGS = $(OMPI_LDFLAGS) $(PLUGIN_LDFLAGS)
mca_btl_weft_la_LIBADD = libweft.la -lopen-pal

# Libtool links it again when installing, against the installed libweft, which must be there by then.
install_btl = install-openmpiLTLIBRARIES
$(install_btl): install-libLTLIBRARIES
endif
