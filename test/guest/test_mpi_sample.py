"""Open MPI over the BTL and over the libfabric provider, with rc or ud alone between its ranks."""

import pytest
from mpis import OpenMpi4
from test_applications import netpipe


def test_netpipe_finds_messages_intact(mpi):
    assert netpipe(mpi, "NPopenmpi").least_message_bytes() > 5 << 20


def test_buffers_that_are_mapped_again_carry_fresh_data(mpi):
    assert mpi.check(2, "remapped").least_message_bytes() > 300 * 160 << 10


def test_puts_and_gets_under_each_synchronisation(mpi):
    job = mpi.check(2, "epochs", "create")
    assert job.least("puts") >= 50 and job.least("gets") >= 50


@pytest.mark.parametrize("transport", ["rc", pytest.param("ud", marks=pytest.mark.long)])
def test_the_provider_carries_buffers_that_are_mapped_again(mpi, transport):
    job = mpi.using(mpi=OpenMpi4(mpi.mpi.compiler)).check(2, "remapped")
    by_get_or_copy = "get_bytes" if transport == "rc" else "am_received_bytes"
    assert job.least(by_get_or_copy) >= 299 * 160 << 10  # the first may come before rc has connected
