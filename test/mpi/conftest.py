"""The ways in which every MPI program is run on one host."""

import pytest

from btl_fixtures import btl, programs, sanitizer_variables  # noqa: F401

# Each entry runs every test that asks for `mpi`. The values are arguments of Launcher.using.
SETUPS = {
    "btl-shm": {},
    "btl-tcp": {"transport": "tcp", "variables": {"WEFT_TLS": "tcp"}},
    "btl-ofi": {"transport": "ofi", "variables": {"WEFT_TLS": "ofi,self", "FI_PROVIDER": "tcp"}},
}


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.once] if "ofi" in name else []) for name in SETUPS])
def mpi(request, btl):
    """Each way to run MPI over Weft, for programs that must pass on all of them."""
    return btl.using(**SETUPS[request.param])
