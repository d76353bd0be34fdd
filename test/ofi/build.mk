# Two providers that make the demands of real ones. The run path has libtool build them though they are not installed.
if HAVE_LIBFABRIC
check_LTLIBRARIES += test/ofi/libstrict-fi.la test/ofi/libbare-fi.la
DEMANDING_CXXFLAGS = $(AM_CXXFLAGS) $(FABRIC_CFLAGS) -Wno-missing-field-initializers
DEMANDING_LDFLAGS = -module -avoid-version -rpath $(libdir) $(FABRIC_LIBS)

test_ofi_libstrict_fi_la_SOURCES = test/ofi/demanding_provider.cc test/ofi/provider_state.h
test_ofi_libstrict_fi_la_CXXFLAGS = $(DEMANDING_CXXFLAGS) -DPROVIDER_NAME='"strict"'
test_ofi_libstrict_fi_la_LDFLAGS = $(DEMANDING_LDFLAGS)

test_ofi_libbare_fi_la_SOURCES = test/ofi/demanding_provider.cc test/ofi/provider_state.h
test_ofi_libbare_fi_la_CXXFLAGS = $(DEMANDING_CXXFLAGS) -DPROVIDER_NAME='"bare"'
test_ofi_libbare_fi_la_LDFLAGS = $(DEMANDING_LDFLAGS)
endif
