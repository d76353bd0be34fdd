"""What weft_perftest does where no flag says, and what its figures count."""

import json
import os
import re
import socket

import pytest
from commands import run
from perftest_rig import ENDLESS, await_traffic, children, perftest  # noqa: F401


@pytest.fixture
def measure(perftest):
    """Gives the JSON of one test over shm."""
    return lambda flags, **options: json.loads(perftest(f"-x shm {flags} --json -", **options).stdout)["tests"][0]


def test_the_json_has_the_members_that_the_manual_lists(perftest, source):
    rows = dict(re.findall(r"^\| `(tests|results)` \| (.*)", (source / "docs/perftest.md").read_text(), re.MULTILINE))
    report = json.loads(perftest("-l -x shm -t get -n 3 -w 0 -R 90 --json -").stdout)
    (test,) = report["tests"]
    assert list(report) == ["format", "format_version", "version", "host", "error", "tests"]
    assert list(test) == re.findall(r"`(\w+)`", rows["tests"])
    assert list(test["results"][0]) == re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", rows["results"]))
    assert list(test["results"][0]["latency_us"]) == ["mean", "p50", "p90", "p99", "p99.9"]


@pytest.mark.parametrize("flags, seconds", [("-s 8", 0.5), ("-s 8:8", 0.1), (f"-n {10**15} --duration 0.01", 0.01)])
def test_a_size_runs_for_its_duration(measure, flags, seconds):
    assert measure(f"-l -t get -w 0 {flags}")["results"][0]["seconds"] >= seconds


def test_a_count_ends_a_size_before_its_duration(measure):
    assert measure(f"-l -t get -w 0 -n 5 {ENDLESS}")["results"][0]["iterations"] == 5


@pytest.mark.parametrize("flags, outstanding", [("-t put_bw -O 0", 32), ("-t fadd -O 0", 1), ("-t tag_lat -O 5", 1)])
def test_zero_outstanding_is_the_default_and_a_ping_pong_has_one(measure, flags, outstanding):
    assert measure(f"-l {flags} -n 3 -w 0")["outstanding"] == outstanding


@pytest.mark.parametrize("flags, messages", [("--pair -t am_lat", 2), ("-l -t am_lat", 1), ("--pair -t fadd", 1)])
def test_only_a_round_trip_between_two_sides_counts_twice(measure, flags, messages):
    (point,) = measure(f"{flags} -n 10 -w 0")["results"]
    assert point["messages_per_second"] * point["seconds"] == pytest.approx(10 * messages)
    assert point["latency_us"]["mean"] * 10 * messages == pytest.approx(point["seconds"] * 1e6)


@pytest.mark.parametrize("flags, mode", [("-t am_lat", "poll"), ("-t am_lat -T 2", "sleep"), ("-t put_bw -T 2", "sleep"),
                                         ("-t put_lat -T 2", "poll"), ("-t add_lat -T 2", "poll")])
def test_threads_that_crowd_their_cpus_sleep_unless_they_watch_memory(measure, flags, mode):
    assert measure(f"-l {flags} -c {min(os.sched_getaffinity(0))} -n 3 -w 0")["wait_mode"] == mode


def test_a_server_and_its_client_meet_on_the_usual_port(prefix, source):
    script = '"$0" & "$0" 127.0.0.1 -t get -x shm -n 3 -w 0 && wait $!'
    assert "on port 13337\n" in run(source / "test/isolate", "sh", "-c", script, prefix / "bin/weft_perftest").stdout


@pytest.mark.parametrize("transport, listeners", [("shm", 0), ("tcp", 2)])
def test_a_pair_opens_no_port_but_those_of_the_tcp_transport(perftest, transport, listeners):
    client = perftest.start(f"--pair -t get -x {transport} -d {'lo' if listeners else 'memory'} -E sleep {ENDLESS} -f")
    await_traffic(client)
    owners = "|".join(f"pid={pid}," for pid in (client.pid, *children(client)))
    assert sum(bool(re.search(owners, line)) for line in run("ss", "-Hltnp").stdout.splitlines()) == listeners


def test_a_rank_serves_only_its_own_job(perftest):
    answers = {"init": "response_to_init", "get_my_kvsname": "my_kvsname kvsname=job", "put": "put_result",
               "barrier_in": "barrier_out", "get": "get_result value=host", "finalize": "finalize_ack"}
    launcher, rank = socket.socketpair()
    with launcher, rank, launcher.makefile() as requests:
        launcher.sendall("".join(f"cmd={answer}\n" for answer in answers.values()).encode())
        server = perftest.start("", env={"PMI_FD": str(rank.fileno()), "PMI_RANK": "1", "PMI_SIZE": "2"}, pass_fds=[rank.fileno()])
        port = "".join(requests.readline() for _ in answers).split("value=")[1].split()[0].split(",")[2]
    assert "belong to different jobs" in perftest(f"127.0.0.1 -p {port} -t get -x shm -n 3", status=1).stderr
    assert "dropped a connection" in server.stderr.readline() and server.poll() is None
