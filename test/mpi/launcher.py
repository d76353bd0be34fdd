"""Compiles and starts MPI jobs over Weft. All that depends on the MPI, the transport or the hosts is here."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
TIME_LIMIT = 100  # seconds: below pytest's own, so that a job that hangs still shows its output


@dataclass(frozen=True)
class OpenMpiBtl:
    """Open MPI 4 over the BTL. Another MPI is another class with these members."""

    compiler: str

    def command(self, ranks, parameters):
        """The launcher and its options. `parameters` are a test's own MCA parameters; None leaves one unset."""
        parameters = {
            "pml": "ob1",
            "btl": "self,weft",
            "osc": "rdma",
            "btl_weft_print_counters": 1,
            "oob_tcp_if_include": "lo",
        } | parameters
        mpirun = Path(self.compiler).with_name(Path(self.compiler).name.replace("mpicc", "mpirun"))
        command = [mpirun, "-n", ranks, "--oversubscribe", "--bind-to", "none"]
        for name, value in parameters.items():
            command += ["--mca", name, value] if value is not None else []
        return command


@dataclass(frozen=True)
class Job:
    """A job that has ended."""

    ranks: int
    transport: str
    status: int
    output: str

    def counters(self, name, transport=None):
        """One of Weft's counters for each rank, summed over the devices of the transport that the job should use."""
        totals = {}
        for line in re.findall(r"weft: counters (.*)", self.output):
            values = dict(pair.split("=") for pair in line.split())
            if values["transport"] == (transport or self.transport):
                rank = int(values["rank"])
                totals[rank] = totals.get(rank, 0) + int(values[name])
        assert sorted(totals) == list(range(self.ranks)), f"a rank printed no counters:\n{self.output}"
        return [totals[rank] for rank in range(self.ranks)]

    def least(self, name):
        return min(self.counters(name))

    def least_message_bytes(self):
        """The least that a rank received, whether it was sent the bytes or got them by itself."""
        return min(map(sum, zip(self.counters("am_received_bytes"), self.counters("get_bytes"))))


@dataclass(frozen=True)
class Launcher:
    """One way to run jobs. `using` derives others from it."""

    mpi: OpenMpiBtl
    prefix: Path
    programs: Path  # where compiled programs are kept
    directory: Path  # where jobs run
    transport: str = "shm"  # the one that should carry the traffic between ranks
    variables: dict = field(default_factory=dict)  # for the ranks alone: Weft's settings, a sanitizer's runtime
    parameters: dict = field(default_factory=dict)
    ranks_per_node: int | None = None  # to make MPI believe in several nodes
    enclosure: tuple = (HERE.parent / "isolate",)  # the words that run a command in namespaces of its own

    def using(self, variables=(), parameters=(), **others):
        return replace(self, variables=self.variables | dict(variables),
                       parameters=self.parameters | dict(parameters), **others)

    def compile(self, name, *options):
        program = self.programs / name
        if not program.exists():
            flags = ["-std=c99", "-O2", "-g", "-pthread", "-Wall", "-Wextra", "-Werror", *options]
            subprocess.run([self.mpi.compiler, *flags, "-o", program, HERE / f"programs/{name}.c"], check=True)
        return program

    def node_options(self, ranks):
        if self.ranks_per_node is None:
            return []
        nodes = [f"node{index}:{self.ranks_per_node}" for index in range(ranks // self.ranks_per_node)]
        return ["--host", ",".join(nodes), "--mca", "plm_rsh_agent", HERE / "enter_node"]

    def attempt(self, ranks, *program):
        """Runs a job in namespaces of its own, where no rank outlives it."""
        command = [*self.enclosure, self.prefix / "bin/weft_run", *self.mpi.command(ranks, self.parameters),
                   *self.node_options(ranks), "env", *(f"{name}={value}" for name, value in self.variables.items()),
                   *program]
        command = [str(word) for word in command]
        print(shlex.join(command))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OMPI_")}
        with subprocess.Popen(command, cwd=self.directory, env=environment, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace") as process:
            try:
                output = process.communicate(timeout=TIME_LIMIT)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                raise AssertionError(f"still running after {TIME_LIMIT} s:\n{process.communicate()[0]}") from None
        print(output)
        return Job(ranks, self.transport, process.returncode, output)

    def run(self, ranks, *program):
        """Runs a job that must end well, and with nothing from Weft but its counters."""
        job = self.attempt(ranks, *program)
        assert job.status == 0
        assert not re.findall(r"^weft(?:\[\d+\])?: (?!counters).*", job.output, re.MULTILINE)
        return job

    def check(self, ranks, name, *arguments):
        """Runs one of the self-checking programs."""
        program = ["/usr/bin/python3", HERE / "programs" / name] if name.endswith(".py") else [self.compile(name)]
        job = self.run(ranks, *program, *arguments)
        assert sorted(map(int, re.findall(r"rank (\d+) passed", job.output))) == list(range(ranks))
        return job
