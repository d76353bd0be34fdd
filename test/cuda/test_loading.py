"""When the installed library loads the CUDA driver."""

import pytest
from commands import run

pytestmark = [pytest.mark.cuda, pytest.mark.once]


def test_the_module_links_nothing_of_nvidias(prefix):
    needed = run("readelf", "--dynamic", prefix / "lib/weft/weft_cuda.so").stdout
    assert "libc.so" in needed and "libcu" not in needed and "libnv" not in needed


@pytest.mark.parametrize("transports, is_loaded", [("all", True), ("shm", True), ("^cuda", False)])
def test_the_driver_is_loaded_unless_cuda_is_left_out(prefix, gpu, transports, is_loaded):
    flags = "--pair -t put_bw -n 1 -w 0".split()
    log = run(prefix / "bin/weft_perftest", *flags, env=gpu | {"WEFT_TLS": transports, "LD_DEBUG": "files"}).stderr
    assert ("libcuda.so.1" in log) == is_loaded
