"""What the tests of weft_perftest share: ways to run it, and to read what it prints."""

import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from commands import run

TESTS = ["am_lat", "put_lat", "add_lat", "get", "fadd", "swap", "cswap", "am_bw", "put_bw", "get_bw", "add_mr",
         "tag_lat", "tag_bw"]
ENDLESS = "--duration 1000"


class Perftest:
    """Takes flags as one string, split as a shell would."""

    def __init__(self, program):
        self.program = program
        self.processes = []

    def __call__(self, flags, **options):
        return run(self.program, *shlex.split(flags), **options)

    def start(self, flags, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        self.processes.append(subprocess.Popen([self.program, *shlex.split(flags)], env=os.environ | (env or {}),
                                               stdin=subprocess.DEVNULL, text=True, **options))
        return self.processes[-1]

    def serve(self, flags="", **options):
        """Starts a server, and gives it with its port."""
        server = self.start(f"-p 0 {flags}", **options)
        return server, int(server.stdout.readline().removeprefix("Waiting for a client on port "))


@pytest.fixture
def perftest(prefix):
    tool = Perftest(prefix / "bin/weft_perftest")
    yield tool
    for process in tool.processes:
        with process:
            process.kill()


def finish(process, status=0):
    """Waits for a started process, and gives its standard error."""
    _, errors = process.communicate(timeout=60)
    assert process.returncode == status, errors
    return errors


def await_traffic(client):
    """Returns when a client has printed its heading, and its first round has had a moment to start."""
    while "iterations" not in (line := client.stdout.readline()):
        assert line, client.stderr.read()
    time.sleep(0.1)


def children(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def table(result):
    """The final rows of a table, each by its column names."""
    heading, *rows = result.stdout.split("\n\n")[1].splitlines()
    return [dict(zip(heading.split(), row.split(), strict=True)) for row in rows if "(running)" not in row]


def csv(result):
    heading, *rows = result.stdout.splitlines()
    return [dict(zip(heading.split(","), map(float, row.split(",")), strict=True)) for row in rows]
