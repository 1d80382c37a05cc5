"""Reads a study's TOML plan. Its `[train]` and `[run]` tables hold those commands' options, under the same names."""

import difflib
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from ...engine.artifacts import presets
from ...engine.backends.registry import BackendName
from ...engine.data.sets import DataRequest
from ...engine.data.text_files import read_text
from ...engine.text.settings import DEFAULT_LENGTH, SpanScore
from ...engine.types import FloatPrecision, Precision
from ...engine.utils.errors import InputError
from ...train.recipe import Keep
from ..options import split_sets

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("plans").glob("*.toml"))}

_FILES = ("data", "dev", "out")  # always relative to the plan
_MODELS = ("reader", "checkpoint", "backbone", "from")  # relative to the plan where they are there, else names


class _Keys(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    """A TOML table."""


class _Shared(_Keys, frozen=True, kw_only=True):
    data: tuple[str, ...] = ()
    sets: tuple[str, ...] = ()
    limit: int | None = None
    sample: int | None = None
    columns: str | None = None
    device: str | None = None
    template: str | None = None
    out: str | None = None
    fresh: bool = False

    @property
    def data_request(self) -> DataRequest:
        return DataRequest(self.data, self.sets, self.limit, self.sample, self.columns)


class TrainOptions(_Shared, frozen=True, kw_only=True):
    """The fields are `train_reader`'s arguments."""

    backbone: str | None = None
    start_from: str | None = msgspec.field(default=None, name="from")
    dev: tuple[str, ...] = ()
    epochs: int = presets.EPOCHS
    lr: float = presets.LEARNING_RATE
    batch_size: int = presets.BATCH_SIZE
    seed: int = presets.SEED
    keep: Keep = "best"
    precision: FloatPrecision | None = None
    gradient_checkpointing: bool = False


class RunOptions(_Shared, frozen=True, kw_only=True):
    length: tuple[int | str, ...] = (DEFAULT_LENGTH,)
    max_answer_tokens: tuple[int | None, ...] = (None,)
    backend: BackendName | None = None
    precision: Precision | None = None
    no_recheck: bool = False
    batch_size: int | None = None
    overlap: int | None = None
    span_score: SpanScore | None = None
    restore_text: bool = False
    ray: str | None = None
    json: bool = False


class _Reader(_Keys, frozen=True, kw_only=True):
    reader: str | None = None
    checkpoint: str | None = None
    name: str | None = None
    training: tuple[Literal["single", "multi"], ...] = ()
    train: dict[str, Any] = msgspec.field(default_factory=dict)
    run: dict[str, Any] = msgspec.field(default_factory=dict)


class _Top(_Keys, frozen=True, kw_only=True):
    readers: tuple[dict[str, Any], ...] = ()
    notes: tuple[str, ...] = ()
    train: dict[str, Any] = msgspec.field(default_factory=dict)
    run: dict[str, Any] = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One `[[readers]]` table, with the plan's shared options filled in."""

    place: str
    reader: str | None
    checkpoint: str | None
    name: str | None
    training: tuple[str, ...]
    train: TrainOptions
    run: RunOptions


@dataclass(frozen=True)
class Plan:
    path: Path
    notes: tuple[str, ...]
    entries: list[Entry]


K = TypeVar("K", bound=_Keys)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Say where in the plan a mistake is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def read_plan(name: str) -> Plan:
    path = Path(name).expanduser()
    if not path.is_file():
        if name not in SHIPPED:
            raise InputError(f"{name} is not a plan. Give a TOML file, or one of {', '.join(SHIPPED)}.")
        path = SHIPPED[name]
    try:
        raw = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Mend that line.") from error
    top = _table(raw, _Top, str(path), path.parent)
    if not top.readers:
        raise InputError(f"{path} names no reader. Add a [[readers]] table with a checkpoint, or a reader to train.")
    for key, kind in (("train", TrainOptions), ("run", RunOptions)):
        _table(getattr(top, key), kind, f"{path}, [{key}]", path.parent)
    return Plan(path, top.notes, [_entry(top, number, path) for number in range(len(top.readers))])


def _entry(top: _Top, number: int, path: Path) -> Entry:
    place = f"{path}, reader {number + 1}"
    own = _table(top.readers[number], _Reader, place, path.parent)
    if own.checkpoint and (own.reader or own.training):
        raise InputError(f"{place}: a checkpoint is run as it is. To train from it, give it as train.from.")
    if own.train and not own.training:
        raise InputError(f'{place} has train options, but is not trained. Add training = "multi" or "single".')
    if not (own.checkpoint or own.reader or own.training):
        raise InputError(f"{place} names nothing. Give it a checkpoint, or a reader.")
    train = _table(top.train | own.train, TrainOptions, f"{place}, train", path.parent)
    run = _table(top.run | own.run, RunOptions, f"{place}, run", path.parent)
    return Entry(place, own.reader, own.checkpoint, own.name, tuple(dict.fromkeys(own.training)), train, run)


def _table(raw: dict[str, Any], kind: type[K], place: str, folder: Path) -> K:
    """One value may stand for a list of one, and `_` for `-`."""
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    values: dict[str, object] = {}
    for written, value in raw.items():
        key = written.replace("_", "-")
        if key not in fields:
            near = difflib.get_close_matches(key, fields, 1)
            advice = f"Did you mean {near[0]}?" if near else f"The keys here are {', '.join(fields)}."
            raise InputError(f"{place}: {written} is unknown. {advice}")
        if isinstance(fields[key].default, tuple):
            if not isinstance(value, list):
                value = split_sets(value) if key == "sets" and isinstance(value, str) else [value]
            if not value:
                raise InputError(f"{place}: {written} is an empty list. Give it a value, or leave it out.")
            values[key] = [_located(key, item, folder) for item in value]
        else:
            values[key] = _located(key, value, folder)
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {str(error).replace('`$.', '`')}. Mend that value.") from error


def _located(key: str, value: object, folder: Path) -> object:
    if not isinstance(value, str) or key not in _FILES + _MODELS or (value == "sample" and key != "out"):
        return value
    path = folder.resolve() / Path(value).expanduser()
    return os.path.normpath(path) if key in _FILES or value.startswith(".") or os.path.isdir(path) else value  # noqa: PTH112
