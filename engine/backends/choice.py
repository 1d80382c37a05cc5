"""Chooses the backend, device and precision, and says why. What was asked for and is missing is an error."""

import importlib.util
import re
from dataclasses import dataclass
from typing import get_args

import msgspec

from ..artifacts.card import Card
from ..families import get_family
from ..types import QUANTIZED, Precision
from ..utils.errors import InputError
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
        False, "With int16 or int8, do not answer near ties again in a higher precision. This may change a few answers."
    )
    batch_size: int | None = option(
        None, "Questions in a batch; 1 gives one question's latency. Default: automatic.", "N"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError(f"--batch-size {self.batch_size} holds no question. Give 1 or more.")

    @property
    def wishes(self) -> tuple[BackendName | None, str | None, Precision | None, bool]:
        """The arguments of `choose_runtime` after the card."""
        return self.backend, self.device, self.precision, not self.no_recheck


def choose_precision(asked: Precision | None, card: Card, on_gpu: bool) -> Precision:
    if asked not in (None, *get_args(Precision)):
        raise InputError(f"--precision {asked} is unknown. Give one of {', '.join(get_args(Precision))}.")
    if on_gpu:
        if asked in QUANTIZED:
            raise InputError(f"--precision {asked} is for the CPU. On a GPU, give fp16, bf16 or fp32.")
        return asked or ("bf16" if get_family(card.family).overflows_in_fp16 else "fp16")
    if asked not in (None, "fp32", *QUANTIZED):
        raise InputError(f"--precision {asked} needs a GPU. On the CPU, give fp32 or int8, or to run, int16.")
    return asked or "fp32"


def asks_for_cpu(device: str | None, precision: Precision | None) -> bool:
    return device == "cpu" or precision in QUANTIZED


def find_gpu(device: str | None) -> Gpu | None:
    """The GPU that `device` names. With no `device`, the first one, if there is any."""
    if device == "cpu":
        return None
    match = re.fullmatch(r"cuda(?::(\d+))?", device or "cuda")
    if not match:
        raise InputError(f"--device {device} is unknown. Give cpu, cuda or cuda:N.")
    gpus, index = find_gpus(), int(match[1] or 0)
    if index < len(gpus):
        return gpus[index]
    if device is None:
        return None
    seen = f"only {len(gpus)} NVIDIA GPUs are visible, counted from cuda:0" if gpus else "no NVIDIA GPU is visible"
    raise InputError(f"--device {device}: {seen}. Check the driver and CUDA_VISIBLE_DEVICES, or give --device cpu.")


def choose_runtime(
    card: Card, backend: BackendName | None, device: str | None, precision: Precision | None, recheck: bool = True
) -> tuple[Runtime, str]:
    """TensorRT, then CUDA, and the CPU where there is no GPU."""
    if precision in QUANTIZED:
        if backend not in (None, "onnx") or device not in (None, "cpu"):
            raise InputError(
                f"--precision {precision} runs only with --backend onnx on --device cpu. Leave one of them out."
            )
        if precision == "int16":
            require_kernels(precision)
            if not get_family(card.family).builds(card.kind):
                raise InputError(f"qaeval has no int16 graph of a {card.family} model. Give --precision fp32.")
        return Runtime("onnx", "cpu", precision, recheck), _checking(recheck)
    gpu = find_gpu(device)
    reason = "--device cpu was given" if device else "no NVIDIA GPU is visible"
    if gpu is None and precision is None and backend in (None, "onnx"):
        kernels = (
            find_kernels()
            if get_family(card.family).builds(card.kind)
            else f"qaeval has no such graph of {card.family}"
        )
        if isinstance(kernels, str):
            return Runtime("onnx", "cpu", "fp32"), f"{reason}, and int16 is not available: {kernels}"
        return Runtime("onnx", "cpu", "int16", recheck), f"{reason}, and {_checking(recheck)}"
    if not recheck:
        raise InputError("--no-recheck goes with --precision int16 or int8. No other checks its answers again.")
    if gpu is None:
        if backend and (backend, "cpu") not in BACKENDS:
            raise InputError(f"--backend {backend} needs a GPU, but {reason}. Give --backend onnx for the CPU.")
        return Runtime(backend or "onnx", "cpu", choose_precision(precision, card, on_gpu=False)), reason
    reason = f"{gpu.name} is there"
    if backend is None and not get_family(card.family).builds(card.kind):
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
            raise InputError(f"{gpu.name} has no bf16. Give --precision fp16 or fp32.")
        chosen, reason = "fp32" if backend == "torch" else "fp16", f"{reason}; it has no bf16"
    if (backend, chosen) == ("torch", "fp16") and get_family(card.family).overflows_in_fp16:
        raise InputError(
            f"{card.family.upper()} overflows in fp16 under PyTorch. Give --precision bf16 or fp32, or another "
            "--backend."
        )
    return Runtime(backend, f"cuda:{gpu.index}", chosen), reason


def _checking(recheck: bool) -> str:
    return "close calls are checked again" if recheck else "nothing is checked again, so answers may change"


def default_gpu_backend() -> BackendName:
    return "tensorrt" if importlib.util.find_spec("tensorrt") else "onnx"
