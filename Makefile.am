# One non-recursive build. Each part lists its own files in a build.mk beside them.
ACLOCAL_AMFLAGS = -I m4

# Tools, plug-ins and examples see only the public headers; the library and its unit tests see all of src.
AM_CPPFLAGS = -I$(srcdir)/src/uct/api
INTERNAL_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
AM_CFLAGS = -std=c99 -pedantic $(WEFT_FLAGS)
AM_CXXFLAGS = $(WEFT_FLAGS)

# For the bodies of tests that see only a public API. Their time goes in the library and the harness, so optimising or
# instrumenting them would only slow the build. With the same flags in most builds, ccache compiles them once.
TEST_BODY_CXXFLAGS := $(filter-out -O% -g%,$(CXXFLAGS)) -Og -g1
TEST_BODY_FLAGS := $(filter-out $(ADDRESS_FLAGS),$(WEFT_FLAGS))

bin_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
pkglib_LTLIBRARIES =
check_LTLIBRARIES =
noinst_LTLIBRARIES =
CLEANFILES =
EXTRA_DIST = autogen.sh .clang-format .clang-tidy .gitignore $(wildcard $(srcdir)/*.md $(srcdir)/LICENSE)

# The tarball takes these folders whole, so no list of headers, scripts or pages can fall behind.
DIST_FOLDERS = $(notdir $(wildcard $(addprefix $(srcdir)/,.ci bench contrib debian docs examples packaging src test)))
NOT_DISTRIBUTED = *.o *.lo *.la *~ .deps .libs .dirstamp __pycache__ $(PROGRAMS) $(check_PROGRAMS)
dist-hook:
	tar -C $(srcdir) -c $(NOT_DISTRIBUTED:%='--exclude=%') $(DIST_FOLDERS) | tar -C $(distdir) -x --skip-old-files

.PHONY: test-programs
test-programs: $(check_LTLIBRARIES) $(check_PROGRAMS)

# The suites that need nothing beyond the build. test/run has the rest.
check-local: all test-programs
	+$(srcdir)/test/run . unit conformance

clean-local:
	rm -rf stage stage-root test-results man

include src/text/build.mk
include src/build.mk
include src/uct/verbs/build.mk
include src/uct/ofi/build.mk
include src/uct/cuda/build.mk
include src/tools/info/build.mk
include src/tools/perftest/build.mk
include examples/build.mk
include src/embed/ompi_btl/build.mk
include src/embed/ofi_provider/build.mk
include src/tools/run/build.mk
include packaging/build.mk
include bench/build.mk
include test/gtest/uct/build.mk
include test/gtest/ucs/build.mk
include test/provider/build.mk
include test/ofi/build.mk
include test/cuda/build.mk
include test/fuzz/build.mk
include test/soak/build.mk
