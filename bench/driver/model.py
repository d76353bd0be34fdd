"""The terms in which rows are declared."""

from dataclasses import dataclass
from enum import Enum


class BenchError(Exception):
    """A failure whose message is for the user."""


class Program(Enum):
    """A benchmark program, by the name of its source file."""

    WEFT = "weft_bench"
    UCX = "ucx_bench"
    UCP = "ucp_bench"
    FABRIC = "fabric_bench"
    MPI = "mpi_bench"
    MPICH = "mpich_bench"  # mpi_bench again, built with MPICH
    LIMITS = "limits"
    MPI_SCALE = "mpi_scale"
    WEFT_CACHE = "weft_cache_bench"
    UCX_CACHE = "ucx_cache_bench"
    STEP_COUNTER = "step_counter"  # A library to preload.
    VERBS = "verbs_bench"
    PERFTEST = "perftest_bench"
    JOB = "job_bench"

    @property
    def is_script(self) -> bool:
        return self in (Program.VERBS, Program.PERFTEST, Program.JOB)


@dataclass(frozen=True)
class Unit:
    name: str
    size: float  # In the plain units that programs print: seconds, bytes, and either or messages a second.
    more_is_better: bool


NS = Unit("ns", 1e-9, False)
US = Unit("us", 1e-6, False)
MS = Unit("ms", 1e-3, False)
KB = Unit("kB", 1e3, False)
BYTES = Unit("B", 1, False)
PERCENT = Unit("%", 0.01, False)
COUNT = Unit("", 1, False)
PER_S = Unit("/s", 1, True)
MILLION_PER_S = Unit("M/s", 1e6, True)
GB_PER_S = Unit("GB/s", 1e9, True)
MB_PER_S = Unit("MB/s", 1e6, True)


@dataclass(frozen=True)
class Run:
    """One way to get a row's figure. The three strings are lists of words, in which {peers} and {work} stand for those folders."""

    label: str
    program: Program
    arguments: str
    environment: str = ""  # NAME=value
    mpirun: str = ""  # Options for mpirun.
    one_core: bool = False  # Both processes share a CPU.
    time_limit: float = 20  # Seconds.
    in_guest: bool = False
    is_stepped: bool = False  # Under the step counter.

    @property
    def programs(self) -> tuple[Program, ...]:
        return (self.program, Program.STEP_COUNTER) if self.is_stepped else (self.program,)


@dataclass(frozen=True)
class Target:
    """A bound: the most or the least that will do, by the direction of the row's unit."""

    bound: float
    is_ratio: bool


def ratio(bound: float) -> Target:
    """A bound on the subject's figure divided by the best baseline's."""
    return Target(bound, True)


def figure(bound: float) -> Target:
    """A bound on the subject's figure, in the row's unit."""
    return Target(bound, False)


@dataclass(frozen=True)
class Row:
    name: str
    unit: Unit
    subject: Run
    baselines: tuple[Run, ...] = ()  # The subject is compared with the best of these.
    target: Target | None = None
    rounds: int = 11

    @property
    def runs(self) -> tuple[Run, ...]:
        return (self.subject, *self.baselines)


@dataclass(frozen=True)
class Sweep:
    """Like a row, at every size."""

    stack: str
    test: str
    unit: Unit
    subject: Run
    baselines: tuple[Run, ...]
    limit: Run  # What the machine does with no library.
    rounds: int = 5

    @property
    def name(self) -> str:
        return f"sweep/{self.stack}-{self.test}"

    @property
    def runs(self) -> tuple[Run, ...]:
        return (self.subject, *self.baselines, self.limit)
