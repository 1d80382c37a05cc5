"""Where a run's time goes: the device's idle share, its top kernels, and the share of its peak FLOP/s."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch

import qaeval
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.gpu.shapes import DTYPES
from qaeval.engine.families import get_family
from qaeval.engine.runtime.pipeline import quick_thread_switches
from qaeval.engine.types import Answer, Precision

from ..common import timed
from .data import pairs, question_files
from .models import random_reader
from .setup import Result, Setup, attempted
from .speed import ANSWER_OPTIONS, LENGTH, default_precision

_TOP_KERNELS = 12


def busy_time(intervals: Sequence[tuple[float, float]]) -> float:
    """The length of their union."""
    busy, reached = 0.0, -float("inf")
    for start, end in sorted(intervals):
        busy += max(0, end - max(start, reached))
        reached = max(reached, end)
    return busy


def _peak_flops(setup: Setup, precision: Precision) -> float:
    """Measured, on the product of two large square matrices."""
    size = 256 if setup.quick else 8192
    matrix = torch.randn(size, size, device=setup.device, dtype=getattr(torch, DTYPES[precision].name))

    def ten_products() -> None:
        for _ in range(10):
            product = matrix @ matrix
        product[0, 0].item()  # waits for the device

    return 10 * 2 * size**3 / min(timed(ten_products)[1] for _ in range(3))


def _encoder_flops(reader: ReaderFolder, answers: Sequence[Answer]) -> float:
    """Of real tokens, without padding. Both readers' feed-forward blocks are four times as wide as their states."""
    model = get_family(reader.card.family).architecture(reader.config)
    tokens, squares = sum(a.tokens for a in answers), sum(a.tokens**2 / a.windows for a in answers)
    return model.encoder.layers * (24 * model.hidden**2 * tokens + 4 * model.hidden * squares)


def _profile(setup: Setup, preset: str) -> Result:
    folder, asked = random_reader(setup, preset, setup.quick), pairs(question_files(setup)[1])
    precision, backend = default_precision(setup, folder), setup.backends()[0]
    options: dict[str, Any] = {"backend": backend, "device": setup.device, "precision": precision}
    reader = qaeval.Reader.load(folder.path, length=LENGTH, **options, **ANSWER_OPTIONS[preset])
    profiler: Any = torch.profiler
    if setup.on_gpu:
        categories, recording = {"kernel", "gpu_memcpy", "gpu_memset"}, {"activities": [profiler.ProfilerActivity.CUDA]}
    else:  # its operators stand in for kernels, and run in the backend's thread
        categories = {"cpu_op"}
        recording = {"experimental_config": profiler._ExperimentalConfig(profile_all_threads=True)}
    with profiler.profile(**recording) as recorded, quick_thread_switches():  # as in a run
        answers, seconds = timed(reader.answer_batch, asked)
    recorded.export_chrome_trace(str(trace := setup.scratch / "trace.json"))
    events = [event for event in json.loads(trace.read_bytes())["traceEvents"] if event.get("cat") in categories]
    if not events:
        raise ValueError("The profiler recorded no kernel.")
    busy, by_name = busy_time([(e["ts"], e["ts"] + e["dur"]) for e in events]), Counter[str]()
    for event in events:
        by_name[event["name"][:120]] += event["dur"]
    peak = _peak_flops(setup, precision)
    return {
        "backend": backend,
        "precision": precision,
        "questions": len(asked),
        "seconds": seconds,
        "idle_share": 1 - busy / 1e6 / seconds,
        "peak_tflops": peak / 1e12,
        "share_of_peak": _encoder_flops(folder, answers) / seconds / peak,
        "top_kernels": [{"name": name, "share": time / busy} for name, time in by_name.most_common(_TOP_KERNELS)],
    }


def both_readers(setup: Setup) -> Iterator[Result]:
    for preset in ANSWER_OPTIONS:
        yield attempted({"reader": preset}, partial(_profile, setup, preset))
