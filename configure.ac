AC_PREREQ([2.69])
AC_INIT([Weft], [1.0.0], [], [weft])
AC_CONFIG_SRCDIR([src/uct/api/weft/weft.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_ARG_ENABLE([debug], [AS_HELP_STRING([--enable-debug], [optimise less, and check thread modes and invariants])],
              [WEFT_YES_OR_NO([--enable-debug], [$enableval])], [enable_debug=no])
AC_ARG_ENABLE([sanitizer],
              [AS_HELP_STRING([--enable-sanitizer=address|thread|fuzzer],
                              [build with a sanitizer; address includes undefined, and fuzzer, for test/fuzz, both])],
              [], [enable_sanitizer=no])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])],
              [WEFT_YES_OR_NO([--enable-werror], [$enableval])], [enable_werror=no])

AS_IF([test "$enable_debug" = yes], [optimise="-O1 -g"], [optimise="-O2 -g"])
: "${CFLAGS=$optimise}" "${CXXFLAGS=$optimise}"
AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AC_LANG([C++])

AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([Weft runs on Linux only])])
CXX="$CXX -std=c++20"
AC_MSG_CHECKING([for C++20])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <span>
#include <bit>]], [[static_assert(std::bit_ceil(3u) == 4);]])], [AC_MSG_RESULT([yes])],
                  [AC_MSG_ERROR([$CXX does not compile C++20: install g++ 12 or clang 14, or later])])

WEFT_FLAGS="-pthread -Wall -Wextra -Wshadow -Wformat=2 -Wundef"
AS_IF([test "$enable_werror" = yes], [WEFT_FLAGS="$WEFT_FLAGS -Werror"])
ADDRESS_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
AS_CASE([$enable_sanitizer],
  [no], [],
  [address], [WEFT_FLAGS="$WEFT_FLAGS $ADDRESS_FLAGS"],
  [fuzzer], [WEFT_FLAGS="$WEFT_FLAGS $ADDRESS_FLAGS -fsanitize=fuzzer-no-link"],
  [thread], [WEFT_FLAGS="$WEFT_FLAGS -fsanitize=thread"],
  [AC_MSG_ERROR([--enable-sanitizer takes address, thread or fuzzer, not "$enable_sanitizer"])])
dnl Libtool links with -nostdlib, so a plug-in for a program without sanitizers must name GCC's runtime itself.
AS_IF([test "$enable_sanitizer" = address], [AC_CHECK_DECL([__clang__], [], [LIBS="$LIBS -lubsan"])])
AC_SUBST([ADDRESS_FLAGS])
AC_SUBST([WEFT_FLAGS])
AC_SUBST([SANITIZER], [$enable_sanitizer])
WEFT_TRY_CXXFLAG([LIBWEFT_FLAGS], [-fno-plt])
dnl Pairing two counters in a vector register costs the data path more instructions than it saves.
WEFT_TRY_CXXFLAG([LIBWEFT_FLAGS], [-fno-tree-slp-vectorize])
AC_SUBST([LIBWEFT_FLAGS])

AS_IF([test "$enable_debug" = yes], [debug=1], [debug=0])
AC_DEFINE_UNQUOTED([WEFT_DEBUG_BUILD], [$debug], [1 to check thread modes and invariants.])

WEFT_REPORT([transports], [self shm cma tcp, and the modules below])

PKG_CHECK_MODULES([TOPOLOGY], [hwloc >= 2.1 numa], [],
                  [AC_MSG_ERROR([Weft needs hwloc 2.1 and libnuma: install libhwloc-dev and libnuma-dev])])

AC_CHECK_HEADER([nlohmann/json_fwd.hpp], [], [AC_MSG_ERROR([the tools need nlohmann/json: install nlohmann-json3-dev])])

WEFT_OPTIONAL([pmix], [weft_perftest under PMIx], [libpmix-dev], [
  PKG_CHECK_MODULES([PMIX], [pmix >= 3], [
    found=yes
    AC_SUBST([PMIX_CPPFLAGS], ["-DHAVE_PMIX $(echo " $PMIX_CFLAGS" | sed 's, -I/usr/include\( \|$\), ,; s/ -I/ -isystem /g')"])], [:])
])

WEFT_OPTIONAL([verbs], [the rc and ud module], [libibverbs-dev],
              [PKG_CHECK_MODULES([VERBS], [libibverbs >= 1.12], [found=yes], [:])])

WEFT_OPTIONAL([libfabric], [the ofi module and the libfabric provider], [libfabric-dev], [
  PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.17], [
    AS_IF([test -f "$($PKG_CONFIG --variable=includedir libfabric)/rdma/providers/fi_prov.h"], [found=yes])], [:])
])

WEFT_OPTIONAL([cuda], [the cuda module], [the CUDA toolkit, 12.0 or later], [
  AC_ARG_VAR([CUDA_HOME], [the folder that has include/cuda.h; /usr/local/cuda and the system's are tried without it])
  weft_saved_flags=$CPPFLAGS
  for dir in ${CUDA_HOME:-/usr/local/cuda /usr}; do
    AS_IF([test "$found" = yes || test ! -f "$dir/include/cuda.h"], [continue])
    AS_IF([test "$dir" != /usr], [CUDA_CPPFLAGS="-isystem $dir/include"], [CUDA_CPPFLAGS=])
    CPPFLAGS="$weft_saved_flags $CUDA_CPPFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <cuda.h>]], [[static_assert(CUDA_VERSION >= 12000);]])], [found=yes])
  done
  CPPFLAGS=$weft_saved_flags
  AC_SUBST([CUDA_CPPFLAGS])
])

WEFT_OPTIONAL([ompi], [the Open MPI BTL], [libopenmpi-dev], [
  AC_ARG_VAR([MPICC], [the compiler wrapper of Open MPI 4])
  AC_PATH_PROGS([MPICC], [mpicc.openmpi mpicc])
  AS_IF([test -n "$MPICC" && "$MPICC" --showme:version 2>&1 | grep -q 'Open MPI 4\.'], [
    for dir in $("$MPICC" --showme:incdirs); do
      OMPI_CPPFLAGS="$OMPI_CPPFLAGS -isystem $dir"
      AS_IF([test -f "$dir/opal/mca/btl/btl.h"], [found=yes])
    done
    for dir in $("$MPICC" --showme:libdirs); do OMPI_LDFLAGS="$OMPI_LDFLAGS -L$dir"; done
  ])
  AC_SUBST([OMPI_CPPFLAGS])
  AC_SUBST([OMPI_LDFLAGS])
])

dnl The page of the settings comes from running weft_info.
WEFT_OPTIONAL([man], [the manual pages], [lowdown and python3, for a native build], [
  AC_PATH_PROG([PYTHON], [python3])
  AC_PATH_PROG([LOWDOWN], [lowdown])
  AS_IF([test -n "$PYTHON" && test -n "$LOWDOWN" && test "$cross_compiling" = no], [found=yes])
])

WEFT_OPTIONAL([gtest], [the tests], [libgtest-dev and libgmock-dev], [PKG_CHECK_MODULES([GTEST], [gmock], [found=yes], [:])])

dnl A module must have the same. The headers lay out the objects that it shares; where it was built does not matter.
weft_headers=$(find "$srcdir/src" -name '*.h' | LC_ALL=C sort | xargs cat | cksum | cut -d' ' -f1)
weft_flags=$(echo "$CXXFLAGS" | tr -d '"\\' | sed 's/ *-f[[a-z]]*-prefix-map=[[^ ]]*//g')
AC_DEFINE_UNQUOTED([WEFT_BUILD_INFO],
  ["version: $PACKAGE_VERSION\nhost: $host\ncompiler: $($CXX --version | sed 1q)\nflags: $weft_flags\ndebug: $enable_debug\nsanitizer: $enable_sanitizer\nheaders: $weft_headers\n"],
  [What weft_build_info returns.])

AC_CONFIG_FILES([Makefile weft.pc:packaging/weft.pc.in])
AC_OUTPUT

cat <<EOF

Weft $PACKAGE_VERSION will be installed in $prefix (debug: $enable_debug, sanitizer: $enable_sanitizer)
$weft_report

EOF
