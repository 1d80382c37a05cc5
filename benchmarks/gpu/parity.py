"""Each kind of reader, in each backend and precision, against transformers in fp32 on the CPU.

Random weights give scores that lie close together, so an error is measured against the scores' own spread.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp
from typing import cast

import numpy as np

from qaeval.api.deriving import loader_for
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.artifacts.probes import Probe
from qaeval.engine.backends.choice import RuntimeOptions, choose_precision, choose_runtime, find_gpu
from qaeval.engine.backends.gpu.backend import IN_FLIGHT
from qaeval.engine.backends.gpu.cpu_emulation import emulated_backend
from qaeval.engine.backends.protocol import Backend
from qaeval.engine.backends.pytorch.cpu import transformers_backend
from qaeval.engine.backends.pytorch.gpu import open_torch_backend
from qaeval.engine.backends.registry import BACKENDS, BackendName
from qaeval.engine.kinds import kind_of
from qaeval.engine.kinds.probes import run_probes
from qaeval.engine.types import FloatPrecision
from qaeval.engine.utils.workspace import Workspace
from qaeval.export.write import write_graphs

from .models import TINY_VOCABULARY, random_reader
from .setup import Result, Setup, attempted

# The root of the mean square error, over the standard deviation of transformers' scores.
TOLERANCES: dict[FloatPrecision, float] = {"fp32": 0.001, "fp16": 0.03, "bf16": 0.2}
_PRESETS = ("bart_e_ext", "t5_ed_ext", "t5_ed_gen", "llama_d_gen", "bart_ed_gen", "bart_ed_ext", "t5_e_ext")
_LENGTH = 256


def expected_results(reader: ReaderFolder, vocabulary: int = TINY_VOCABULARY) -> list[Probe]:
    """transformers' results on random tokens. The lengths differ widely, so batches hold much padding."""
    random, kind = np.random.default_rng(0), kind_of(reader.card)
    lengths = np.geomspace(8, _LENGTH, 24).astype(int).tolist()
    probes = [Probe(random.integers(4, vocabulary, n).tolist(), (2, n - 1, 2)) for n in lengths]
    return run_probes(transformers_backend(kind.load_module(reader.checkpoint)), reader.card, probes)


def relative_error(backend: Backend, reader: ReaderFolder, expected: list[Probe]) -> float:
    """The larger of two: with the host feeding each step, and with the backend generating by itself."""
    by_ids = {tuple(probe.ids): probe.values for probe in expected}
    spread = np.concatenate(list(by_ids.values())).std(axis=0)
    unaided = partial(kind_of(reader.card).probe_unaided, backend)
    alone = list(chain(*backend.threads.map(unaided, (expected[at::8] for at in range(8)))))
    errors = []
    for results in filter(None, (run_probes(backend, reader.card, expected), alone)):
        differences = [np.subtract(r.values, by_ids[tuple(r.ids)][: len(r.values)]) for r in results]
        errors.append(np.sqrt(np.mean((np.concatenate(differences) / spread) ** 2)))
    return float(np.max(errors))


def open_backend(setup: Setup, reader: ReaderFolder, name: BackendName, precision: FloatPrecision) -> Backend:
    """On the CPU, the GPU's own graphs and code still run."""
    if setup.on_gpu:
        runtime = choose_runtime(reader, RuntimeOptions(name, setup.device, precision)).runtime
        return loader_for(Workspace(), reader, runtime).backend(_LENGTH, IN_FLIGHT)
    kind, target = kind_of(reader.card), BACKENDS[name, "cuda"].target
    if not target:
        return open_torch_backend(kind.load_module(reader.checkpoint), "cpu", precision, _LENGTH, IN_FLIGHT)
    folder = Path(mkdtemp(dir=setup.scratch))
    profile = write_graphs(reader.path, reader.card, target, precision, folder).geometry
    assert profile
    return emulated_backend(kind.graph_files(folder), reader.card, profile)


def _left_out(setup: Setup, reader: ReaderFolder, name: BackendName, precision: FloatPrecision) -> str | None:
    if gpu := find_gpu(setup.device):
        return "this GPU has no bf16" if precision == "bf16" and not gpu.has_bf16 else None
    return "a CPU runs these graphs in fp32 only" if name != "torch" and precision != "fp32" else None


def _check(
    setup: Setup, reader: ReaderFolder, expected: list[Probe], name: BackendName, precision: FloatPrecision
) -> Result:
    if reason := _left_out(setup, reader, name, precision):
        return {"left_out": reason}
    error = relative_error(open_backend(setup, reader, name, precision), reader, expected)
    tolerance = TOLERANCES[precision]
    result: Result = {"relative_error": error if np.isfinite(error) else None, "tolerance": tolerance}
    if not error <= tolerance:
        result["error"] = f"{reader.card.name} on {name} in {precision} is off by {error:.3g} of its scores' spread."
    return result


def compared(setup: Setup, reader: ReaderFolder, expected: list[Probe], name: BackendName) -> Result:
    """In the precision that a run on a GPU would take."""
    if setup.on_gpu:
        precision = choose_runtime(reader, RuntimeOptions(name, setup.device)).runtime.precision
    else:
        precision = choose_precision(None, reader.card, on_gpu=True)
    case = {"reader": reader.card.name, "backend": name, "precision": precision}
    return attempted(case, partial(_check, setup, reader, expected, name, cast(FloatPrecision, precision)))


def against_the_cpu(setup: Setup) -> Iterator[Result]:
    """TensorRT comes last, since its builds take longest."""
    readers = [random_reader(setup, preset, tiny=True) for preset in _PRESETS[: 4 if setup.quick else None]]
    expected = list(map(expected_results, readers))
    for name in reversed(setup.backends() if setup.on_gpu else list(setup.problems)):
        for reader, results in zip(readers, expected, strict=True):
            for precision in TOLERANCES:
                case = {"reader": reader.card.name, "backend": name, "precision": precision}
                yield attempted(case, partial(_check, setup, reader, results, name, precision))
