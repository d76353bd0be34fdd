"""Turns a run into a command, and runs that once, in namespaces of its own and under a time limit."""

import math
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from build import BENCH, SOURCE, Places, open_mpi_tool
from model import BenchError, Program, Run

ISOLATE = SOURCE / "test" / "isolate"
GUEST = SOURCE / "contrib" / "guest"
NUMBER = r"[0-9.]+(?:e[-+][0-9]+)?"


def choose_cpus() -> tuple[int, int]:
    """The first two allowed CPUs that are not threads of one core."""

    def core(cpu: int) -> str:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()

    first, *rest = sorted(os.sched_getaffinity(0))
    for cpu in rest:
        if core(cpu) != core(first):
            return first, cpu
    raise BenchError("two cores are needed, and this process may use one; --cpus chooses CPUs regardless")


@dataclass(frozen=True)
class Launcher:
    places: Places
    cpus: tuple[int, int]
    card: str | None = None  # The port for the rows of verbs, which otherwise use the guest.

    def script_command(self, run: Run) -> list[str]:
        folders = self.places.prefix / "bin", self.places.binary(run.program).parent, os.environ["PATH"]
        env = ["env", f"PATH={':'.join(map(str, folders))}", *self.words(run.environment)]
        script, cpus = str(BENCH / run.program.value), f"{self.cpus[0]},{self.cpus[1]}"
        if run.program is not Program.VERBS:
            return [*env, script, cpus, *self.words(run.arguments)]
        if self.card:
            return ["--keep-network", *env, script, self.card, cpus, *self.words(run.arguments)]
        return [*env, str(GUEST), script, "rxe0:1", "0,1", *self.words(run.arguments)]

    def words(self, text: str) -> list[str]:
        return [word.format(**vars(self.places)) for word in text.split()]

    def command(self, run: Run) -> list[str]:
        """The arguments of test/isolate."""
        if run.program.is_script:
            return self.script_command(run)
        cpus = (0, 1) if run.in_guest else (self.cpus[0], self.cpus[0]) if run.one_core else self.cpus
        program = [str(self.places.binary(run.program)), *run.arguments.split()]
        environment = [*([str(GUEST)] if run.in_guest else []), "env", *self.words(run.environment)]
        if run.is_stepped:
            environment.append(f"LD_PRELOAD={self.places.binary(Program.STEP_COUNTER)}")
        if run.program not in (Program.MPI, Program.MPICH):
            return [*environment, *program, f"cpu0={cpus[0]}", f"cpu1={cpus[1]}"]
        # The ranks are pinned behind mpirun's back, so it cannot tell when they share a core.
        first, second = (["-n", "1", "taskset", "-c", str(cpu), *program] for cpu in cpus)
        mpirun = [open_mpi_tool("mpirun"), "--bind-to", "none", *run.mpirun.split()]
        if run.program is Program.MPICH:
            mpirun = [str(self.places.peers / "mpich5" / "bin" / "mpiexec")]
        uses_weft = "weft" in run.mpirun or "FI_PROVIDER=weft" in run.environment
        finds_weft = [str(self.places.prefix / "bin" / "weft_run")] if uses_weft else []
        return [*environment, *finds_weft, *mpirun, *first, ":", *second]

    def output_of(self, run: Run) -> str:
        return run_isolated(self.command(run), run.time_limit)


@contextmanager
def running_guest() -> Iterator[None]:
    """Spares each run a boot of its own."""
    command = [str(GUEST), "--serve", "sh", "-c", 'echo "$RUNNING_GUEST"; cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as keeper:
        assert keeper.stdout
        os.environ["RUNNING_GUEST"] = keeper.stdout.readline().strip()
        yield
        del os.environ["RUNNING_GUEST"]


def run_isolated(command: list[str], time_limit: float) -> str:
    """Returns the output of a command that has only loopback, and leaves no process, file or segment behind."""
    try:
        done = subprocess.run(
            [str(ISOLATE), *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=time_limit,
        )
    except subprocess.TimeoutExpired:
        raise BenchError(f"no result within {time_limit:g} s") from None
    if done.returncode != 0:
        raise BenchError(f"exit status {done.returncode}: {excerpt(done.stdout)}")
    return done.stdout


def excerpt(output: str) -> str:
    """The first lines that have words in them, since the cause comes before its consequences."""
    return "\n".join([line for line in output.splitlines() if re.search(r"\w", line)][:6]) or "no output"


def read_figure(output: str) -> float:
    figures = re.findall(rf"^result ({NUMBER})$", output, re.MULTILINE)
    if len(figures) != 1 or not 0 < float(figures[0]) < math.inf:
        raise BenchError(f"expected one result above zero, and got: {excerpt(output)}")
    return float(figures[0])


def read_points(output: str) -> dict[int, float]:
    points = {int(size): float(figure) for size, figure in re.findall(rf"^point (\d+) ({NUMBER})$", output, re.MULTILINE)}
    if not points or not all(0 < figure < math.inf for figure in points.values()):
        raise BenchError(f"expected a figure above zero for each size, and got: {excerpt(output)}")
    return points
