"""Opens the CUDA or TensorRT backend, with a budget that the GPU's free memory allows."""

import gc
from pathlib import Path

from ...artifacts.card import Card
from ...artifacts.folder import DECODER_GRAPH, Graphs, encoder_graph_name
from ...utils.progress import log
from ..protocol import MAX_HALVINGS, OutOfMemoryError
from .backend import GpuBackend
from .cuda import CudaDevice
from .device import Program
from .discovery import Gpu
from .shapes import Budget


def open_gpu_backend(folder: Path, graphs: Graphs, card: Card, gpu: Gpu, length: int, cache: Path) -> GpuBackend:
    """The backend, warmed up to `length`. Running out of memory on the way halves the budget and starts over."""
    assert graphs.geometry
    device = CudaDevice(gpu.index)
    weights = sum((folder / name).stat().st_size for name in graphs.files)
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
            return _open(folder, graphs, card, gpu, length, cache, device, budget)
        except OutOfMemoryError as error:
            if halvings == MAX_HALVINGS:
                raise OutOfMemoryError(f"{error} Free some of it, lower --length, or give --device cpu.") from None
        halvings += 1
        log.warning("The GPU ran out of memory, so batches are halved (%d of %d times).", halvings, MAX_HALVINGS)
        gc.collect()
        device.release()


def _open(
    folder: Path, graphs: Graphs, card: Card, gpu: Gpu, length: int, cache: Path, device: CudaDevice, budget: Budget
) -> GpuBackend:
    assert graphs.geometry
    names = [encoder_graph_name(card), *[DECODER_GRAPH] * card.generative]
    programs: list[Program]
    if graphs.target == "tensorrt":
        from .plans import cached_plan, engine_builder
        from .tensorrt_program import TensorRtProgram

        builder = engine_builder()
        plans = [cached_plan(builder, folder / name, graphs, budget, gpu, cache) for name in names]
        programs = [TensorRtProgram(builder, plan, list(budget.rows), device) for plan in plans]
    else:
        from .onnx_program import cuda_program

        programs = [
            cuda_program(folder / name, gpu.index, device.stream, graphs.precision, capture=name == DECODER_GRAPH)
            for name in names
        ]
    decoder = programs[1] if card.generative else None
    backend = GpuBackend(device, programs[0], decoder, graphs.geometry, graphs.precision, budget)
    backend.threads.submit(backend.warm_up, length).result()
    return backend
