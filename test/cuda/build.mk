# The stand-in for the CUDA driver. It has the real one's name, so whoever finds it first uses it.
if HAVE_CUDA
check_LTLIBRARIES += test/cuda/libcuda.la
test_cuda_libcuda_la_CPPFLAGS = $(CUDA_CPPFLAGS)
test_cuda_libcuda_la_LDFLAGS = -version-number 1 -rpath $(abs_builddir)/test/cuda
test_cuda_libcuda_la_SOURCES = %D%/contexts.cc %D%/driver.cc %D%/driver.h %D%/memory.cc %D%/stand_in.h %D%/streams.cc

# The suite and the benchmark, in a folder that runs on any machine with a GPU.
gpu-pack: all
	$(MAKE) $(AM_MAKEFLAGS) test/gtest/conformance bench/gpu_bench bench/weft_bench
	$(srcdir)/%D%/pack/assemble weft-gpu-pack
else
gpu-pack:
	@echo "gpu-pack needs cuda.h: configure with --with-cuda" >&2; exit 1
endif
.PHONY: gpu-pack
