"""Point-to-point messages. The programs check the data; the counters show that Weft carried it."""

import pytest


@pytest.mark.parametrize("ranks", [2, 3])
def test_every_size_and_send_mode_arrives_whole(mpi, ranks):
    job = mpi.check(ranks, "sizes")
    assert job.least("am_sent") > 1600
    assert job.least_message_bytes() > 40 << 20


def test_layouts_with_gaps_arrive_whole(mpi):
    assert mpi.check(2, "datatypes").least_message_bytes() > 3 * 600_000


@pytest.mark.parametrize("ranks", [2, 4])
def test_floods_of_unexpected_messages_arrive_in_order(mpi, ranks):
    job = mpi.check(ranks, "flood")
    assert job.least("am_received") >= 70_000 * (ranks - 1)
    assert min(job.counters("pending")[1:]) > 0


def test_buffers_that_are_read_only_or_mapped_again_carry_fresh_data(mpi):
    assert mpi.check(2, "remapped").least_message_bytes() > 300 * 160 << 10
