"""Chooses the backend, device and precision, and says why. What was asked for and is missing is an error."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import msgspec

from ..artifacts.card import Card
from ..artifacts.folder import GRAPH_VERSIONS, OLDEST_GRAPH_VERSION, ReaderFolder
from ..families import get_family
from ..families.architecture import Architecture
from ..families.family import UnsupportedError
from ..types import PRECISIONS, Precision, quantized
from ..utils.errors import InputError, flag
from ..utils.gpus import Gpu, find_gpus
from ..utils.options import Options, option
from .kernels import find_kernels, require_kernels
from .registry import BACKENDS, GPU_BACKENDS, BackendName, BackendSpec

_WEIGHTS_SHARE = 0.9  # of a GPU's memory, at most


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
    backend: BackendName | None = option(None, "What runs the model. Default: the fastest that works here.")
    device: str | None = option(None, "Default: the GPU, where there is one.", "cpu|cuda[:N]")
    precision: Precision | None = option(
        None,
        "The arithmetic. The default on a CPU is int16. int8 is faster only where it has few close calls, and a chat "
        "model has many. On a GPU the default is fp16, or bf16 for T5, ModernBERT and decoder-only models.",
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


class _Model(NamedTuple):
    """What a choice depends on. Before its export, a reader's architecture is not known."""

    card: Card
    has_graphs: bool  # qaeval can write them
    architecture: Architecture | None
    parameters: Callable[[], int]

    @classmethod
    def of(cls, reader: ReaderFolder) -> "_Model":
        family, architecture = get_family(reader.card.family), None
        if family.builds(reader.card.kind):
            with suppress(UnsupportedError):
                architecture = family.architecture(reader.config)
        return cls(reader.card, architecture is not None, architecture, lambda: reader.manifest.parameters)


def choose_precision(asked: Precision | None, card: Card, on_gpu: bool) -> Precision:
    if asked is None:
        wide = card.kind == "d_gen" or get_family(card.family).overflows_in_fp16
        return "fp32" if not on_gpu else "bf16" if wide else "fp16"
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
    reader: Card | ReaderFolder,
    wishes: RuntimeOptions,
    graphs: Literal["any", "exported", "own"] = "any",
    parameters: Callable[[], int] = lambda: 0,
) -> Choice:
    """What `wishes` leave open goes to the fastest backend that works on the GPU, and to the CPU where there is none.

    A card stands for a reader that is yet to be exported, whose `parameters` are counted only for a GPU. With `graphs`
    "exported", a folder runs by default on the target and in the precision of its export. With "own" it runs on nothing
    else, since nothing can be derived.
    """
    if isinstance(reader, Card):
        model = _Model(reader, get_family(reader.family).builds(reader.kind), None, parameters)
        return _on_this_machine(model, wishes)
    own, card, reason = reader.graphs, reader.card, None
    held = RuntimeOptions("tensorrt" if own.target == "tensorrt" else "onnx", "cpu" if own.target == "cpu" else "cuda")
    if reader.slim:
        _require_slim(reader, wishes, held)
        graphs, reason = "own", "its slim export holds nothing else"
    elif not (own.files or wishes.backend or quantized(wishes.precision)):
        problem = get_family(card.family).graph_problem(card.kind, reader.config)
        if problem := problem or ("its folder holds no graphs" if graphs == "own" else None):
            wishes = replace(wishes, backend="torch")
            reason = f"{problem}, so it runs in transformers' own layers, which is slower"
    as_exported = graphs == "exported" and not (wishes.backend or wishes.device or wishes.precision)
    gpu = find_gpu(None) if as_exported and own.target != "cpu" else None
    if gpu and BACKENDS[held.backend or "onnx", "cuda"].gpu_problem(gpu):
        as_exported = False
    if graphs == "own" or as_exported:
        wishes = replace(wishes, backend=wishes.backend or held.backend, device=wishes.device or held.device)
        if wishes.backend != "torch":
            wishes = replace(wishes, precision=wishes.precision or own.precision)
    if graphs == "own" and wishes.backend != "torch":
        _require_graphs(reader, wishes)
    choice = _on_this_machine(model := _Model.of(reader), wishes)
    if graphs == "exported" and not wishes.precision and choice.runtime.precision == "int16" and own.target == "cpu":
        choice = _on_this_machine(model, replace(wishes, precision=own.precision))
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

    if not own.files and get_family(reader.card.family).builds(reader.card.kind):
        raise InputError(f"{path} holds no graphs, since the runs that use it derive their own. {again()}")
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


def _on_this_machine(model: _Model, wishes: RuntimeOptions) -> Choice:
    backend, device, precision, recheck = wishes.backend, wishes.device, wishes.precision, not wishes.no_recheck
    card, builds = model.card, get_family(model.card.family).builds(model.card.kind)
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
    backend, reason = _gpu_backend(model, gpu, backend)
    family, chosen = get_family(card.family), choose_precision(precision, card, on_gpu=True)
    # qaeval's own layers keep in fp32 what would overflow, and transformers' do not.
    overflows = family.overflows_in_fp16 and backend == "torch" and not (model.has_graphs and family.own_torch_layers)
    if chosen == "bf16" and not gpu.has_bf16:
        if precision:
            raise InputError(f"{gpu.name} has no bf16. Give {flag('precision', 'fp32')}, or leave it out.")
        chosen, reason = "fp32" if overflows else "fp16", f"{reason}; it has no bf16"
    if chosen == "fp16" and overflows:
        raise InputError(
            f"A {card.family} model can overflow in fp16 under PyTorch. Give {flag('precision', 'bf16')} or fp32, or "
            f"another {flag('backend')}."
        )
    _require_fit(model, gpu, chosen)
    return Choice(Runtime(backend, f"cuda:{gpu.index}", chosen), reason, gpu.name)


def _gpu_backend(model: _Model, gpu: Gpu, asked: BackendName | None) -> tuple[BackendName, str]:
    """With the reason, which tells how to get each faster one."""
    names, reason = [asked] if asked else list(GPU_BACKENDS), f"{gpu.name} is there"
    if not asked and not model.has_graphs:
        names, reason = ["torch"], f"{reason}, and qaeval has no GPU graph of this {model.card.family} model"
    elif not asked and model.architecture and model.architecture.encoder.attention.score_cap:
        names, reason = names[1:], f"{reason}, and TensorRT has no fused attention that caps scores"
    problems: list[str] = []
    for name in names:
        if not (problem := BACKENDS[name, "cuda"].gpu_problem(gpu)):
            return name, f"{reason}. A faster backend is missing. {' '.join(problems)[:-1]}" if problems else reason
        problems.append(f"{name}: {problem}")
    way_out = f"leave {flag('backend')} out, or " * bool(asked)
    raise InputError(f"{gpu.name} cannot be used. {' '.join(problems)} Or {way_out}give {flag('device', 'cpu')}.")


def _require_fit(model: _Model, gpu: Gpu, precision: Precision) -> None:
    parameters, room = model.parameters(), _WEIGHTS_SHARE * gpu.memory
    if (size := parameters * (4 if precision == "fp32" else 2)) > room:
        half = f"half {flag('precision')}, " * (precision == "fp32" and size / 2 <= room)
        raise InputError(
            f"{model.card.name} does not fit {gpu.name}. Its {parameters:,} parameters take {size / 1e9:.1f} GB in "
            f"{precision}, and the GPU has {gpu.memory / 1e9:.1f} GB, of which a run needs a tenth. Use {half}a "
            f"smaller model, a larger GPU, or {flag('device', 'cpu')}."
        )


def _checking(recheck: bool) -> str:
    return "close calls are checked again" if recheck else "nothing is checked again, so answers may change"
