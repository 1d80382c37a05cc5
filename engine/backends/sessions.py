"""Opens graphs in ONNX Runtime on the CPU."""

import os
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from .ort import ort

WEIGHTS_INPUT = "weights_file"  # of a graph that reads its weights as it goes: the descriptor of its data file


class _WithWeightsFile:
    """The file stays open, so it can still be read after the cache has been cleaned."""

    def __init__(self, session: ort.InferenceSession, data: Path) -> None:
        self._session, self._file = session, os.open(data, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def get_inputs(self) -> list[Any]:
        return [value for value in self._session.get_inputs() if value.name != WEIGHTS_INPUT]

    def run(self, outputs: None, feeds: dict[str, np.ndarray], options: ort.RunOptions | None = None) -> Any:
        return self._session.run(outputs, feeds | {WEIGHTS_INPUT: np.array([self._file], np.int32)}, options)


def open_session(path: Path, threads: int, library: Path | None = None, seldom: bool = False) -> Any:
    session = start_session(path, session_options(threads, library, seldom))
    streamed = any(value.name == WEIGHTS_INPUT for value in session.get_inputs())
    return _WithWeightsFile(session, path.with_name(f"{path.name}.data")) if streamed else session


def session_options(threads: int, library: Path | None = None, seldom: bool = False) -> ort.SessionOptions:
    options = ort.SessionOptions()
    if library:
        options.register_custom_ops_library(str(library))
    if seldom:  # the weights stay mapped from their file, and are not copied into a faster layout
        options.add_session_config_entry("session.disable_prepacking", "1")
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan for every length that it has seen
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def start_session(path: Path, options: ort.SessionOptions) -> ort.InferenceSession:
    return ort.InferenceSession(
        str(path),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # slower than the Add and LayerNormalization that it replaces
    )
