"""What every Python test shares: the build under test, and the tree that it installed."""

import os
import socket
import subprocess
from pathlib import Path

import pytest
from mpis import PEERS, peer
from places import make_variables, peers


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, metavar="DIR", help="a build directory, installed in DIR/stage")
    parser.addoption("--long", action="store_true", help="also run the tests that are marked long")
    parser.addoption("--card", metavar="PORT", help="run test/guest on this RDMA port, and not in the guest")
    parser.addoption("--gpu", action="store_true", help="use this machine's CUDA driver, and not the stand-in")


def pytest_configure(config):
    # A test chooses its own settings: those of whoever runs it would change what it tests.
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    for name in [name for name in os.environ if name.startswith(("WEFT_", "UCX_"))]:
        environment.delenv(name)
    environment.setenv("XDG_CONFIG_HOME", "/nonexistent")


def build_directory(config):
    directory = config.getoption("--build")
    if directory is None or not (directory / "config.status").exists():
        raise pytest.UsageError("--build=DIR must name a directory in which configure has run")
    return directory.resolve()


def pytest_collection_modifyitems(config, items):
    is_sanitized = make_variables(build_directory(config))["SANITIZER"] != "no"
    has_cuda = (build_directory(config) / "weft_cuda.la").exists()

    def is_left_out(item):
        lacks_peer = any(peer(mark.args[0]) is None for mark in item.iter_markers("peer"))
        is_too_long = item.get_closest_marker("long") and not config.getoption("--long")
        lacks_cuda = item.get_closest_marker("cuda") and not has_cuda
        return lacks_peer or lacks_cuda or is_too_long or (is_sanitized and item.get_closest_marker("once"))

    config.hook.pytest_deselected(items=[item for item in items if is_left_out(item)])
    items[:] = [item for item in items if not is_left_out(item)]


def pytest_terminal_summary(terminalreporter):
    if missing := [name for name in PEERS if peer(name) is None]:
        terminalreporter.write_line(f"Left out: the tests under {' and '.join(missing)}, as {peers()} lacks them. "
                                    "bench/install-peers installs them there, with micromamba.")


@pytest.fixture(scope="session")
def source():
    """The top of the source tree."""
    return Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build(pytestconfig):
    """The build directory."""
    return build_directory(pytestconfig)


@pytest.fixture(scope="session")
def prefix(build):
    """The installed tree."""
    stage = build / "stage"
    if not stage.is_dir():
        pytest.exit(f"{stage} is missing: run test/run {build}, which installs it", returncode=2)
    return stage


@pytest.fixture(scope="session")
def make_variable(build):
    """Gives a value that configure chose, such as make_variable("CC")."""
    return make_variables(build).__getitem__


@pytest.fixture(scope="session")
def sanitizer(make_variable):
    """The build's sanitizer: "no", "address" or "thread"."""
    return make_variable("SANITIZER")


@pytest.fixture(scope="session")
def stand_in(build):
    """The folder of the stand-in for the CUDA driver."""
    return build / "test/cuda/.libs"


def with_libraries_of(folder):
    return {"LD_LIBRARY_PATH": ":".join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))}


@pytest.fixture(scope="session")
def false_gpu(stand_in):
    """The variables that give a program the stand-in."""
    return with_libraries_of(stand_in)


@pytest.fixture(scope="session")
def gpu(pytestconfig, false_gpu):
    """Likewise, unless --gpu asks for a real one."""
    return {} if pytestconfig.getoption("--gpu") else false_gpu


@pytest.fixture(scope="session")
def no_driver(tmp_path_factory):
    """The variables that hide a machine's own CUDA driver, behind a file that does not load."""
    folder = tmp_path_factory.mktemp("no-driver")
    (folder / "libcuda.so.1").touch()
    return with_libraries_of(folder)


@pytest.fixture(scope="session")
def tarball(build, make_variable, tmp_path_factory):
    """The tree that `make dist` packs, unpacked."""
    folder = tmp_path_factory.mktemp("tarball")
    name = f"weft-{make_variable('PACKAGE_VERSION')}"
    subprocess.run(["make", "--silent", "-C", build, "dist"], check=True)
    subprocess.run(["tar", "-C", folder, "-xf", build / f"{name}.tar.gz"], check=True)
    return folder / name


@pytest.fixture
def closed_port():
    """A port that refuses connections, and that only a server with SO_REUSEADDR can take."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
