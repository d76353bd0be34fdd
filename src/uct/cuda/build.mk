# The module of cuda_copy. It links nothing of CUDA's, and takes what else it calls from the library's parts.
if HAVE_CUDA
pkglib_LTLIBRARIES += weft_cuda.la
weft_cuda_la_CPPFLAGS = $(INTERNAL_CPPFLAGS) $(CUDA_CPPFLAGS)
weft_cuda_la_CXXFLAGS = $(libweft_parts_la_CXXFLAGS)
weft_cuda_la_LDFLAGS = $(MODULE_LDFLAGS)
weft_cuda_la_LIBADD = libweft_parts.la
weft_cuda_la_SOURCES = \
  %D%/atomic_kernel.h \
  %D%/calls.cc \
  %D%/calls.h \
  %D%/cuda_gpu.cc \
  %D%/cuda_gpu.h \
  %D%/module.cc \
  %D%/stream.cc \
  %D%/stream.h
endif
