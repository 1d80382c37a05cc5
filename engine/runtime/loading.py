"""Loads a reader folder on a runtime, and checks it there."""

import gc
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..artifacts.folder import GRAPHS_FILE, Graphs, ReaderFolder, verify
from ..backends.choice import Runtime, find_gpu
from ..backends.protocol import Backend, BackendConfig
from ..families import get_family
from ..kinds import kind_of
from ..kinds.probes import check_probes
from ..text.settings import DEFAULT_LENGTH, Settings
from ..text.tokenizer import stored_tokenizer
from ..text.windows import WindowCutter
from ..types import Precision
from ..utils import hardware
from ..utils.errors import InputError
from ..utils.storage import read_document
from ..utils.version import FIRST_RELEASE
from .pipeline import Pipeline
from .recheck import RecheckRunner
from .runner import BackendRunner, Runner


@dataclass(frozen=True)
class Loader:
    reader: ReaderFolder
    graphs_folder: Path | None  # of the runtime's graphs: the reader's own folder, or one of derived graphs
    runtime: Runtime
    cache: Path
    verified: bool = False  # the graphs have just been held against their checksums

    @cached_property
    def graphs(self) -> Graphs | None:
        """The reader's own are as they were when it was opened, so that an export which replaces them is noticed."""
        if self.runtime.spec.target is None or self.graphs_folder is None:
            return None
        own = self.graphs_folder == self.reader.path
        return self.reader.graphs if own else read_document(self.graphs_folder / GRAPHS_FILE, Graphs)

    @property
    def recheck_threshold(self) -> float | None:
        calibration = self.graphs.calibration if self.graphs and self.runtime.recheck else None
        return calibration.threshold if calibration else None

    def pipeline(self, settings: Settings, batch_size: int | None) -> Pipeline:
        card, streams = self.reader.card, 1 if batch_size == 1 else hardware.cores()
        cutter = WindowCutter(stored_tokenizer(self.reader.path), settings)  # a bad template is refused first
        backend = self.backend(settings.length, streams)
        runner: Runner = BackendRunner(backend, card, settings)
        if self.runtime.recheck:
            assert self.graphs and self.graphs.calibration
            exact = BackendRunner(self._open("fp32", settings.length, streams, backend), card, settings)
            runner = RecheckRunner(runner, exact, card, settings, self.graphs.calibration)
        return Pipeline(card, cutter, runner, batch_size)

    def backend(self, length: int, streams: int) -> Backend:
        """A GPU, or int8, must first repeat the probes' results."""
        reader, precision = self.reader, self.runtime.precision
        require_current(reader)
        gc.collect()  # an earlier reader's memory must be free before this one's batches are sized
        if self.graphs and self.graphs_folder and not self.verified:
            verify(self.graphs_folder, self.graphs.files)
        backend = self._open(precision, length, streams)
        if gpu := find_gpu(self.runtime.device):
            what = f"On {gpu.name}, the {self.runtime.backend} {precision} form"
            check_probes(backend, reader.card, reader.path, precision, what, length)
        elif precision == "int8":
            assert self.graphs and self.graphs.calibration
            what, tolerance = f"On this CPU ({hardware.cpu_name()}), the int8 form", self.graphs.calibration.tolerance
            check_probes(backend, reader.card, reader.path, precision, what, DEFAULT_LENGTH, tolerance)
        return backend

    def _open(self, precision: Precision, length: int, streams: int, beside: Backend | None = None) -> Backend:
        kind = kind_of(self.reader.card)
        config = BackendConfig(
            card=self.reader.card,
            precision=precision,
            graph_files=kind.graph_files(self.graphs_folder, precision) if self.graphs_folder else [],
            graphs=self.graphs,
            load_module=lambda: kind.load_module(self.reader.checkpoint),
            gpu=find_gpu(self.runtime.device),
            length=length,
            streams=streams,
            cache=self.cache,
            beside=beside,
        )
        return self.runtime.spec.open(config)


def require_current(reader: ReaderFolder) -> None:
    """Refuse an export whose graphs have no input for the segment ids that its tokenizer gives."""
    family = get_family(reader.card.family)
    old = reader.manifest.qaeval == FIRST_RELEASE and family.ignored_segments_once
    if old and family.takes_segments(reader.config) and stored_tokenizer(reader.path).segments:
        raise InputError(
            f"{reader.path} was exported without the segment ids that its tokenizer gives, so its answers are wrong. "
            f"Run qaeval export --checkpoint {reader.path} --out DIR, and use that."
        )
