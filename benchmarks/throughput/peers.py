"""The tools that are measured, and the environment that each runs in."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from qaeval.engine.utils import hardware
from qaeval.engine.utils.storage import file_hash, fingerprint

ROOT = Path(__file__).parents[2]
_QAEVAL_SOURCES = ("api/**/*.py", "engine/**/*.py", "export/**/*.py", "kernels/**/*.[ch]", "kernels/**/*.py")


class CannotRunError(Exception):
    """Its message is the reason that the table gives."""


@dataclass(frozen=True)
class Peer:
    tool: str
    variant: str

    def __str__(self) -> str:
        return f"{self.tool} {self.variant}"


REFERENCE = Peer("transformers", "fp32")
EXAMPLES = Peer("transformers", "examples")
DEFAULT = Peer("qaeval", "int16")


def peers_for(generative: bool, on_gpu: bool) -> list[Peer]:
    """The reference comes first."""
    if on_gpu:
        peers = {"transformers": "fp32 bf16 fp16", "optimum": "fp16", "qaeval": "torch onnx tensorrt"}
    else:
        special = {"ctranslate2": "fp32 int16 int8"} if generative else {"openvino": "fp32 bf16"}
        peers = {"transformers": "fp32 bf16", "optimum": "fp32 int8", "qaeval": "fp32 int16 int8 int8-alone"}
        peers |= {"exporters": "fp32"} | special
    return [Peer(tool, variant) for tool, variants in peers.items() for variant in variants.split()]


def python_of(tool: str) -> Path:
    python = Path(sys.executable) if tool == "qaeval" else Path(f"{sys.prefix}-{tool}", "bin", "python")
    if tool != "qaeval" and not (python.parents[1] / ".installed").exists():
        raise CannotRunError(f"it is not installed in {python.parents[1].name}; make bench tries that")
    return python


def require_runnable(who: Peer, generative: bool, device: str) -> None:
    """Refuse what is known to fail without starting a process."""
    if who.variant == "bf16" and device == "cpu" and not hardware.cpu_has_bf16():
        raise CannotRunError("this CPU has no bf16")
    if who.tool == "exporters" and generative:
        raise CannotRunError("its export for generation leaves out the text encoder, and has no generate method")
    python_of(who.tool)


@cache
def identity(tool: str) -> str:
    """Of all that can change a tool's answers or best settings: its packages, and the code here that drives it."""
    drivers = ("benchmarks/plain*.py", f"benchmarks/peers/on_{tool}.py")
    patterns = (*drivers, *_QAEVAL_SOURCES) if tool == "qaeval" else drivers
    sources = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    packages = sorted(path.name for path in python_of(tool).parents[1].glob("lib/*/site-packages/*.dist-info"))
    return fingerprint(packages, [file_hash(path) for path in sources])
