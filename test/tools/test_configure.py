"""configure says what it will build and why not the rest, and the tarball holds the whole project."""

import re
import shutil

import pytest
from commands import run

pytestmark = pytest.mark.once

# What makes configure find only what it cannot do without.
NOTHING_OPTIONAL = ("MPICC=/bin/false", "PKG_CONFIG=/bin/false", "TOPOLOGY_CFLAGS=-I.", "TOPOLOGY_LIBS=-lhwloc -lnuma")


@pytest.fixture
def configure(tarball, tmp_path):
    return lambda *arguments, **options: run(tarball / "configure", "--quiet", *arguments, cwd=tmp_path, **options)


def table_of(result):
    return dict(re.findall(r"^  (\S.*?)  +(\S.*)$", result.stdout, re.MULTILINE))


def test_the_default_is_an_optimised_build_of_everything(configure, tmp_path):
    table = table_of(configure())
    assert {"self", "shm", "cma"} <= set(table["transports"].split())
    assert table["the Open MPI BTL"] == table["the tests"] == "yes"
    makefile = (tmp_path / "Makefile").read_text()
    assert re.search(r"^CXXFLAGS = -O2", makefile, re.MULTILINE)
    assert "-march" not in makefile


def test_the_table_names_the_missing_package(configure):
    table = table_of(configure(*NOTHING_OPTIONAL))
    assert table["the Open MPI BTL"] == "no: install libopenmpi-dev"
    assert table["the rc and ud module"] == "no: install libibverbs-dev"
    assert table["the tests"] == "no: install libgtest-dev and libgmock-dev"


def test_without_leaves_a_part_out(configure, tmp_path):
    table = table_of(configure("--without-ompi", "--without-gtest"))
    assert (table["the Open MPI BTL"], table["the tests"]) == ("no: --without-ompi", "no: --without-gtest")
    commands = run("make", "--dry-run", "all", "test-programs", cwd=tmp_path).stdout
    assert "weft_info" in commands
    assert "mca_btl_weft.la" not in commands and "test/gtest" not in commands


def test_a_build_is_known_by_its_headers_and_flags_but_not_by_its_place(tarball, tmp_path):
    """A module is opened only by a library whose build has the same description."""
    copy = shutil.copytree(tarball, tmp_path / "copy")

    def describe(source, flags):
        run(source / "configure", "--quiet", *NOTHING_OPTIONAL, f"CXXFLAGS={flags} -ffile-prefix-map={source}=.", cwd=tmp_path)
        return set(re.search(r'WEFT_BUILD_INFO "(.*)"', (tmp_path / "config.h").read_text())[1].split(r"\n"))

    first = describe(tarball, "-O1")
    assert describe(copy, "-O1") == first
    with (copy / "src/uct/base/transport.h").open("a") as header:
        header.write("struct Another;\n")
    assert {line.split(":")[0] for line in describe(copy, "-O2") - first} == {"flags", "headers"}


def test_with_insists_on_a_part(configure):
    assert "install libopenmpi-dev" in configure("--with-ompi", *NOTHING_OPTIONAL, status=1).stderr


@pytest.mark.parametrize("option, named", [("--enable-sanitizer=memory", 'address, thread or fuzzer, not "memory"'),
                                           ("--enable-debug=full", 'yes or no, not "full"'),
                                           ("--with-ompi=/opt/mpi", 'yes or no, not "/opt/mpi"')])
def test_a_bad_value_is_named(configure, option, named):
    assert named in configure(option, status=1).stderr


def test_the_tarball_holds_every_file_and_nothing_built(source, tarball):
    shipped = {str(path.relative_to(tarball)) for path in tarball.rglob("*")}
    assert "src/uct/api/weft/weft.h" in shipped
    assert not {name for name in shipped if name.endswith((".o", ".lo", ".pyc", ".deps"))}
    if (source / ".git").exists():  # a tree that came from a tarball has nothing to be compared with
        tracked = run("git", "ls-files", cwd=source).stdout.splitlines()
        assert not {name for name in tracked if (source / name).exists()} - shipped
