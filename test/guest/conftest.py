"""Where the tests of rc and ud run, and which of them do. See test/run --help."""

import launcher
import machine
import pytest
from btl_fixtures import btl, programs, sanitizer_variables  # noqa: F401
from commands import compile_against


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        return not (config.getoption("--card") and "guests" in item.fixturenames)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def running_guests(tmp_path_factory, prefix):
    guests = machine.Guests(tmp_path_factory.getbasetemp(), prefix)
    yield guests
    guests.stop()


@pytest.fixture(scope="session")
def guests(running_guests):
    """For tests that rearrange their machine, and so cannot run on a card."""
    return running_guests


@pytest.fixture(scope="module")
def guest(guests):
    """A guest with rxe0. A test leaves it as it found it."""
    return guests.get()


@pytest.fixture(scope="module")
def rdma(pytestconfig, running_guests, tmp_path_factory, prefix):
    """Any machine with one RDMA port."""
    device = pytestconfig.getoption("--card")
    return machine.card(device, tmp_path_factory.getbasetemp(), prefix) if device else running_guests.get()


@pytest.fixture(scope="session")
def port(pytestconfig):
    """That port."""
    return pytestconfig.getoption("--card") or "rxe0:1"


@pytest.fixture(params=["rc", "ud"])
def transport(request):
    return request.param


@pytest.fixture
def mpi(request, btl, rdma, transport, monkeypatch):  # noqa: F811
    time_limit = 1000 if request.node.get_closest_marker("long") else machine.TIME_LIMIT
    monkeypatch.setattr(launcher, "TIME_LIMIT", time_limit + 10)
    return btl.using({"WEFT_TLS": f"{transport},self"}, transport=transport, enclosure=rdma.enclosure(time_limit))


@pytest.fixture(scope="session")
def probe(prefix, make_variable, tmp_path_factory):
    compiler = [*make_variable("CC").split(), "-std=c99", *make_variable("WEFT_FLAGS").split()]
    return compile_against(prefix, compiler, machine.TOP / "test/guest/probe.c", tmp_path_factory.mktemp("probe") / "a")
