"""Chooses the backend, device and precision, and says why. What was asked for and is missing is an error."""

import importlib.util
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import msgspec

from ..artifacts.card import Card
from ..artifacts.folder import GRAPH_VERSIONS, OLDEST_GRAPH_VERSION, ReaderFolder
from ..families import get_family
from ..types import PRECISIONS, Precision, quantized
from ..utils.errors import InputError, flag
from ..utils.gpus import Gpu, find_gpus
from ..utils.options import Options, option
from .kernels import find_kernels, require_kernels
from .registry import BACKENDS, BackendName, BackendSpec


class Runtime(msgspec.Struct, frozen=True):
    backend: BackendName
    device: str  # cpu, or cuda:N
    precision: Precision
    recheck: bool = False  # the close calls of int16 or int8 are worked out again in a higher precision

    @property
    def spec(self) -> BackendSpec:
        return BACKENDS[self.backend, self.device.partition(":")[0]]


@dataclass(frozen=True)
class RuntimeOptions(Options):
    backend: BackendName | None = option(None, "What runs the model. Default: tensorrt where it can run, else onnx.")
    device: str | None = option(None, "Default: the GPU, where there is one.", "cpu|cuda[:N]")
    precision: Precision | None = option(
        None,
        "The arithmetic. The default on a CPU is int16, and int8 is faster still. On a GPU it is fp16, or bf16 for T5 "
        "and decoder-only models.",
    )
    no_recheck: bool = option(
        False,
        "With int16 or int8, do not answer close calls again in a higher precision. This may change a few answers.",
    )
    batch_size: int | None = option(
        None, "Questions in a batch; 1 gives one question's latency. Default: automatic.", "N"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError(f"{flag('batch-size', self.batch_size)} holds no question. Give 1 or more.")


class Choice(NamedTuple):
    runtime: Runtime
    reason: str
    processor: str | None = None  # the GPU's model, or the kernels' instruction set: either can change a close call


def choose_precision(asked: Precision | None, card: Card, on_gpu: bool) -> Precision:
    if asked is None:
        return "fp32" if not on_gpu else "bf16" if get_family(card.family).overflows_in_fp16 else "fp16"
    if asked not in PRECISIONS:
        raise InputError(f"{flag('precision', asked)} is unknown. Give one of {', '.join(PRECISIONS)}.")
    if on_gpu and "cuda" not in PRECISIONS[asked].devices:
        raise InputError(f"{flag('precision', asked)} is for the CPU. On a GPU, give fp16, bf16 or fp32.")
    if not on_gpu and "cpu" not in PRECISIONS[asked].devices:
        raise InputError(f"{flag('precision', asked)} needs a GPU. On the CPU, give fp32 or int8, or to run, int16.")
    return asked


def asks_for_cpu(device: str | None, precision: Precision | None) -> bool:
    return device == "cpu" or quantized(precision)


def find_gpu(device: str | None) -> Gpu | None:
    """The GPU that `device` names. With no `device`, the first one, if there is any."""
    if device == "cpu":
        return None
    match = re.fullmatch(r"cuda(?::(\d+))?", device or "cuda")
    if not match:
        raise InputError(f"{flag('device', device)} is unknown. Give cpu, cuda or cuda:N.")
    gpus, index = find_gpus(), int(match[1] or 0)
    if index < len(gpus):
        return gpus[index]
    if device is None:
        return None
    seen = f"only {len(gpus)} NVIDIA GPUs are visible, counted from cuda:0" if gpus else "no NVIDIA GPU is visible"
    raise InputError(
        f"{flag('device', device)}: {seen}. Check the driver and CUDA_VISIBLE_DEVICES, or give {flag('device', 'cpu')}."
    )


def choose_runtime(
    reader: Card | ReaderFolder, wishes: RuntimeOptions, graphs: Literal["any", "exported", "own"] = "any"
) -> Choice:
    """What `wishes` leave open goes to TensorRT, then CUDA, and to the CPU where there is no GPU.

    A card stands for a reader that is yet to be exported. With `graphs` "exported", a folder runs by default on the
    target and in the precision of its export. With "own" it runs on nothing else, since nothing can be derived.
    """
    if isinstance(reader, Card):
        return _on_this_machine(reader, wishes)
    own, card, reason = reader.graphs, reader.card, None
    held = RuntimeOptions("tensorrt" if own.target == "tensorrt" else "onnx", "cpu" if own.target == "cpu" else "cuda")
    if reader.slim:
        _require_slim(reader, wishes, held)
        graphs, reason = "own", "its slim export holds nothing else"
    elif not (own.files or wishes.backend or quantized(wishes.precision) or get_family(card.family).builds(card.kind)):
        wishes = replace(wishes, backend="torch")
        reason = (
            f"qaeval has no graph of this {card.family} model, so it runs in transformers' own layers, which is slower"
        )
    if graphs == "own" or (graphs == "exported" and not (wishes.backend or wishes.device or wishes.precision)):
        wishes = replace(wishes, backend=wishes.backend or held.backend, device=wishes.device or held.device)
        if wishes.backend != "torch":
            wishes = replace(wishes, precision=wishes.precision or own.precision)
    if graphs == "own" and wishes.backend != "torch":
        _require_graphs(reader, wishes)
    choice = _on_this_machine(card, wishes)
    if graphs == "exported" and not wishes.precision and choice.runtime.precision == "int16" and own.target == "cpu":
        choice = _on_this_machine(card, replace(wishes, precision=own.precision))
    return choice._replace(reason=reason or choice.reason)


def _require_slim(reader: ReaderFolder, wishes: RuntimeOptions, held: RuntimeOptions) -> None:
    own = reader.graphs
    for name, value in {"backend": held.backend, "device": held.device, "precision": own.precision}.items():
        if (asked := getattr(wishes, name)) and asked.partition(":")[0] != value:
            raise InputError(
                f"{reader.path} is a slim export for {own.target} in {own.precision}, so {flag(name, asked)} cannot "
                f"run. For that, make a full export: qaeval export --checkpoint {reader.card.source} --out DIR."
            )


def _require_graphs(reader: ReaderFolder, wishes: RuntimeOptions) -> None:
    own, path, precision = reader.graphs, reader.path, wishes.precision
    spec = BACKENDS.get((wishes.backend or "onnx", "cpu" if wishes.device == "cpu" else "cuda"))

    def again(*options: str) -> str:
        return f"Run qaeval export --checkpoint {path} {' '.join([*options, ''])}--out DIR, and load that."

    if not own.files:
        raise InputError(
            f"{path} holds no graphs, since qaeval cannot write this model's. Give {flag('backend', 'torch')}."
        )
    if not OLDEST_GRAPH_VERSION <= own.version <= GRAPH_VERSIONS[own.target]:
        fix = "Upgrade qaeval." if reader.slim else again()
        raise InputError(f"{path} has graphs of version {own.version}, which this qaeval does not run. {fix}")
    if spec and spec.target != own.target:
        raise InputError(f"{path} was exported for {own.target}. {again('--target', str(spec.target))}")
    if precision == "int16" and not reader.slim:
        raise InputError(f"{path} holds no int16 graphs, which qaeval derives. Load it with qaeval.Reader.")
    if precision not in own.precisions:
        fix = again("--target", own.target, "--precision", str(precision))
        raise InputError(f"{path} was exported in {own.precision}. {fix}")


def _on_this_machine(card: Card, wishes: RuntimeOptions) -> Choice:
    backend, device, precision, recheck = wishes.backend, wishes.device, wishes.precision, not wishes.no_recheck
    builds = get_family(card.family).builds(card.kind)
    if precision and quantized(precision):
        if backend not in (None, "onnx") or device not in (None, "cpu"):
            raise InputError(
                f"{flag('precision', precision)} runs only with {flag('backend', 'onnx')} on {flag('device', 'cpu')}. "
                "Leave one of them out."
            )
        if precision == "int16":
            require_kernels(precision)
            if not builds:
                raise InputError(
                    f"qaeval has no int16 graph of a {card.family} model. Give {flag('precision', 'fp32')}."
                )
        instructions = getattr(find_kernels(), "instruction_set", None)
        return Choice(Runtime("onnx", "cpu", precision, recheck), _checking(recheck), instructions)
    gpu = find_gpu(device)
    reason = "--device cpu was given" if device else "no NVIDIA GPU is visible"
    if gpu is None and precision is None and backend in (None, "onnx"):
        kernels = find_kernels() if builds else f"qaeval has no such graph of {card.family}"
        if isinstance(kernels, str):
            return Choice(Runtime("onnx", "cpu", "fp32"), f"{reason}, and int16 is not available: {kernels}")
        reason = f"{reason}, and {_checking(recheck)}"
        return Choice(Runtime("onnx", "cpu", "int16", recheck), reason, kernels.instruction_set)
    if not recheck:
        raise InputError(
            f"{flag('no-recheck')} goes with {flag('precision', 'int16')} or int8. No other checks its answers again."
        )
    if gpu is None:
        if backend and (backend, "cpu") not in BACKENDS:
            raise InputError(
                f"{flag('backend', backend)} needs a GPU, but {reason}. Give {flag('backend', 'onnx')} for the CPU."
            )
        return Choice(Runtime(backend or "onnx", "cpu", choose_precision(precision, card, on_gpu=False)), reason)
    reason = f"{gpu.name} is there"
    if backend is None and not builds:
        backend, reason = "torch", f"{reason}, and qaeval has no GPU graph of a {card.family} model"
    if backend is None:
        backend = default_gpu_backend()
        reason += f", and TensorRT is {'' if backend == 'tensorrt' else 'not '}installed"
    if problem := BACKENDS[backend, "cuda"].gpu_problem(gpu):
        way_out = (
            "" if "--device cpu" in problem else f" Or give {'--backend onnx or ' * (backend != 'onnx')}--device cpu."
        )
        raise InputError(f"{gpu.name} cannot be used with {backend}. {problem}{way_out}")
    chosen = choose_precision(precision, card, on_gpu=True)
    if chosen == "bf16" and not gpu.has_bf16:
        if precision:
            raise InputError(f"{gpu.name} has no bf16. Give {flag('precision', 'fp16')} or fp32.")
        chosen, reason = "fp32" if backend == "torch" else "fp16", f"{reason}; it has no bf16"
    if (backend, chosen) == ("torch", "fp16") and get_family(card.family).overflows_in_fp16:
        raise InputError(
            f"{card.family.upper()} overflows in fp16 under PyTorch. Give {flag('precision', 'bf16')} or fp32, or "
            f"another {flag('backend')}."
        )
    return Choice(Runtime(backend, f"cuda:{gpu.index}", chosen), reason, gpu.name)


def _checking(recheck: bool) -> str:
    return "close calls are checked again" if recheck else "nothing is checked again, so answers may change"


def default_gpu_backend() -> BackendName:
    return "tensorrt" if importlib.util.find_spec("tensorrt") else "onnx"
