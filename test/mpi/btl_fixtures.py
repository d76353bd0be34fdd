"""The launcher that every MPI test starts from, here and in test/hosts."""

import subprocess

import pytest

from launcher import Launcher, OpenMpiBtl


@pytest.fixture(scope="session")
def sanitizer_variables(sanitizer, make_variable):
    """MPI programs are built without the sanitizer, whose runtime must then be loaded ahead of them."""
    if sanitizer == "no":
        return {}
    if sanitizer == "thread":
        pytest.skip("ThreadSanitizer cannot see how Open MPI's own threads synchronise")
    # With libstdc++, or the runtime cannot find the functions behind C++ exceptions.
    names = [f"-print-file-name={library}" for library in ("libasan.so", "libstdc++.so")]
    paths = [subprocess.check_output([*make_variable("CXX").split(), name], text=True).strip() for name in names]
    # Open MPI frees little of what it allocates, and unloads the code that would explain a leak.
    return {"LD_PRELOAD": ":".join(paths), "ASAN_OPTIONS": "exitcode=99:detect_leaks=0"}


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return tmp_path_factory.mktemp("programs")


@pytest.fixture
def btl(prefix, make_variable, programs, tmp_path, sanitizer_variables):
    """Open MPI over the BTL on one node, for tests of the BTL itself."""
    if not (prefix / "lib/openmpi/mca_btl_weft.so").exists():
        pytest.skip("the BTL was not built: install libopenmpi-dev")
    return Launcher(OpenMpiBtl(make_variable("MPICC")), prefix, programs, tmp_path, variables=sanitizer_variables)
