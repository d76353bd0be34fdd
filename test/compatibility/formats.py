"""Drives the library through ctypes, to record or replay its packed formats. Usage: formats.py LIBRARY OUTPUT_DIR"""

import ctypes as c
import json
import socket
import struct
import sys
from pathlib import Path

PORT = 20000  # in a network namespace of its own
MESSAGE_ID, MESSAGE = 7, b"from an earlier release"
RANGE = {"address": 0, "length": 12345, "access": 5}
HELLO_SIZE, WELCOME_SIZE = 56, 16
IDENTITY_IN_ADDRESS, TARGET_IN_HELLO = slice(4, 28), slice(8, 32)


class Weft:
    """A context and a worker. Each other attribute is a function of the API, which must not fail."""

    def __init__(self, library, *settings):
        self.library = c.CDLL(str(library))
        self.library.weft_last_error.restype = c.c_char_p
        listed = (c.c_char_p * (len(settings) + 1))(*(setting.encode() for setting in settings))
        self.context = self.make("context_create", struct.pack("NP", 16, c.addressof(listed)))
        self.worker = self.make("worker_create", self.context, None)

    def __getattr__(self, name):
        def call(*arguments):
            words = [c.c_size_t(word) if isinstance(word, int) else word for word in arguments]
            assert getattr(self.library, f"weft_{name}")(*words) >= 0, self.library.weft_last_error()

        return call

    def make(self, name, *arguments):
        handle = c.c_void_p()
        getattr(self, name)(*arguments, c.byref(handle))
        return handle

    def pack(self, name, handle):
        buffer, length = c.create_string_buffer(1024), c.c_size_t(1024)
        getattr(self, name)(handle, buffer, c.byref(length))
        return buffer.raw[: length.value]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.worker_destroy(self.worker)
        self.context_destroy(self.context)


def record(library):
    with Weft(library, f"WEFT_TCP_PORT_RANGE={PORT}") as first:
        address = first.pack("worker_address", first.worker)
        zero_based = struct.pack("NIIQPiI", 40, RANGE["access"], 2, 0, 0, 0, 0)
        key = first.pack("memory_pack_key", first.make("memory_allocate", first.context, RANGE["length"], zero_based))

    # In the first worker's place, to hear all that another sends it.
    with socket.create_server(("127.0.0.1", PORT)) as listener:
        with Weft(library, "WEFT_TLS=tcp") as second:
            second.am_short(second.make("connect", second.worker, address, len(address), None), MESSAGE_ID, MESSAGE, len(MESSAGE), 0)
            connection, _ = listener.accept()
            hello = connection.recv(HELLO_SIZE, socket.MSG_WAITALL)
            welcome = hello[:6] + b"\1\0" + hello[8:16]
            connection.sendall(welcome)
            frames = b""
            while MESSAGE not in frames:
                frames += connection.recv(4096)
            connection.close()
    recorded = {"address": address, "key": key, "tcp_hello": hello, "tcp_welcome": welcome, "tcp_frames": frames}
    return {name: packed.hex() for name, packed in recorded.items()}


if __name__ == "__main__":
    Path(sys.argv[2], "formats.json").write_text(json.dumps(record(sys.argv[1]), indent=1) + "\n")
