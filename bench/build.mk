# bench/run compiles its own copies of these, and ucx_bench, all with the same flags. Here they only meet the warnings.
check_PROGRAMS += bench/limits bench/weft_bench

bench_limits_SOURCES = bench/limits.cc

bench_weft_bench_SOURCES = bench/weft_bench.cc
bench_weft_bench_LDADD = libweft.la

if HAVE_OMPI
check_PROGRAMS += bench/mpi_bench
bench_mpi_bench_SOURCES = bench/mpi_bench.cc
bench_mpi_bench_CPPFLAGS = $(OMPI_CPPFLAGS)
bench_mpi_bench_LDADD = $(OMPI_LDFLAGS) -lmpi
endif
