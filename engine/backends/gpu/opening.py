"""Opens the CUDA or TensorRT backend, with a budget that the GPU's free memory allows."""

import gc
from collections.abc import Callable
from pathlib import Path

from ...artifacts.folder import MemoryProfile
from ...utils.errors import OutOfMemoryError
from ...utils.progress import log
from ..protocol import MAX_HALVINGS, BackendConfig
from .backend import GpuBackend
from .cuda import CudaDevice
from .device import Program
from .shapes import Budget

LoadProgram = Callable[[Path, CudaDevice, Budget], Program]


def open_gpu_backend(config: BackendConfig, load: LoadProgram) -> GpuBackend:
    """The backend, warmed up. Running out of memory on the way halves the budget and starts over."""
    card, graphs, length = config.card, config.graphs, config.length
    assert config.gpu and graphs and graphs.geometry
    device = CudaDevice(config.gpu.index)
    weights = sum(config.graph_files[0].with_name(name).stat().st_size for name in graphs.files)
    # The rest is for the runtime's own libraries, and for what its allocator strands.
    memory = int(0.7 * (device.free_memory() - weights))
    halvings = 0
    while True:
        try:
            budget = Budget.fit(graphs.geometry, card.max_length, memory, halvings)
            if max(budget.rows) < length:
                log.warning(
                    "The GPU's free memory holds inputs of %d tokens. A longer one stops the run.", max(budget.rows)
                )
            return _open(config, graphs.geometry, load, device, budget)
        except OutOfMemoryError as error:
            if halvings == MAX_HALVINGS:
                raise OutOfMemoryError(f"{error} Free some of it, lower --length, or give --device cpu.") from None
        halvings += 1
        log.warning("The GPU ran out of memory, so batches are halved (%d of %d times).", halvings, MAX_HALVINGS)
        gc.collect()
        device.release()


def _open(
    config: BackendConfig, profile: MemoryProfile, load: LoadProgram, device: CudaDevice, budget: Budget
) -> GpuBackend:
    encoder, *decoder = (load(path, device, budget) for path in config.graph_files)
    backend = GpuBackend(device, encoder, next(iter(decoder), None), config.card, profile, config.precision, budget)
    backend.threads.submit(backend.warm_up, config.length).result()
    return backend
