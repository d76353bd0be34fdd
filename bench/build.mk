# bench/run compiles its own copies of these, and their counterparts over UCX. Here they only meet the warnings.
check_PROGRAMS += bench/limits bench/weft_bench bench/weft_cache_bench

bench_limits_SOURCES = bench/limits.cc

bench_weft_bench_SOURCES = bench/weft_bench.cc
bench_weft_bench_LDADD = libweft.la

bench_weft_cache_bench_SOURCES = bench/weft_cache_bench.cc
bench_weft_cache_bench_CPPFLAGS = $(INTERNAL_CPPFLAGS)
bench_weft_cache_bench_LDADD = libweft_parts.la

if HAVE_OMPI
check_PROGRAMS += bench/mpi_bench bench/mpi_scale
bench_mpi_bench_SOURCES = bench/mpi_bench.cc
bench_mpi_bench_CPPFLAGS = $(OMPI_CPPFLAGS)
bench_mpi_bench_LDADD = $(OMPI_LDFLAGS) -lmpi
bench_mpi_scale_SOURCES = bench/mpi_scale.cc
bench_mpi_scale_CPPFLAGS = $(OMPI_CPPFLAGS)
bench_mpi_scale_LDADD = $(OMPI_LDFLAGS) -lmpi
endif

if HAVE_LIBFABRIC
check_PROGRAMS += bench/fabric_bench
bench_fabric_bench_SOURCES = bench/fabric_bench.cc
bench_fabric_bench_CPPFLAGS = $(FABRIC_CFLAGS)
bench_fabric_bench_LDADD = $(FABRIC_LIBS)
endif

# It takes only the driver's name from the stand-in, and no path.
if HAVE_CUDA
check_PROGRAMS += bench/gpu_bench
bench_gpu_bench_SOURCES = bench/gpu_bench.cc
bench_gpu_bench_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
bench_gpu_bench_LDADD = libweft.la test/cuda/.libs/libcuda.so
bench_gpu_bench_DEPENDENCIES = libweft.la test/cuda/libcuda.la
endif
