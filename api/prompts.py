"""`--prompts`: named variants of what a chat reader is told."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..engine.data.query import Query
from ..engine.data.request import parse_data
from ..engine.data.sets import Data
from ..engine.data.sources import DataFiles
from ..engine.data.text_files import read_text
from ..engine.text.template import SEPARATOR, Template
from ..engine.text.turns import Examples, user_message
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import parse_texts, unknown_key
from ..engine.utils.storage import safe_name

_KEYS = ("system", "template", "examples")
_ABSTENTION = "unanswerable"  # the word that the default prompt asks for


@dataclass(frozen=True, eq=False)  # its examples may be a table
class Variant:
    name: str  # empty for the one run without `--prompts`
    system: str | None = None
    template: str | None = None
    examples: tuple[Any, ...] = ()  # as `DataRequest.data`

    def of(self, reader: str) -> str:
        """The name of its run."""
        return f"{reader}/{self.name}" if self.name else reader

    def turns(self, template: str, data: Data) -> Examples:
        """The examples, which are read with the same options as `data`."""
        try:
            sources = (
                DataFiles().sources(self.examples, replace(data.request, sets=()), "dev")[0] if self.examples else []
            )
        except InputError as error:
            raise InputError(f"The examples of the prompt {self.name}: {error.quoted}") from error
        examples = [question for source in sources for question in source.questions()]
        for example in (example for example in examples if not example.has_gold):
            raise InputError(f"The example '{example.text}' of the prompt {self.name} has no answer. Give it one.")
        asked, shown = {_plain(example.text) for example in examples}, set(map(_whole, examples))
        for query in (query for source in data.sets if examples for query in source.queries()):
            if _plain(query.text) in asked and _whole(query) in shown:
                raise InputError(
                    f"The prompt {self.name} shows the answer to test question {query.id}, '{query.text}', as an "
                    "example. Remove it from the examples or from the data."
                )
        return tuple((user_message(template, e), e.answers[0] if e.answers else _ABSTENTION) for e in examples)


def parse_prompts(value: Any, folder: Path = Path()) -> tuple[Variant, ...]:
    """From a TOML file, or a dict of the same shape. The paths in it are relative to the file, or else to `folder`."""
    if isinstance(value, tuple) and all(isinstance(item, Variant) for item in value):
        return value
    place = flag("prompts")
    if isinstance(value, str | os.PathLike):
        if not (path := Path(value).expanduser()).is_file():
            raise InputError(
                f"{flag('prompts', str(value))} is not a file. Give a TOML file with a table for each prompt."
            )
        try:
            value, place, folder = tomllib.loads(read_text(path)), str(path), path.parent
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML: {error}. Fix that line.") from error
    if not (isinstance(value, Mapping) and value and all(isinstance(table, Mapping) for table in value.values())):
        raise InputError(f'{place} needs a table for each prompt, such as [terse] with system = "Be brief."')
    variants = []
    for name, table in value.items():
        try:
            variants.append(_variant(name, table, folder))
        except InputError as error:
            raise InputError(f"{place}, prompt {name}: {error.quoted}") from error
    return tuple(variants)


def require_one_text(template: str) -> None:
    Template.parse(template)
    if SEPARATOR in template:
        raise InputError(f"A chat model reads one text. Leave {SEPARATOR} out of the template.")


def _variant(name: object, table: Mapping[str, Any], folder: Path) -> Variant:
    if not isinstance(name, str) or safe_name(name) != name:
        raise InputError("its name also names a folder. Use letters, digits, - and _.")
    for key in (key for key in table if key not in _KEYS):
        raise InputError(unknown_key(str(key), _KEYS))
    system, template, examples = map(table.get, _KEYS)
    for key, text in (("system", system), ("template", template)):
        if text is not None and not (isinstance(text, str) and parse_texts(text)):
            raise InputError(f"{key} must be one text. Put it in quotes.")
    if template is not None:
        require_one_text(template)
    given = () if examples is None else parse_data(examples)
    if examples is not None and not given:
        raise InputError("examples is empty. Give a data file, or leave it out.")
    located = [folder / Path(item).expanduser() if isinstance(item, str | os.PathLike) else item for item in given]
    return Variant(name, system, template, tuple(located))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _whole(query: Query) -> tuple[str, str]:
    return _plain(query.text), _plain(query.context)
