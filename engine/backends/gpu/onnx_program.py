"""GPU graphs in ONNX Runtime, through IO binding on the backend's own buffers."""

import contextlib
import io
from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

from ...utils.errors import InputError, OutOfMemoryError, RunError, flag, one_line
from ...utils.gpus import Gpu
from ..ort import ort
from .device import Launch, Tensor

CUDA = "CUDAExecutionProvider"

_ELEMENT_TYPES = {"float32": 1, "int32": 6, "int64": 7, "float16": 10, "bfloat16": 16}  # ONNX's numbers
_HARMFUL_FUSIONS = ["GatherToSliceFusion"]  # its slice of the position table makes the host wait three times a pass
_OUT_OF_MEMORY = ("failed to allocate", "out of memory", "alloc_failed", "smaller than requested bytes")


@contextlib.contextmanager
def _runtime_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no base class, and tell the cause only in their text
        cause = one_line(error)[-400:]
        if any(words in str(error).lower() for words in _OUT_OF_MEMORY):
            raise OutOfMemoryError(f"The GPU is out of memory ({cause}).") from error
        raise RunError(f"ONNX Runtime failed: {cause}. Run qaeval doctor, or give {flag('device', 'cpu')}.") from error


class OnnxProgram:
    def __init__(self, session: ort.InferenceSession, device_type: str, index: int, capture: bool = False) -> None:
        """With `capture`, each binding becomes a CUDA graph of its own at its first launch."""
        self.session, self._place = session, (device_type, index)
        self._inputs = {value.name for value in session.get_inputs()}
        self._graph_ids = count(1) if capture else None

    def has_output(self, name: str) -> bool:
        return any(value.name == name for value in self.session.get_outputs())

    def bind(self, inputs: dict[str, Tensor], outputs: dict[str, Tensor], bucket: int) -> Launch:
        binding, options = self.session.io_binding(), ort.RunOptions()
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        inputs = {name: tensor for name, tensor in inputs.items() if name in self._inputs}
        for tensors, attach in ((inputs, binding.bind_input), (outputs, binding.bind_output)):
            for name, tensor in tensors.items():
                attach(name, *self._place, _ELEMENT_TYPES[tensor.dtype.name], tensor.shape, tensor.address)
        if self._graph_ids:
            options.add_run_config_entry("gpu_graph_id", str(next(self._graph_ids)))

        def launch() -> None:
            with _runtime_errors():
                self.session.run_with_iobinding(binding, options)

        return launch


@cache
def _preload_libraries() -> None:
    """Load CUDA and cuDNN from their wheels. A failure shows when the provider does not come up."""
    with contextlib.redirect_stdout(io.StringIO()):  # it prints, and standard output may be carrying JSON
        ort.preload_dlls()
    ort.set_default_logger_severity(3)  # it warns of a plugin device that the built-in provider never needs


def session_options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.enable_mem_pattern = False  # it would keep a plan for every shape that it has seen
    options.log_severity_level = 3  # that shape arithmetic stays on the CPU is meant, and no cause for a warning
    return options


def _cuda_session(model: Path | bytes, **provider_options: object) -> ort.InferenceSession | None:
    """A session on the GPU, or None. Left alone, ONNX Runtime runs on the CPU when a library is missing."""
    if CUDA not in ort.get_available_providers():
        return None
    _preload_libraries()
    provider = CUDA, {name: str(value) for name, value in provider_options.items()}
    with _runtime_errors():
        session = ort.InferenceSession(
            model, session_options(), providers=[provider], enable_fallback=False, disabled_optimizers=_HARMFUL_FUSIONS
        )
    return session if session.get_providers()[0] == CUDA else None


def cuda_program(path: Path, index: int, stream: int, capture: bool) -> OnnxProgram:
    session = _cuda_session(
        path,
        device_id=index,
        user_compute_stream=stream,  # the backend's copies and the graph are then in order
        use_tf32=0,  # what is fp32 in a half-precision graph, such as the output layer, needs all of its bits
        enable_skip_layer_norm_strict_mode=1,  # its sums are then in fp32
        enable_cuda_graph=int(capture),
        arena_extend_strategy="kSameAsRequested",
    )
    if session is None:
        raise InputError(
            f"ONNX Runtime's CUDA provider did not load. Run qaeval doctor, or give {flag('device', 'cpu')}."
        )
    return OnnxProgram(session, "cuda", index, capture)


def cuda_provider_runs(gpu: Gpu) -> bool:
    """Tried on a graph of one node. Only running it shows whether this build has kernels for the GPU."""
    from onnx import parser

    model = parser.parse_model('<ir_version: 10, opset_import: ["": 20]> g (float[1] x) => (float[1] y) { y = Neg(x) }')
    try:
        session = _cuda_session(model.SerializeToString(), device_id=gpu.index)
        options = ort.RunOptions()
        options.log_severity_level = 4  # the error is raised too
        with _runtime_errors():
            return bool(session and session.run(None, {"x": np.ones(1, np.float32)}, options))
    except RunError as error:
        cause = one_line(error.__cause__ or error)[-200:]
        raise InputError(f"ONNX Runtime {ort.__version__} cannot compute on {gpu.name} ({cause}).") from error
