"""Calls libweft from Python, for tests that want its messages. As a program, it is a peer that prints its address and waits."""

import ctypes
import sys
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

NO_RESOURCE = -1
REMOTE_READ = 1 << 2
UNPINNED = 1 << 2
HANDLER = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
ON_ERROR = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int, c_char_p)
ON_COMPLETION = ctypes.CFUNCTYPE(None, c_void_p, c_int)


class Failure(Exception):
    pass


def sized(*members):
    """One of Weft's structs, of its size and then these members."""
    kinds = [c_size_t, *map(type, members)]
    layout = type("Sized", (ctypes.Structure,), {"_fields_": [(f"m{index}", kind) for index, kind in enumerate(kinds)]})
    return layout(ctypes.sizeof(layout), *members)


class Side:
    """A context with these settings, and a worker."""

    def __init__(self, library, **settings):
        self.weft = ctypes.CDLL(str(library))
        self.weft.weft_last_error.restype = c_char_p
        self.failures, self.memories, self.buffers = [], [], []
        self.ignore = HANDLER(lambda *_: None)
        self.completion = ON_COMPLETION(lambda *_: None)
        self.on_error = ON_ERROR(lambda _arg, _endpoint, _status, message: self.failures.append(message.decode()))
        lines = (c_char_p * (len(settings) + 1))(*(f"WEFT_{name}={value}".encode() for name, value in settings.items()))
        self.context = self.make("context_create", byref(sized(ctypes.cast(lines, c_void_p))))
        try:
            self.worker = self.make("worker_create", self.context, byref(sized(c_int(), self.on_error, c_void_p())))
        except Failure:
            self.call("context_destroy", self.context)
            raise
        self.call("worker_set_handler", self.worker, 0, self.ignore, None)
        self.address = self.read("worker_address", self.worker)

    def call(self, name, *arguments):
        status = getattr(self.weft, f"weft_{name}")(*arguments)
        if status < NO_RESOURCE:
            raise Failure(self.weft.weft_last_error().decode())
        return status

    def make(self, name, *arguments):
        self.call(name, *arguments, byref(handle := c_void_p()))
        return handle

    def read(self, name, handle):
        room, length = ctypes.create_string_buffer(65536), c_size_t(65536)
        self.call(name, handle, room, byref(length))
        return room.raw[:length.value]

    def close(self):
        if self.worker:
            self.call("worker_destroy", self.worker)
            for memory in self.memories:
                self.call("memory_release", memory)
            self.call("context_destroy", self.context)
        self.worker = None

    def unusable(self):
        """Why each transport is not in use, if it is not."""
        reasons, attr = {}, sized(*(c_char_p() for _ in range(5)), c_int(), c_int())
        for index in range(1000):
            if self.weft.weft_context_query_device(self.context, c_size_t(index), byref(attr)) != 0:
                break
            reasons[attr.m1.decode()] = (attr.m4 or b"").decode()
        return reasons

    def describe(self):
        return self.read("worker_describe", self.worker).decode()

    def progress(self):
        self.call("worker_progress", self.worker)

    def connect(self, address):
        return self.make("connect", self.worker, address, c_size_t(len(address)), None)

    def send(self, endpoint, length=8, id=0):
        return self.call("am_short", endpoint, id, bytes(length), c_size_t(length), 0)

    def fill(self, endpoint, length=4096):
        while self.send(endpoint, length) != NO_RESOURCE:
            pass

    def expose(self, address, length, access=0):
        """Gives a packed key."""
        params = sized(c_uint32(access), c_uint32(UNPINNED), c_uint64(), c_char_p(), c_int(), c_uint32())
        self.memories.append(self.make("memory_register", self.context, c_void_p(address), c_size_t(length), byref(params)))
        return self.read("memory_pack_key", self.memories[-1])

    def unpack(self, endpoint, key):
        return self.make("rkey_unpack", endpoint, key, c_size_t(len(key)))

    def transfer(self, name, endpoint, address, length, rkey):
        """Starts a "put" or a "get"."""
        self.buffers.append(ctypes.create_string_buffer(length))
        piece = (c_size_t * 3)(ctypes.addressof(self.buffers[-1]), length, 0)
        return self.call(f"{name}_zcopy", endpoint, piece, c_size_t(1), c_uint64(address), rkey, 0, byref(self.completion))


def until(condition, *sides):
    """Gives the condition's value, once it has one. These sides progress meanwhile."""
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, [side.describe() for side in sides]
        for side in sides:
            side.progress()
        time.sleep(0.0005)
    return value


if __name__ == "__main__":
    print(Side(sys.argv[1], TLS="shm").address.hex(), flush=True)
    sys.stdin.read()
