"""A strict stand-in for `cuda.bindings.driver`. Queued work runs only when its stream is synchronised."""

import ctypes
import enum
import threading

import numpy as np


class FakeDriver:
    CUresult = enum.IntEnum("CUresult", {"CUDA_SUCCESS": 0, "CUDA_ERROR_OUT_OF_MEMORY": 2, "CUDA_ERROR_UNKNOWN": 999})
    CUstream_flags = enum.IntEnum("CUstream_flags", {"CU_STREAM_NON_BLOCKING": 1})
    OK = (CUresult.CUDA_SUCCESS,)

    def __init__(self):
        self.memory = self.reported_memory = 2 << 30
        self.device, self.pinned, self.queues = {}, {}, {}
        self.allocations = 0
        self._thread = threading.local()

    def view(self, address, size, pool=None):
        """The bytes at `address`, which must lie inside one live allocation."""
        for start, block in (self.device if pool is None else pool).items():
            if start <= address and address + size <= start + len(block):
                return block[address - start :][:size]
        raise AssertionError(f"{size} bytes at {address:#x} are not in {'device' if pool is None else 'pinned'} memory")

    def enqueue(self, stream, work):
        assert getattr(self._thread, "contexts", None), "this thread has no CUDA context"
        assert stream in self.queues, "not a stream of the backend's own"
        self.queues[stream].append(work)
        return self.OK

    def _allocate(self, pool, size):
        assert size > 0
        raw = np.full(size + 256, 0xFF, np.uint8)  # NaN in every float type
        block = raw[-raw.ctypes.data % 256 :][:size]
        pool[block.ctypes.data] = block
        self.allocations += 1
        return *self.OK, block.ctypes.data

    def cuInit(self, flags):
        return self.OK

    def cuDeviceGet(self, index):
        return *self.OK, index

    def cuDevicePrimaryCtxRetain(self, device):
        return *self.OK, "primary"

    def cuCtxSetCurrent(self, context):
        self._thread.contexts = [context]
        return self.OK

    def cuCtxPushCurrent(self, context):
        self._thread.contexts = [*getattr(self._thread, "contexts", []), context]
        return self.OK

    def cuCtxPopCurrent(self):
        return *self.OK, self._thread.contexts.pop()

    def cuStreamCreate(self, flags):
        self.queues[len(self.queues) + 1] = []
        return *self.OK, len(self.queues)

    def cuMemGetInfo(self):
        return *self.OK, self.reported_memory, self.reported_memory

    def cuMemAlloc(self, size):
        if size + sum(map(len, self.device.values())) > self.memory:
            return self.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
        return self._allocate(self.device, size)

    def cuMemHostAlloc(self, size, flags):
        return self._allocate(self.pinned, size)

    def cuMemFree(self, address):
        self.device.pop(address, None)
        return self.OK

    def cuMemFreeHost(self, address):
        self.pinned.pop(address, None)
        return self.OK

    def cuMemsetD8Async(self, address, value, size, stream):
        target = self.view(address, size)
        return self.enqueue(stream, lambda: target.fill(value))

    def cuMemcpyHtoDAsync(self, address, host, size, stream):
        source, target = self.view(host, size, self.pinned), self.view(address, size)
        queued = source.copy()

        def copy():
            assert np.array_equal(source, queued), "pinned memory changed before its copy had run"
            target[:] = source

        return self.enqueue(stream, copy)

    def cuMemcpyDtoHAsync(self, host, address, size, stream):
        self.view(host, size, self.pinned).fill(0xFF)  # whoever reads before synchronising gets NaN
        self.view(address, size)
        return self.enqueue(stream, lambda: ctypes.memmove(host, address, size))

    def cuStreamSynchronize(self, stream):
        while self.queues[stream]:
            self.queues[stream].pop(0)()
        return self.OK
