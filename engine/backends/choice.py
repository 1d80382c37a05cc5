"""Chooses the backend, device and precision, and opens that backend. Nothing ever falls back."""

from pathlib import Path
from typing import Literal

import msgspec

from ..errors import InputError
from ..readers.card import Card
from ..readers.checkpoint import find_checkpoint
from ..readers.folder import GRAPHS_FILE, WEIGHTS_FILE, Graphs, Precision, ReaderFolder, Target, verify
from ..readers.settings import Settings
from ..storage import read_document
from . import hardware
from .contract import Backend

BackendName = Literal["onnx", "tensorrt", "torch"]


class Runtime(msgspec.Struct, frozen=True):
    backend: BackendName
    device: str
    precision: Precision

    @property
    def target(self) -> Target | None:
        """The graphs that it runs. PyTorch needs none."""
        return None if self.backend == "torch" else "cpu"


def choose_precision(asked: Precision | None, card: Card, on_gpu: bool) -> Precision:
    if asked not in (None, "fp32"):
        raise InputError(f"--precision {asked} needs a GPU. On the CPU, give fp32.")
    return "fp32"


def choose_runtime(
    card: Card, backend: BackendName | None, device: str | None, precision: Precision | None
) -> tuple[Runtime, str]:
    return Runtime(backend or "onnx", "cpu", choose_precision(precision, card, False)), "no GPU"


def open_backend(
    reader: ReaderFolder, graphs: Path | None, runtime: Runtime, settings: Settings, one_at_a_time: bool, cache: Path
) -> Backend:
    if runtime.backend == "torch":
        from ..models.weights import load_module
        from .pytorch import TorchCpuBackend

        verify(reader.path, reader.manifest.files, WEIGHTS_FILE)
        return TorchCpuBackend(load_module(find_checkpoint(reader.path)))
    from .onnx_cpu import OnnxCpuBackend

    assert graphs
    verify(graphs, read_document(graphs / GRAPHS_FILE, Graphs).files)
    return OnnxCpuBackend(graphs, reader.card, 1 if one_at_a_time else hardware.cores())


def runtime_for_folder(reader: ReaderFolder, backend: BackendName | None, device: str | None) -> Runtime:
    return choose_runtime(reader.card, backend, device, reader.graphs.precision)[0]
