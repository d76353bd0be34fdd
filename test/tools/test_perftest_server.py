"""weft_perftest's client and server find each other, whatever else is on the port."""

import resource
import socket
import struct
import time

import pytest
from perftest_rig import finish, perftest, table  # noqa: F401

QUICK = "-t am_bw -n 100 -w 0 --verify"


def string(contents):
    return struct.pack("<I", len(contents)) + contents


def frame(*fields):
    return b"weftperf" + string(b"".join(string(field.encode()) for field in fields))


def visit(port, words=b""):
    visitor = socket.create_connection(("127.0.0.1", port), timeout=30)
    visitor.sendall(words)
    return visitor


def await_drop(visitor):
    with visitor:
        try:
            while visitor.recv(1000):
                pass
        except ConnectionResetError:
            pass


def serves_a_client(perftest, server, port):
    """Gives the server's complaints."""
    assert table(perftest(f"127.0.0.1 -p {port} {QUICK}"))[0]["iterations"] == "100"
    return finish(server)


@pytest.mark.parametrize("line", [
    "localhost -p {} -t put_bw -n 5", "-p {} 127.0.0.1 -t put_bw -n 5", "-p{} -tput_bw -n5 localhost",
])
def test_the_host_may_stand_anywhere(perftest, line):
    server, port = perftest.serve()
    assert table(perftest(line.format(port), env={"POSIXLY_CORRECT": "1"}))[0]["iterations"] == "5"
    assert finish(server) == ""


def test_the_clients_flags_win(perftest):
    server, port = perftest.serve("-t fadd -s 4 -n 7 -T 3 -M multi -x tcp -d lo")
    (row,) = table(perftest(f"localhost -p {port} -t put_lat -s 1k -n 50 -x posix -d memory --verify"))
    assert (row["bytes"], row["iterations"]) == ("1024", "50")
    assert finish(server) == ""


def test_a_server_keeps_its_own_device_and_its_failure_reaches_the_client(perftest):
    server, port = perftest.serve("-d nosuch0")
    assert "nosuch0" in perftest(f"localhost -p {port} {QUICK}", status=1).stderr.split("the server failed: ")[1]
    assert "nosuch0" in finish(server, status=1)


def test_a_server_refuses_a_senseless_flag_of_its_own(perftest):
    assert "iteration count" in perftest("-p 0 -n abc", status=2).stderr


def test_a_client_refuses_port_0(perftest):
    assert "a client needs its server's port (-p), and 0 is none" in perftest(f"localhost -p 0 {QUICK}", status=2).stderr


def test_a_client_waits_for_a_server_that_is_starting(perftest, closed_port):
    client = perftest.start(f"127.0.0.1 -p {closed_port} --wait 60 {QUICK}")
    time.sleep(0.3)
    server = perftest.start(f"-p {closed_port}")
    assert finish(client) == finish(server) == ""


def test_a_client_gives_up_on_a_server_that_never_starts(perftest, closed_port):
    result = perftest(f"127.0.0.1 -p {closed_port} --wait 0.1 {QUICK}", status=1)
    assert f"no server at 127.0.0.1 port {closed_port} in 0.1 seconds: Connection refused. Start weft_perftest" in result.stderr


def test_a_port_in_use_is_named(perftest):
    _, port = perftest.serve()
    assert f"cannot listen on port {port}: Address already in use" in perftest(f"-p {port}", status=1).stderr


@pytest.mark.parametrize(("answer", "cause"), [
    (b"", 'the server sent no "welcome" for 0.5 seconds'),
    (b"220 ready\r\n", "does not speak weft_perftest's protocol"),
    (frame("ready"), 'it sent "ready" with 0 fields, not "welcome" with 0'),
    (frame("failure", "\x1b[2Jno"), "the server failed: ?[2Jno"),
])
def test_a_client_leaves_a_server_of_another_kind(perftest, answer, cause):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = perftest.start(f"127.0.0.1 -p {listener.getsockname()[1]} --wait {60 if answer else 0.5} {QUICK}")
        with listener.accept()[0] as connection:
            connection.sendall(answer)
            assert cause in finish(client, status=1)


@pytest.mark.parametrize(("words", "cause"), [
    (b"GET / HTTP/1.0\r\n\r\n", "does not speak weft_perftest's protocol"),
    (b"\xff", "does not speak weft_perftest's protocol"),
    (b"weftperf\xff\xff\xff\xff", "a frame of 4294967295 bytes, and the limit is 8192"),
    (b"weftperf" + string(b""), "damaged frame"),
    (b"weftperf" + string(b"\xff\xff\xff\xffhello"), "damaged frame"),
    (frame("tally", "1"), "no greeting"),
    (frame("hello", "99"), "client speaks version 99 of weft_perftest's protocol, and the server version 1"),
    (frame("hello", "1", "-t"), "a flag with no value"),
    (frame("hello", "1", "-t", "put_bw", "-T", "100000"), "thread count"),
    (frame("hello", "1", "-t", "put_bw", "-c", "0"), "unknown flag -c"),
])
def test_junk_is_dropped_and_the_real_client_served(perftest, words, cause):
    server, port = perftest.serve()
    await_drop(visit(port, words))
    assert cause in serves_a_client(perftest, server, port)


def test_a_client_that_sends_words_for_a_number_ends_its_server(perftest):
    server, port = perftest.serve()
    with visit(port, frame("hello", "1", "-t", "put_bw", "-x", "shm") + frame("address", "") + frame("key", "") + frame("inboxes", "many")):
        assert 'the peer sent "many" for a number' in finish(server, status=1)


def test_silence_and_half_a_frame_are_dropped_by_a_deadline(perftest):
    server, port = perftest.serve()
    for visitor in [visit(port, words) for words in (b"", b"weft", frame("hello", "1", "-t", "put_bw")[:-1])]:
        await_drop(visitor)
    assert serves_a_client(perftest, server, port).count("no greeting in 3 seconds") == 3


@pytest.mark.parametrize(("descriptors", "cause"), [(1000, "too many connections"), (50, "out of descriptors")])
def test_a_crowd_of_silent_connections_does_not_keep_the_client_out(perftest, descriptors, cause):
    server, port = perftest.serve()
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (descriptors, descriptors))
    crowd = [visit(port) for _ in range(100)]
    assert cause in serves_a_client(perftest, server, port)
    for visitor in crowd:
        await_drop(visitor)
