"""Row E: puts and gets with GPU memory, over the BTL."""

import pytest

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("local, window, ranks", [("cuda", "cuda", 2), ("cuda", "cuda", 3), ("cuda", "host", 2),
                                                  ("host", "cuda", 2)])
def test_puts_and_gets_under_each_synchronisation(mpi, gpu, make_variable, stand_in, local, window, ranks):
    mpi.compile("device_buffers", *make_variable("CUDA_CPPFLAGS").split(), stand_in / "libcuda.so",
                "-Wl,--allow-shlib-undefined")  # it may have a sanitizer
    job = mpi.using(variables=gpu).check(ranks, "device_buffers", local, window)
    assert min(job.least("put_bytes"), job.least("get_bytes")) >= 5 * 3 << 20
