"""The tools that are measured, and how each is run and its results are cached."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from qaeval.engine.runtime.environment import describe_hardware
from qaeval.engine.utils import hardware
from qaeval.engine.utils.storage import atomic_write, file_hash, fingerprint, safe_name

from ..peers import Job

Pairs = list[tuple[str, str]]

ROOT = Path(__file__).parents[2]
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


class CannotRunError(Exception):
    """Its message is the reason that the table gives."""


@dataclass(frozen=True)
class Peer:
    tool: str
    variant: str

    def __str__(self) -> str:
        return f"{self.tool} {self.variant}"


REFERENCE = Peer("transformers", "fp32")


def peers_for(generative: bool, on_gpu: bool) -> list[Peer]:
    """The reference comes first."""
    if on_gpu:
        peers = {"transformers": "fp32 bf16 fp16", "optimum": "fp16", "qaeval": "torch onnx tensorrt"}
    else:
        special = {"ctranslate2": "fp32 int8"} if generative else {"openvino": "fp32 bf16"}
        peers = {"transformers": "fp32 examples bf16", "optimum": "fp32 int8"} | special
        peers["qaeval"] = "fp32 int8 int8-alone"
    return [Peer(tool, variant) for tool, variants in peers.items() for variant in variants.split()]


class Setting(msgspec.Struct, frozen=True):
    streams: int = 1
    batch_size: int = 0  # 0 leaves it to the tool


class Outcome(msgspec.Struct, frozen=True):
    seconds: list[float]
    answers: list[str]
    memory: int | None


@cache
def _python(tool: str) -> Path:
    python = Path(sys.executable) if tool == "qaeval" else Path(f"{sys.prefix}-{tool}", "bin", "python")
    if tool != "qaeval" and not (python.parents[1] / ".installed").exists():
        raise CannotRunError(f"it is not installed in {python.parents[1].name}; make bench tries that")
    return python


@cache
def _identity(tool: str) -> str:
    """Of all that can change a tool's answers or best settings: its packages, and the code here that drives it."""
    folders = ("engine", "export", "api") if tool == "qaeval" else ()
    sources = [ROOT / "benchmarks/plain.py", ROOT / f"benchmarks/peers/on_{tool}.py"]
    sources += [path for folder in folders for path in sorted((ROOT / folder).rglob("*.py"))]
    packages = sorted(path.name for path in _python(tool).parents[1].glob("lib/*/site-packages/*.dist-info"))
    return fingerprint(packages, [file_hash(path) for path in sources])


@dataclass(frozen=True)
class BenchmarkCase:
    """One checkpoint, at one length, on one device."""

    checkpoint: str
    generative: bool
    length: int
    device: str
    home: Path

    def run(self, who: Peer, pairs: Pairs, streams: int, batch_sizes: list[int], one_by_one: bool = False) -> Outcome:
        if who.variant == "bf16" and self.device == "cpu" and not hardware.cpu_has_bf16():
            raise CannotRunError("this CPU has no bf16")
        threads = hardware.cores() // streams
        folder = self.home / "models" / safe_name(self.checkpoint) / f"{who.tool}-{_identity(who.tool)}"
        job = Job(
            *(who.tool, who.variant, self.checkpoint, self.generative, self.length, self.device),
            *(str(folder.resolve()), streams, threads, batch_sizes, pairs, one_by_one),
        )
        environment = os.environ | _QUIET | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": str(ROOT)}
        with TemporaryDirectory() as scratch:
            given, result = Path(scratch, "job.json"), Path(scratch, "result.json")
            given.write_text(json.dumps(asdict(job)))
            command = [str(_python(who.tool)), "-m", "benchmarks.peers", str(given), str(result)]
            done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
            if done.returncode:
                said = done.stderr.strip().splitlines()
                raise CannotRunError(said[-1][:300] if said and done.returncode > 0 else f"exit code {done.returncode}")
            return msgspec.json.decode(result.read_bytes(), type=Outcome)

    def remembered(self, who: Peer, pairs: Pairs, streams: int, batch_sizes: list[int]) -> Outcome:
        """As `run`, but only once on this hardware."""
        what = self.checkpoint, self.length, describe_hardware(self.device), _identity(who.tool), who.variant
        path = self.home / "remembered" / f"{fingerprint(what, pairs, streams, batch_sizes)}.json"
        if not path.exists():
            print(f"  {who}: {len(pairs):,} questions in batches of {batch_sizes}, {streams} at once", file=sys.stderr)
            outcome = self.run(who, pairs, streams, batch_sizes)
            with atomic_write(path) as file:
                file.write(msgspec.json.encode(outcome))
        return msgspec.json.decode(path.read_bytes(), type=Outcome)

    def best_setting(self, who: Peer, pairs: Pairs) -> Setting:
        """A peer's fastest on `pairs`. qaeval, and the example scripts, keep their defaults."""
        if who.tool == "qaeval" or who.variant == "examples":
            return Setting(1, 0 if who.tool == "qaeval" else 8)
        on_cpu = self.device == "cpu"
        generating = [8, 16, 32] if who.tool == "ctranslate2" else [4, 8, 16]
        sizes = (generating if self.generative else [1, 4, 8]) if on_cpu else [32, 128, 256]
        seconds = {
            Setting(streams, size): taken
            for streams in sorted({1, hardware.cores() if on_cpu else 1})
            for size, taken in zip(sizes, self.remembered(who, pairs, streams, sizes).seconds, strict=True)
        }
        while True:  # a best size at the edge of those tried is followed outwards
            best = min(seconds, key=seconds.__getitem__)
            tried = [setting.batch_size for setting in seconds if setting.streams == best.streams]
            size = {min(tried): best.batch_size // 2, max(tried): best.batch_size * 2}.get(best.batch_size, 0)
            if not 0 < size * best.streams <= len(pairs):
                return best
            (seconds[Setting(best.streams, size)],) = self.remembered(who, pairs, best.streams, [size]).seconds
