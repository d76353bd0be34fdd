"""Compiles and starts MPI jobs over Weft. All that depends on the transport or the hosts is here."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

from mpis import Mpich, OpenMpiBtl

HERE = Path(__file__).resolve().parent
TIME_LIMIT = 30  # seconds: below pytest's own, so that a job that hangs still shows its output

# Else each process reads the names of all PCI cards, which takes seconds under AddressSanitizer.
QUICK_START = "HWLOC_COMPONENTS=-pci,-opencl,-gl"


@dataclass(frozen=True)
class Job:
    """A job that has ended."""

    ranks: int
    transport: str
    status: int
    output: str
    reports: list  # (rank, transport, counters)

    def counters(self, name, transport=None):
        """One of Weft's counters for each rank, summed over the devices of the transport that the job should use."""
        assert {report[0] for report in self.reports} == set(range(self.ranks)), "a rank printed no counters"
        totals = [0] * self.ranks
        for rank, carrier, counters in self.reports:
            if carrier == (transport or self.transport):
                totals[rank] += counters[name]
        return totals

    def total(self, name):
        """Over all ranks and transports."""
        return sum(counters[name] for _, _, counters in self.reports)

    def least(self, name):
        return min(self.counters(name))

    def least_message_bytes(self):
        """The least that a rank received, whether it was sent the bytes or got them by itself."""
        return min(map(sum, zip(self.counters("am_received_bytes"), self.counters("get_bytes"))))


@dataclass(frozen=True)
class Launcher:
    """One way to run jobs. `using` derives others from it."""

    mpi: OpenMpiBtl | Mpich
    prefix: Path
    programs: Path  # where compiled programs are kept
    directory: Path  # where jobs run
    transport: str = "shm"  # the one that should carry the traffic between ranks
    variables: dict = field(default_factory=dict)  # for the ranks alone: Weft's settings, a sanitizer's runtime
    parameters: dict = field(default_factory=dict)
    ranks_per_node: int | None = None  # to make MPI believe in several nodes
    options: tuple = ()  # more of the launcher's own
    enclosure: tuple = (HERE.parent / "isolate",)  # the words that run a command in namespaces of its own

    def using(self, variables=(), parameters=(), **others):
        return replace(self, variables=self.variables | dict(variables),
                       parameters=self.parameters | dict(parameters), **others)

    def compile(self, name, *options):
        program = self.programs / f"{name}-{self.mpi.name}"
        if not program.exists():
            flags = ["-std=c99", "-O2", "-g", "-pthread", "-Wall", "-Wextra", "-Werror"]
            subprocess.run([self.mpi.compiler, *flags, "-o", program, HERE / f"programs/{name}.c", *options], check=True,
                           env=os.environ | self.mpi.compiler_variables)
        return program

    def node_options(self, ranks):
        if self.ranks_per_node is None:
            return []
        nodes = [f"node{index}:{self.ranks_per_node}" for index in range(ranks // self.ranks_per_node)]
        return ["--host", ",".join(nodes), "--mca", "plm_rsh_agent", HERE / "enter_node"]

    def attempt(self, ranks, *program):
        """Runs a job in namespaces of its own, where no rank outlives it."""
        variables = [f"{name}={value}" for name, value in (self.mpi.rank_variables | self.variables).items()]
        command = [*self.enclosure, "env", QUICK_START, self.prefix / "bin/weft_run", *self.mpi.weft_run_options,
                   *self.mpi.command(ranks, self.parameters), *self.node_options(ranks), *self.options,
                   "env", QUICK_START, *variables, *program]
        command = [str(word) for word in command]
        print(shlex.join(command))
        environment = {name: value for name, value in os.environ.items()
                       if not name.startswith(("OMPI_", "MPIR_", "MPICH_", "FI_"))}
        with subprocess.Popen(command, cwd=self.directory, env=environment, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace") as process:
            try:
                output = process.communicate(timeout=TIME_LIMIT)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                raise AssertionError(f"still running after {TIME_LIMIT} s:\n{process.communicate()[0]}") from None
        print(output)
        return Job(ranks, self.transport, process.returncode, *self.mpi.read(output))

    def run(self, ranks, *program):
        """Runs a job that must end well, and with nothing from Weft but its counters."""
        job = self.attempt(ranks, *program)
        assert job.status == 0
        assert not re.findall(r"(?:^weft| weft\[\d+\]): (?!counters|cache rank=|report: ).*", job.output, re.MULTILINE)
        return job

    def check(self, ranks, name, *arguments):
        """Runs one of the self-checking programs."""
        program = ["/usr/bin/python3", HERE / "programs" / name] if name.endswith(".py") else [self.compile(name)]
        job = self.run(ranks, *program, *arguments)
        assert sorted(map(int, re.findall(r"rank (\d+) passed", job.output))) == list(range(ranks))
        return job
