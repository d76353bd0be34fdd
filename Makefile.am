# One non-recursive build. Each part lists its own files in a build.mk beside them.
ACLOCAL_AMFLAGS = -I m4

# Tools, plug-ins and examples see only the public headers; the library and its unit tests see all of src.
AM_CPPFLAGS = -I$(srcdir)/src/uct/api
INTERNAL_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/src
AM_CFLAGS = -std=c99 -pedantic $(WEFT_FLAGS)
AM_CXXFLAGS = $(WEFT_FLAGS)

bin_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
check_LTLIBRARIES =
noinst_LTLIBRARIES =
CLEANFILES =
EXTRA_DIST = autogen.sh

include src/build.mk
