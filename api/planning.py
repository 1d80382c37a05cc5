"""Turns readers and options into answerers, each with its runtime, so that no run starts unless all can."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import msgspec

from .. import engine
from ..engine.answering.endpoint import Endpoint
from ..engine.answering.endpoint_answerer import EndpointAnswerer
from ..engine.answering.function import FunctionAnswerer, function_label
from ..engine.answering.model import ModelAnswerer
from ..engine.answering.protocol import Answerer
from ..engine.artifacts.card import Card
from ..engine.artifacts.folder import ReaderFolder
from ..engine.backends.choice import Choice, Runtime, RuntimeOptions, asks_for_cpu, choose_runtime
from ..engine.data.request import DataRequest
from ..engine.data.sets import Data
from ..engine.kinds import kind_of
from ..engine.runs.loop import Evaluation
from ..engine.runtime.loading import Started, require_current
from ..engine.runtime.ray.cluster import LOCAL, connected
from ..engine.text.settings import DEFAULT_LENGTH, AnswerOptions, Settings, parse_length
from ..engine.text.template import ABSTAINING_TEMPLATE, PROMPT_TEMPLATE
from ..engine.text.tokenizer import stored_tokenizer
from ..engine.text.turns import Prompt
from ..engine.utils.errors import InputError, flag
from ..engine.utils.gpus import find_gpus
from ..engine.utils.options import OutputOptions, option
from ..engine.utils.progress import log
from ..engine.utils.workspace import Workspace
from .deriving import loader_for
from .endpoints import ENDPOINT_OPTIONS, EndpointOptions
from .prompts import Variant, parse_prompts, require_one_text
from .readers import Model


@dataclass(frozen=True)
class RunOptions(OutputOptions, EndpointOptions, RuntimeOptions, AnswerOptions, DataRequest):
    """Of one reader's run at one length."""

    prompts: tuple[Variant, ...] = option(
        (),
        "A TOML file of prompts for chat readers, each with a system prompt, a template or examples. Each is a run.",
        "FILE",
        parse=parse_prompts,
        location="file",
    )
    ray: str | None = option(None, "Use every GPU, or core, of a Ray cluster or this machine.", "ADDRESS|local")
    version: str | None = option(
        None,
        "Vouch that a reader which qaeval cannot see inside is unchanged, so that its stored answers are reused.",
        "TEXT",
        flag="reader-version",
        parse=str,
    )

    @classmethod
    def for_each_length(cls, values: Mapping[str, Any]) -> list["RunOptions"]:
        given = values.get("length")
        lengths = (given or [None]) if isinstance(given, list | tuple) else [given]
        first = cls.parse({**values, "length": lengths[0]})
        return [
            dataclasses.replace(first, length=n) for n in dict.fromkeys([first.length, *map(parse_length, lengths[1:])])
        ]


_OF_EVERY_RUN = [entry.name for cls in (DataRequest, OutputOptions) for entry in cls.declared()]
_OF_SOME_READERS = ("version", "prompts", *ENDPOINT_OPTIONS)  # `require_effect` sees that each is for one of a command
OF_AN_ENDPOINT = (*_OF_EVERY_RUN, *_OF_SOME_READERS, "template", "max_answer_tokens", "stop")


class Cluster:
    """The Ray that the options name, if any. It is started or joined when it is first needed."""

    def __init__(self, options: RunOptions, stack: ExitStack) -> None:
        self._address, self._stack, self._connected = options.ray, stack, False
        self._wishes = RuntimeOptions(**{o.name: getattr(options, o.name) for o in RuntimeOptions.declared()})
        self._on_cpu = asks_for_cpu(options.device, options.precision)
        self.has_own_devices = options.ray not in (None, LOCAL) and not self._on_cpu  # only it knows the runtime
        if options.ray and options.device not in (None, "cpu", "cuda"):
            raise InputError(
                f"{flag('device', options.device)} names one GPU, and {flag('ray')} uses all. Give cuda, or no "
                f"{flag('ray')}."
            )

    def connect(self) -> None:
        if self._address and not self._connected:
            gpus = len(find_gpus()) if self._address == LOCAL and not self._on_cpu else 0
            self._stack.enter_context(connected(self._address, gpus))
            self._connected = True

    def choose(self, reader: Card | ReaderFolder, parameters: Callable[[], int] = lambda: 0) -> Choice:
        if not self.has_own_devices:
            return choose_runtime(reader, self._wishes, parameters=parameters)
        self.connect()
        from ..engine.runtime.ray.pool import choose_on_cluster

        return choose_on_cluster(reader, self._wishes)


class Planned(NamedTuple):
    """One reader's runs, before the data is known."""

    labels: list[str]
    evaluations: Callable[[Data], Iterator[Evaluation]]  # one for each label


def require_effect(lengths: Sequence[RunOptions], readers: Sequence[Any]) -> None:
    """Refuses an option that is for none of a command's readers."""
    options, endpoints = lengths[0], [reader for reader in readers if isinstance(reader, Endpoint)]
    models, functions = [reader for reader in readers if isinstance(reader, Model)], any(map(callable, readers))
    options.require_clear(endpoints)
    if options.version is not None and not (endpoints or functions):
        raise InputError(f"qaeval sees for itself whether a model has changed. Leave {flag('reader-version')} out.")
    vouched: dict[str, Any] = {}
    for function in filter(callable, readers) if options.version is not None else ():
        if vouched.setdefault(label := function_label(function), function) != function:
            raise InputError(
                f"{flag('reader-version')} vouches for a function by its name, and two are named {label}. Give each a "
                "__name__ of its own."
            )
    if options.prompts and not (endpoints or any(kind_of(model.card).takes_chat for model in models)):
        raise InputError(f"{flag('prompts')} is for chat models and endpoints. For others give {flag('template')}.")
    for name in _others(lengths, [*OF_AN_ENDPOINT, *["batch_size"] * functions]) if endpoints else ():
        if not models:
            raise InputError(f"An endpoint has no such setting, so {flag(name)} cannot apply. Leave it out.")
        log.info(f"{flag(name)} applies only to the local readers.")


def plan_reader(reader: Any, lengths: Sequence[RunOptions], cluster: Cluster, name: str | None) -> Planned:
    if isinstance(reader, Model):
        return _model(reader.named(name) if name else reader, lengths, cluster)
    if isinstance(reader, Endpoint):
        return _endpoint(lengths[0].applied_to(reader), lengths[0], name or reader.model)
    if isinstance(reader, engine.Reader):
        _only(lengths, "A loaded Reader keeps its own settings")
        return _single(_loaded(reader, name), reader._pipeline.settings.no_answer_threshold)
    if callable(reader):
        _only(lengths, "A function has no such setting", "batch_size")
        return _single(FunctionAnswerer(reader, name, lengths[0].version, lengths[0].batch_size))
    raise InputError(
        f"A {type(reader).__name__} is not a reader. Give a Hub id, a folder, a name, a Reader or a function."
    )


def _single(answerer: Answerer, threshold: float | None = None) -> Planned:
    return Planned([answerer.profile.label], lambda data: iter([Evaluation(answerer, data, threshold)]))


def _only(lengths: Sequence[RunOptions], reason: str, *allowed: str) -> None:
    """Refuses the options that would have no effect."""
    usual = all(options.length in (None, DEFAULT_LENGTH) for options in lengths)
    for name in _others(lengths, [*_OF_EVERY_RUN, *_OF_SOME_READERS, *allowed, *["length"] * usual]):
        raise InputError(f"{reason}, so {flag(name)} cannot apply. Leave it out.")


def _others(lengths: Sequence[RunOptions], usable: Sequence[str]) -> list[str]:
    """The flags of the options that are given, other than these."""
    given = {name for options in lengths for name in options.changed()}.difference(usable)
    return [entry.flag for entry in RunOptions.declared() if entry.name in given]


def _endpoint(endpoint: Endpoint, options: RunOptions, name: str) -> Planned:
    """Its defaults are a local chat reader's, so that a served model gives that reader's answers."""
    variants = options.prompts or (Variant(""),)
    if options.template:
        require_one_text(options.template)

    def evaluations(data: Data) -> Iterator[Evaluation]:
        usual = ABSTAINING_TEMPLATE if any(source.has_unanswerable for source in data.sets) else PROMPT_TEMPLATE
        for variant in variants:
            template = variant.template or options.template or usual
            prompt = Prompt(template, variant.system, variant.turns(template, data), options.stop)
            cap, version = options.max_answer_tokens, options.version
            yield Evaluation(EndpointAnswerer(endpoint, prompt, variant.of(name), version, cap), data)

    return Planned([variant.of(name) for variant in variants], evaluations)


def _model(model: Model, lengths: Sequence[RunOptions], cluster: Cluster) -> Planned:
    card, kind, options = model.card, kind_of(model.card), lengths[0]
    variants = (options.prompts if kind.takes_chat else ()) or (Variant(""),)
    runs = [(variant, each, kind.asked_length(each, card)) for variant, each in product(variants, lengths)]
    for each in lengths:
        kind.settle(each, card)  # refuses what no export could run with
    if not (model.exported or cluster.has_own_devices):
        cluster.choose(card, model.parameters)  # what cannot run is refused before the export

    def start(reader: ReaderFolder, runtime: Runtime, settings: Settings) -> AbstractContextManager[Started]:
        cluster.connect()
        loader = loader_for(Workspace(), reader, runtime)
        if not options.ray:
            return loader.in_process(settings, options.batch_size)
        from ..engine.runtime.ray.executor import on_ray

        return on_ray(loader, settings, options.batch_size, shared_disk=options.ray == LOCAL)

    def evaluations(data: Data) -> Iterator[Evaluation]:
        require_current(reader := model.export())
        runtime, reason, _ = choice = cluster.choose(reader)
        if card.untrained:
            log.warning("%s is untrained, so only its speed means anything.", card.name)
        log.info(
            "%s runs with %s on %s in %s: %s.", card.name, runtime.backend, runtime.device, runtime.precision, reason
        )
        tokenizer = stored_tokenizer(reader.path)
        for variant, each, length in runs:
            each = dataclasses.replace(each, template=variant.template or each.template)
            settings = kind.resolve(each, card, bool(tokenizer.chat))
            if any(source.has_unanswerable for source in data.sets):
                settings = kind.for_unanswerable(settings, each, card)
            examples = variant.turns(settings.template, data) or None
            settings = msgspec.structs.replace(settings, system=variant.system, examples=examples)
            try:
                cutter = kind.cutter(tokenizer, settings)
            except InputError as error:
                raise (InputError(f"{variant.of(card.name)}: {error.quoted}") if variant.name else error) from None
            for source in data.sets:
                cutter.check(source.queries())
            starting = partial(start, reader, runtime, settings)
            named = dataclasses.replace(reader, card=msgspec.structs.replace(reader.card, name=variant.of(card.name)))
            answerer = ModelAnswerer(named, length, settings, choice, options.batch_size, starting)
            yield Evaluation(answerer, data, settings.no_answer_threshold)

    return Planned([f"{variant.of(card.name)}-{length}" for variant, _, length in runs], evaluations)


def _loaded(reader: engine.Reader, name: str | None) -> Answerer:
    assert reader._origin
    loader, choice, length, batch_size = reader._origin
    folder = Model.of(loader.reader).named(name or loader.reader.card.name).export()
    started = loader.started(reader._pipeline, loader.hardware)
    return ModelAnswerer(folder, length, reader._pipeline.settings, choice, batch_size, lambda: nullcontext(started))
