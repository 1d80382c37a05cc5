"""The runs of one reader, whether it is a model, a loaded `Reader` or a Python function."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from .. import engine
from ..engine.backends.choice import Runtime
from ..engine.data.request import DataRequest
from ..engine.data.sets import Data
from ..engine.kinds import kind_of
from ..engine.runs.evaluate import Evaluation, run_evaluation
from ..engine.runs.finished import FinishedRun
from ..engine.runs.function import AnswerFunction, evaluate_function, function_label
from ..engine.runs.sweep import Sweep
from ..engine.runtime.executor import Started, in_process
from ..engine.runtime.ray.cluster import LOCAL
from ..engine.text.settings import DEFAULT_LENGTH
from ..engine.utils.errors import InputError
from ..engine.utils.options import OutputOptions
from ..engine.utils.progress import log
from ..engine.utils.workspace import Workspace
from .deriving import loader_for
from .planning import Cluster, PlannedRun, RunOptions, default_folder, plan_run
from .readers import Model


class RunSource(NamedTuple):
    """One reader's runs, before the data is known."""

    labels: list[str]
    plan: Callable[[Data, Iterator[Path | None]], Iterable[Callable[[], FinishedRun]]]  # takes a folder for each


def run_source(reader: Any, lengths: Sequence[RunOptions], cluster: Cluster, name: str | None) -> RunSource:
    if isinstance(reader, Model):
        return _model_runs(reader, lengths, cluster)
    if isinstance(reader, engine.Reader):
        return _loaded_run(reader, _only(lengths, "A loaded Reader keeps its own settings"), name)
    if callable(reader):
        return _function_run(reader, _only(lengths, "A function has no such setting", "batch_size"), name)
    raise InputError(
        f"A {type(reader).__name__} is not a reader. Give a Hub id, a folder, a name, a Reader or a function."
    )


def _only(lengths: Sequence[RunOptions], reason: str, *allowed: str) -> RunOptions:
    """Refuses the options that would have no effect."""
    usable = {entry.name for cls in (DataRequest, OutputOptions) for entry in cls.declared()}.union(allowed)
    if all(options.length in (None, DEFAULT_LENGTH) for options in lengths):
        usable.add("length")
    for entry in RunOptions.declared():
        if entry.name not in usable and any(entry.name in options.changed() for options in lengths):
            raise InputError(f"{reason}, so --{entry.flag} cannot apply. Leave it out.")
    return lengths[0]


def _model_runs(model: Model, lengths: Sequence[RunOptions], cluster: Cluster) -> RunSource:
    card, first, workspace = model.card, lengths[0], Workspace()
    lengths = [dataclasses.replace(o, length=o.length or kind_of(card).default_length) for o in lengths]
    settings = [kind_of(card).resolve(options, card) for options in lengths]
    # A run in --out may bring its own runtime.
    if (first.backend or first.device or not first.out) and not cluster.has_own_devices:
        cluster.choose(card, first)

    def start(task: Evaluation) -> AbstractContextManager[Started]:
        cluster.connect()
        loader = loader_for(workspace, task.reader, task.runtime)
        if not first.ray:
            return in_process(loader, task.settings, task.batch_size)
        from ..engine.runtime.ray.executor import on_ray

        return on_ray(loader, task.settings, task.batch_size, shared_disk=first.ray == LOCAL)

    def run(planned: PlannedRun, sweep: Sweep) -> FinishedRun:
        finished = run_evaluation(planned.task, partial(start, planned.task), planned.folder, first.fresh, sweep)
        sweep.add(finished, planned.task.settings)
        return finished

    def plan(data: Data, folders: Iterator[Path | None]) -> Iterator[Callable[[], FinishedRun]]:
        reader, sweeps = model.export(), defaultdict[Runtime, Sweep](Sweep)
        if card.untrained:
            log.warning("%s is untrained, so only its speed means anything.", card.name)
        for options, setting in zip(lengths, settings, strict=True):
            planned = plan_run(reader, dataclasses.replace(options, out=next(folders)), setting, data, cluster)
            yield partial(run, planned, sweeps[planned.task.runtime])

    return RunSource([f"{card.name}-{options.length}" for options in lengths], plan)


def _loaded_run(reader: engine.Reader, options: RunOptions, name: str | None) -> RunSource:
    assert reader._origin
    loader, length, settings, batch_size = reader._origin
    folder = Model.of(loader.reader).named(name or loader.reader.card.name).export()
    started = Started(reader._pipeline, loader.hardware, loader.recheck_threshold)

    def plan(data: Data, folders: Iterator[Path | None]) -> Iterator[Callable[[], FinishedRun]]:
        task = Evaluation(folder, length, settings, loader.runtime, data, batch_size)
        out = next(folders) or default_folder(task)
        yield partial(run_evaluation, task, lambda: nullcontext(started), out, options.fresh)

    return RunSource([f"{folder.card.name}-{length}"], plan)


def _function_run(function: AnswerFunction, options: RunOptions, name: str | None) -> RunSource:
    def plan(data: Data, folders: Iterator[Path | None]) -> Iterator[Callable[[], FinishedRun]]:
        output = OutputOptions(next(folders), options.fresh)
        yield partial(evaluate_function, function, name, data, options.batch_size, output)

    return RunSource([name or function_label(function)], plan)
