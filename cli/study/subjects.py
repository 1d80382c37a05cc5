"""Spells a plan out as readers and their runs, and finds its mistakes. It downloads no weights and no data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from ...engine.artifacts.card import Card
from ...engine.artifacts.presets import get_preset
from ...engine.backends.choice import Runtime, asks_for_cpu, choose_runtime, find_gpu
from ...engine.data.catalog import official_files
from ...engine.data.formats.columns import parse_columns
from ...engine.data.sets import DataRequest, load_data
from ...engine.data.sources import choose_sets, find_sources
from ...engine.kinds import KINDS, kind_of
from ...engine.kinds.checkpoints import find_checkpoint
from ...engine.runtime.batching import check_batch_size
from ...engine.runtime.ray.cluster import LOCAL
from ...engine.text.settings import AnswerOptions
from ...engine.utils.errors import InputError
from ...engine.utils.workspace import Workspace, require_name
from ...train.reader import find_start
from ...train.recipe import Recipe
from ..options import parse_length
from ..running import RunRequest, find_reader
from .plan import Entry, Plan, RunOptions, TrainOptions, at


@dataclass(frozen=True)
class RunSpec:
    """One run."""

    label: str
    request: RunRequest  # with no reader yet
    runtime: Runtime
    length: int  # in tokens
    json: bool


@dataclass
class ModelSpec:
    """One set of weights: to be trained, a checkpoint, or a reader as `run --reader` finds it."""

    card: Card
    config: dict[str, Any] | None  # None for a preset's own backbone, which need not be fetched to know its size
    reader: str | None
    checkpoint: str | None = None
    train: TrainOptions | None = None
    cells: list[RunSpec] = field(default_factory=list)


class Outline:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._workspace = workspace
        self.load_data = cache(partial(load_data, downloads=workspace.downloads))
        self.subjects: dict[str, ModelSpec] = {}
        self.remarks: list[str] = []
        for entry in plan.entries:
            with at(entry.place):
                self._check_data(entry.run.data_request)
                for subject in self._trained(entry) if entry.training else [self._given(entry)]:
                    self._add(subject, entry)

    def _add(self, subject: ModelSpec, entry: Entry) -> None:
        name = subject.card.name
        held = self.subjects.setdefault(name, subject)
        if (held.reader, held.checkpoint, held.train) != (subject.reader, subject.checkpoint, subject.train):
            raise InputError(f"another reader of the plan is also called {name}. Give one of them a name.")
        for cell in self._cells(subject.card, entry.run, (entry.training and (entry.name or entry.reader)) or name):
            if all(cell.request != other.request for other in held.cells):
                if cell.request.out and any(cell.request.out == other.request.out for other in held.cells):
                    raise InputError(f"two runs would write to {cell.request.out}. Give this one another run.out.")
                held.cells.append(cell)

    def _check_data(self, request: DataRequest) -> None:
        if request.evaluation_paths:
            self.load_data(request)
        else:
            choose_sets(request.sets, list(official_files("dev")))

    def _given(self, entry: Entry) -> ModelSpec:
        if entry.checkpoint:
            found = find_checkpoint(entry.checkpoint, entry.name and require_name("name", entry.name), weights=False)
            return ModelSpec(found.card, found.config, None, entry.checkpoint)
        if entry.name:
            raise InputError(f"{entry.reader} is an exported reader, and keeps its name. Leave name out.")
        model = find_reader(self._workspace, entry.reader or "")
        return ModelSpec(model.card, model.config, entry.reader)

    def _trained(self, entry: Entry) -> Iterator[ModelSpec]:
        options, workspace = entry.train, self._workspace
        Recipe(options.epochs, options.lr, options.batch_size, options.seed, options.keep)
        AnswerOptions(template=options.template)
        find_gpu(options.device)
        if entry.reader and not (options.backbone or options.start_from):
            preset, config = get_preset(entry.reader), None
            template = options.template or KINDS[preset.kind].trained_template
            known = {"kind": preset.kind, "family": preset.family, "max_length": preset.max_length}
            name = require_name("name", entry.name or entry.reader)
            card = Card(name=name, source=preset.backbone, template=template, pad_token=0, **known)  # type: ignore[arg-type]
        else:
            origin = entry.reader, options.backbone, options.start_from, entry.name, options.template
            start = find_start(workspace, *origin, weights=False)
            card, config = start.card, start.config
        if options.dev:
            self.load_data(DataRequest(options.dev, columns=options.columns))
        request = options.data_request
        if request.data:
            sources = find_sources(
                request.data, request.sets, "train", workspace.downloads, parse_columns(request.columns)
            )[0]
            sets = tuple(dict.fromkeys(source.name for source in sources))
        else:
            sets = tuple(choose_sets(request.sets, list(official_files("train"))))
        tasks: dict[str, list[tuple[str, tuple[str, ...]]]] = {
            "single": [(name, (name,)) for name in sets],
            "multi": [("multi", sets)],
        }
        for suffix, chosen in (task for training in entry.training for task in tasks[training]):
            name = f"{card.name}-{suffix}"
            own = msgspec.structs.replace(options, sets=chosen, out=options.out and str(Path(options.out, name)))
            yield ModelSpec(msgspec.structs.replace(card, name=name), config, entry.reader, train=own)

    def _cells(self, card: Card, given: RunOptions, stem: str) -> Iterator[RunSpec]:
        """An option that is for the other kind of reader is left out, so that one table can serve both kinds.

        Remarks call the reader `stem`, which all trainings of one entry share.
        """
        check_batch_size(given.batch_size)
        how = given.backend, given.device, given.precision, not given.no_recheck
        if given.ray in (None, LOCAL) or asks_for_cpu(given.device, given.precision):
            runtime = choose_runtime(card, *how)[0]
        else:  # only the cluster knows its devices
            runtime = Runtime(given.backend or "onnx", "cuda:0", given.precision or "fp16")
        lengths: dict[int, Any] = {}
        for length in (parse_length(str(written)) for written in given.length):
            tokens = card.max_length if length == "full" else min(length, card.max_length)
            if lengths.setdefault(tokens, length) != length:
                self.remarks.append(
                    f"{stem} takes {tokens:,} tokens at most, so {length} is its run at {lengths[tokens]}."
                )
        for (tokens, length), cap in product(lengths.items(), given.max_answer_tokens):
            if not kind_of(card).windowed:
                options = AnswerOptions(length, cap, template=given.template, restore_text=given.restore_text)
            else:
                options = AnswerOptions(length, cap, given.overlap, given.span_score, given.template)
            kind_of(card).resolve(options, card)
            label = (
                f"{length}" + (f"-answers-{cap}" if cap else "") + (f"-{given.precision}" if given.precision else "")
            )
            out = Path(given.out, f"{card.name}-{label}") if given.out else None
            request = RunRequest(
                given.data_request, (), None, (options,), *how, given.batch_size, out, given.fresh, given.ray
            )
            yield RunSpec(label, request, runtime, tokens, given.json)
