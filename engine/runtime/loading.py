"""Opens the backend of a runtime. Each runtime's libraries are imported only here, when it is chosen."""

import gc
from pathlib import Path

from ..artifacts.checkpoint import find_checkpoint
from ..artifacts.folder import GRAPHS_FILE, WEIGHTS_FILE, Graphs, ReaderFolder, verify
from ..backends.choice import Runtime, find_gpu
from ..backends.protocol import Backend
from ..kinds.probes import check_probes
from ..text.settings import DEFAULT_LENGTH
from ..utils import hardware
from ..utils.storage import read_document


def open_backend(
    reader: ReaderFolder, graphs: Path | None, runtime: Runtime, length: int, one_at_a_time: bool, cache: Path
) -> Backend:
    """`graphs` is the folder of the runtime's graphs. A GPU, or int8, must first repeat the probes' results."""
    gpu = find_gpu(runtime.device)
    gc.collect()  # an earlier reader's memory must be free before this one's batches are sized
    backend: Backend
    if runtime.backend == "torch":
        backend = _open_torch(reader, runtime)
    else:
        assert graphs
        # The reader's own are held against what was there when it was opened, in case an export has replaced it.
        described = reader.graphs if graphs == reader.path else read_document(graphs / GRAPHS_FILE, Graphs)
        verify(graphs, described.files)
        if gpu:
            from ..backends.gpu.opening import open_gpu_backend

            backend = open_gpu_backend(graphs, described, reader.card, gpu, length, cache)
        else:
            backend = _open_cpu(reader, graphs, described, runtime, 1 if one_at_a_time else hardware.cores())
    if gpu:
        what = f"On {gpu.name}, the {runtime.backend} {runtime.precision} form"
        check_probes(backend, reader.card, reader.path, runtime.precision, what, length)
    return backend


def _open_cpu(reader: ReaderFolder, graphs: Path, described: Graphs, runtime: Runtime, streams: int) -> Backend:
    from ..backends.onnx_cpu import OnnxCpuBackend

    backend = OnnxCpuBackend(graphs, reader.card, streams, runtime.precision == "int8")
    if runtime.precision == "int8":
        assert described.calibration
        what = f"On this CPU ({hardware.cpu_name()}), the int8 form"
        check_probes(backend, reader.card, reader.path, "int8", what, DEFAULT_LENGTH, described.calibration.tolerance)
        if runtime.recheck:
            backend.recheck_on(OnnxCpuBackend(graphs, reader.card, streams), described.calibration)
    return backend


def _open_torch(reader: ReaderFolder, runtime: Runtime) -> Backend:
    from ..backends.pytorch.cpu import TorchCpuBackend
    from ..backends.pytorch.padded import TorchGpuBackend, free_gpu_memory
    from ..backends.pytorch.weights import load_module

    verify(reader.path, reader.manifest.files, WEIGHTS_FILE)
    module = load_module(find_checkpoint(reader.path))
    if runtime.device == "cpu":
        return TorchCpuBackend(module)
    return TorchGpuBackend(module, runtime.device, runtime.precision, free_gpu_memory(runtime.device))
