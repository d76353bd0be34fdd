"""bench/run draws the right conclusions, and its programs let no wrong data through. Nothing here judges a speed."""

import json
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from commands import run

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench/driver"))
from launch import read_figure, read_points, run_isolated  # noqa: E402
from manual import update_manual  # noqa: E402
from model import GB_PER_S, MILLION_PER_S, NS, BenchError, Program, Row, Run, Sweep, figure, ratio  # noqa: E402
from rounds import measure_row  # noqa: E402
from rows import ROWS, SWEEPS  # noqa: E402
from sweeps import measure_sweep  # noqa: E402

pytestmark = pytest.mark.once

# Stands between a program and the library, and loses or damages the hundredth message, or loses the tenth put.
FAULTS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <weft/weft.h>
static int calls, puts_made;
weft_status_t weft_am_short(weft_endpoint_t* e, unsigned id, const void* data, size_t length, unsigned flags) {
  __typeof__(weft_am_short)* real = dlsym(RTLD_NEXT, "weft_am_short");
  if (id != 0 || ++calls != 100) return real(e, id, data, length, flags);
  if (length == 8) return WEFT_OK;
  char damaged[length];
  memcpy(damaged, data, length);
  damaged[length / 2] ^= 1;
  return real(e, id, damaged, length, flags);
}
weft_status_t weft_put_zcopy(weft_endpoint_t* e, const weft_iov_t* iov, size_t count, uint64_t address,
                             weft_rkey_t* key, unsigned flags, weft_completion_t* completion) {
  __typeof__(weft_put_zcopy)* real = dlsym(RTLD_NEXT, "weft_put_zcopy");
  return ++puts_made == 10 ? WEFT_OK : real(e, iov, count, address, key, flags, completion);
}
"""


def scripted(unit, target, **figures):
    """Measures a row whose runs give these figures in turn; None fails. Returns the result and the order of runs."""
    runs = [Run(label, Program.WEFT, "") for label in figures]
    order = []

    def measure(one):
        order.append(one.label)
        value = figures[one.label][order.count(one.label) - 1]
        if value is None:
            raise BenchError("it broke")
        return value * unit.size

    row = Row("row", unit, runs[0], tuple(runs[1:]), target)
    return measure_row(row, len(figures["a"]), measure), "".join(order)


@pytest.mark.parametrize("unit, target, best, verdict", [
    (NS, ratio(1.0), "b", "missed"), (NS, ratio(2.1), "b", "met"), (NS, figure(19), "b", "missed"),
    (MILLION_PER_S, ratio(0.6), "c", "missed"), (MILLION_PER_S, ratio(0.4), "c", "met"),
    (MILLION_PER_S, figure(19), "c", "met"), (NS, None, "b", None),
])
def test_a_row_is_judged_against_its_best_baseline(unit, target, best, verdict):
    result, _ = scripted(unit, target, a=[20], b=[10], c=[40])
    assert (result.best_baseline.run.label, result.verdict) == (best, verdict)


def test_rounds_alternate_and_drift_cancels():
    result, order = scripted(NS, None, a=[10, 30, 900], b=[20, 60, 30])
    assert order == "abbaab"
    assert result.ratio.median == pytest.approx(0.5)


def test_only_a_baseline_that_always_loses_clearly_is_dropped():
    _, order = scripted(NS, None, a=[1] * 5, b=[10] * 5, c=[20] * 5, d=[20, 10.5, 20, 20, 20])
    assert [order.count(label) for label in "abcd"] == [5, 5, 3, 5]


def test_a_failed_baseline_fails_the_row_though_another_ran():
    result, order = scripted(NS, ratio(1.0), a=[1, 1, 1], b=[2, None], c=[3, 3, 3])
    assert (result.verdict, result.ratio, order.count("a")) == ("failed", None, 3)


@pytest.mark.parametrize("unit, behind, worst", [(NS, [2, 4], 4), (GB_PER_S, [1, 2, 8], 8)])
def test_each_size_of_a_sweep_is_judged_against_the_peer_that_is_best_there(unit, behind, worst):
    figures = {"ours": [100, 100, 100, 100], "b": [96, 200, 50, 400], "c": [110, 90, 104, 300], "limit": [1, 1, 1, 1]}
    ours, b, c, limit = (Run(label, Program.WEFT, "") for label in figures)
    result = measure_sweep(Sweep("stack", "test", unit, ours, (b, c), limit), 3,
                           lambda one: dict(zip([1, 2, 4, 8], figures[one.label])))
    assert (result.behind, result.worst, result.verdict) == (behind, worst, "missed")


@pytest.mark.parametrize("output", ["", "point 1 2\npoint 2 0"])
def test_a_sweep_needs_sound_points(output):
    with pytest.raises(BenchError, match="for each size"):
        read_points(output)


@pytest.mark.parametrize("output", ["", "result nan", "result inf", "result 0", "result 1\nresult 2"])
def test_only_one_sound_figure_is_a_result(output):
    with pytest.raises(BenchError, match="expected one result"):
        read_figure(output)


def test_a_program_that_hangs_is_stopped():
    with pytest.raises(BenchError, match="no result within 0.2 s"):
        run_isolated(["sleep", "1000"], time_limit=0.2)


def test_the_manual_lists_every_row(source):
    listed = re.findall(r"^\| `(\w+/[\w-]+)` \|", (source / "docs/performance.md").read_text(), re.MULTILINE)
    assert listed == [row.name for row in (*ROWS, *SWEEPS)]


def test_the_manual_gets_new_figures_only_for_a_row_that_was_measured(tmp_path):
    manual = tmp_path / "manual.md"
    others = "Some text.\n| `row-2` | another | 1 ns |\n"
    manual.write_text(others + "| `row` | what it is | old | | | |\n")
    update_manual(manual, "row", scripted(NS, ratio(1.0), a=[30, 30], b=[20, 20])[0])
    update_manual(manual, "row", scripted(NS, ratio(1.0), a=[1], b=[None])[0])
    assert manual.read_text() == others + "| `row` | what it is | 30.0 ns | 20.0 ns | 1.50× ±0% | at most 1×: **missed** |\n"


@pytest.mark.parametrize("option, value", [
    ("--rounds", "0"), ("--only", "("), ("--only", "absent"), ("--cpus", "0,0"), ("--prefix", "absent"),
])
def test_a_bad_option_is_named(source, option, value):
    assert re.search(f'{option}: .*"{re.escape(value)}"', run(source / "bench/run", option, value, status=2).stderr)


def test_a_manual_that_lacks_a_row_is_refused_before_anything_is_measured(source, tmp_path):
    (tmp_path / "manual.md").write_text("| `shm/rate-8` | what it is | old |\n")
    refusal = run(source / "bench/run", "--only", "^shm/(rate|latency)-8", "--manual", tmp_path / "manual.md", status=1)
    assert refusal.stderr.endswith("has no line of a table for shm/latency-8\n")


def test_a_cards_figures_do_not_go_into_the_manual(source, tmp_path):
    refusal = run(source / "bench/run", "--card", "mlx5_0:1", "--manual", tmp_path / "absent", status=2)
    assert "--manual cannot go with --card" in refusal.stderr


@pytest.fixture(scope="module")
def bench(source, prefix, tmp_path_factory):
    work = tmp_path_factory.mktemp("bench")
    return [source / "bench/run", "--prefix", prefix, "--work", work, "--rounds", "1"]


def test_a_failed_row_shows_its_error_and_the_rest_go_on(bench, tmp_path):
    only = "threads/multi|32-puts|flood/"
    report = tmp_path / "figures.json"
    output = run(*bench, "--only", only, "--json", report, env={"WEFT_TLS": "smh"}, status=1).stdout
    assert "smh" in output and "3 rows failed" in output
    run(*bench, "--only", only, "--json", report)
    rows = json.loads(report.read_text())["rows"]
    assert len(rows) == 3
    for row in rows:
        ours, theirs = row["subject"]["samples"], row["baselines"][0]["samples"]
        assert row["ratio"]["median"] == pytest.approx(ours[0] / theirs[0])


@pytest.mark.peer("ompi5")
def test_a_sweep_gives_every_size_as_json_and_is_drawn_with_its_peers_and_its_limit(bench, tmp_path):
    run(*bench, "--only", "sweep/shm-both-ways", "--json", tmp_path / "figures.json", "--plots", tmp_path)
    (sweep,) = json.loads((tmp_path / "figures.json").read_text())["sweeps"]
    assert {1, 33, 65537, 64 << 20} <= {point["size"] for point in sweep["points"]}
    words = {element.text for element in ElementTree.parse(tmp_path / "shm.svg").iter()}
    assert {"Weft", "UCX posix", "UCX sysv", "no copy", "GB/s"} <= words


@pytest.mark.parametrize("arguments, figure", [("6 hosts mpi_scale all-to-all sockets", 1), ("6 hosts mpi_scale ring sockets", 1),
                                               ("6 node mpi_scale ring shared", pytest.approx(64e3, rel=0.1))])
def test_a_job_pays_only_for_the_pairs_that_speak(source, build, prefix, arguments, figure):
    path = f"PATH={prefix}/bin:{build}/bench:{os.environ['PATH']}"
    cpus = ",".join(map(str, os.sched_getaffinity(0)))
    assert read_figure(run_isolated(["env", path, str(source / "bench/job_bench"), cpus, "weft", *arguments.split()], 60)) == figure


@pytest.mark.parametrize("arguments", ["rate", "latency size=1024", "transfer size=4096 layout=zcopy",
                                       "sweep-transfer layout=zcopy"])
def test_a_lost_or_damaged_operation_fails_the_run(build, prefix, make_variable, tmp_path, arguments):
    (tmp_path / "faults.c").write_text(FAULTS)
    faults = tmp_path / "faults.so"
    run(*make_variable("CC").split(), "-shared", "-fPIC", f"-I{prefix}/include", tmp_path / "faults.c", "-o", faults)
    command = [build / "bench/weft_bench", *arguments.split(), "transport=shm", "milliseconds=60000"]
    assert "wrong data" in run(*command, env={"LD_PRELOAD": str(faults)}, status=1).stderr
