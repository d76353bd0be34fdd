"""MPICH 5, Open MPI 5 and Open MPI 4 through the libfabric provider, on one host. Only weft_run tells them of Weft."""

import re
import shutil
from glob import glob
from pathlib import Path

import pytest

from mpis import OpenMpiBtl
from places import peers
from provider_fixtures import BY_BTL_OFI, Program, every_program, mpis, provided  # noqa: F401
from test_applications import hpcc, netpipe


@mpis(long=["ompi4"])
@every_program
def test_the_program_passes_by_shared_memory(provided, program):
    assert min(program.run(provided).counters("am_received", "shm")[1:]) > 0


@mpis(sanitized=[], long=["ompi4", "ompi5"])
@every_program
def test_the_program_passes_by_the_ofi_transport_under_the_provider(provided, program):
    mpi = provided.using({"WEFT_TLS": "ofi,self", "WEFT_OFI_PROVIDER": "tcp"})
    assert min(program.run(mpi).counters("am_received", "ofi")[1:]) > 0


@mpis("mpich5")
def test_a_target_that_computes_is_reached_with_a_progress_thread(provided):
    """The provider's progress is manual, and of these MPIs only MPICH has a thread that makes it."""
    job = provided.using({"MPIR_CVAR_ASYNC_PROGRESS": 1}).check(2, "absent_target")
    assert job.counters("put_bytes")[0] > 1 << 20


@mpis("mpich5", "ompi5")
@pytest.mark.once
def test_a_paused_thread_does_not_spoil_the_flush_of_another(provided):
    assert provided.check(2, "paused_thread").total("gets") > 20


@mpis("mpich5")
@pytest.mark.parametrize("program", [Program("epochs create", accesses=400), Program("atomics create", atomics=750)],
                         ids=["epochs", "atomics"])
def test_mpich_can_use_the_regions_that_rdma_devices_need(provided, program):
    program.run(provided.using({f"MPIR_CVAR_CH4_OFI_ENABLE_MR_{mode}": 1 for mode in ("PROV_KEY", "ALLOCATED")}))


@mpis("mpich5", sanitized=[])
@pytest.mark.parametrize("modes", [["PROV_KEY"], ["ALLOCATED"], ["PROV_KEY", "ALLOCATED"]], ids="-".join)
def test_a_device_reaches_mpichs_windows_only_with_both_modes(provided, modes):
    """The ofi transport stands for rc, with which it shares that choice."""
    variables = {f"MPIR_CVAR_CH4_OFI_ENABLE_MR_{mode}": 1 for mode in modes}
    mpi = provided.using(variables | {"WEFT_TLS": "ofi,self", "WEFT_OFI_PROVIDER": "tcp"}, transport="ofi")
    job = mpi.check(2, "epochs", "create")
    puts, gets, atomics, emulated = (job.counters(name)[0] for name in ("puts", "gets", "atomics", "emulated"))
    assert (emulated < puts + gets + atomics) == (len(modes) == 2)


@mpis("ompi4")
def test_open_mpi_4s_windows_by_messages_refuse_threads(provided):
    job = provided.attempt(2, provided.compile("threads"))
    assert job.status == 53  # MPI_ERR_WIN. Open MPI 4.1.4 now and then garbles the message that says why.


@mpis("ompi4", sanitized=["ompi4"])
@pytest.mark.parametrize("program", ["epochs create", "get_flood"])
def test_open_mpi_4_puts_and_gets_by_btl_ofi(provided, program):
    assert provided.using(parameters=BY_BTL_OFI).check(2, *program.split()).least("gets") >= 50


@mpis()
def test_a_bad_setting_is_named(provided):
    job = provided.using({"WEFT_TLS": "sm,tpc"}).attempt(2, provided.compile("one_message"))
    assert job.status != 0
    assert re.search("weft: cannot start: .*WEFT_TLS.*tpc", job.output)


# ---- The faults that weft_run steers Open MPI round are its own: libfabric's sockets provider meets them too.

OVER_SOCKETS = {"pml": "ob1", "btl": "self,tcp,ofi", "btl_tcp_if_include": "lo", "osc": "rdma",
                "btl_ofi_provider_include": "sockets", "btl_ofi_provider_exclude": "none"}


@mpis("ompi5")
def test_open_mpi_5_takes_a_signed_minimum_as_unsigned_over_any_provider(provided):
    parameters = OVER_SOCKETS | {"osc_rdma_acc_use_amo": 1, "opal_common_ofi_provider_exclude": "none"}
    job = provided.using(parameters=parameters).attempt(2, provided.compile("atomics"), "create")
    assert "words->minimum is 0, not -1" in job.output
    assert not job.reports


@mpis("ompi4")
def test_open_mpi_4_crashes_in_compare_and_swap_over_any_provider(provided):
    job = provided.using(parameters=OVER_SOCKETS).attempt(2, provided.compile("atomics"), "create")
    assert "mca_btl_ofi_acswap" in job.output
    assert not job.reports


@mpis("ompi4")
def test_open_mpi_4_ends_a_flush_early_among_threads_over_any_provider(provided):
    """btl/ofi counts an access only once it has posted it, so a thread that is paused there leaves the count short."""
    job = provided.using(parameters=OVER_SOCKETS).attempt(2, provided.compile("paused_thread"))
    assert re.search(r"matching_bytes.* is \d+, not 40000", job.output)
    assert not job.reports


# ---- Debian's programs, which are built for Open MPI 4 or for MPICH 4

@pytest.fixture
def debian(provided):
    """Each MPI keeps the ABI of its last major release, so its own library can stand in."""
    library = {"ompi5": "libmpi.so.40", "mpich5": "libmpi.so.12"}.get(provided.mpi.name)
    if library is None:
        return provided
    return provided.using({"LD_PRELOAD": peers() / provided.mpi.name / "lib" / library})


@mpis("ompi4", "ompi5", sanitized=["ompi4"])
def test_hpcc_succeeds(debian):
    assert hpcc(debian).least("am_sent") > 1000


@mpis("ompi4")
@pytest.mark.parametrize("options", [[], ["-a", "-S"]], ids=["plain", "preposted-synchronous"])
def test_netpipe_finds_messages_intact(debian, options):
    assert netpipe(debian, "NPopenmpi", *options).least("am_received_bytes") > 5 << 20


@mpis("ompi4", "ompi5")
def test_mpi4py(debian):
    job = debian.using(parameters=BY_BTL_OFI).check(2, "from_python.py")
    for counter in ("am_sent", "puts", "gets"):
        assert job.least(counter) > 0


def check_scalapack(debian, test, data):
    [folder] = glob(f"/usr/lib/*/scalapack/{'mpich' if debian.mpi.name == 'mpich5' else 'openmpi'}-tests")
    shutil.copy(Path(folder, data), debian.directory)
    job = debian.run(4, Path(folder, test))
    passed = re.findall(r"(\d+) tests completed and passed residual checks", job.output)
    assert passed and "0" not in passed
    assert set(re.findall(r"(\d+) tests completed and failed", job.output)) == {"0"}
    assert job.least("am_received") > 100


@mpis("ompi4", "mpich5", sanitized=[], long=["ompi4"])
@pytest.mark.parametrize("test, data", [("xdhrd", "HRD.dat"), ("xdinv", "INV.dat"), ("xzqr", "QR.dat")])
def test_scalapack_passes_its_residual_checks(debian, test, data):
    check_scalapack(debian, test, data)


@mpis("ompi4", sanitized=[])
def test_scalapack_solves_by_lu(debian):
    """Not under MPICH 5: Debian built ScaLAPACK 2.2.1's tests for MPICH 4. With 5, xdlu hangs in about half of its runs,
    and xdllt always, over MPICH's own shared memory too."""
    check_scalapack(debian, "xdlu", "LU.dat")


@mpis("ompi4")
def test_lammps_gives_the_energies_that_it_gives_over_vader(debian):
    def energies(launcher):
        job = launcher.run(4, "lmp", "-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none")
        return job, re.search(r"^\s*Step +Temp.*?\n(.*?)^Loop time", job.output, re.DOTALL | re.MULTILINE)[1].split()

    over_vader, expected = energies(debian.using(mpi=OpenMpiBtl(debian.mpi.compiler), parameters={"btl": "self,vader"}))
    over_weft, found = energies(debian)
    assert len(expected) == 6 * 6  # six columns, at every 50th of 250 steps
    assert found == expected
    assert over_weft.least("am_received") > 1000
    assert not over_vader.reports
