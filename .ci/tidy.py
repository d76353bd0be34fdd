#!/usr/bin/python3
"""Runs clang-tidy with each file's own flags, and remembers what has passed, by content.

Usage, from the top of the tree: .ci/tidy.py BUILD_DIR FILE...
BUILD_DIR is configured with --disable-dependency-tracking, and never built. A header is checked through the files
that include it.
"""

import functools
import hashlib
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY = "clang-tidy-22"  # the first to pass over system headers, which halves its time
TOP = Path.cwd()
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft/tidy"
HEADER_SUFFIXES = (".h", ".hpp")


@dataclass
class Unit:
    """A source file and its flags. Paths are relative to the build directory, which is the current one."""

    source: str
    flags: list[str]

    def inputs(self) -> list[str]:
        """The source and all that it includes. Empty if it does not preprocess, which clang-tidy will report."""
        rule = subprocess.run(["clang", "-M", *self.flags, self.source], capture_output=True, text=True).stdout
        return [os.path.normpath(word) for word in rule.split()[1:] if word != "\\"]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def units_of_makefile() -> dict[str, Unit]:
    """What make would compile, read from a dry run."""
    units = {}
    commands = output_of("make", "--dry-run", "V=1", "all", "test-programs", "test/fuzz/fuzzer")
    # Automake writes a source as `test -f 'a.cc' || echo '../'`a.cc.
    commands = re.sub(r"`test -f '[^']*' \|\| echo '([^']*)'`", r"\1", commands)
    for flags, source in re.findall(r"(?:^| )clang(?:\+\+)? (.*) -c -o \S+ (\S+)$", commands, re.MULTILINE):
        units[os.path.normpath(source)] = Unit(source, shlex.split(flags))
    return units


def unit_outside_makefile(source: str) -> Unit:
    """A program that a test or a script compiles: it sees the public headers, MPI's and CUDA's."""
    others = " ".join(re.findall(r"^(?:OMPI|CUDA)_CPPFLAGS = (.*)$", Path("Makefile").read_text(), re.MULTILINE))
    standard = "-std=gnu11" if source.endswith(".c") else "-std=c++20"
    return Unit(source, [standard, f"-I{os.path.relpath(TOP / 'src/uct/api')}", *shlex.split(others)])


@functools.cache
def digest_of(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def check(unit: Unit) -> str:
    """Returns "cached", "clean" or "failed", and prints the findings."""
    command = [TIDY, "--quiet", unit.source, "--", *unit.flags]
    settings = output_of(TIDY, "--dump-config", unit.source, "--")
    program = output_of(TIDY, "--version").partition("Host CPU")[0]
    inputs = unit.inputs()
    key = repr([program, settings, command, [(path, digest_of(path)) for path in inputs]])
    stamp = PASSED / hashlib.sha256(key.encode()).hexdigest()
    if inputs and stamp.exists():
        return "cached"
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(re.sub(r"(?m)^\d+ warnings? generated\.\n", "", result.stdout), end="", flush=True)
        return "failed"
    stamp.touch()
    return "clean"


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    os.chdir(sys.argv[1])
    PASSED.mkdir(parents=True, exist_ok=True)
    named = {os.path.relpath(TOP / name) for name in sys.argv[2:]}
    headers = {name for name in named if name.endswith(HEADER_SUFFIXES)}
    units = units_of_makefile()
    units |= {source: unit_outside_makefile(source) for source in named - headers - units.keys()}

    def check_if_named(source: str) -> str | None:
        wanted = source in named or (headers and not headers.isdisjoint(units[source].inputs()))
        return check(units[source]) if wanted else None

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(check_if_named, sorted(units)))
    print("clang-tidy:", ", ".join(f"{verdicts.count(name)} {name}" for name in ("clean", "cached", "failed")))
    return 1 if "failed" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
