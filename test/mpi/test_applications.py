"""Programs that know nothing of Weft, and that check themselves: HPC Challenge, NetPIPE and one on mpi4py."""

import re

import pytest

# hpcc reads the first words of each line. The problem has 256 rows, in blocks of 32, on a grid of 2 by 2 ranks.
HPCC_INPUT = ["", "", "HPL.out", 8, 1, 256, 1, 32, 0, 1, 2, 2, 16.0, 1, 2, 1, 4, 1, 2, 1, 1, 1, 1, 1, 1, 2, 64, 0, 0, 1,
              8, "", 0, "", 0, ""]


def hpcc(mpi):
    (mpi.directory / "hpccinf.txt").write_text("".join(f"{line}\n" for line in HPCC_INPUT))
    job = mpi.run(4, "hpcc")
    report = (mpi.directory / "hpccoutf.txt").read_text()
    assert {"Success=1", "HPL_N=256", "CommWorldProcs=4", "MPIRandomAccess_Errors=0"} <= set(report.splitlines())
    assert "FAILED" not in report
    return job


def test_hpcc_succeeds_on_4_ranks(mpi):
    job = hpcc(mpi)
    assert job.least("am_sent") > 1000
    assert job.least_message_bytes() > 1 << 20


def netpipe(mpi, program, *options):
    job = mpi.run(2, program, "-i", "-n", 5, "-u", 2 << 20, *options)
    sizes = [int(size) for size in re.findall(r"(\d+) bytes +\d+ times --> +Integrity check passed", job.output)]
    assert max(sizes) > 1 << 20
    assert "failed" not in job.output
    return job


@pytest.mark.parametrize("options", [[], ["-a", "-S"]], ids=["plain", "preposted-synchronous"])
def test_netpipe_finds_messages_intact(mpi, options):
    job = netpipe(mpi, "NPopenmpi", *options)
    assert job.least("am_received") > 100
    assert job.least_message_bytes() > 5 << 20


def test_netpipe_finds_one_sided_puts_intact(mpi):
    """NPopenmpi2 of NetPIPE 3.7.2 passes a null info object, which Open MPI refuses over any transport."""
    preloaded = [mpi.variables.get("LD_PRELOAD", ""), str(mpi.compile("null_info", "-shared", "-fPIC"))]
    job = netpipe(mpi.using({"LD_PRELOAD": ":".join(filter(None, preloaded))}), "NPopenmpi2")
    assert job.least("put_bytes") > 5 << 20


@pytest.mark.parametrize("ranks", [2, 4])
def test_mpi4py(mpi, ranks):
    job = mpi.check(ranks, "from_python.py")
    for counter in ("am_sent", "puts", "gets", "atomics"):
        assert job.least(counter) > 0
