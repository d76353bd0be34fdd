"""Each message that docs/troubleshooting.md quotes is Weft's own, and comes from the cause that it gives."""

import ctypes
import mmap
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import library
import pytest
from library import REMOTE_READ, Failure, Side, until

pytestmark = pytest.mark.once  # Python cannot load a library that has a sanitizer

TOP = Path(__file__).resolve().parents[2]
PAGE = (TOP / "docs/troubleshooting.md").read_text()
QUOTES = [quote for cell in re.findall(r"^(?:\| |The message begins )?((?:`[^`]+`(?:, (?:or )?)?)+)", PAGE, re.MULTILINE)
          for quote in re.findall("`([^`]+)`", cell) if " " in quote]


def assert_quoted(text, *openings):
    """The text has each of the page's quotations that start so."""
    for opening in openings:
        (quote,) = (quote for quote in QUOTES if quote.startswith(opening))
        assert re.search(".+".join(map(re.escape, quote.split("…"))), text), (quote, text)


def refusal(call, *arguments, **settings):
    with pytest.raises(Failure) as caught:
        call(*arguments, **settings)
    return str(caught.value)


def failure_of(side, *others):
    return until(lambda: side.failures, side, *others)[0]


@pytest.fixture
def side(prefix):
    sides = []

    def start(transports, **settings):
        sides.append(Side(prefix / "lib/libweft.so.1", TLS=transports, **{"CLOSE_TIMEOUT": "1ms"} | settings))
        return sides[-1]

    yield start
    for each in sides:
        each.close()


@pytest.fixture
def process(prefix):
    """A peer over shm, in a process of its own."""
    with subprocess.Popen([sys.executable, "-S", library.__file__, prefix / "lib/libweft.so.1"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as peer:
        yield peer, bytes.fromhex(peer.stdout.readline())
        peer.kill()


@pytest.fixture
def late_address(side, closed_port):
    """That of a worker that listened on the port, and has ended."""
    peer = side("tcp", TCP_PORT_RANGE=closed_port)
    peer.close()
    return peer.address


@pytest.fixture
def page():
    """The address of a page of memory."""
    memory = mmap.mmap(-1, mmap.PAGESIZE)
    yield ctypes.addressof(ctypes.c_char.from_buffer(memory))


def test_the_source_has_the_words_of_every_quotation():
    source = re.sub(r'"\s+"', "", "".join(path.read_text() for path in TOP.glob("src/uc?/**/*.cc"))).replace('\\"', '"')
    # These words are arguments of the format.
    arguments = r"…|WEFT_SHM_DIR|\(WEFT_KEEPALIVE_TIMEOUT\)|transport retry counter exceeded|(?<=has not )(?=answered for|confirmed)|^waits (?=for the)"
    parts = {part.strip(": ") for quote in QUOTES for part in re.split(arguments, quote)}
    assert len(QUOTES) > 60 and {part for part in parts if part not in source} == set()


def test_a_transport_or_device_that_is_misspelt_or_missing(side, capfd):
    assert_quoted(refusal(side, "tpc"), "there is no transport")
    assert_quoted(refusal(side, "tcp", NET_DEVICES="absent0"), "no usable transport")
    side("shm,tcp", NET_DEVICES="absent0")
    assert_quoted(capfd.readouterr().err, "going on without")


def test_a_port_range_that_is_used_up(side, closed_port):
    side("tcp", TCP_PORT_RANGE=closed_port)
    assert_quoted(refusal(side, "tcp", TCP_PORT_RANGE=closed_port), "cannot listen")


def test_sides_with_no_transport_in_common(side):
    local, remote = side("shm"), side("tcp")
    assert_quoted(refusal(local.connect, remote.address), "cannot reach worker", "the peer does not use shm", "left out by")
    assert_quoted(refusal(remote.connect, local.address), "the peer does not use tcp")


def test_an_address_that_did_not_arrive_whole(side):
    near, address = side("shm"), side("shm").address
    assert_quoted(refusal(near.connect, address[:-1]), "the … is truncated")
    assert_quoted(refusal(near.connect, address[:-1] + bytes([address[-1] ^ 1])), "the … is damaged")


def test_a_peer_that_has_ended(side, late_address):
    near = side("tcp")
    near.send(near.connect(late_address))
    assert_quoted(failure_of(near), "the endpoint to worker", "cannot connect to the peer", "nothing listens there")


def test_a_port_that_has_gone_to_another_worker(side, closed_port, late_address, tmp_path):
    near = side("tcp")
    side("tcp", TCP_PORT_RANGE=closed_port, LOG_LEVEL="info", LOG_FILE=tmp_path / "log")
    near.send(near.connect(late_address))
    assert_quoted(failure_of(near), "the peer refused", "another worker listens here")
    until(lambda: f"info: dropped a connection to port {closed_port}: another worker" in (tmp_path / "log").read_text())


@pytest.mark.parametrize("answer, quote", [(b"220 a mail server is ready\r\n", "what answers there"),
                                           (b"WEFT\xff\x00\x01\x00" + bytes(8), "both need the same release")], ids=["stranger", "release"])
def test_a_port_that_has_gone_to_another_program(side, closed_port, late_address, answer, quote):
    near = side("tcp")
    with socket.create_server(("127.0.0.1", closed_port)) as listener:
        near.send(near.connect(late_address))
        with listener.accept()[0] as connection:
            connection.sendall(answer)
            assert_quoted(failure_of(near), quote)


def test_a_port_that_drops_packets(side, closed_port, late_address):
    near = side("tcp")
    with socket.create_server(("127.0.0.1", closed_port), backlog=0), socket.create_connection(("127.0.0.1", closed_port)):  # now it is full
        near.send(near.connect(late_address))
        assert_quoted(until(lambda: "connecting" in (text := near.describe()) and text, near), "it is connecting to")


def test_a_peer_that_is_stopped_and_then_killed(side, process):
    near, (peer, address) = side("shm"), process
    peer.send_signal(signal.SIGSTOP)
    os.waitpid(peer.pid, os.WUNTRACED)
    near.send(near.connect(address))
    assert_quoted(near.describe(), "the peer's background thread")
    peer.send_signal(signal.SIGCONT)
    until(lambda: "is its process stopped" not in near.describe(), near)
    peer.kill()
    assert_quoted(failure_of(near), "the peer's process has ended")


def test_a_peer_that_closes_first(side):
    near, far = side("shm"), side("shm")
    near.send(near.connect(far.address))
    until(lambda: "reply endpoint" in far.describe() and "stopped" not in near.describe(), near, far)
    far.close()
    assert_quoted(until(lambda: "callbacks" in (text := near.describe()) and text), "callbacks are due")
    assert_quoted(failure_of(near), "the peer has closed")


def test_a_message_with_no_handler(side):
    near, far = side("shm"), side("shm")
    near.send(near.connect(far.address), id=7)
    assert_quoted(failure_of(near, far), "there is no handler")


def test_an_access_that_its_key_does_not_allow(page, side):
    near, far = side("tcp"), side("tcp")
    endpoint = near.connect(far.address)
    rkey = near.unpack(endpoint, far.expose(page, 100, REMOTE_READ))
    assert_quoted(refusal(near.transfer, "get", endpoint, page + 99, 2, rkey), "… bytes at")
    assert_quoted(refusal(near.transfer, "put", endpoint, page, 8, rkey), "the range was registered without")
    far.call("memory_release", far.memories.pop())
    near.transfer("get", endpoint, page, 8, rkey)
    assert_quoted(failure_of(near, far), "key … is unknown")


def test_a_page_that_is_protected_while_it_is_registered(page, side):
    near, far = side("sm"), side("sm")
    endpoint = near.connect(far.address)
    rkey = near.unpack(endpoint, far.expose(page, 100))
    until(lambda: "stopped" not in near.describe(), near, far)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    assert_quoted(refusal(near.transfer, "get", endpoint, page, 8, rkey), "a page there")


def test_an_operation_that_waits_for_its_target(page, side, tmp_path):
    near, far = side("tcp", STALL_WARNING="10ms", LOG_FILE=tmp_path / "log"), side("tcp")
    endpoint = near.connect(far.address)
    near.transfer("get", endpoint, page, 8, near.unpack(endpoint, far.expose(page, 100)))
    near.call("endpoint_fence", endpoint, 0)
    assert_quoted(near.describe(), "waits for the peer to answer", "a fence holds back")
    warning = until((tmp_path / "log").read_text)
    assert re.search(r"warning: worker \w+ has made no progress for \S+ s on its endpoint to worker \w+ over tcp/lo: .*a get with 8 bytes", warning)


def test_a_receiver_that_does_not_progress_over_shm(side):
    near, far = side("shm"), side("shm")
    endpoint = near.connect(far.address)
    near.send(endpoint)
    until(lambda: "stopped" not in near.describe(), near)
    near.fill(endpoint, 8)
    assert_quoted(near.describe(), "the ring is full")


def test_a_receiver_that_does_not_progress_over_tcp(side, capfd):
    near, far = side("tcp", TCP_SOCKET_BUFFER="16k"), side("tcp", TCP_SOCKET_BUFFER="16k")
    endpoint = near.connect(far.address)
    near.send(endpoint)
    until(lambda: "its socket" in near.describe(), near)
    near.fill(endpoint)
    assert_quoted(near.describe(), "holds … bytes")
    near.close()
    assert_quoted(capfd.readouterr().err, "a worker is destroyed though")


def test_a_receiver_that_keeps_its_messages(side):
    near, far = side("shm", MESSAGE_WINDOW="64k"), side("shm", MESSAGE_WINDOW="64k", KEEP_LIMIT="64k")
    far.keep = library.HANDLER(lambda _arg, message: far.make("message_keep", ctypes.c_void_p(message)))
    far.call("worker_set_handler", far.worker, 0, far.keep, None)
    endpoint = near.connect(far.address)
    until(lambda: near.fill(endpoint) or ("credit" in far.describe() and "credit" in near.describe()), near, far)
    assert_quoted(near.describe(), "messages wait for credit")
    assert_quoted(far.describe(), "the peer gets no credit")
