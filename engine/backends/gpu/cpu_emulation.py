"""GPU graphs in fp32 on the CPU, through the GPU's batching and cache code. `export` checks them this way."""

import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...artifacts.card import Card
from ...artifacts.folder import GRAPH_VERSIONS, OLDEST_GRAPH_VERSION, MemoryProfile
from ...utils import hardware
from ..ort import ort
from .assembly import AnyBudget, DeviceBackend, device_backend, fit_budget
from .backend import GpuReader
from .onnx_program import OnnxProgram, session_options

_HALVINGS = 4  # a CPU gains nothing from a GPU's batch sizes


class HostDevice:
    """Host memory in a device's role. Nothing is queued."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []

    def activate(self) -> None:
        pass

    def allocate(self, size: int) -> int:
        self._blocks.append(self.staging(size))
        return self._blocks[-1].ctypes.data

    def staging(self, size: int) -> np.ndarray:
        return np.zeros(size, np.uint8)

    def upload(self, address: int, host: np.ndarray) -> None:
        ctypes.memmove(address, host.ctypes.data, host.nbytes)

    def download(self, host: np.ndarray, address: int) -> None:
        ctypes.memmove(host.ctypes.data, address, host.nbytes)

    def copy(self, target: int, source: int, size: int, count: int = 1, pitch: int = 0) -> None:
        for run in range(count):
            ctypes.memmove(target + run * pitch, source + run * pitch, size)

    def record(self) -> Callable[[], None]:
        return lambda: None

    def release(self) -> None:
        self._blocks.clear()


def emulated_backend(
    graph_files: Sequence[Path],
    card: Card,
    profile: MemoryProfile,
    one_position: bool = False,
    packed: bool = True,
) -> DeviceBackend:
    """Unless `packed`, the weights stay mapped from their file. A product's rounding then depends on its rows."""
    options = session_options()
    options.enable_cpu_mem_arena = packed
    options.add_session_config_entry("session.disable_prepacking", str(int(not packed)))
    programs = [
        OnnxProgram(ort.InferenceSession(path, options, providers=["CPUExecutionProvider"]), "cpu", 0)
        for path in graph_files
    ]
    reader = GpuReader(card, profile, "fp32", OLDEST_GRAPH_VERSION if one_position else GRAPH_VERSIONS["cuda"])
    return device_backend(HostDevice(), programs, reader, cpu_budget(reader))


def cpu_budget(reader: GpuReader) -> AnyBudget:
    return fit_budget(reader, hardware.free_memory() << _HALVINGS, _HALVINGS)
