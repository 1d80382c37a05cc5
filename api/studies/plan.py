"""Reads a study's TOML plan. Its `[train]` and `[run]` tables hold those commands' options, under the same names."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

from ...engine.analysis.slices import SliceOptions
from ...engine.answering.endpoint import names_endpoint
from ...engine.data.text_files import read_text
from ...engine.scoring.metrics import Metric, MetricOptions
from ...engine.utils.errors import InputError
from ...engine.utils.options import Option, Options, as_text, option, unknown_key
from ...engine.utils.spelling import plan_spelling, spelled
from ...engine.utils.storage import safe_name
from ...train.options import TrainOptions
from ..evaluation import EvaluateOptions
from ..planning import RunOptions
from ..prompts import parse_prompts

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("plans").glob("*.toml"))}


_SWEPT = ("length", "max_answer_tokens", "passages")  # a list of these gives a run for each
PLAN_SPELLING = plan_spelling(TrainOptions, EvaluateOptions, SliceOptions)


@dataclass(frozen=True)
class _Tables(Options):
    train: dict[str, Any] | None = option(None, "Options of qaeval train.")
    run: dict[str, Any] | None = option(None, "Options of qaeval run.")


@dataclass(frozen=True)
class _Top(MetricOptions, SliceOptions, _Tables):
    readers: tuple[dict[str, Any], ...] = option((), "A table for each reader.", repeat=True)
    notes: tuple[str, ...] = option((), "Printed, and shown in the report.", repeat=True)


@dataclass(frozen=True)
class _Reader(_Tables):
    reader: str | None = option(
        None, "A preset to train, or a reader or MODEL@URL to run.", parse=as_text, location="model"
    )
    checkpoint: str | None = option(None, "A checkpoint to run as it is.", parse=as_text, location="model")
    name: str | None = option(None, "Default: the preset's or the checkpoint's.")
    training: tuple[Literal["single", "multi"], ...] = option((), "On each set, or on all.", repeat=True)


@dataclass(frozen=True)
class _Run(EvaluateOptions):
    json: bool = option(False, "Print each run's results.")


@dataclass(frozen=True)
class Entry:
    """One `[[readers]]` table, with the plan's shared options filled in."""

    place: str
    reader: str | None
    checkpoint: str | None
    name: str | None
    training: tuple[str, ...]
    train: TrainOptions
    runs: Sequence[RunOptions]  # one for each length, answer cap, count of passages and prompt
    json: bool  # the command prints their results
    shared: frozenset[str]  # the run options that it has from the plan's own table


@dataclass(frozen=True)
class Plan:
    name: str
    place: str
    notes: tuple[str, ...]
    entries: list[Entry]
    slices: Sequence[str]  # columns of the data, for the report
    metric: Metric


@contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in the plan a mistake is, and name options as a plan writes them."""
    try:
        with spelled(PLAN_SPELLING):
            yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def read_plan(given: str | os.PathLike[str] | Mapping[str, Any]) -> Plan:
    """A TOML file, a shipped plan's name, or a dict of the same shape."""
    if isinstance(given, Mapping):
        return _plan(given, "plan", "The plan", Path())
    path = Path(as_text(given)).expanduser()
    if not path.is_file():
        if str(given) not in SHIPPED:
            raise InputError(f"{given} is not a plan. Give a TOML file, or one of {', '.join(SHIPPED)}.")
        path = SHIPPED[str(given)]
    try:
        raw = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Fix that line.") from error
    return _plan(raw, safe_name(path.stem), str(path), path.parent)


def _plan(raw: Mapping[str, Any], name: str, place: str, folder: Path) -> Plan:
    with at(place):
        top = _Top(**_values(raw, _Top, folder))
    if not top.readers:
        raise InputError(f"{place} names no reader. Add a [[readers]] table with a checkpoint, or a reader to train.")
    with at(f"{place}, [train]"):
        train = _values(top.train, TrainOptions, folder)
    with at(f"{place}, [run]"):
        run = _values(top.run, _Run, folder)
    entries = [_entry(own, train, run, f"{place}, reader {n}", folder) for n, own in enumerate(top.readers, 1)]
    return Plan(name, place, top.notes, entries, top.slice, top.metric)


def _entry(raw: Mapping[str, Any], train: dict[str, Any], run: dict[str, Any], place: str, folder: Path) -> Entry:
    """`train` and `run` are the plan's shared options."""
    with at(place):
        own = _Reader(**_values(raw, _Reader, folder))
    if names_endpoint(own.checkpoint) or (names_endpoint(own.reader) and own.training):
        raise InputError(f"{place}: an endpoint can only be run. Give it as reader, with no training.")
    if own.checkpoint and (own.reader or own.training):
        raise InputError(f"{place}: a checkpoint is run as it is. To train from it, give it as train.from.")
    if own.train and not own.training:
        raise InputError(f'{place} has train options, but is not trained. Add training = "multi" or "single".')
    if not (own.checkpoint or own.reader or own.training):
        raise InputError(f"{place} names nothing. Give it a checkpoint, or a reader.")
    with at(f"{place}, train"):
        train = train | _values(own.train, TrainOptions, folder)
        train["name"] = own.name
        options = TrainOptions(**train) if own.training else TrainOptions()
    with at(f"{place}, run"):
        own_run = _values(own.run, _Run, folder)
        shared, run = frozenset(run.keys() - own_run.keys()), run | own_run
        prints, swept = run.pop("json", False), {name: run.pop(name) for name in _SWEPT if name in run}
        if "judge_api_key_env" in shared and "judge" not in shared:
            raise InputError("it has a judge of its own, and the plan's key may be another's. Give both in one table.")
        swept["prompts"] = [(variant,) for variant in run.pop("prompts", ())] or [()]
        runs = [EvaluateOptions(**run, **dict(zip(swept, values, strict=True))) for values in product(*swept.values())]
    training = tuple(dict.fromkeys(own.training))
    return Entry(place, own.reader, own.checkpoint, own.name, training, options, runs, prints, shared)


def _values(raw: Mapping[str, Any] | None, options: type[Options], folder: Path) -> dict[str, Any]:
    """A table's values, by the fields' names. One value may stand for a list of one, and `_` for `-`."""
    known = {entry.flag: entry for entry in options.declared() if (options, entry.name) != (TrainOptions, "name")}
    values: dict[str, Any] = {}
    for written, value in (raw or {}).items():
        if not (entry := known.get(str(written).replace("_", "-"))):
            raise InputError(unknown_key(str(written), known))
        if isinstance(value, list) and not value:
            raise InputError(f"{written} is an empty list. Give it a value, or leave it out.")
        items = [_located(entry, item, folder) for item in (value if isinstance(value, list) else [value])]
        if entry.name in _SWEPT:
            values[entry.name] = [entry.convert(item, strict=True) for item in items]
        else:
            listed = isinstance(value, list) or (entry.declaration.repeat and not entry.declaration.parse)
            values[entry.name] = entry.convert(items if listed else items[0], strict=True)
    return values


def _located(entry: Option, value: object, folder: Path) -> object:
    location = entry.declaration.location
    if entry.name == "prompts" and isinstance(value, Mapping):
        return parse_prompts(value, folder)
    if not (location and isinstance(value, str)) or (value == "sample" and entry.name != "out"):
        return value
    path = folder.resolve() / Path(value).expanduser()
    return os.path.normpath(path) if location == "file" or value.startswith(".") or os.path.isdir(path) else value  # noqa: PTH112
