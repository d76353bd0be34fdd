dnl Optional parts of the build, and the table that configure ends with.

dnl WEFT_REPORT(part, verdict): adds a row to the table.
AC_DEFUN([WEFT_REPORT], [weft_report="$weft_report
$(printf '  %-22s %s' "$1" "$2")"])

dnl WEFT_YES_OR_NO(option, value): refuses any other value.
AC_DEFUN([WEFT_YES_OR_NO], [AS_CASE([$2], [yes|no], [], [AC_MSG_ERROR([$1 takes yes or no, not "$2"])])])

dnl WEFT_OPTIONAL(option, part, Debian packages, check)
dnl Adds --with-OPTION and the conditional HAVE_OPTION. The check sets found=yes where the part can be built.
AC_DEFUN([WEFT_OPTIONAL], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1], [build $2 (default: if possible; needs $3)])],
              [WEFT_YES_OR_NO([--with-$1], [$withval])], [AS_TR_SH([with_$1])=check])
  found=no
  AS_IF([test "$AS_TR_SH([with_$1])" != no], [$4])
  AS_CASE([$found/$AS_TR_SH([with_$1])],
    [yes/*], [WEFT_REPORT([$2], [yes])],
    [no/no], [WEFT_REPORT([$2], [no: --without-$1])],
    [no/check], [WEFT_REPORT([$2], [no: install $3])],
    [AC_MSG_ERROR([--with-$1 was given, but $2 cannot be built: install $3])])
  AM_CONDITIONAL(AS_TR_CPP([HAVE_$1]), [test "$found" = yes])
])

dnl WEFT_TRY_CXXFLAG(variable, flag): appends the flag where the compiler takes it.
AC_DEFUN([WEFT_TRY_CXXFLAG], [
  AC_MSG_CHECKING([whether $CXX takes $2])
  weft_saved_flags=$CXXFLAGS
  CXXFLAGS="$CXXFLAGS -Werror $2"
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes]); $1="$$1 $2"], [AC_MSG_RESULT([no])])
  CXXFLAGS=$weft_saved_flags
])
