"""Windows and threads. The programs check the data; the counters show that Weft carried it."""

import pytest

# On one node, Open MPI maps the memory of MPI_Win_allocate into every rank and asks nothing of a transport.
WINDOWS = ["create", "dynamic", "allocate"]


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("window", WINDOWS)
def test_puts_and_gets_under_each_synchronisation(mpi, window, ranks):
    job = mpi.check(ranks, "epochs", window)
    for counter in ["am_sent"] if window == "allocate" else ["puts", "gets"]:
        assert job.least(counter) >= 50


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("window", WINDOWS)
def test_accumulates_from_all_ranks_are_exact(mpi, window, ranks):
    job = mpi.check(ranks, "atomics", window)
    assert job.least("am_sent") > 0
    if window != "allocate":
        assert min(job.counters("atomics")[1:]) >= 250


@pytest.mark.parametrize("ranks", [2, 4])
def test_200000_gets_from_each_side_before_one_fence(mpi, ranks):
    job = mpi.check(ranks, "get_flood")
    assert job.least("gets") >= 200_000
    assert max(job.counters("pending")) < 1000  # they are held back in MPI_Get, and not queued


@pytest.mark.parametrize("ranks", [2, 4])
def test_32_threads_put_and_send_at_once(mpi, ranks):
    assert mpi.check(ranks, "threads").least("puts") >= 32 * 12 * 51


def test_hundreds_of_regions_come_and_go(mpi):
    assert mpi.check(2, "many_windows").least("puts") == 600
