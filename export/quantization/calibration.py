"""Fits a reader's int8 graphs to half of the bundled text, and tests them on the rest."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...engine.artifacts.card import Card
from ...engine.artifacts.folder import DECODER_GRAPH, Calibration
from ...engine.artifacts.probes import Probe
from ...engine.backends.onnx_cpu import cpu_backend
from ...engine.backends.sessions import open_session
from ...engine.data.file import read_questions
from ...engine.data.question import Question
from ...engine.data.sources import SAMPLE
from ...engine.families.architecture import Architecture
from ...engine.kinds import kind_of
from ...engine.kinds.kind import GraphWriter
from ...engine.kinds.probes import check_probes, run_probes
from ...engine.text.settings import DEFAULT_LENGTH, Settings
from ...engine.text.tokenizer import Tokenizer, stored_tokenizer
from ...engine.text.windows import WindowCutter
from ...engine.utils import hardware
from ...engine.utils.progress import log
from ..layers.builder import GraphBuilder, Value
from ..layers.fused import Epilogue
from ..layers.network import MatMulBuilder
from ..layers.weights import Weights
from ..targets import save_graphs
from ..targets.cpu import CpuGraphs
from ..targets.kernels import KernelGraphs
from .int8 import Int8MatMulBuilder, Moments
from .linear import Int8Linears, Int16Linears
from .thresholds import set_thresholds

Writer = GraphWriter[GraphBuilder]

_LENGTH = 384
_WATCHED = "watched_"


def write_int8_graphs(source: Path, card: Card, model: Architecture, weights: Weights, out: Path) -> Calibration:
    """In stock operators, of the reader in `source`. `out` already holds the fp32 graphs."""

    def quantized(moments: dict[str, list[Moments]]) -> Writer:
        def products(name: str) -> MatMulBuilder:
            return Int8MatMulBuilder(iter(moments[name]), token_axis=0 if name == DECODER_GRAPH else 1)

        return CpuGraphs(card, model, weights, products)

    watched = CpuGraphs(card, model, weights, lambda name: _WatchedMatMuls())
    return _calibrate(source, card, watched, quantized, kind_of(card).graph_files(out), out, None)


def write_int8_kernel_graphs(
    source: Path, card: Card, model: Architecture, weights: Weights, int16: Path, out: Path, library: Path
) -> Calibration:
    """In qaeval's operators. They are held against the graphs in the folder `int16`, which settle their close calls."""

    def quantized(moments: dict[str, list[Moments]]) -> Writer:
        return KernelGraphs(card, model, weights, lambda name: Int8Linears(iter(moments[name])))

    watched = KernelGraphs(card, model, weights, lambda name: _WatchedLinears())
    return _calibrate(source, card, watched, quantized, kind_of(card).graph_files(int16), out, library)


def _calibrate(
    source: Path,
    card: Card,
    watched: Writer,
    quantized: Callable[[dict[str, list[Moments]]], Writer],
    exact: list[Path],
    out: Path,
    library: Path | None,
) -> Calibration:
    log.info("Calibrating int8 on the bundled text.")
    fitting, testing = _inputs(card, stored_tokenizer(source))
    files = save_graphs(quantized(_watch(card, watched, fitting, out, library)), card, out, "int8")
    session = partial(open_session, library=library)
    expected = run_probes(cpu_backend(exact, card, hardware.cores(), session=session), card, testing)
    backend = cpu_backend(files, card, hardware.cores(), session=session)
    calibration = set_thresholds(card, expected, run_probes(backend, card, expected))
    check_probes(backend, card, source, "int8", "The int8 export", DEFAULT_LENGTH, calibration.tolerance)
    return calibration


def _inputs(card: Card, text: Tokenizer) -> tuple[list[Probe], list[Probe]]:
    """Inputs on half of the contexts to fit the scales to, and on the other half to test them.

    Half of the latter put a question to the wrong context. That makes close calls, which easy text does not.
    """
    questions = [question for path in sorted(SAMPLE.glob("*.jsonl")) for _, question in read_questions(path)]
    contexts = list(dict.fromkeys(question.context for question in questions))
    fitting = [question for question in {q.context: q for q in questions}.values() if question.context in contexts[::2]]
    others = [question for question in questions if question.context in contexts[1::2]]
    astray = [Question(q.id, questions[7 * n % len(questions)].text, q.context) for n, q in enumerate(others)]
    kind = kind_of(card)
    settings = Settings(min(kind.longest_input(card), _LENGTH), 1, card.template, 0, None)
    cutter = (kind.cutter if kind.takes_chat else WindowCutter)(text, settings)  # windows make more inputs

    def probes(chosen: list[Question], most: int) -> list[Probe]:
        windows = [p.windows[n % len(p.windows) :][:most] for n, p in enumerate(cutter.prepare(chosen))]
        return list({window.ids.tobytes(): Probe.of(window) for some in windows for window in some}.values())

    return probes(fitting, 4), probes(others + astray, 1)


def _expose(g: GraphBuilder, x: Value, number: int, channels: int) -> None:
    g.output(f"{_WATCHED}{number}", g.op("Identity", x), np.float32, [None, None, channels])


class _WatchedMatMuls(MatMulBuilder):
    """Writes fp32 products whose inputs are outputs of the graph too."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def dense(self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None) -> Value:
        _expose(g, x, next(self._numbers), len(matrix))
        return g.affine(x, matrix, bias, np.float32)


class _WatchedLinears(Int16Linears):
    """The same in int16."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def dense(
        self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None, epilogue: Epilogue
    ) -> Value:
        _expose(g, x, next(self._numbers), len(matrix))
        return super().dense(g, x, matrix, bias, epilogue)


class _WatchedSession:
    """A session that takes the watched outputs, which come first, into `moments`."""

    def __init__(self, session: Any, moments: list[Moments]) -> None:
        self._session, self._moments = session, moments
        moments += [Moments() for output in session.get_outputs() if output.name.startswith(_WATCHED)]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def run(self, *arguments: object) -> list[np.ndarray]:
        outputs = self._session.run(*arguments)
        for moments, inputs in zip(self._moments, outputs, strict=False):
            moments.add(inputs)
        return outputs[len(self._moments) :]


def _watch(
    card: Card, watched: Writer, inputs: list[Probe], out: Path, library: Path | None
) -> dict[str, list[Moments]]:
    """The moments of each product's input, by graph."""
    moments: dict[str, list[Moments]] = defaultdict(list)

    def session(path: Path, threads: int) -> _WatchedSession:
        return _WatchedSession(open_session(path, threads, library), moments[path.name])

    with TemporaryDirectory(dir=out) as scratch:
        files = save_graphs(watched, card, Path(scratch))
        run_probes(cpu_backend(files, card, 1, session=session), card, inputs)
    return moments
