"""A strict stand-in for `cuda.bindings.driver`. Queued work runs only when an event behind it is waited for."""

import ctypes
import enum
import threading
from collections import deque
from types import SimpleNamespace

import numpy as np


class FakeDriver:
    CUresult = enum.IntEnum("CUresult", {"CUDA_SUCCESS": 0, "CUDA_ERROR_OUT_OF_MEMORY": 2, "CUDA_ERROR_UNKNOWN": 999})
    CUstream_flags = enum.IntEnum("CUstream_flags", {"CU_STREAM_NON_BLOCKING": 1})
    CUevent_flags = enum.IntEnum("CUevent_flags", {"CU_EVENT_DISABLE_TIMING": 2})
    CUmemorytype = enum.Enum("CUmemorytype", "CU_MEMORYTYPE_DEVICE")
    CUstreamCaptureMode = enum.Enum("CUstreamCaptureMode", "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL")
    CUDA_MEMCPY2D = SimpleNamespace
    OK = (CUresult.CUDA_SUCCESS,)

    def __init__(self):
        self.memory = self.reported_memory = 2 << 30
        self.device, self.pinned, self.queues = {}, {}, {}
        self.allocations = self.waits = self.captures = self.replays = 0
        self.before_waiting = lambda: None
        self._captured, self._running = {}, threading.Lock()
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
        self._captured.get(stream, self.queues[stream]).append(work)
        return self.OK

    def _allocate(self, pool, size):
        assert size > 0
        assert not self._captured, "an allocation during a capture"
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
        self.queues[len(self.queues) + 1] = deque()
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
        self.view(host, size, self.pinned).fill(0xFF)  # whoever reads before waiting gets NaN
        self.view(address, size)
        return self.enqueue(stream, lambda: ctypes.memmove(host, address, size))

    def cuMemcpyDtoDAsync(self, target, source, size, stream):
        to, of = self.view(target, size), self.view(source, size)
        return self.enqueue(stream, lambda: np.copyto(to, of))

    def cuMemcpy2DAsync(self, copy, stream):
        assert copy.srcMemoryType == copy.dstMemoryType == self.CUmemorytype.CU_MEMORYTYPE_DEVICE
        assert copy.WidthInBytes <= min(copy.srcPitch, copy.dstPitch)
        for run in range(copy.Height):
            places = copy.dstDevice + run * copy.dstPitch, copy.srcDevice + run * copy.srcPitch
            self.cuMemcpyDtoDAsync(*places, copy.WidthInBytes, stream)
        return self.OK

    def cuEventCreate(self, flags):
        return *self.OK, SimpleNamespace()

    def cuEventRecord(self, event, stream):
        assert stream not in self._captured, "a wait during a capture"
        event.queue, event.done = self.queues[stream], False
        return self.enqueue(stream, lambda: setattr(event, "done", True))

    def cuEventSynchronize(self, event):
        self.before_waiting()
        with self._running:
            self.waits += 1
            while not event.done:
                event.queue.popleft()()
        return self.OK

    def cuStreamBeginCapture(self, stream, mode):
        assert stream not in self._captured, "the stream is already capturing"
        self._captured[stream] = []
        return self.OK

    def cuStreamEndCapture(self, stream):
        self.captures += 1
        return *self.OK, self._captured.pop(stream)

    def cuGraphInstantiate(self, graph, flags):
        return *self.OK, tuple(graph)

    def cuGraphLaunch(self, graph, stream):
        self.replays += 1
        return self.enqueue(stream, lambda: [work() for work in graph])

    def cuEventDestroy(self, handle):
        return self.OK

    cuGraphDestroy = cuGraphExecDestroy = cuEventDestroy
