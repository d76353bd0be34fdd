"""What every Python test shares: the build under test, and the tree that it installed."""

import os
import re
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, metavar="DIR", help="a build directory, installed in DIR/stage")


def pytest_configure(config):
    # A test chooses its own settings: those of whoever runs it would change what it tests.
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    for name in [name for name in os.environ if name.startswith(("WEFT_", "UCX_"))]:
        environment.delenv(name)


@pytest.fixture(scope="session")
def source():
    """The top of the source tree."""
    return Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build(pytestconfig):
    """The build directory."""
    directory = pytestconfig.getoption("--build")
    if directory is None or not (directory / "config.status").exists():
        pytest.exit("--build=DIR must name a directory in which configure has run", returncode=2)
    return directory.resolve()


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
    values = dict(re.findall(r"^(\w+) = ?(.*)$", (build / "Makefile").read_text(), re.MULTILINE))
    return values.__getitem__


@pytest.fixture(scope="session")
def sanitizer(make_variable):
    """The build's sanitizer: "no", "address" or "thread"."""
    return make_variable("SANITIZER")
