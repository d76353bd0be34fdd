"""The addresses, keys, wire and files of each release that is recorded here are still understood."""

import ctypes as c
import json
import socket
import struct
from pathlib import Path

import pytest
from commands import run
from formats import IDENTITY_IN_ADDRESS, MESSAGE, MESSAGE_ID, PORT, RANGE, TARGET_IN_HELLO, WELCOME_SIZE, Weft

pytestmark = pytest.mark.once  # Python cannot load a library that has a sanitizer.

HANDLER = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p)


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*/formats.json")), ids=lambda path: path.parent.name)
def release(request):
    return request.param.parent


@pytest.fixture
def stored(release):
    return {name: bytes.fromhex(text) for name, text in json.loads((release / "formats.json").read_text()).items()}


@pytest.fixture
def weft(prefix):
    with Weft(prefix / "lib/libweft.so.1", "WEFT_TLS=tcp", f"WEFT_TCP_PORT_RANGE={PORT}", "WEFT_EMULATE=y") as opened:
        yield opened


def test_an_address_names_its_worker(weft, stored):
    assert weft.make("address_worker_id", stored["address"], len(stored["address"])).value == int.from_bytes(stored["tcp_welcome"][8:], "little")


def test_a_key_describes_its_range(weft, stored):
    address = weft.pack("worker_address", weft.worker)
    key = weft.make("rkey_unpack", weft.make("connect", weft.worker, address, len(address), None), stored["key"], len(stored["key"]))
    attr = c.create_string_buffer(struct.pack("N", 64), 64)
    weft.rkey_query(key, attr)
    assert struct.unpack_from("8xQQI", attr) == tuple(RANGE.values())


def test_a_handshake_is_welcomed_and_its_message_delivered(weft, stored):
    identity = weft.pack("worker_address", weft.worker)[IDENTITY_IN_ADDRESS]
    hello = bytearray(stored["tcp_hello"])
    hello[TARGET_IN_HELLO] = identity
    received = []
    handler = HANDLER(lambda _, message: received.append(c.string_at(*struct.unpack("PN", c.string_at(message, 16)))))
    weft.worker_set_handler(weft.worker, MESSAGE_ID, handler, None)

    with socket.create_connection(("127.0.0.1", PORT)) as connection:
        connection.sendall(hello)
        assert connection.recv(WELCOME_SIZE, socket.MSG_WAITALL) == stored["tcp_welcome"][:8] + identity[:8]
        connection.sendall(stored["tcp_frames"])
        weft.worker_wait(weft.worker, c.CFUNCTYPE(c.c_int, c.c_void_p)(lambda _: len(received)), None, 30 * 10**9)
    assert received == [MESSAGE]


def test_a_file_of_settings_is_read_whole(prefix, release):
    file = release / "weft.conf"
    printed = run(prefix / "bin/weft_info", "-c", env={"WEFT_CONFIG_FILE": str(file)})
    assert printed.stderr == ""
    assert set(file.read_text().splitlines()) - set(printed.stdout.splitlines()) == {"WEFT_CONFIG_FILE="}
    settings = json.loads(run(prefix / "bin/weft_info", "-jc", env={"WEFT_CONFIG_FILE": str(file)}).stdout)["settings"]
    given = [line.split("=")[0] for line in file.read_text().splitlines() if not line.endswith("=")]
    assert given and [name for name in given if str(file) not in settings[name]["origin"]] == []


def test_a_batch_file_runs(prefix, release):
    results = json.loads(run(prefix / "bin/weft_perftest", "--pair", "-b", release / "batch", "--json", "-").stdout)
    assert [test["names"] for test in results["tests"]] == [["put"], ["a get"]]
