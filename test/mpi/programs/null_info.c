/* A library to preload for NetPIPE's one-sided test. That passes a null pointer for MPI_INFO_NULL, which Open MPI
 * refuses whatever the transport. */
#include <mpi.h>

/* NOLINTNEXTLINE(readability-identifier-naming) */
int MPI_Win_create(void* base, MPI_Aint size, int disp_unit, MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  return PMPI_Win_create(base, size, disp_unit, info != (MPI_Info)0 ? info : MPI_INFO_NULL, comm, win);
}
