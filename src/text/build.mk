# What the library and the tools share.
noinst_LTLIBRARIES += libweft_text.la
libweft_text_la_SOURCES = %D%/text.cc %D%/text.h %D%/typed_file.cc %D%/typed_file.h
libweft_text_la_CPPFLAGS = $(INTERNAL_CPPFLAGS)
libweft_text_la_CXXFLAGS = $(AM_CXXFLAGS) -fvisibility=hidden -fvisibility-inlines-hidden
