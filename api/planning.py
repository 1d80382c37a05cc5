"""Turns readers and options into runs, each with its runtime and its folder, so that none starts unless all can."""

import dataclasses
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ..engine.artifacts.card import Card
from ..engine.artifacts.folder import ReaderFolder
from ..engine.backends.choice import Runtime, RuntimeOptions, asks_for_cpu, choose_runtime
from ..engine.backends.folder_choice import wishes_for
from ..engine.data.request import DataRequest
from ..engine.data.sets import Data
from ..engine.runs.evaluate import Evaluation, fingerprints
from ..engine.runs.folder import RESULTS_FILE, stored_job
from ..engine.runtime.ray.cluster import LOCAL, connected
from ..engine.text.prompts import cutter_for
from ..engine.text.settings import AnswerOptions, Settings, parse_length
from ..engine.text.tokenizer import stored_tokenizer
from ..engine.types import QUANTIZED
from ..engine.utils.errors import InputError
from ..engine.utils.gpus import find_gpus
from ..engine.utils.options import OutputOptions, option
from ..engine.utils.progress import log
from ..engine.utils.version import FIRST_RELEASE
from ..engine.utils.workspace import Workspace


@dataclass(frozen=True)
class RunOptions(OutputOptions, RuntimeOptions, AnswerOptions, DataRequest):
    """Of one reader's run at one length."""

    ray: str | None = option(None, "Use every GPU, or core, of a Ray cluster or this machine.", "ADDRESS|local")

    @classmethod
    def for_each_length(cls, values: Mapping[str, Any]) -> list["RunOptions"]:
        given = values.get("length")
        lengths = (given or [None]) if isinstance(given, list | tuple) else [given]
        first = cls.parse({**values, "length": lengths[0]})
        return [
            dataclasses.replace(first, length=n) for n in dict.fromkeys([first.length, *map(parse_length, lengths[1:])])
        ]


class Cluster:
    """The Ray that the options name, if any. It is started or joined when it is first needed."""

    def __init__(self, options: RunOptions, stack: ExitStack) -> None:
        self._options, self._stack, self._connected = options, stack, False
        self.on_cpu = asks_for_cpu(options.device, options.precision)
        if options.ray and options.device not in (None, "cpu", "cuda"):
            raise InputError(f"--device {options.device} names one GPU, and --ray uses all. Give cuda, or no --ray.")

    @property
    def has_own_devices(self) -> bool:
        """Whether only the cluster can say which runtime a reader gets."""
        return self._options.ray not in (None, LOCAL) and not self.on_cpu

    def connect(self) -> None:
        if (address := self._options.ray) and not self._connected:
            gpus = len(find_gpus()) if address == LOCAL and not self.on_cpu else 0
            self._stack.enter_context(connected(address, gpus))
            self._connected = True

    def choose(self, card: Card, wishes: RuntimeOptions) -> tuple[Runtime, str]:
        if not self.has_own_devices:
            return choose_runtime(card, *wishes.wishes)
        self.connect()
        from ..engine.runtime.ray.pool import choose_on_cluster

        return choose_on_cluster(card, *wishes.wishes)


class PlannedRun(NamedTuple):
    task: Evaluation
    folder: Path


def plan_run(reader: ReaderFolder, options: RunOptions, settings: Settings, data: Data, cluster: Cluster) -> PlannedRun:
    cutter = cutter_for(reader.card, stored_tokenizer(reader.path), settings)
    for source in data.sets:
        cutter.check(source.questions())
    assert options.length
    wishes, forced = wishes_for(reader, options)
    runtime, reason = _recorded(reader, wishes, settings, data, cluster) or cluster.choose(reader.card, wishes)
    reason = forced or reason
    task = Evaluation(reader, options.length, settings, runtime, data, options.batch_size)
    if earlier := _run_of_first_release(task, wishes):
        task, runtime, reason = earlier, earlier.runtime, "as its run folder records"
    how = runtime.backend, runtime.device, runtime.precision
    log.info("%s runs with %s on %s in %s: %s.", reader.card.name, *how, reason)
    return PlannedRun(task, options.out or default_folder(task))


def default_folder(task: Evaluation) -> Path:
    return Workspace().runs / f"{task.reader.card.name}-{task.length}-{task.job.key[:10]}"


def _run_of_first_release(task: Evaluation, options: RunOptions) -> Evaluation | None:
    """The run that this command made in the workspace when its default was fp32, unless it has made one since."""
    if task.runtime != Runtime("onnx", "cpu", "int16", True) or options.precision or options.out or options.fresh:
        return None
    earlier = dataclasses.replace(task, runtime=Runtime("onnx", "cpu", "fp32"))
    stored = None if default_folder(task).exists() else stored_job(default_folder(earlier))
    return earlier if stored and stored.versions.get("qaeval") == FIRST_RELEASE else None


def _recorded(
    reader: ReaderFolder, options: RunOptions, settings: Settings, data: Data, cluster: Cluster
) -> tuple[Runtime, str] | None:
    """The runtime of the same work in `--out`, where the options ask for no other."""
    assert options.length
    stored = stored_job(options.out) if options.out and not options.fresh else None
    if not (stored and stored.runtime and stored.fingerprints == fingerprints(reader, options.length, settings, data)):
        return None
    had, device = stored.runtime, stored.runtime.device.removesuffix(":0")
    asked = (options.backend, options.device and options.device.removesuffix(":0"), options.precision)
    if any(wish not in (None, value) for wish, value in zip(asked, (had.backend, device, had.precision), strict=True)):
        return None
    assert options.out
    if not (options.out / RESULTS_FILE).exists() or options.no_recheck:  # else no device is needed
        had = cluster.choose(reader.card, RuntimeOptions(had.backend, device, had.precision, options.no_recheck))[0]
    elif had.precision in QUANTIZED:
        had = msgspec.structs.replace(had, recheck=True)
    return had, "as its run folder records"
