# weft_run. It only sets variables, so it needs no libweft.
bin_PROGRAMS += weft_run
weft_run_SOURCES = %D%/choices.cc %D%/choices.h \
  %D%/environment.cc %D%/environment.h %D%/launcher.cc %D%/launcher.h %D%/main.cc
weft_run_CPPFLAGS = $(INTERNAL_CPPFLAGS) -DINSTALLED_BINDIR='"$(bindir)"' -DINSTALLED_LIBDIR='"$(libdir)"'
weft_run_LDADD = libweft_text.la
