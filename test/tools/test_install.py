"""The installed tree is whole, exports only its API, and needs nothing from the tree that it was built in."""

import os
import re
import shlex
import shutil

import pytest
from commands import compile_against, run

# What autogen.sh makes: a clone has none of it.
GENERATED = ("configure", "Makefile.in", "config.h.in", "aclocal.m4", "build-aux", "libtool.m4", "lt*.m4")


def exports_of(library):
    """The symbols that a shared object defines, each with its version; the versions' own entries are left out."""
    rows = [line.split() for line in run("nm", "--dynamic", "--defined-only", library).stdout.splitlines()]
    return [name for _, kind, name in rows if kind != "A"]


def test_the_library_exports_the_headers_and_nothing_else(prefix):
    headers = "".join(header.read_text() for header in (prefix / "include/weft").glob("*.h"))
    declared = re.findall(r"^WEFT_API [^(]*\b(weft_\w+)\(", headers, re.MULTILINE)
    exported = exports_of(prefix / "lib/libweft.so.1")
    assert "weft_connect" in declared
    assert {name.partition("@")[0] for name in exported} == set(declared)
    assert all("@WEFT_" in name for name in exported)


def test_modules_and_plug_ins_export_only_their_entries(prefix):
    exported = {name for library in prefix.glob("lib/*/*.so") for name in exports_of(library) if "__odr_asan" not in name}
    assert exported and exported <= {"weft_module", "fi_prov_ini", "mca_btl_weft_component"}


def test_the_library_links_only_to_runtimes_and_topology(prefix):
    dynamic = run("readelf", "--dynamic", prefix / "lib/libweft.so").stdout
    needed = set(re.findall(r"NEEDED.*\[lib(.+?)\.so", dynamic))
    assert "c" in needed
    assert needed <= {"c", "m", "dl", "rt", "pthread", "gcc_s", "stdc++", "hwloc", "numa", "asan", "ubsan", "tsan"}
    assert re.search(r"SONAME.*\[libweft\.so\.1\]", dynamic)


def test_only_the_public_headers_are_installed(prefix):
    assert sorted(os.listdir(prefix / "include/weft")) == ["gpu.h", "tag.h", "weft.h", "weft.hpp"]


@pytest.mark.once
@pytest.mark.timeout(900)
def test_a_clone_runs_and_its_tools_work_after_it_is_deleted(source, build, tarball, tmp_path):
    clone = shutil.copytree(tarball, tmp_path / "clone", ignore=shutil.ignore_patterns(*GENERATED),
                            copy_function=shutil.copy)
    run("chmod", "-R", "u+w", clone)
    # The options and the depth of the gate's own build, so that ccache has the objects already.
    options = [word for word in shlex.split(run(build / "config.status", "--config").stdout) if "--prefix" not in word]
    built = clone / "builds/one"
    installed = built / "stage"
    alone = {"LD_LIBRARY_PATH": ""}

    # contrib/run is autogen.sh, configure and make install, then the tools.
    shown = run(clone / "contrib/run", built, *options, env=alone).stdout
    assert re.search(r"put_bw.*get_bw.*2 ranks passed 100 blocks of 1048576 bytes each: 0 wrong", shown, re.DOTALL)

    shutil.move(built / "mpi_ring", tmp_path)
    run("rm", "-r", *(path for path in (*clone.iterdir(), *built.iterdir()) if path not in (built.parent, installed)))

    assert "Transport shm" in run(installed / "bin/weft_info", "-d", env=alone).stdout
    run(installed / "bin/weft_perftest", "--pair", "-t", "put_bw", "-n", "100", "--verify", env=alone)
    mpirun = "mpirun -n 2 --oversubscribe --mca pml ob1 --mca btl self,weft".split()
    assert run(installed / "bin/weft_run", *mpirun, tmp_path / "mpi_ring", env=alone).stdout.count(" 0 wrong") == 4
    hello = compile_against(installed, ["cc"], source / "examples/hello.c", tmp_path / "hello")
    assert run(hello, env=alone).stdout == "hello over Weft\n"
