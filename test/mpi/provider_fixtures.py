"""Each MPI through the libfabric provider, and what every program must show there. test/hosts uses them too."""

from dataclasses import dataclass

import pytest

from launcher import Launcher
from mpis import PEERS, OpenMpi4, peer

# Open MPI 4's windows go as messages by default, which it refuses under MPI_THREAD_MULTIPLE.
BY_BTL_OFI = {"osc": "rdma", "btl": "self,ofi"}


def mpis(*names, sanitized=("mpich5",), long=()):
    """Parameters for the `provided` fixture. Builds with a sanitizer have time only for those in `sanitized`."""
    def marks(name):
        wanted = [(pytest.mark.peer(name), name in PEERS), (pytest.mark.once, name not in sanitized),
                  (pytest.mark.long, name in long)]
        return [mark for mark, applies in wanted if applies]

    chosen = [pytest.param(name, marks=marks(name)) for name in names or (*PEERS, "ompi4")]
    return pytest.mark.parametrize("provided", chosen, indirect=True)


@pytest.fixture
def provided(request, prefix, make_variable, programs, tmp_path, sanitizer_variables):
    """The MPI that the test's parameter names, on one host."""
    if not (prefix / "lib/libfabric/libweft-fi.so").exists():
        pytest.skip("the provider was not built: install libfabric-dev")
    mpi = peer(request.param) if request.param in PEERS else OpenMpi4(make_variable("MPICC"))
    return Launcher(mpi, prefix, programs, tmp_path, variables=sanitizer_variables)


@dataclass(frozen=True)
class Program:
    """A self-checking program, and the least that Weft must have carried for the whole job."""

    words: str
    messages: int = 0
    accesses: int = 0  # puts and gets
    atomics: int = 0
    ranks: int = 4

    def run(self, launcher):
        name = launcher.mpi.name
        words = self.words.split()
        if name == "ompi4" and self.words == "threads":
            launcher = launcher.using(parameters=BY_BTL_OFI)
            words.append("lone-flush")  # test_provided.py shows why
        if self.words == "early_leaver":
            launcher = launcher.using({"MPIR_CVAR_NO_COLLECTIVE_FINALIZE": 1}, {"async_mpi_finalize": 1})
        job = launcher.check(self.ranks, *words)

        assert job.total("am_received") >= max(self.messages, 1)
        # On one node, Open MPI maps the memory of MPI_Win_allocate into every rank.
        is_mapped = name != "mpich5" and "allocate" in self.words and not launcher.options
        if not is_mapped and (name != "ompi4" or self.words == "threads"):
            assert job.total("puts") + job.total("gets") >= self.accesses
            assert job.total("atomics") >= self.atomics
        return job


WINDOWS = ["create", "dynamic", "allocate"]

# Beside these, absent_target, cut_off, idle, paused_thread and thresholds have tests of their own. null_info is a library.
PROGRAMS = [
    Program("one_message", messages=1, ranks=2),
    Program("sizes", messages=4 * 1600),
    Program("datatypes", messages=4 * 400),
    Program("flood", messages=2 * 70_000, ranks=2),
    Program("remapped", messages=4 * 300),
    Program("same_buffers", messages=2 * 10, ranks=2),
    Program("one_core", messages=2 * 300, ranks=2),
    Program("early_leaver", messages=2, ranks=2),
    *(Program(f"epochs {window}", accesses=4 * 100) for window in WINDOWS),
    *(Program(f"atomics {window}", atomics=3 * 250) for window in WINDOWS),
    Program("get_flood", accesses=2 * 200_000, ranks=2),
    Program("threads", messages=2 * 32 * 4, accesses=2 * 32 * 12 * 51, ranks=2),
    Program("many_windows", accesses=2 * 600, ranks=2),
]

every_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.words.replace(" ", "-"))
