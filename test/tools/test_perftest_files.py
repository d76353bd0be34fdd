"""The files that weft_perftest reads and writes: batches, JSON and plots."""

import csv
import json
import os
import signal
from xml.etree import ElementTree

import pytest
from perftest_rig import ENDLESS, await_traffic, finish, perftest, table  # noqa: F401
from typed_files import every_unreadable, however_saved

ODD_NAME = '=\u00e9<b>&"a, b"'
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def what_ran(result):
    return [("/".join(test["names"]), test["test"], point["bytes"], point["iterations"])
            for test in json.loads(result.stdout)["tests"] for point in test["results"]]


@however_saved
def test_a_batch_is_read_however_it_was_saved(perftest, tmp_path, save):
    (tmp_path / "batch").write_bytes(save("ping -t AM_LAT\n'p\u00fct two' -t put_bw -s \"1K\" -n 7\n"))
    assert what_ran(perftest("-l -b batch -n 5 -w 0 --json -")) == [("ping", "am_lat", 8, 5), ("p\u00fct two", "put_bw", 1024, 7)]


@pytest.mark.parametrize("place", ["--pair", "-l", "a server"])
def test_several_files_give_every_combination(perftest, tmp_path, place):
    (tmp_path / "tests").write_text("am -t am_bw\nget -t get -s 1\n")
    (tmp_path / "sizes").write_text("small -s 4\nsweep -s 16:32\n")
    server, port = perftest.serve() if place == "a server" else (None, None)
    result = perftest(f"{f'127.0.0.1 -p {port}' if server else place} -b tests -b sizes -n 3 -w 0 --verify --json -")
    assert what_ran(result) == [(f"{name}/{sizes}", test, size, 3) for name, test in (("am", "am_bw"), ("get", "get"))
                                for sizes, size in (("small", 4), ("sweep", 16), ("sweep", 32))]
    assert not server or finish(server) == ""


def test_a_name_stays_text_everywhere(perftest, tmp_path):
    (tmp_path / "a,b").write_text(f"'{ODD_NAME}' -s 8:16\nplain\n")
    flags = "-l -t put_bw -n 3 -w 0 -f -b ./a,b"
    heading, *rows = csv.reader(perftest(f"{flags} -v --json r.json --plot r.svg").stdout.splitlines())
    assert [(row[0], row[1], row[-1]) for row in (heading, *rows)] == [
        ("a,b", "iterations", "size"), (f"'{ODD_NAME}", "3", "8"), (f"'{ODD_NAME}", "3", "16"), ("plain", "3", "8")]
    assert json.loads((tmp_path / "r.json").read_text())["tests"][0]["names"] == [ODD_NAME]
    assert any(label.text.startswith(f"{ODD_NAME}: put_bw") for label in ElementTree.parse("r.svg").iter(f"{SVG}text"))
    assert [line for line in perftest(flags).stdout.splitlines() if line.startswith("==")] == [f"== {ODD_NAME}", "== plain"]


@every_unreadable
def test_an_unreadable_batch_is_refused_with_its_line_and_the_cause(perftest, tmp_path, contents, cause):
    (tmp_path / "batch").write_bytes(contents)
    assert f"batch{cause}" in perftest("-l -b batch", status=2).stderr


@pytest.mark.parametrize("line, cause", [
    ("-t get", "a line starts with the name"), ("two words -t get", '"words" is no flag'), ("a -t get -c 0", "unknown flag -c"),
    ("a -t get -s", "-s needs a value"), ("a -t got", 'cannot take "got"'), ("a -s 8", "name a test with -t"),
    ("a -t fadd -s 9", "fadd works on one word"), ("x" * 201, "a name has at most 200 bytes"),
], ids=lambda text: text[:20])
def test_a_bad_line_is_refused_before_any_test_runs(perftest, tmp_path, line, cause):
    (tmp_path / "batch").write_text(f"good -t get\n{line}\n")
    result = perftest("-l -b batch", status=2)
    assert f"batch, line 2: {cause}" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("flags, cause", [
    ("-b absent", "absent: No such file"), ("-b /dev/null", "has no test"), ("-b /dev/zero", "longer than the limit"),
    ("-b .", "Is a directory"), ("-b batch -b batch", "more than 10000 tests"), ("--json ''", "expected the name of a file"),
    ("--json absent/r", "cannot write absent/r: No such file"), ("--plot .", "Is a directory"),
    ("-b batch --json ./batch", "would be overwritten"), ("--json r --plot r", "would be overwritten"), ("-v --json -", "only one of"),
])
def test_a_file_that_will_not_do_is_refused_at_once(perftest, tmp_path, flags, cause):
    (tmp_path / "batch").write_text("a\n" * 101)
    assert cause in perftest(f"-l -t get --duration 1000 {flags}", status=2).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("batch", "a\n" * 101)]


@pytest.mark.parametrize("flags", ["-x tpc", "-x tcp -d absent0"])
def test_a_transport_or_device_that_is_not_there_is_named_with_its_line(perftest, tmp_path, flags):
    (tmp_path / "batch").write_text(f"good\nbad {flags}\n")
    errors = perftest("-l -t get -n 3 -b batch", status=1).stderr
    assert "bad (batch, line 2): " in errors and flags.split()[-1] in errors


def test_transports_and_devices_have_any_letter_case(perftest, tmp_path):
    (tmp_path / "batch").write_text("a -x SHM -d MEMORY\nb -x TCP -d LO\n")
    tests = json.loads(perftest("-l -t get -n 3 -b batch --json -").stdout)["tests"]
    assert [(test["transport"], test["device"]) for test in tests] == [("shm", "memory"), ("tcp", "lo")]


def test_json_has_the_figures_of_the_table(perftest, tmp_path):
    rows = table(perftest("--pair -t put_bw -s 1k:4k -n 100 -R 90 --json r.json"))
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["format"], report["format_version"], report["error"]) == ("weft_perftest", 1, None)
    (test,) = report["tests"]
    assert (test["test"], test["transport"], test["threads"]) == ("put_bw", "shm", 1)
    for row, point in zip(rows, test["results"], strict=True):
        assert [row[name] for name in ("bytes", "layout", "path", "iterations")] == [str(point[name]) for name in ("bytes", "layout", "path", "iterations")]
        assert list(row)[4:] == ["p50_us", "p99_us", "p99.9_us", "mean_us", "MB/s", "msg/s", "p90_us"]
        assert [row[f"{name}_us"] for name in point["latency_us"]] == [f"{value:.3f}" for value in point["latency_us"].values()]
        assert float(row["MB/s"]) == pytest.approx(point["bytes_per_second"] / 2**20, abs=0.01)


def test_a_failure_names_its_test_and_keeps_what_was_measured(perftest, tmp_path):
    (tmp_path / "batch").write_text("fine -s 8\nhuge -s 1M -D short\nnever -s 8\n")
    assert "huge (batch, line 2): " in perftest("--pair -t am_bw -n 3 -b batch --json r.json", status=1).stderr
    kept = (tmp_path / "r.json").read_text()
    assert [test["names"] for test in json.loads(kept)["tests"]] == [["fine"]] and json.loads(kept)["error"].startswith("huge ")
    perftest("--pair -t am_bw -s 1M -D short --json r.json", status=1)
    assert (tmp_path / "r.json").read_text() == kept


@pytest.mark.parametrize("number, to_both", [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_a_signal_keeps_what_was_measured(perftest, tmp_path, number, to_both):
    (tmp_path / "batch").write_text(f"brief -n 3\nendless {ENDLESS}\n")
    client = perftest.start("--pair -t am_bw -f -b batch --json r.json --plot r.svg", start_new_session=True,
                            preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    await_traffic(client)
    await_traffic(client)
    os.kill(client.pid, number)
    if to_both:  # as timeout(1) does
        os.killpg(client.pid, number)
    assert f"stopped by signal {number:d}" in finish(client, status=-number)
    assert [test["names"] for test in json.loads((tmp_path / "r.json").read_text())["tests"]] == [["brief"]]
    assert "am_bw over shm" in (tmp_path / "r.svg").read_text()


def test_a_server_says_that_the_files_are_its_clients(perftest):
    server, _ = perftest.serve("--json r.json")
    assert "leaves -b, --json and --plot to its client" in server.stderr.readline()


def test_a_full_disk_is_an_error(perftest):
    assert "cannot write /dev/full: No space left" in perftest("-l -t get -n 3 --plot /dev/full", status=1).stderr


def test_a_full_disk_does_not_hide_the_failure_of_a_test(perftest, tmp_path):
    (tmp_path / "batch").write_text("fine -s 8\nhuge -s 1M -D short\n")
    errors = perftest("-l -t am_bw -x shm -n 3 -w 0 -b batch --json /dev/full", status=1).stderr
    assert "cannot write /dev/full: No space left" in errors and "huge (" in errors


def test_a_curve_is_named_by_its_flags_and_only_with_what_xml_can_hold(perftest, tmp_path):
    (tmp_path / "batch").write_text("a\ufffeb\uffffc -s 8:16 -O 2 --verify\n", encoding="utf-8")
    perftest("-l -t get -n 3 -w 0 -b batch --plot r.svg")
    assert "a?b?c: get over self on memory -O 2 --verify" in [label.text for label in ElementTree.parse("r.svg").iter(f"{SVG}text")]


def test_a_plot_has_a_curve_for_each_kind_of_test_in_each_panel(perftest, tmp_path):
    (tmp_path / "tests").write_text("put -t put_bw\nget -t get\n")
    (tmp_path / "sizes").write_text("large -s 1M\nnothing -s 0\nsmall -s 8\nmiddle -s 4k\n")
    perftest("-l -b tests -b sizes -n 50 --json r.json --plot r.svg")
    latency, bandwidth = ElementTree.parse("r.svg").iter(f"{SVG}g")
    puts = sorted((test["results"][0] for test in json.loads((tmp_path / "r.json").read_text())["tests"][:4]), key=lambda point: point["bytes"])[1:]
    for panel, figures in (latency, [point["latency_us"]["mean"] for point in puts]), (bandwidth, [point["bytes_per_second"] / 2**20 for point in puts]):
        put, _ = panel.iter(f"{SVG}polyline")
        ticks = {label.text: label for label in panel.iter(f"{SVG}text")}
        heights = sorted((float(text), float(label.get("y")) - 4) for text, label in ticks.items() if label.get("text-anchor") == "end")
        (low, bottom), (high, top) = heights[0], heights[-1]
        corners = [tuple(map(float, corner.split(","))) for corner in put.get("points").split()]
        assert corners[0][0] == float(ticks["8"].get("x")) < corners[1][0] < corners[2][0]
        assert [low * (high / low) ** ((y - bottom) / (top - bottom)) for _, y in corners] == pytest.approx(figures, rel=0.01)
