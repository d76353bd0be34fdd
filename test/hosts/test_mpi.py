"""MPI over two hosts, by the BTL and through the provider. The first half of the ranks is on host1."""

import re

import pytest
from btl_fixtures import btl, programs, sanitizer_variables  # noqa: F401
from provider_fixtures import every_program, mpis, provided  # noqa: F401
from rig import rig
from test_applications import hpcc

pytestmark = pytest.mark.once

KEEPALIVE = 3  # seconds: the least in which an idle socket can leave three probes unanswered


@pytest.fixture
def two_hosts(btl):
    return btl.using(enclosure=rig(), transport="tcp", parameters={"oob_tcp_if_include": None})


@pytest.fixture(params=["clean", "lossy"])
def mpi(request, two_hosts):
    """Two hosts, and two between which 1% of packets are lost. There, a job that lost none has proved nothing."""
    if request.param == "clean":
        return two_hosts
    script = 'hosts lose 1 && "$@" && echo "dropped $(hosts dropped) packets" && test "$(hosts dropped)" -gt 0'
    return two_hosts.using(enclosure=[*rig(), "sh", "-c", script, "sh"])


def test_hpcc_succeeds_by_shm_within_a_host_and_tcp_between(mpi):
    job = hpcc(mpi)
    assert min(job.counters("am_sent", "shm")) > 300
    assert min(job.counters("am_sent", "tcp")) > 300


@pytest.mark.parametrize("program", ["epochs create", "epochs allocate", "atomics create", "atomics allocate",
                                     "get_flood", "threads"])
def test_windows_work_by_shm_within_a_host_and_tcp_between(mpi, program):
    job = mpi.check(4, *program.split())
    assert min(job.counters("am_sent", "shm")) > 0
    assert job.counters("emulated", "tcp")[3] >= 100  # its target, in a ring or at the root, is rank 0


@pytest.mark.parametrize("program", ["epochs", "atomics"])
def test_dynamic_windows_work_as_messages(mpi, program):
    """Between nodes, osc/rdma of Open MPI 4.1.4 waits for a lock that it holds itself, whatever the BTL."""
    job = mpi.using(parameters={"osc": "pt2pt"}).check(4, program, "dynamic")
    assert min(job.counters("am_sent", "shm")) > 0
    assert job.counters("am_sent", "tcp")[3] >= 100


@pytest.mark.parametrize("state", ["idle", "busy"])
def test_a_partition_ends_the_job_by_the_keepalive_timeout(two_hosts, state):
    """mpirun has a network of its own, as it goes on waiting for a host that it cannot reach itself."""
    mpi = two_hosts.using({"WEFT_KEEPALIVE_TIMEOUT": f"{KEEPALIVE}s", "WEFT_NET_DEVICES": "eth1"},
                          {"oob_tcp_if_include": "eth0"}, enclosure=rig("--networks 2"))
    job = mpi.attempt(4, mpi.compile("cut_off"), state, "hosts cut host2 eth1")
    assert job.status != 0
    lost = re.search(r"weft: rank \d on (host\d) .* rank \d on (?!\1)host\d: .* over tcp/eth1 failed: "
                     r"the peer's host has not answered for ([\d.]+) s \(WEFT_KEEPALIVE_TIMEOUT\)", job.output)
    assert lost
    assert KEEPALIVE <= float(lost[2]) < 2 * KEEPALIVE


# ---- Through the provider

def spread(launcher, ranks, options=""):
    hosts = launcher.mpi.on_hosts(f"host1:{ranks // 2},host2:{ranks // 2}")
    return launcher.using(enclosure=rig(options), transport="tcp", options=hosts, parameters={"oob_tcp_if_include": None})


@mpis(long=["ompi4", "ompi5"])
@every_program
def test_a_compact_address_gives_shm_within_a_host_and_tcp_between(provided, program):
    job = program.run(spread(provided, program.ranks))
    assert max(job.counters("am_received", "tcp")) > 0
    assert (max(job.counters("am_received", "shm")) > 0) == (program.ranks > 2)


@mpis()
def test_a_partition_ends_a_job_that_goes_through_the_provider(provided):
    mpi = spread(provided, 2, "--networks 2").using({"WEFT_KEEPALIVE_TIMEOUT": f"{KEEPALIVE}s", "WEFT_NET_DEVICES": "eth1"})
    if mpi.mpi.name == "ompi4":
        mpi = mpi.using(parameters={"oob_tcp_if_include": "eth0"})
    if mpi.mpi.name == "ompi5":
        mpi = mpi.using(options=[*mpi.options, "--prtemca", "prte_if_include", "eth0"])
    job = mpi.attempt(2, mpi.compile("cut_off"), "idle", "hosts cut host2 eth1")
    assert job.status != 0
    assert re.search(r"weft: lost a peer: .* over tcp/eth1 failed: the peer's host has not answered", job.output)
