"""Loads a reader folder on a runtime, and checks it there."""

import gc
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec

from ..artifacts.folder import FIRST_RELEASE, GRAPHS_FILE, PROBES_FILE, Calibration, Graphs, ReaderFolder, verify
from ..backends.causal.long_rope import with_long_rope
from ..backends.choice import Runtime, find_gpu
from ..backends.kernels import KERNEL_VERSION, ROUGH, ROUGHNESS, VARIABLE, Kernels, require_kernels
from ..backends.protocol import Backend, BackendConfig
from ..data.query import Query
from ..families import get_family
from ..kinds import kind_of
from ..kinds.probes import QUICK_PROBES, check_probes
from ..text.settings import DEFAULT_LENGTH, Settings
from ..text.tokenizer import stored_tokenizer
from ..types import Precision, quantized
from ..utils import hardware
from ..utils.errors import InputError
from ..utils.storage import read_document
from .environment import describe_hardware
from .peak_memory import watched_memory
from .pending_shard import AnsweredShard
from .pipeline import Advance, Pipeline
from .recheck import RecheckRunner
from .runner import BackendRunner, LazyRunner, Runner


class Executor(Protocol):
    """What answers shards: a pipeline in this process, or a pool of them on Ray."""

    def warm_up(self) -> None: ...

    def answer(
        self, shards: Iterable[list[Query]], advance: Advance, threshold: float | None
    ) -> Generator[AnsweredShard, None, None]: ...


class Started(NamedTuple):
    """An executor that has loaded its reader."""

    executor: Executor
    hardware: dict[str, Any]
    recheck_threshold: float | None = None
    doubt: float = 0.0  # a no-answer score within this of a threshold is a close call
    peak_memory_mb: Callable[[], float | None] = lambda: None  # known only where the reader was loaded for this run


class Stage(NamedTuple):
    """One precision of a run: the first answers everything, and each later one the close calls of the one before."""

    precision: Precision
    folder: Path | None  # these two are None for a backend that runs no graphs
    graphs: Graphs | None
    kernels: Kernels | None = None


@dataclass(frozen=True)
class Loader:
    reader: ReaderFolder
    graphs_folder: Path | None  # of the graphs in stock operators: the reader's own folder, or one of derived graphs
    runtime: Runtime
    cache: Path
    verified: bool = False  # those graphs have just been held against their checksums
    kernel_folders: tuple[Path, ...] = ()  # of verified graphs in qaeval's operators, which then run first

    @cached_property
    def stages(self) -> list[Stage]:
        """Only a slim folder from before version 3 of the kernels has both theirs and stock graphs."""
        precision, folder, stock = self.runtime.precision, self.graphs_folder, None
        if self.runtime.spec.target and folder:
            # The reader's own are as they were when it was opened, so that an export which replaces them is noticed.
            stock = self.reader.graphs if folder == self.reader.path else read_document(folder / GRAPHS_FILE, Graphs)
        described = [(path, read_document(path / GRAPHS_FILE, Graphs)) for path in self.kernel_folders]
        first = [Stage(graphs.precision, path, graphs, require_kernels(precision)) for path, graphs in described]
        exact = [Stage("fp32", folder, stock)] if self.runtime.recheck and folder else []
        if first:
            first[:0] = _rough_stage(first[0], self.runtime)
        return (first or [Stage(precision, folder, stock)]) + exact

    @property
    def hardware(self) -> dict[str, Any]:
        kernels = self.stages[0].kernels
        return describe_hardware(self.runtime.device) | ({"kernels": kernels.instruction_set} if kernels else {})

    def started(self, executor: Executor, hardware: dict[str, Any]) -> Started:
        if not self.runtime.recheck:
            return Started(executor, hardware)
        calibration = _calibration(self.stages[0])
        return Started(executor, hardware, calibration.threshold, kind_of(self.reader.card).doubt(calibration))

    @contextmanager
    def in_process(self, settings: Settings, batch_size: int | None) -> Iterator[Started]:
        with watched_memory() as peak:
            yield self.started(self.pipeline(settings, batch_size), self.hardware)._replace(peak_memory_mb=peak)

    def pipeline(self, settings: Settings, batch_size: int | None) -> Pipeline:
        # On a GPU, a batch of a given size runs alone, so that its time holds no wait behind another.
        alone = batch_size == 1 or (batch_size and self.runtime.device != "cpu")
        card, streams = self.reader.card, 1 if alone else hardware.cores()
        cutter = kind_of(card).cutter(stored_tokenizer(self.reader.path), settings)  # a bad template is refused first
        first = self.backend(settings.length, streams)

        def later(stage: Stage) -> Runner:
            def load() -> Runner:
                if self.kernel_folders:
                    self._verify(stage)
                return BackendRunner(self._open(stage, settings.length, streams, first), card, settings)

            return LazyRunner(load, first) if self.kernel_folders and not stage.kernels else load()

        runners = [BackendRunner(first, card, settings), *map(later, self.stages[1:])]
        runner = runners.pop()
        for fast, stage in reversed(list(zip(runners, self.stages, strict=False))):
            runner = RecheckRunner(fast, runner, card, settings, _calibration(stage))
        return Pipeline(card, cutter, runner, batch_size)

    def backend(self, length: int, streams: int) -> Backend:
        """That of the first stage. On a GPU, or quantized, it must first repeat the probes' results."""
        reader, stage = self.reader, self.stages[0]
        require_current(reader)
        if self.runtime.device != "cpu" or kind_of(reader.card).takes_chat:
            gc.collect()  # an earlier reader's memory must be free before this one's batches are sized
        self._verify(stage)
        verify(reader.path, reader.manifest.files, PROBES_FILE)  # an export may have replaced the folder since
        backend = self._open(stage, length, streams)
        check = partial(check_probes, backend, reader.card, reader.path, stage.precision)
        if gpu := find_gpu(self.runtime.device):
            check(f"On {gpu.name}, the {self.runtime.backend} {stage.precision} form", length)
        elif quantized(stage.precision):
            what = f"On this CPU ({hardware.cpu_name()}), the {stage.precision} form"
            check(what, DEFAULT_LENGTH, _calibration(stage).tolerance, QUICK_PROBES if stage.kernels else None)
        return backend

    def _verify(self, stage: Stage) -> None:
        if stage.folder and stage.graphs and not (stage.kernels or self.verified):
            verify(stage.folder, stage.graphs.files)

    def _open(self, stage: Stage, length: int, streams: int, beside: Backend | None = None) -> Backend:
        kind = kind_of(self.reader.card)
        config = BackendConfig(
            card=self.reader.card,
            precision=stage.precision,
            graph_files=kind.graph_files(stage.folder, stage.precision) if stage.folder else [],
            graphs=stage.graphs,
            load_module=lambda: kind.load_module(self.reader.checkpoint),
            gpu=find_gpu(self.runtime.device),
            length=length,
            streams=streams,
            cache=self.cache,
            beside=beside,
            library=stage.kernels.library if stage.kernels else None,
            seldom=bool(self.kernel_folders) and not stage.kernels,
        )
        backend = self.runtime.spec.open(config)
        if not (kind.takes_chat and config.graph_files):  # the torch backend knows its model, and needs no help
            return backend
        return with_long_rope(backend, get_family(config.card.family).short_length(self.reader.config), marks=True)


def own_loader(reader: ReaderFolder, runtime: Runtime, cache: Path) -> Loader:
    """On the folder's own graphs, as they are."""
    stages = reader.graphs.stages[: None if runtime.recheck else 1]
    if not stages:
        return Loader(reader, reader.path, runtime, cache)
    if reader.graphs.kernels > KERNEL_VERSION:
        raise InputError(f"{reader.path} was exported by a later qaeval, whose kernels this one lacks. Upgrade qaeval.")
    kernels = tuple(reader.path / name for name in stages if quantized(name) or reader.graphs.kernels)
    needed = [name for name in reader.graphs.files if (reader.path / name).parent in kernels or GRAPHS_FILE in name]
    verify(reader.path, reader.graphs.files, *needed)
    return Loader(
        reader, reader.path / "fp32" if len(kernels) < len(stages) else None, runtime, cache, kernel_folders=kernels
    )


def _rough_stage(int16: Stage, runtime: Runtime) -> list[Stage]:
    """The same graphs on the library that multiplies in bf16, if the kernels have one."""
    if not (int16.graphs and int16.kernels and int16.kernels.rough):
        return []
    if not (runtime.precision == "int16" and runtime.recheck):
        raise InputError(f"{VARIABLE}={ROUGH} is for int16 with its close calls checked again. Unset it.")
    inputs, *errors = msgspec.structs.astuple(_calibration(int16))
    graphs = msgspec.structs.replace(int16.graphs, calibration=Calibration(inputs, *(ROUGHNESS * e for e in errors)))
    return [int16._replace(graphs=graphs, kernels=int16.kernels._replace(library=int16.kernels.rough))]


def _calibration(stage: Stage) -> Calibration:
    assert stage.graphs and stage.graphs.calibration
    return stage.graphs.calibration


def require_current(reader: ReaderFolder) -> None:
    """Refuse an export whose graphs have no input for the segment ids that its tokenizer gives."""
    family = get_family(reader.card.family)
    old = reader.manifest.qaeval == FIRST_RELEASE and family.ignored_segments_once
    if old and family.takes_segments(reader.config) and stored_tokenizer(reader.path).segments:
        raise InputError(
            f"{reader.path} was exported without the segment ids that its tokenizer gives, so its answers are wrong. "
            f"Run qaeval export --checkpoint {reader.path} --out DIR, and use that."
        )
