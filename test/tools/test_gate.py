"""The scripts that judge a change let nothing bad through: test/run, test/isolate and the check of includes."""

import os

import pytest
from commands import run

pytestmark = pytest.mark.once

PASS = '<testcase classname="A" name="b"/>'


def report(cases):
    return f"""echo '<testsuites>{cases}</testsuites>' >"${{1#*xml:}}" """


@pytest.mark.parametrize("script, status, counts, named", [
    (report(PASS * 2), 0, (2, 0, 0), ""),
    (report(PASS + '<testcase classname="A" name="c"><failure>why</failure></testcase>') + "; exit 1", 1, (1, 1, 0), "A.c"),
    (report(PASS + '<testcase classname="A" name="c"><skipped/></testcase>'), 1, (1, 0, 1), "A.c"),
    (report(PASS + '<testcase classname="A" name="c" status="notrun"/>'), 1, (1, 0, 1), "A.c"),
    (report(PASS) + "; exit 99", 1, (1, 1, 0), "status 99"),
    (report(""), 1, (0, 1, 0), "ran no test"),
    ("exit 0", 1, (0, 1, 0), "left no report"),
    ("echo '[ RUN      ] A.crash'; kill -ABRT $$", 1, (0, 1, 0), "A.crash"),
    ("sleep 100", 1, (0, 1, 0), "without output"),
], ids=["pass", "failure", "skip", "disabled", "leak", "empty", "no_report", "crash", "hang"])
def test_the_runner_counts_each_way_that_a_suite_can_end(source, tmp_path, script, status, counts, named):
    (tmp_path / "config.status").touch()
    (tmp_path / "Makefile").write_text(f"prefix = {tmp_path}/stage\nall test-programs install:\n")
    suite = tmp_path / "test/gtest/unit"
    suite.parent.mkdir(parents=True)
    suite.write_text(f"#!/bin/sh\n{script}\n")
    suite.chmod(0o755)

    limit = 1 if "sleep" in script else 60
    output = run(source / "test/run", f"--time-limit={limit}", tmp_path, "unit", status=status).stdout
    assert output.splitlines()[-1] == "{} passed, {} failed, {} skipped".format(*counts)
    assert named in output
    digest = (tmp_path / "test-results/failures").read_text()
    assert (bool(digest), "why" in digest) == (status != 0, "why" in script)


def test_an_isolated_command_has_only_loopback_and_leaves_no_process(source):
    # The sleeper holds the output pipe, so this returns only once it is gone.
    output = run(source / "test/isolate", "sh", "-c", "sleep 1000 & readlink /proc/self/ns/net; ip -brief link show up")
    namespace, *links = output.stdout.splitlines()
    assert namespace != os.readlink("/proc/self/ns/net")
    assert [link.split()[0] for link in links] == ["lo"]


@pytest.mark.parametrize("includer, header, allowed", [
    ("uct/base", "ucs/sys", True), ("ucs/sys", "uct/base", False),
    ("uct/shm", "uct/base", True), ("uct/base", "uct/shm", False), ("uct/shm", "uct/tcp", False),
    ("uct/verbs/rc", "uct/verbs/common", True), ("uct/verbs/rc", "uct/verbs/ud", False),
    ("uct/api", "ucp", True), ("ucp", "uct/api", False),
    ("tools/info", "uct/api/weft", True), ("tools/info", "ucs/sys", False), ("uct/api/weft", "ucs/sys", False),
])
@pytest.mark.parametrize("relative", [False, True])
def test_includes_may_only_point_downward(source, tmp_path, includer, header, allowed, relative):
    for folder in includer, header:
        (tmp_path / "src" / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / "src" / header / "b.h").touch()
    path = os.path.relpath(header, includer) if relative else header
    (tmp_path / "src" / includer / "a.cc").write_text(f'#include "{path}/b.h"\n')
    output = run(source / ".ci/layers.py", "src", cwd=tmp_path, status=0 if allowed else 1).stdout
    assert (f"src/{includer}/a.cc:1:" in output) != allowed
