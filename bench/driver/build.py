"""Installs the peers, and builds Weft and the benchmark programs."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from model import BenchError, Program

BENCH = Path(__file__).resolve().parent.parent
SOURCE = BENCH.parent


@dataclass(frozen=True)
class Places:
    work: Path  # For the programs, and for Weft's build, which installs into its stage/.
    prefix: Path  # Where Weft is installed.
    peers: Path

    def binary(self, program: Program) -> Path:
        # Not at the top of Weft's build, where `limits` would be taken for the standard header.
        return self.work / "programs" / program.value


def call(command: Sequence[str | Path]) -> str:
    """Runs a step of the build, and shows its output only if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error.strerror}; contrib/install-deps installs the tools") from None
    if done.returncode != 0:
        raise BenchError("\n".join([f"{shlex.join(words)} failed:", *done.stdout.splitlines()[-20:]]))
    return done.stdout


def open_mpi_tool(name: str) -> str:
    """Debian's name for Open MPI's own tool, where the plain name may be MPICH's."""
    return shutil.which(f"{name}.openmpi") or name


def build_weft(places: Places) -> None:
    """With configure's default options, as a user would."""
    if subprocess.run([SOURCE / "contrib" / "install-deps", "build", "test"], stdout=sys.stderr).returncode != 0:
        raise BenchError("the packages that the build needs could not be installed")
    print(f"Building Weft in {places.work}", file=sys.stderr)
    call([SOURCE / "contrib" / "build", places.work, "--without-gtest"])


def build_stand_in(places: Places) -> None:
    """The tests' stand-in for the CUDA driver."""
    (places.work / "stand-in").mkdir(parents=True, exist_ok=True)
    headers = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    call([*shlex.split(os.environ.get("CXX", "g++")), "-std=c++20", "-O2", "-shared", "-fPIC", "-isystem", headers,
          *sorted((SOURCE / "test" / "cuda").glob("*.cc")), "-o", places.work / "stand-in" / "libcuda.so.1"])


def cache_sources() -> list[Path]:
    """The registration cache and the services that it uses. They are built with the library's own optimisation."""
    patterns = "memory/address_space memory/mapping* memory/registration_* sync/biased_lock sync/fence sync/futex"
    patterns += " sys/descriptor sys/fork sys/log sys/service_thread sys/status ../text/text"
    return [path for pattern in patterns.split() for path in sorted((SOURCE / "src" / "ucs").glob(f"{pattern}.cc"))]


def library_flags(program: Program, places: Places) -> list[str]:
    """Libraries go by their full paths, as -L would also bring in the peers' copy of the C++ runtime."""

    def installed_in(prefix: Path, *libraries: str) -> list[str]:
        files = [prefix / "lib" / f"lib{name}.so" for name in libraries]
        return ["-isystem", str(prefix / "include"), *map(str, files), "-Xlinker", f"-rpath={prefix / 'lib'}"]

    if program is Program.WEFT:
        return installed_in(places.prefix, "weft")
    if program is Program.WEFT_CACHE:
        (places.work / "cache").mkdir(parents=True, exist_ok=True)
        (places.work / "cache" / "config.h").write_text("#define WEFT_DEBUG_BUILD 0\n")
        includes = [f"-I{SOURCE / 'src'}", f"-I{places.work / 'cache'}"]
        return ["-O2", "-fno-tree-slp-vectorize", *includes, *map(str, cache_sources()), "-ldl"]
    if program in (Program.UCX, Program.UCP, Program.UCX_CACHE):
        call([BENCH / "install-peers", places.peers])
        return installed_in(places.peers / "ompi5", "ucp" if program is Program.UCP else "uct", "ucs")
    if program is Program.STEP_COUNTER:
        return ["-shared", "-fPIC", "-mno-red-zone"]
    if program is Program.FABRIC:
        call([BENCH / "install-peers", places.peers])
        return call(["pkg-config", "--cflags", "--libs", "libfabric"]).split()
    if program is Program.MPICH:
        call([BENCH / "install-peers", places.peers])
        return installed_in(places.peers / "mpich5", "mpi")
    if program in (Program.MPI, Program.MPI_SCALE):
        mpicc = open_mpi_tool("mpicc")
        return call([mpicc, "--showme:compile"]).split() + call([mpicc, "--showme:link"]).split()
    return []


def prepare(program: Program, places: Places) -> None:
    """Builds a program, or gets what a script needs."""
    if program is Program.PERFTEST:
        call([BENCH / "install-peers", places.peers])
    elif program is Program.JOB:
        build_program(Program.MPI_SCALE, places)
    elif not program.is_script:
        build_program(program, places)


def build_program(program: Program, places: Places) -> None:
    """Every program gets the same compiler and flags. It is built again only if those or its sources have changed."""
    binary = places.binary(program)
    source = BENCH / f"{(Program.MPI if program is Program.MPICH else program).value}.cc"
    compiler = shlex.split(os.environ.get("CXX", "g++"))
    flags = ["-std=c++20", "-O3", "-g", "-pthread", *library_flags(program, places)]
    command = [*compiler, "-o", str(binary), str(source), *flags]

    inputs = [source, *BENCH.glob("*/*.h")]
    if program is Program.WEFT:
        inputs += (places.prefix / "include" / "weft").iterdir()
    if program is Program.WEFT_CACHE:
        inputs += [*cache_sources(), *(SOURCE / "src" / "ucs").glob("*/*.h")]
    digest = hashlib.sha256(repr(command).encode() + b"".join(path.read_bytes() for path in sorted(inputs))).hexdigest()
    stamp = binary.with_suffix(".digest")
    if binary.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Compiling {binary}", file=sys.stderr)
    binary.parent.mkdir(parents=True, exist_ok=True)
    call(command)
    stamp.write_text(digest)
