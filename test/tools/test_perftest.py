"""weft_perftest runs every test in every way that its flags offer, and reports it truly."""

import os
import pty
import re

import pytest
from commands import run
from perftest_rig import ENDLESS, TESTS, await_traffic, children, csv, finish, perftest, table  # noqa: F401

STREAMS = ["put_bw", "get_bw", "am_bw", "tag_bw"]
COLUMNS = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr"
BRIEF = "--duration 0.01"


@pytest.mark.parametrize("test", STREAMS)
def test_a_verified_sweep_passes_with_no_other_flag(perftest, test):
    rows = table(perftest(f"--pair -t {test} -s 1:1M --verify"))
    assert [int(row["bytes"]) for row in rows] == [2**power for power in range(21)]
    assert (rows[0]["layout"], rows[-1]["layout"]) == ("short", "zcopy")


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("flags", [
    "", "--verify", "--verify --registered", "--verify -E sleep -s 4", "-x tcp", "--verify -x tcp -E sleep",
])
def test_each_test_passes(perftest, test, flags):
    result = perftest(f"--pair -t {test} -n 600 -w 10 {flags}")
    (row,) = table(result)
    assert (row["bytes"], row["iterations"]) == ("4" if "-s 4" in flags else "8", "600")
    assert result.stderr == ""


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("transport", ["self", "shm"])
def test_each_test_passes_in_loopback(perftest, test, transport):
    result = perftest(f"-l -x {transport} -t {test} -n 600 -w 9 --verify")
    assert f"over {transport} on memory in loopback" in result.stdout


@pytest.mark.parametrize("test", TESTS)
def test_a_sleeping_target_progresses_emulated_operations(perftest, test):
    hard = {"WEFT_EMULATE": "y", "WEFT_SPIN_TIME": "0", "WEFT_MAX_OUTSTANDING": "2"}
    (row,) = table(perftest(f"--pair -t {test} {BRIEF} -E sleep --verify", env=hard))
    assert row["path"] == ("native" if test.startswith(("am_", "tag_")) else "emulated")


@pytest.mark.parametrize(("test", "layout"), [
    (test, layout) for test in (*STREAMS, "am_lat", "put_lat", "get", "tag_lat")
    for layout in ("short", "bcopy", "zcopy") if not (test.startswith("tag_") and layout == "bcopy")
])
def test_each_layout_carries_odd_sizes(perftest, test, layout):
    rows = table(perftest(f"--pair -t {test} -D {layout} -s 31:128 -n 300 -w 0 --verify"))
    assert [(row["bytes"], row["layout"]) for row in rows] == [(size, layout) for size in ("31", "62", "124")]


@pytest.mark.parametrize("test", STREAMS)
@pytest.mark.parametrize(("sizes", "total"), [("0", 0), ("4k", 4096), ("1MiB", 1 << 20), ("16,48,8k,1", 8257)])
def test_sizes_take_units_and_lists(perftest, test, sizes, total):
    assert int(table(perftest(f"--pair -t {test} -s {sizes} -n 5 -w 0 -m host,host --verify"))[0]["bytes"]) == total


@pytest.mark.parametrize("test", STREAMS)
@pytest.mark.parametrize(("name", "memory", "layout"), [
    ("posix", "allocated", "short"), ("sysv", "allocated", "short"), ("cma", "registered", "zcopy"),
])
def test_ucx_transport_names_work_as_typed(perftest, test, name, memory, layout):
    result = perftest(f"--pair -t {test} -x {name} -d memory {BRIEF} --verify")
    assert f"over shm on memory; {memory} memory" in result.stdout
    assert [(row["layout"], row["path"]) for row in table(result)] == [(layout, "native")]


@pytest.mark.parametrize("test", ["tag_lat", "tag_bw", "tag_bw -T 2 -M multi", "tag_bw -O 1"])
@pytest.mark.parametrize("path", ["--pair -x shm", "--pair -x tcp", "-l -x self"])
def test_tagged_messages_are_verified_through_every_protocol(perftest, test, path):
    rows = table(perftest(f"{path} -t {test} -s 100:1M -n 70 -w 3 --verify", env={"WEFT_TAG_CMA_SIZE": "256k"}))
    assert [int(row["bytes"]) for row in rows] == [100 << power for power in range(14)]


def test_registered_memory_changes_to_zcopy_where_that_pays(perftest):
    rows = table(perftest("--pair -t put_bw --registered -s 4k:8k -n 9 -w 0"))
    assert [(row["layout"], row["path"]) for row in rows] == [("short", "emulated"), ("zcopy", "native")]


@pytest.mark.parametrize("test", [*STREAMS, "fadd"])
def test_32_threads_share_one_worker(perftest, test):
    (row,) = table(perftest(f"--pair -t {test} -T 32 -M multi --verify"))
    assert 0 < int(row["slowest_thread"]) <= int(row["fastest_thread"])


@pytest.mark.parametrize("test", ["am_lat", "put_lat", "add_lat", "am_bw", "put_bw", "cswap", "tag_lat", "tag_bw"])
@pytest.mark.parametrize("mode", ["single", "serialized", "multi"])
@pytest.mark.parametrize("wait", ["poll", "sleep"])
def test_threads_each_run_their_iterations(perftest, test, mode, wait):
    result = perftest(f"--pair -t {test} -T 3 -M {mode} -E {wait} -n 40 -w 3 --registered --verify")
    assert f"3 threads, {mode}, {wait}" in result.stdout
    assert table(result)[0]["iterations"] == "120"


@pytest.mark.parametrize("test", ["am_lat", "put_bw"])
def test_csv_has_ucx_columns_that_agree_with_each_other(perftest, test):
    result = perftest(f"--pair -t {test} -s 4k -n 200 -f -v")
    (row,) = csv(result)
    assert result.stdout.splitlines()[0] == COLUMNS
    assert row["iterations"] == 200
    assert row["overall_bw"] == pytest.approx(row["overall_mr"] * 4096 / 2**20, rel=0.01, abs=0.01)
    assert row["overall_lat"] == pytest.approx(1e6 / row["overall_mr"], rel=0.01, abs=0.001)
    assert all(row[f"avg_{name}"] == row[f"overall_{name}"] for name in ("lat", "bw", "mr"))


def test_a_sweep_adds_its_size_after_the_eight_columns(perftest):
    result = perftest("--pair -t put_bw -s 1k:4k -n 9 -w 0 -f -v -R 99.9")
    assert result.stdout.splitlines()[0] == COLUMNS.replace("50.0", "99.9") + ",size"
    assert [row["size"] for row in csv(result)] == [1024, 2048, 4096]


def test_latency_is_half_a_round_trip(perftest):
    (row,) = csv(perftest("--pair -t am_lat -w 0 --duration 0.2 -f -v"))
    assert row["iterations"] * 2 * (row["overall_lat"] + 0.0005) >= 200_000
    assert row["overall_lat"] == pytest.approx(1e6 / row["overall_mr"], rel=0.01, abs=0.001)


def test_the_version_is_that_of_the_library(perftest, prefix):
    assert perftest("--version").stdout == run(prefix / "bin/weft_info", "-v").stdout


def test_percentiles_are_in_order_and_enclose_the_mean(perftest):
    (least,) = table(perftest("--pair -t am_lat -n 500 -R 0"))
    (most,) = table(perftest("-l -t get -s 1M -n 50 -R 100"))
    assert 0 < float(least["p0_us"]) <= float(least["mean_us"])
    assert float(least["p0_us"]) <= float(least["p99_us"]) <= float(least["p99.9_us"])
    assert float(most["p100_us"]) >= float(most["mean_us"]) > 0


def test_a_long_run_prints_rows_as_it_goes(perftest):
    client = perftest.start(f"--pair -t put_bw {ENDLESS} -v")
    heading, first, second = (client.stdout.readline().strip() for _ in range(3))
    assert heading == COLUMNS
    assert 0 < int(first.split(",")[0]) < int(second.split(",")[0])


def test_a_terminal_gets_a_live_line(perftest):
    screen, terminal = pty.openpty()
    perftest.start(f"--pair -t am_bw {ENDLESS}", stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader:
        while shown.count(b"msg/s") < 2:
            shown += reader.read(1000)
    assert re.match(rb"(\r\x1b\[K +8 bytes: +\d+% done, [\d.]+ us, [\d.]+ MB/s, \d+ msg/s){2}", shown)


def test_a_pair_splits_its_cpus(perftest):
    cpus = sorted(os.sched_getaffinity(0))
    client = perftest.start(f"--pair -t am_lat {ENDLESS} -c {cpus[0]},{cpus[-1]}")
    await_traffic(client)
    assert [os.sched_getaffinity(pid) for pid in (*children(client), client.pid)] == [{cpus[0]}, {cpus[-1]}]


def test_figures_that_cannot_be_written_are_a_failure(perftest):
    with open("/dev/full", "w") as full:
        assert "No space left" in finish(perftest.start("--pair -t put_bw -n 1", stdout=full), status=1)


def test_the_help_and_the_manual_name_every_test_and_the_same_flags(perftest, source):
    usage = perftest("-h").stdout
    manual = (source / "docs/perftest.md").read_text()
    assert all(f"\n  {test} " in usage and f"`{test}`" in manual for test in TESTS)
    assert set(re.findall(r"\n  (--?\w+)", usage)) == set(re.findall(r"\n\| `(--?\w+)", manual))


@pytest.mark.parametrize(("flags", "cause"), [
    ("-t put_bw -n abc", '"abc" as the iteration count (-n)'),
    ("-t put_bw -n 0", "from 1 to"),
    ("-t put_bw -n -5", '"-5" as the iteration count'),
    ("-t put_bw -n 10x", '"10x" as the iteration count'),
    ("-t put_bw -n 99999999999999999999999", "iteration count"),
    ("-t put_bw -n", "-n needs a value"),
    ("-t put_bw --duration", "--duration needs a value"),
    ("-t put_bw --duration nan", '"nan" as the duration'),
    ("-t put_bw -s 4q", "such as 100, 4k or 8M"),
    ("-t put_bw -s ''", "such as 100, 4k or 8M"),
    ("-t put_bw -s 5G", "the largest size is 4G"),
    ("-t put_bw -s 17179869184G", "the largest size is 4G"),
    ("-t put_bw -s 4G,1", "the pieces add up to more than the largest size, 4G"),
    ("-t put_bw -s 1M:1", "1 <= FIRST <= LAST"),
    ("-t put_bw -s 0:8", "1 <= FIRST <= LAST"),
    ("-t put_bw -s " + ",".join("1" * 17), "at most 16 pieces"),
    ("-t put_bw -s 8,8 -D short", "needs the zcopy layout"),
    ("-t put_lat -s 0", "at least 1"),
    ("-t fadd -s 16", "4 or 8"),
    ("-t fadd -D zcopy", "only layout (-D) is short"),
    ("-t put_bw -D long", "short, bcopy or zcopy"),
    ("-t put_bw -M many", '"many" as the thread mode (-M): expected single, serialized or multi'),
    ("-t put_bw -T 0", '"0" as the thread count (-T)'),
    ("-t put_bw -T 129", "from 1 to 128"),
    ("-t put_bw -E nap", "poll or sleep"),
    ("-t put_bw -R 101", "from 0 to 100"),
    ("-t put_bw -p 65536", "from 0 to 65535"),
    ("-t put_bw -c 3-1", "CPU list"),
    ("-t put_bw -c 0-8191,0", "expected at most 8192 CPUs"),
    ("-t put_bw -m rocm", "cuda-managed"),
    ("-t put_bw -m host,cuda,cuda", "at most one more"),
    ("-t put_bw -m cuda -D bcopy", "must be host"),
    ("-t put_bw -m cuda -x cma", "cuda_ipc"),
    ("-t put_bw -b tests.txt", "tests.txt: No such file"),
    ("-t put_bw -x self", "use it with -l"),
    ("-t put_bw -x ''", "expected a name of 1 to 200 characters"),
    pytest.param("-t put_bw -d " + "x" * 201, "expected a name of 1 to 200 characters", id="long_device"),
    ("-t put_bw -Z", "unknown flag -Z"),
    ("-t put_bw --fast", "unknown flag --fast"),
    ("-t put_bw -l", "only one of"),
    ("-t put_bw localhost", "only one of"),
    ("-t put_bw ''", "the host name is empty"),
    ("-t put_bw localhost 127.0.0.1", "more than one host"),
    ("-t tag_lat -D bcopy", "tag_lat has no bcopy layout"),
    ("-t '\x1b[2Jput'", '"?[2Jput" as the test (-t): expected am_lat, put_lat,'),
    ("", "name a test with -t"),
])
def test_senseless_flags_are_refused_with_the_cause(perftest, flags, cause):
    result = perftest(f"--pair {flags}", status=2)
    assert cause in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(("flags", "settings", "cause"), [
    ("--pair -t put_bw -x tpc", {}, "tpc"),
    ("--pair -t put_bw -x shm -d nosuch0", {}, "nosuch0"),
    ("-l -t put_bw -x shm -d nosuch0", {}, "nosuch0"),
    ("--pair -t am_bw -D short -s 1:1M", {}, "as short over shm: the limit is"),
    ("--pair -t tag_bw -D short -s 129", {}, "as short over shm: the limit is 128"),
    ("--pair -t put_bw -s 4G -T 128", {}, "a quarter of this machine's memory"),
    ("--pair -t put_bw -c 8191", {}, "cannot run on CPU 8191"),
    ("--pair -t put_bw -x cma", {"WEFT_EMULATE": "y"}, "-x cma cannot be honoured"),
    pytest.param("--pair -t put_bw -n " + "0" * 9000 + "1", {}, "cannot send a frame of 90", id="long_greeting"),
])
def test_what_cannot_be_done_is_refused_before_any_figure(perftest, flags, settings, cause):
    result = perftest(flags, status=1, env=settings)
    assert cause in result.stderr
    assert result.stdout == ""
