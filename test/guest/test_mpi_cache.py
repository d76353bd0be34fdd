"""What the BTL leaves to the registration cache."""

import re

import pytest


def hits_and_misses(job):
    found = re.findall(r"weft: cache rank=\d+ hits=(\d+) misses=(\d+)", job.output)
    return [(int(hits), int(misses)) for hits, misses in found]


@pytest.mark.parametrize("transport", ["rc"])
def test_the_buffers_of_messages_are_registered_once_and_windows_not_through_the_cache(mpi):
    assert hits_and_misses(mpi.check(2, "same_buffers")) == [(18, 2)] * 2


@pytest.mark.parametrize("transport", ["rc"])
def test_messages_over_shared_memory_pin_nothing(mpi):
    job = mpi.using({"WEFT_TLS": "sm,rc,self"}, {"btl_weft_shm_get_size": 0}, transport="shm").check(2, "same_buffers")
    assert job.least("gets") == 10
    assert hits_and_misses(job) == [(0, 0)] * 2
