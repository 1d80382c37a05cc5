"""The workflow of `run`: check everything that can be checked, export what is needed, then evaluate."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..engine.artifacts.card import Card
from ..engine.artifacts.folder import ReaderFolder
from ..engine.artifacts.presets import PRESETS
from ..engine.backends.choice import Runtime, asks_for_cpu, choose_runtime
from ..engine.backends.gpu.discovery import find_gpus
from ..engine.backends.registry import BackendName
from ..engine.data.sets import Data, DataRequest, load_data
from ..engine.kinds import kind_of
from ..engine.kinds.checkpoints import find_checkpoint
from ..engine.runs.evaluate import Evaluation, evaluate, fingerprints
from ..engine.runs.finished import FinishedRun
from ..engine.runs.folder import stored_job
from ..engine.runs.results import Results
from ..engine.runs.sweep import Sweep
from ..engine.runtime.batching import check_batch_size
from ..engine.runtime.executor import Started, in_process
from ..engine.runtime.loading import Loader
from ..engine.runtime.ray.cluster import LOCAL, connected
from ..engine.text.settings import AnswerOptions, Settings
from ..engine.text.tokenizer import stored_tokenizer
from ..engine.text.windows import WindowCutter
from ..engine.types import Precision
from ..engine.utils.errors import InputError
from ..engine.utils.progress import log
from ..engine.utils.storage import fingerprint
from ..engine.utils.workspace import Workspace
from .exporting import cached_export, export_latest, graphs_for


@dataclass(frozen=True)
class RunRequest:
    data: DataRequest
    readers: Sequence[str] = ()
    checkpoint: str | None = None
    options: Sequence[AnswerOptions] = field(default_factory=lambda: [AnswerOptions()])  # one for each length
    backend: BackendName | None = None
    device: str | None = None
    precision: Precision | None = None
    recheck: bool = True
    batch_size: int | None = None
    out: Path | None = None
    fresh: bool = False
    ray: str | None = None


class Model(NamedTuple):
    """A reader whose card is known, and whose export can wait until the options and the data have been checked."""

    card: Card
    config: dict[str, Any]
    export: Callable[[], ReaderFolder]


def run(
    workspace: Workspace, request: RunRequest, load: Callable[[DataRequest], Data] | None = None
) -> Iterator[tuple[Path, Results]]:
    """Each reader at each length, with its run folder. `load` gives data that has been checked before."""
    check_batch_size(request.batch_size)
    models = _find_readers(workspace, request)
    settings = [[kind_of(model.card).resolve(options, model.card) for options in request.options] for model in models]
    # A run in --out may bring its own runtime, and a cluster its own devices.
    if (request.backend or request.device or not request.out) and request.ray in (None, LOCAL):
        for model in models:
            choose_runtime(model.card, request.backend, request.device, request.precision, request.recheck)
    data = load(request.data) if load else load_data(request.data, workspace.downloads)
    readers = [model.export() for model in models]
    sweeps: dict[tuple[Path, Runtime], Sweep] = defaultdict(Sweep)
    with _ray(request):
        for task, out in _plan(workspace, request, readers, settings, data):
            sweep = sweeps[task.reader.path, task.runtime]
            results = evaluate(task, partial(_start_worker, workspace, task, request.ray), out, request.fresh, sweep)
            sweep.add(FinishedRun(out, results), results.effective_length)
            workspace.set_latest_run(out)
            yield out, results


def _ray(request: RunRequest) -> AbstractContextManager[None]:
    if request.ray is None:
        return nullcontext()
    on_gpus = request.ray == LOCAL and not asks_for_cpu(request.device, request.precision)
    return connected(request.ray, len(find_gpus()) if on_gpus else 0)


def _find_readers(workspace: Workspace, request: RunRequest) -> list[Model]:
    names = dict.fromkeys(request.readers or ([] if request.checkpoint else workspace.readers()))
    models = [find_reader(workspace, name) for name in names]
    if request.checkpoint:
        checkpoint = find_checkpoint(request.checkpoint)
        models.append(
            Model(checkpoint.card, checkpoint.config, partial(cached_export, workspace, checkpoint, "cpu", "fp32"))
        )
    if not models:
        raise InputError(
            f"The workspace {workspace.home} holds no reader. Run qaeval export first, or give --checkpoint ID_OR_DIR."
        )
    labels = [model.card.name for model in models]
    if request.out and len(set(labels)) < len(labels):
        raise InputError(f"Two of {', '.join(labels)} share a name, and so a folder in --out. Run them apart.")
    return models


def find_reader(workspace: Workspace, name: str) -> Model:
    if workspace.trained_since_export(name):
        trained = find_checkpoint(workspace.trained()[name], name)
        return Model(trained.card, trained.config, partial(export_latest, workspace, name))
    exported = workspace.readers()
    path = exported.get(name, Path(name).expanduser())
    if name in exported or path.is_dir():
        folder = ReaderFolder.open(path)
        return Model(folder.card, folder.config, lambda: folder)
    if name in PRESETS:
        raise InputError(f"{name} has not been exported yet. Run qaeval export --reader {name}")
    raise InputError(
        f"--reader {name} is neither a folder nor an exported reader ({', '.join(exported) or 'there is none'}). "
        "For a transformers model, give --checkpoint."
    )


def _plan(
    workspace: Workspace, request: RunRequest, readers: list[ReaderFolder], settings: list[list[Settings]], data: Data
) -> list[tuple[Evaluation, Path]]:
    """Every run with its folder, so that none starts unless all can. `settings` has each reader's at each length."""
    plan, several = [], len(readers) * len(request.options) > 1
    for reader, settled in zip(readers, settings, strict=True):
        if reader.card.untrained:
            log.warning("%s is untrained, so only its speed means anything.", reader.card.name)
        for options, setting in zip(request.options, settled, strict=True):
            name = f"{reader.card.name}-{options.length}"
            out = request.out and request.out / (name if several else "")
            task = _evaluation(reader, options, setting, data, request, out)
            plan.append((task, out or workspace.runs / f"{name}-{fingerprint(task.job)[:10]}"))
    return plan


def _evaluation(
    reader: ReaderFolder, options: AnswerOptions, settings: Settings, data: Data, request: RunRequest, out: Path | None
) -> Evaluation:
    cutter = WindowCutter(stored_tokenizer(reader.path), settings)
    for source in data.sets:
        cutter.check(source.questions())
    stored = stored_job(out) if out and not request.fresh else None
    same_work = stored and stored.fingerprints == fingerprints(reader, options.length, settings, data)
    runtime = _runtime(reader.card, request, stored.runtime if stored and same_work else None)
    return Evaluation(reader, options.length, settings, runtime, data, request.batch_size)


def _runtime(card: Card, request: RunRequest, recorded: Runtime | None) -> Runtime:
    choose = choose_runtime
    if request.ray:
        from ..engine.runtime.ray.pool import choose_on_cluster as choose
    asked = (request.backend, request.device, request.precision)
    had = (recorded.backend, recorded.device, recorded.precision) if recorded else ()
    if had and all(wish in (None, value, value.removesuffix(":0")) for wish, value in zip(asked, had, strict=True)):
        runtime, reason = (
            choose(card, had[0], had[1].removesuffix(":0"), had[2], request.recheck)[0],
            "as its run folder records",
        )
    else:
        runtime, reason = choose(card, *asked, request.recheck)
    log.info("%s runs with %s on %s in %s: %s.", card.name, runtime.backend, runtime.device, runtime.precision, reason)
    return runtime


def _start_worker(workspace: Workspace, task: Evaluation, ray: str | None) -> AbstractContextManager[Started]:
    loader = Loader(task.reader, graphs_for(workspace, task.reader, task.runtime), task.runtime, workspace.cache)
    if ray:
        from ..engine.runtime.ray.executor import on_ray

        return on_ray(loader, task.settings, task.batch_size, shared_disk=ray == LOCAL)
    return in_process(loader, task.settings, task.batch_size)
