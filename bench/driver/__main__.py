"""The command line of bench/run. To add a comparison, start at rows.py."""

import argparse
import json
import os
import re
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path

import report
from build import SOURCE, Places, build_stand_in, build_weft, prepare
from launch import ISOLATE, Launcher, choose_cpus, read_figure, read_points, running_guest
from manual import check_manual, update_manual
from model import BenchError, Program, Row, Run, Sweep
from plots import load_pyplot, write_plots
from rounds import Result, measure_row
from rows import GPU, ON_A_CARD, ROWS, SWEEPS
from sweeps import SweepResult, measure_sweep

EVERYTHING: list[Row | Sweep] = [*ROWS, *SWEEPS]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f'expected a number from 1 up, not "{text}"')
    return int(text)


def cpu_pair(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+),(\d+)", text)
    cpus = (int(match[1]), int(match[2])) if match else None
    allowed = os.sched_getaffinity(0)
    if cpus is None or cpus[0] == cpus[1] or not allowed.issuperset(cpus):
        raise argparse.ArgumentTypeError(f'expected two different CPUs among {sorted(allowed)}, as A,B, not "{text}"')
    return cpus


def installed_weft(text: str) -> Path:
    if not Path(text, "lib", "libweft.so").exists():
        raise argparse.ArgumentTypeError(f'Weft is not installed in "{text}": it has no lib/libweft.so')
    return Path(text)


def rdma_port(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+:\d+", text):
        raise argparse.ArgumentTypeError(f'expected a device and a port, such as mlx5_0:1, not "{text}"')
    return text


def matching_rows(pattern: str) -> list[Row | Sweep]:
    try:
        rows = [row for row in EVERYTHING if re.search(pattern, row.name)]
    except re.error as error:
        raise argparse.ArgumentTypeError(f'"{pattern}" is not a regular expression: {error}') from None
    if not rows:
        raise argparse.ArgumentTypeError(f'no row matches "{pattern}": they are {", ".join(row.name for row in EVERYTHING)}')
    return rows


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Compare Weft with UCX, and each MPI over Weft with its own transports. Run it on an idle machine.",
        epilog="The exit status is 1 if a row failed, but not if it missed its target. See docs/performance.md.",
    )
    add = parser.add_argument
    add("--only", metavar="PATTERN", type=matching_rows, default=EVERYTHING, help="rows whose names match this regex")
    add("--rounds", metavar="N", type=positive, help="rounds for every row (default: 1 to 41, by row)")
    add("--json", metavar="FILE", type=Path, help="also write every sample to this file")
    add("--plots", metavar="DIR", type=Path, help="also draw the sweeps, as SVG files in this folder")
    add("--manual", metavar="FILE", type=Path, help="also renew the figures in this copy of docs/performance.md")
    add("--prefix", metavar="DIR", type=installed_weft, help="measure the Weft installed here; do not build it")
    add("--peers", metavar="DIR", type=Path, default=os.environ.get("PEERS_DIR") or cache / "weft" / "peers",
        help="default: %(default)s")
    add("--work", metavar="DIR", type=Path, default=SOURCE / "build-bench", help="for builds (default: %(default)s)")
    add("--cpus", metavar="A,B", type=cpu_pair, help="default: the first two cores")
    add("--card", metavar="PORT", type=rdma_port, help="only the rows of rc, on this port and not in the guest")
    add("--verbose", "-v", action="store_true", help="print every sample, of the slower baselines too, and every size")
    add("--commands", action="store_true", help="build, then print each run's command instead of measuring")
    arguments = parser.parse_args()
    if arguments.card:
        if arguments.manual:
            parser.error("--manual cannot go with --card, as the manual's figures of rc are the guest's")
        arguments.only = [row for row in arguments.only if row in ON_A_CARD]
        if not arguments.only:
            parser.error(f"--card measures only {', '.join(row.name for row in ON_A_CARD)}")
    return arguments


def build_all(rows: list[Row | Sweep], places: Places, has_prefix: bool) -> dict[Program, BenchError]:
    """Builds what the rows need. Returns the programs that could not be built, which fail only their own rows."""
    needed = {program for row in rows for run in row.runs for program in run.programs}
    if not has_prefix and any(program.is_script or program in (Program.WEFT, Program.MPI, Program.MPICH) for program in needed):
        build_weft(places)
    if any(row in GPU for row in rows):
        try:
            build_stand_in(places)
        except BenchError as error:  # Its rows then say that cuda_copy is not open.
            print(f"bench/run: {error}", file=sys.stderr)
    broken = {}
    for program in needed:
        try:
            prepare(program, places)
        except BenchError as error:
            print(f"bench/run: {error}", file=sys.stderr)
            broken[program] = BenchError(f"{program.value} could not be built: see above")
    return broken


def print_commands(rows: list[Row | Sweep], launcher: Launcher) -> None:
    for row in rows:
        for run in row.runs:
            print(f"{shlex.join([str(ISOLATE), *launcher.command(run)])}  # {row.name}: {run.label}")


def compare(arguments: argparse.Namespace) -> int:
    os.environ.setdefault("WEFT_CONFIG_FILE", "none")  # The report lists the settings in force, and would miss a file's.
    work = arguments.work.resolve()
    places = Places(work, (arguments.prefix or work / "stage").resolve(), arguments.peers.resolve())
    launcher = Launcher(places, arguments.cpus or choose_cpus(), arguments.card)
    if arguments.json:
        arguments.json.touch()  # Fail now, not after the measuring.
    if arguments.manual:
        check_manual(arguments.manual, [row.name for row in arguments.only])
    broken = build_all(arguments.only, places, arguments.prefix is not None)
    if arguments.commands:
        print_commands(arguments.only, launcher)
        return 1 if broken else 0

    if arguments.plots:
        load_pyplot()
        arguments.plots.mkdir(parents=True, exist_ok=True)

    def output_of(run: Run) -> str:
        if run.program in broken:
            raise broken[run.program]
        return launcher.output_of(run)

    machine = report.describe_machine(launcher.cpus)
    print("; ".join(f"{name}: {value}" for name, value in machine.items()), report.HEADING.rstrip(), sep="\n")
    rows, sweeps = [], []
    for row in arguments.only:
        rounds = arguments.rounds or row.rounds
        if isinstance(row, Sweep):
            sweeps.append(measure_sweep(row, rounds, lambda run: read_points(output_of(run))))
            print(report.format_sweep(sweeps[-1], arguments.verbose), flush=True)
        else:
            with running_guest() if row.subject.in_guest and not arguments.card else nullcontext():
                rows.append(measure_row(row, rounds, lambda run: read_figure(output_of(run))))
            print(report.format_result(rows[-1], arguments.verbose), flush=True)
        if arguments.manual:
            update_manual(arguments.manual, row.name, sweeps[-1] if isinstance(row, Sweep) else rows[-1])
        if arguments.json:
            document = {"machine": machine, "rows": list(map(report.as_json, rows)),
                        "sweeps": list(map(report.sweep_as_json, sweeps))}
            arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    if arguments.plots:
        write_plots(sweeps, arguments.plots)
    results: list[Result | SweepResult] = [*rows, *sweeps]
    print(report.format_totals(results))
    return 1 if any(result.failed for result in results) else 0


def main() -> int:
    try:
        return compare(parse_arguments())
    except (BenchError, OSError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


sys.exit(main())
