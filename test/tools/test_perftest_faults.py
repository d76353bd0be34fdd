"""weft_perftest sends what it says, and notices when the data or the peer goes wrong."""

import os
import re
import shlex
import signal
import socket
import time
from pathlib import Path

import pytest
from commands import run
from perftest_rig import ENDLESS, TESTS, await_traffic, children, csv, finish, perftest, table  # noqa: F401
from test_perftest_server import frame

PATHS = ["-x shm", "-x cma", "-x tcp"]


@pytest.fixture(scope="module")
def probe(prefix, make_variable, tmp_path_factory):
    """Gives the environment that preloads perftest_probe.c, with a fault if one is named."""
    library = tmp_path_factory.mktemp("probe") / "probe.so"
    run(*shlex.split(make_variable("CC")), "-shared", "-fPIC", f"-I{prefix}/include",
        Path(__file__).with_name("perftest_probe.c"), "-o", library)
    sanitizer_options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"

    def environment(fault="", victim=0, byte=0):
        return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": sanitizer_options, "PROBE_FAULT": fault,
                "PROBE_VICTIM": str(victim), "PROBE_BYTE": str(byte)}
    return environment


def seen(result):
    """What the probe says of the one interface that was used."""
    (line,) = re.findall(r"^probe: (.*)", result.stderr, re.MULTILINE)
    return {name: int(value) if value.isdigit() else value for name, value in re.findall(r"(\w+)=(\w+)", line)}


@pytest.mark.parametrize("test", ["am_bw", "put_bw", "get_bw"])
@pytest.mark.parametrize(("flags", "transport"), [
    ("--pair -x posix", "shm"), ("--pair -x cma", "shm"), ("--pair -x tcp -d lo", "tcp"),
    ("-l -x shm", "shm"), ("-l -x self", "self"), ("-l -x tcp", "tcp"),
])
def test_the_named_transport_carries_exactly_what_was_asked(perftest, probe, test, flags, transport):
    traffic = seen(perftest(f"{flags} -t {test} -s 4k -n 1000 -w 11", env=probe()))
    assert traffic["transport"] == transport
    assert [traffic[name] for name in ("operations", "bytes")] == [1011, 1011 * 4096]
    assert traffic["emulated"] == (1011 if transport == "tcp" and test != "am_bw" else 0)


@pytest.mark.once
@pytest.mark.parametrize(("flags", "milliseconds"), [("", 50), ("-s 8:8", 10), ("--duration 0.2", 20), (ENDLESS, 50)])
def test_the_warm_up_lasts_a_tenth_of_the_duration_or_of_its_default(perftest, probe, flags, milliseconds):
    """A busy machine only makes the time longer and the operations fewer."""
    traffic = seen(perftest(f"-l -x shm -t get -n 1 {flags}", env=probe("slow_operation")))
    assert traffic["milliseconds"] >= milliseconds
    assert traffic["operations"] <= milliseconds / 2 + 3


def test_a_list_of_sizes_is_one_scattered_operation(perftest, probe):
    traffic = seen(perftest("--pair -t put_bw -s 16,48,100 -n 10 -w 0", env=probe()))
    assert [traffic[name] for name in ("operations", "pieces", "bytes")] == [10, 30, 1640]


@pytest.mark.parametrize(("flags", "most"), [("-t get", 1), ("-t get -O 5", 5), ("-t get_bw", 32)])
def test_outstanding_operations_reach_their_limit_and_no_more(perftest, probe, flags, most):
    result = perftest(f"-l -x shm {flags} -n 500 -w 0", env=probe() | {"WEFT_EMULATE": "y"})
    assert seen(result)["gets_in_flight"] == most


@pytest.mark.parametrize(("flags", "notices"), [("put_lat", 0), ("put_lat -E sleep", 10), ("put_lat --verify", 10),
                                                ("add_lat --verify", 0), ("add_lat -E sleep", 10)])
def test_a_message_follows_a_ping_only_where_memory_cannot_be_watched(perftest, probe, flags, notices):
    traffic = seen(perftest(f"-l -x shm -t {flags} -n 10 -w 0", env=probe()))
    assert (traffic["operations"], traffic["bytes"]) == (10 + notices, 8 * notices + (80 if "put" in flags else 0))


@pytest.mark.parametrize("window", [1, 2, 16])
def test_messages_fill_their_window_and_no_more(perftest, probe, window):
    assert seen(perftest(f"-l -x shm -t am_bw -W {window} -n 500 -w 0", env=probe()))["messages_ahead"] == window


@pytest.mark.parametrize(("test", "size", "byte", "victim"), [
    ("put_bw", 1, 0, 1), ("put_bw", 100, 99, 300), ("put_bw", 100, 17, 600), ("put_bw", 100_000, 99_999, 77),
    ("get_bw", 1, 0, 600), ("get_bw", 100, 50, 300), ("get", 8, 7, 1),
    ("am_bw", 100, 96, 1), ("am_lat", 9, 8, 20), ("put_lat", 100, 0, 20),
    ("tag_bw", 100, 96, 1), ("tag_bw", 100_000, 99_999, 1), ("tag_lat", 9, 8, 20), ("tag_lat", 100_000, 5, 2),
])
def test_one_corrupted_byte_fails_verification_by_its_offset(perftest, probe, test, size, byte, victim):
    fault = probe("corrupt", victim, byte)
    result = perftest(f"--pair -t {test} -s {size} -n 600 -w 0 --verify -f -v", status=1, env=fault)
    assert f"verification failed: byte {byte} of a {size}-byte" in result.stderr
    assert csv(result) == []


@pytest.mark.parametrize("test", ["fadd", "swap", "cswap", "add_mr", "add_lat"])
@pytest.mark.parametrize("width", [4, 8])
def test_one_wrong_atomic_fails_verification(perftest, probe, test, width):
    result = perftest(f"--pair -t {test} -s {width} -n 300 -w 0 --verify", status=1, env=probe("corrupt", 7, width - 1))
    operations = {"add_mr": 300, "add_lat": 7}.get(test, 6)
    assert f"verification failed: after {operations} atomic operations" in result.stderr


@pytest.mark.parametrize(("flags", "victim", "cause"), [
    ("-t am_bw", 1, "sent 600 messages of 8 bytes, but 599 arrived"),
    ("-t add_mr", 300, "after 600 atomic operations"),
    ("-t am_bw --verify", 1, "verification failed"),
    ("-t tag_bw", 1, "sent 600 messages of 8 bytes, but 599 arrived"),
    ("-t tag_bw --verify", 1, "verification failed"),
    *((f"-t {test} -s 1 --verify", victim, "verification failed")
      for test in ("put_bw", "get_bw") for victim in (1, 300)),
])
def test_a_lost_operation_gives_no_figure(perftest, probe, flags, victim, cause):
    result = perftest(f"--pair {flags} -n 600 -w 0 -f -v", status=1, env=probe("drop", victim))
    assert cause in result.stderr
    assert csv(result) == []


@pytest.mark.parametrize(("flags", "fault", "cause"), [
    ("--pair -t am_bw", "shorten", "verification failed: a 8-byte message arrived with 7 bytes"),
    ("--pair -t put_bw", "shorten_notice", "a notice from the peer is damaged"),
    ("--pair -t put_bw", "drop_notice", "verification failed: only 0 of 9 puts were checked"),
    ("--pair -t tag_bw", "bad_receive", "the test broke off: .*filter"),
    ("-l -t put_bw -T 4", "no_threads", r"cannot start 4 threads \(-T\): Resource temporarily unavailable"),
    ("localhost -t put_bw", "no_resolver", 'cannot find the host "localhost": Temporary failure'),
])
def test_any_other_fault_is_named_and_gives_no_figure(perftest, probe, flags, fault, cause):
    result = perftest(f"{flags} -x shm -n 9 -w 0 --verify -f -v", status=1, env=probe(fault, 1), timeout=60)
    assert re.search(cause, result.stderr)
    assert result.stdout == "" or csv(result) == []


@pytest.mark.once
def test_a_client_waits_ten_seconds_for_its_server(perftest, probe):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = perftest(f"127.0.0.1 -p {listener.getsockname()[1]} -t get -x shm", env=probe("no_patience"), status=1)
    assert " 10 seconds" in result.stderr


@pytest.mark.once
def test_a_step_between_rounds_gets_a_minute(perftest, probe):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = perftest.start(f"127.0.0.1 -p {listener.getsockname()[1]} -t get -x shm --wait 3000", env=probe("no_patience"))
        listener.settimeout(20)
        with listener.accept()[0] as connection:
            connection.sendall(frame("welcome"))
            assert re.search('the server sent no ".*" for 60 seconds', finish(client, status=1))


def test_a_server_listens_on_a_machine_without_ipv6(perftest, probe):
    server, port = perftest.serve(env=probe("no_ipv6"))
    perftest(f"127.0.0.1 -p {port} -t get -x shm -n 3 -w 0")
    finish(server)


@pytest.mark.parametrize(("answer", "cause"), [
    (None, "the launcher has not answered for 60 seconds"),
    (b"cmd=response_to_", "the launcher has closed its connection"),
    (b"cmd=response_to_init rc=-1\n", 'with "cmd=response_to_init rc=-1"'),
    (b"cmd=abort\n", 'with "cmd=abort"'),
])
def test_a_launcher_that_is_silent_leaves_or_refuses_is_named(perftest, probe, answer, cause):
    launcher, rank = socket.socketpair()
    with launcher, rank:
        if answer is not None:
            launcher.sendall(answer)
            launcher.shutdown(socket.SHUT_WR)
        variables = probe("no_patience") | {"PMI_FD": str(rank.fileno()), "PMI_RANK": "0", "PMI_SIZE": "2"}
        assert cause in perftest("-t get", env=variables, pass_fds=[rank.fileno()], status=1).stderr


@pytest.mark.parametrize(("functions", "cause"), [
    (None, "the launcher speaks PMIx, but"),
    ("int PMIx_Init(void) { return 0; }", "libpmix.so.2 lacks PMIx_Finalize"),
    ('int PMIx_Init(void) { return -25; } void PMIx_Finalize(void) {} const char* PMIx_Error_string(void) { return "UNREACHABLE"; }',
     "through the launcher: PMIx_Init gives UNREACHABLE"),
    ("int PMIx_Init(void) { return 0; } void PMIx_Finalize(void) {} int PMIx_Get(void) { return 0; }",
     "the launcher's pmix.job.size has the wrong type"),
], ids=["unloadable", "incomplete", "failing", "valueless"])
def test_a_pmix_library_that_will_not_do_is_named(perftest, make_variable, tmp_path, functions, cause):
    library = tmp_path / "libpmix.so.2"
    library.touch()
    if functions is not None:
        (tmp_path / "pmix.c").write_text(functions)
        run(*shlex.split(make_variable("CC")), "-shared", "-fPIC", tmp_path / "pmix.c", "-o", library)
    folders = ":".join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    result = perftest("-t get", env={"PMIX_RANK": "0", "LD_LIBRARY_PATH": folders}, status=1)
    assert (cause if "HAVE_PMIX" in make_variable("PMIX_CPPFLAGS") else "which this build lacks") in result.stderr


@pytest.mark.parametrize("test", ["am_bw", "put_bw"])
def test_the_clock_runs_until_the_data_has_arrived(perftest, probe, test):
    (row,) = csv(perftest(f"--pair -t {test} -s 1M -n 3 -w 0 -f -v", env=probe("slow_flush")))
    assert 0 < row["overall_bw"] <= 3 / 0.3


def leftovers():
    return sorted(os.listdir("/dev/shm")), Path("/proc/sysvipc/shm").read_text()


@pytest.mark.parametrize("flags", [
    *(f"-t {test} {path}" for test in TESTS for path in PATHS),
    *(f"-t {test} {how}" for test in ("am_lat", "put_bw", "am_bw", "tag_bw")
      for how in ("-E sleep", "-T 4 -M single", "-T 4 -M serialized", "-T 4 -M multi --verify", "-w 999999999999")),
])
def test_a_killed_server_ends_its_client_within_a_second(perftest, flags):
    before = leftovers()
    server, port = perftest.serve()
    client = perftest.start(f"localhost -p {port} {flags} {ENDLESS} -f")
    await_traffic(client)
    server.kill()
    killed = time.monotonic()
    assert re.search("lost the server|the test broke off", finish(client, status=1))
    assert time.monotonic() - killed < 1
    assert leftovers() == before


@pytest.mark.parametrize("test", ["am_lat", "put_bw"])
def test_a_killed_client_ends_its_server(perftest, test):
    server, port = perftest.serve()
    client = perftest.start(f"localhost -p {port} -t {test} {ENDLESS}")
    await_traffic(client)
    client.kill()
    assert re.search("lost the client|the test broke off", finish(server, status=1))


def test_a_pair_says_what_killed_its_server(perftest):
    client = perftest.start(f"--pair -t put_bw {ENDLESS} -f")
    await_traffic(client)
    os.kill(*children(client), signal.SIGKILL)
    assert "lost the server: it was killed by signal 9" in finish(client, status=1)


def test_even_a_stopped_server_dies_with_its_pair(perftest):
    client = perftest.start(f"--pair -t put_bw {ENDLESS}")
    await_traffic(client)
    os.kill(*children(client), signal.SIGSTOP)
    client.kill()
    finish(client, status=-signal.SIGKILL)  # reads to the end of pipes that the server holds too


@pytest.mark.parametrize("late", ["server", "client"])
def test_the_path_is_judged_only_when_both_sides_have_their_answer(perftest, probe, late):
    environments = {"server": {}, "client": {}} | {late: probe("late_answer")}
    server, port = perftest.serve(env=environments["server"])
    result = perftest(f"localhost -p {port} -t put_bw -x shm -n 10", env=environments["client"])
    assert [row["path"] for row in table(result)] == ["native"]
    finish(server)


def test_a_paused_server_is_not_a_dead_one(perftest):
    server, port = perftest.serve()
    client = perftest.start(f"localhost -p {port} -t am_bw --duration 0.5")
    await_traffic(client)
    server.send_signal(signal.SIGSTOP)
    time.sleep(1.2)
    server.send_signal(signal.SIGCONT)
    assert finish(client) == finish(server) == ""
