"""Spells a plan out as readers and their runs, and finds its mistakes. It downloads no weights and no data."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import msgspec

from ...engine.analysis.differences import require_one_language
from ...engine.analysis.slices import slices_of
from ...engine.answering.endpoint import Endpoint, names_endpoint, parse_endpoint
from ...engine.artifacts.card import Card
from ...engine.artifacts.presets import get_preset
from ...engine.backends.choice import Runtime, asks_for_cpu, choose_runtime, find_gpu
from ...engine.data.catalog import official_files
from ...engine.data.request import DataRequest
from ...engine.data.sets import load_data
from ...engine.data.sources import choose_sets
from ...engine.kinds import KINDS, kind_of
from ...engine.kinds.checkpoints import find_checkpoint
from ...engine.runtime.ray.cluster import LOCAL
from ...engine.text.settings import Length
from ...engine.utils.errors import InputError
from ...engine.utils.storage import safe_name
from ...engine.utils.workspace import Workspace, require_name
from ...train.examples import TrainingData
from ...train.options import TrainOptions
from ...train.reader import find_start
from ..endpoints import ENDPOINT_OPTIONS, EndpointOptions
from ..planning import OF_AN_ENDPOINT, RunOptions
from ..readers import find_reader
from .plan import Entry, Plan, at


@dataclass(frozen=True)
class RunSpec:
    """One run."""

    label: str
    options: RunOptions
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
    runs: list[RunSpec] = field(default_factory=list)


@dataclass(frozen=True)
class EndpointRun:
    label: str
    endpoint: Endpoint
    name: str
    options: RunOptions
    json: bool


class Outline:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._workspace = workspace
        self.training_data = TrainingData()
        self.load_data = cache(partial(load_data, files=self.training_data.files))
        self.models: dict[str, ModelSpec] = {}
        self.endpoints: list[EndpointRun] = []
        self.remarks: list[str] = []
        for entry in plan.entries:
            with at(entry.place):
                self._check_data(entry.runs[0].request)
                if names_endpoint(entry.reader):
                    self._add_endpoint(parse_endpoint(entry.reader or ""), entry)
                    continue
                for model in self._trained(entry) if entry.training else [self._given(entry)]:
                    self._add(model, entry)
        with at(plan.place):
            _check_shared([entry for entry in plan.entries if names_endpoint(entry.reader)])
            self._check_report(plan)

    def _check_report(self, plan: Plan) -> None:
        """What the report would refuse, once all runs were done."""
        requests = {entry.place: entry.runs[0].request for entry in plan.entries}
        require_one_language({place.rpartition(", ")[2]: request.language for place, request in requests.items()})
        own = [self.load_data(request) for request in dict.fromkeys(requests.values()) if request.evaluation_data]
        for column in plan.slices:
            slices_of(column, ((None, q.extra or {}) for data in own for s in data.sets for q in s.questions()))

    def _add(self, model: ModelSpec, entry: Entry) -> None:
        name = model.card.name
        held = self.models.setdefault(name, model)
        if (held.reader, held.checkpoint, held.train) != (model.reader, model.checkpoint, model.train):
            raise InputError(f"another reader of the plan is also called {name}. Give one of them a name.")
        for spec in self._runs(model.card, entry, (entry.training and (entry.name or entry.reader)) or name):
            if all(spec.options != other.options for other in held.runs):
                if spec.options.out and any(spec.options.out == other.options.out for other in held.runs):
                    raise InputError(f"two runs would write to {spec.options.out}. Give this one another run.out.")
                held.runs.append(spec)

    def _add_endpoint(self, endpoint: Endpoint, entry: Entry) -> None:
        """The options of local readers are left out, so that one table can serve both."""
        name = require_name("name", entry.name) if entry.name else endpoint.model
        if any(run.name == name and run.endpoint.identity != endpoint.identity for run in self.endpoints):
            raise InputError(f"another reader of the plan is also called {name}. Give one of them a name.")
        self.remarks.append("The time and the cost of an endpoint are not estimated.")
        defaults = {o.name: o.default for o in RunOptions.declared() if o.name not in OF_AN_ENDPOINT}
        for given in entry.runs:
            given.applied_to(endpoint)  # refuses a key that is missing
            label = name + _differences(dataclasses.replace(given, precision=None))
            options = dataclasses.replace(given, out=given.out and given.out / safe_name(label), **defaults)
            if (run := EndpointRun(label, endpoint, name, options, entry.json)) not in self.endpoints:
                self.endpoints.append(run)

    def _check_data(self, request: DataRequest) -> None:
        if request.evaluation_data:
            self.load_data(request)
        else:
            choose_sets(request.sets, list(official_files("dev")))

    def _given(self, entry: Entry) -> ModelSpec:
        if entry.checkpoint:
            found = find_checkpoint(entry.checkpoint, entry.name and require_name("name", entry.name), weights=False)
            return ModelSpec(found.card, found.config, None, entry.checkpoint)
        if entry.name:
            raise InputError(f"{entry.reader} is an exported reader, and keeps its name. Leave name out.")
        reader = find_reader(self._workspace, entry.reader or "")
        return ModelSpec(reader.card, reader.config, entry.reader)

    def _trained(self, entry: Entry) -> Iterator[ModelSpec]:
        options, workspace = entry.train, self._workspace
        find_gpu(options.device)
        if entry.reader and not (options.backbone or options.start_from):
            preset, config = get_preset(entry.reader), None
            template = options.template or KINDS[preset.kind].trained_template
            known = {"kind": preset.kind, "family": preset.family, "max_length": preset.max_length}
            name = require_name("name", entry.name or entry.reader)
            card = Card(name=name, source=preset.backbone, template=template, pad_token=0, **known)  # type: ignore[arg-type]
        else:
            start = find_start(workspace, entry.reader, options, weights=False)
            card, config = start.card, start.config
        if options.dev:
            self.load_data(options.dev_request)
        if options.data:
            sources = self.training_data.files.sources(options.data, options, "train")[0]
            sets = tuple(dict.fromkeys(source.name for source in sources))
        else:
            sets = tuple(choose_sets(options.sets, list(official_files("train"))))
        tasks: dict[str, list[tuple[str, tuple[str, ...]]]] = {
            "single": [(name, (name,)) for name in sets],
            "multi": [("multi", sets)],
        }
        for suffix, chosen in (task for training in entry.training for task in tasks[training]):
            name = f"{card.name}-{suffix}"
            own = dataclasses.replace(options, name=name, sets=chosen, out=options.out and options.out / name)
            yield ModelSpec(msgspec.structs.replace(card, name=name), config, entry.reader, train=own)

    def _runs(self, card: Card, entry: Entry, stem: str) -> Iterator[RunSpec]:
        """An option that is for the other kind of reader is left out, so that one table can serve both kinds.

        Remarks call the reader `stem`, which all trainings of one entry share.
        """
        kind, first = kind_of(card), entry.runs[0]
        if first.ray in (None, LOCAL) or asks_for_cpu(first.device, first.precision):
            runtime = choose_runtime(card, first).runtime
        else:  # only the cluster knows its devices
            runtime = Runtime(first.backend or "onnx", "cuda:0", first.precision or "fp16")
        foreign = [*kind.foreign_options, *ENDPOINT_OPTIONS, "version", *["prompts"] * (not kind.takes_chat)]
        defaults = {o.name: o.default for o in RunOptions.declared() if o.name in foreign}
        lengths: dict[int, Length] = {}
        for given in entry.runs:
            length = kind.asked_length(given, card)
            tokens = kind.settle(dataclasses.replace(given, **defaults), card).length
            if lengths.setdefault(tokens, length) != length:
                self.remarks.append(
                    f"{stem} takes {tokens:,} tokens at most, so {lengths[tokens]} and {length} are one run."
                )
                continue
            label = f"{length}{_differences(dataclasses.replace(given, **defaults))}"
            out = given.out and given.out / f"{card.name}-{label}"
            options = dataclasses.replace(given, length=length, out=out, **defaults)
            yield RunSpec(label, options, runtime, tokens, entry.json)


def _differences(options: RunOptions) -> str:
    """What tells a reader's runs at one length apart, for the end of a label."""
    cap, passages = options.max_answer_tokens, options.passages
    parts = [cap and f"answers-{cap}", options.precision, passages and f"passages-{passages}"]
    return "".join(f"-{part}" for part in (*parts, *(variant.name for variant in options.prompts)) if part)


def _check_shared(entries: list[Entry]) -> None:
    """Of endpoints. The plan's own [run] table must not give one key or one price to several."""
    for name in ENDPOINT_OPTIONS:
        if takers := [entry for entry in entries if name in entry.shared]:
            shared = EndpointOptions(**{name: getattr(takers[0].runs[0], name)})
            shared.require_clear([parse_endpoint(entry.reader or "") for entry in takers])
