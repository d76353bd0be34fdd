"""When the system or a peer lets a tool down, the tool says what it tried and why that failed."""

import errno
import os
import resource
import shlex
import socket
import struct
from pathlib import Path

import pytest
from commands import run
from perftest_rig import finish, perftest  # noqa: F401

pytestmark = pytest.mark.once

QUICK = "-t put_bw -x shm -n 1 -w 0"


@pytest.fixture(scope="module")
def failing(make_variable, tmp_path_factory):
    """Gives the environment that preloads failing_calls.c, to fail one call."""
    library = tmp_path_factory.mktemp("failing") / "failing.so"
    run(*shlex.split(make_variable("CC")), "-shared", "-fPIC", Path(__file__).with_name("failing_calls.c"), "-o", library)
    return lambda call, code: {"LD_PRELOAD": str(library), "FAILING_CALL": call, "FAILING_CODE": str(code)}


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield server


@pytest.mark.parametrize(("command", "call", "code", "status", "tried"), [
    (f"weft_perftest -l {QUICK}", "eventfd", errno.EMFILE, 1, "cannot make an event descriptor"),
    (f"weft_perftest -l {QUICK} -c 0", "sched_getaffinity", errno.EPERM, 1, "cannot read the CPU affinity"),
    (f"weft_perftest -l {QUICK} -c 0", "sched_setaffinity", errno.EPERM, 1, "cannot set the CPU affinity (-c)"),
    (f"weft_perftest --pair {QUICK}", "socketpair", errno.EMFILE, 1, "cannot make a socket pair"),
    (f"weft_perftest --pair {QUICK}", "fork", errno.EAGAIN, 1, "cannot start the server"),
    (f"weft_perftest --pair {QUICK}", "waitpid", errno.ECHILD, 1, "cannot wait for the server"),
    ("weft_perftest -p 0", "socket", errno.EMFILE, 1, "cannot open a socket"),
    ("weft_perftest -p 0", "poll", errno.ENOMEM, 1, "cannot poll"),
    ("weft_info --check", "socketpair", errno.EMFILE, 1, "socketpair"),
    ("weft_info --check", "fork", errno.EAGAIN, 1, "fork"),
    ("weft_run --mpi mpich true", "setenv", errno.ENOMEM, 125, "FI_PROVIDER_PATH"),
])
def test_a_call_that_fails_is_named_with_its_cause(prefix, failing, command, call, code, status, tried):
    tool, *flags = command.split()
    result = run(prefix / "bin" / tool, *flags, env=failing(call, code) | {"WEFT_TLS": "self"}, status=status, timeout=60)
    assert result.stderr == f"{tool}: {tried}: {os.strerror(code)}\n"


def test_a_pair_fails_if_its_server_ends_badly_after_the_last_test(perftest, failing):
    assert "lost the server: it exited with status 23" in perftest(f"--pair {QUICK}", env=failing("exit", 23), status=1).stderr


def test_a_buffer_beyond_the_address_space_limit_is_named(perftest):
    result = run("prlimit", f"--as={3 << 30}", perftest.program, *f"-l {QUICK} -x cma -s 4G".split(), status=1)
    assert "cannot map a buffer: Cannot allocate memory" in result.stderr


def test_a_server_with_no_descriptor_for_any_client_ends(perftest):
    server, port = perftest.serve()
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, 3))
    with socket.socket() as visitor:
        visitor.connect_ex(("127.0.0.1", port))  # The server's end may reset it before this returns.
        assert "cannot accept a client (see ulimit -n): Too many open files" in finish(server, status=1)


def test_a_client_that_cannot_send_says_why(perftest, failing, listener):
    result = perftest(f"127.0.0.1 -p {listener.getsockname()[1]} {QUICK}", env=failing("send", errno.ENOBUFS), status=1)
    assert "lost the server: No buffer space available" in result.stderr


def test_a_client_whose_connection_is_reset_says_so(perftest, listener):
    client = perftest.start(f"127.0.0.1 -p {listener.getsockname()[1]} {QUICK}")
    with listener.accept()[0] as connection:
        assert connection.recv(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert "lost the server: Connection reset by peer" in finish(client, status=1)


@pytest.mark.parametrize(("rank", "card", "call", "cause"), [
    (0, "hello", "", 'cannot understand rank 1: it sent "hello"'),
    (0, "elsewhere,token,1", "", "rank 1 is on another host, which has no IP address"),
    (1, "", "getifaddrs", "cannot list this host's addresses: Cannot allocate memory"),
])
def test_ranks_that_cannot_learn_where_to_meet_say_why(perftest, failing, rank, card, call, cause):
    answers = ["response_to_init", "my_kvsname kvsname=job", "put_result", "barrier_out", f"get_result value={card}",
               "finalize_ack"]
    launcher, own = socket.socketpair()
    with launcher, own:
        launcher.sendall("".join(f"cmd={answer}\n" for answer in answers).encode())
        variables = failing(call, errno.ENOMEM) | {"PMI_FD": str(own.fileno()), "PMI_RANK": str(rank), "PMI_SIZE": "2"}
        assert cause in perftest(QUICK, env=variables, pass_fds=[own.fileno()], status=1).stderr
