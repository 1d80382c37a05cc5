"""Which column of a table, or key of an object, holds what."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from ...utils.errors import InputError, flag
from .roles import ONLY_GOLD, ROLES, Tiers

Named = tuple[tuple[str, str], ...]  # what `--columns` says: a role, and its column
# How a cell of gold answers is read: by the usual rules for one answer or for several, or as the user said.
Reading = Literal["singular", "plural", "one-answer", "answers"]

_ANSWER_ROLES = ("answer", "answers", "one-answer")
_OPEN_ROLES = ("question", "context", "id", "set", "prediction", *_ANSWER_ROLES)
_MOST_LISTED = 60
_SHAPES = {
    "questions": "this is no question. Each must be an object with a question and a context.",
    "log": "this is no row of a log. Each must be an object with a question and a prediction.",
    "predictions": 'Predictions are one JSON object from question id to text, as in {"id-1": "Paris"}, or a table with '
    "the columns id and prediction.",
    "labels": "Labels are a table with the columns id, prediction and correct, and perhaps set and audit.",
    "scores": 'No-answer scores are one JSON object from question id to number, as in {"id-1": -2.5}, or a table with '
    "the columns id and no_answer_score.",
}


@dataclass(frozen=True)
class Schema:
    """The columns to look for, and how to read them."""

    named: Named = ()
    holds: Literal["questions", "log", "predictions", "scores", "labels"] = "questions"
    no_answer: tuple[str, ...] = ()  # gold answers that mark a question as unanswerable
    passages: int | None = None  # how many of a question's are read

    @property
    def predictions(self) -> bool:
        """Whether it is of a model's output, to which the options for data do not apply."""
        return self.holds in ("predictions", "scores", "labels")

    @property
    def roles(self) -> dict[str, Tiers]:
        return ROLES[self.holds]

    @property
    def shape(self) -> str:
        return _SHAPES[self.holds]

    @property
    def required(self) -> list[str]:
        return ["question", "prediction"] if self.holds == "log" else list(self.roles)[: 2 + (self.holds == "labels")]

    def fix(self, choices: Iterable[tuple[str, str]]) -> str:
        """The option for each reading, which is a role and its column. It keeps what the user has named."""
        choices = list(choices)
        if (self.predictions and choices[0][0] != "prediction") or self.holds == "labels":
            return "rename the columns"
        options = []
        for role, name in choices:
            kept = [pair for pair in self.named if pair[0] != role and pair[1] != name]
            options.append(flag("columns", shlex.quote(",".join(map("=".join, [*kept, (role, name)])))))
        return "give " + " or ".join(options)


@dataclass(frozen=True, eq=False)
class Columns:
    """Positions among a row's names."""

    names: tuple[str, ...]
    single: dict[str, int]
    answers: tuple[tuple[int, Reading], ...] = ()
    extra: tuple[tuple[int, str], ...] = ()  # those with no role, and their names

    @property
    def used(self) -> list[int]:
        return sorted({*self.single.values(), *dict(self.answers)})

    @cached_property
    def plural_context(self) -> bool:
        """Whether the context's column is named as holding several."""
        return "context" in self.single and is_plural_context(self.names[self.single["context"]])


def parse_columns(text: str | Named | None) -> Named:
    pairs: list[tuple[str, str]] = []
    for item in [item.partition("=")[::2] for item in text.split(",")] if isinstance(text, str) else text or ():
        role, name = (part.strip() for part in item)
        role = {"qid": "id"}.get(role.lower(), role.lower())
        if role not in _OPEN_ROLES or not name or (role not in _ANSWER_ROLES and role in dict(pairs)):
            raise InputError(
                f"{flag('columns', text)} is not as in question=Q,context=C,answer=A. It also takes id, set and "
                "prediction."
            )
        pairs.append((role, name))
    return tuple(pairs)


@lru_cache(1024)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def is_plural_context(name: str) -> bool:
    return plain_name(name).endswith(
        ("contexts", "ctxs", "passages", "documents", "docs", "chunks", "retrievalcontext")
    )


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "", plain_name(name))


def _singular(name: str) -> str:
    """The same for `answer`, `answers` and `answer 2`."""
    return re.sub(r"(?<=answer)s|(?<=..)s$", "", _unnumbered(name))


def is_only_gold(name: str) -> bool:
    return _singular(name) in ONLY_GOLD.split()


@lru_cache(1024)
def may_hold(role: str, name: str, schema: Schema) -> bool:
    """Whether `name` is the role's by `--columns`, or else is a usual one."""
    if named := [plain_name(own) for given, own in schema.named if given == role]:
        return plain_name(name) in named
    return (_singular if role == "answer" else plain_name)(name) in " ".join(schema.roles.get(role, ())).split()


@lru_cache(64)
def find_columns(names: tuple[str, ...], schema: Schema) -> Columns | None:
    """None where a required one is missing. The error for an ambiguous name lacks its place."""
    plain, found, readings = list(map(plain_name, names)), dict[str, list[int]](), dict[int, Any]()
    for role, name in schema.named:
        hits = [n for n, own in enumerate(names) if own == name]
        if not (hits := hits or [n for n, own in enumerate(plain) if own == plain_name(name)]):
            return None
        found.setdefault("answer" if role in _ANSWER_ROLES else role, []).extend(hits)
        readings |= dict.fromkeys(hits, role) if role in _ANSWER_ROLES[1:] else {}
    if both := {*found.get("answer", ())} & {*found.get("prediction", ())}:
        raise InputError(f"'{names[min(both)]}' cannot be both the gold answer and the prediction. Name two columns.")
    if plain[:2] == ["set", "id"] and not any(0 in held for held in found.values()):  # as qaeval writes its tables
        found.setdefault("set", [0])
    told, taken = set(found), {n for held in found.values() for n in held}
    for role, tiers in schema.roles.items():
        keys = list(map(_singular, names)) if role == "answer" else plain
        # A and C may be the choices of a quiz, so a letter counts only beside Q.
        free = [n for n, key in enumerate(keys) if n not in taken and (len(key) > 1 or "q" in plain)]
        by_tier = ([n for n in free if keys[n] in tier] for tier in map(str.split, tiers))
        if role not in found and (held := next(filter(None, by_tier), None)):
            found[role] = held
            taken.update(held)
    golds = found.get("answer", [])
    rivals = [] if "answer" in told else list({_unnumbered(names[n]): names[n] for n in reversed(golds)}.values())[::-1]
    if not found.keys() >= set(schema.required) - ({"prediction"} if rivals[1:] else set()):
        return None
    if rivals[1:]:
        fix = schema.fix(("answer", name) for name in rivals)
        raise InputError(f"both '{rivals[0]}' and '{rivals[1]}' could hold the gold answer. Remove one, or {fix}.")
    for role, held in found.items():
        if held[1:] and role not in ("answer", "aliases"):
            fix = schema.fix((role, names[n]) for n in held) if role in _OPEN_ROLES else "rename it"
            raise InputError(
                f"both '{names[held[0]]}' and '{names[held[1]]}' could hold the {role}. Remove one, or {fix}."
            )
    for n in golds:
        plural = "answers" in plain[n] or (
            _singular(names[n]) != _unnumbered(names[n]) and may_hold("answer", names[n], Schema())
        )
        readings.setdefault(n, "plural" if plural else "singular")
    answers = [(n, readings[n]) for n in found.pop("answer", ())] + [(n, "plural") for n in found.pop("aliases", ())]
    extra = [(n, name) for n, name in enumerate(names) if name and n not in taken and not schema.predictions]
    return Columns(names, {role: held[0] for role, held in found.items()}, tuple(answers), tuple(extra))


def no_columns(names: Sequence[str], schema: Schema, nested: Sequence[str] = ()) -> str:
    """Why `find_columns` found none, and the fix. `nested` are keys that hold objects, into which no option reaches."""
    filled, plain = [name for name in names if name], set(map(plain_name, names))
    seen = ", ".join(repr(name[:30]) for name in filled[:_MOST_LISTED]) or "none"
    seen += f" and {len(filled) - _MOST_LISTED:,} more" * (len(filled) > _MOST_LISTED)
    if lacking := [name for _, name in schema.named if plain_name(name) not in plain]:
        return f"{flag('columns')} names '{lacking[0]}', and the columns here are {seen}."
    unnamed = [role for role in schema.required if role not in dict(schema.named)]
    words = [name for name in filled if len(plain_name(name)) > 1 or "q" in plain]
    absent = [role for role in unnamed if not any(may_hold(role, name, schema) for name in words)]
    if schema.predictions:
        fix = f" Or {schema.fix([('prediction', 'NAME')])}." * (
            schema.holds == "predictions" and absent == ["prediction"]
        )
        return f"found no {' and '.join(absent)} among {seen}. {schema.shape}{fix}"
    if schema.holds == "log" and absent in ([], ["prediction"]):
        return (
            f"found no prediction among {seen}. Give {flag('predictions', 'FILE')}, or "
            f"{flag('columns', 'prediction=NAME')}."
        )
    if nested:
        return (
            f"found no {' and '.join(absent)} among {seen}. Nothing is read from inside '{nested[0][:30]}', so flatten "
            "the file: write one object for each question, with the keys question, context and answer."
        )
    if len(absent) == 1:
        return f"found no {absent[0]} among {seen}. Add it, or name it with {flag('columns', absent[0] + '=NAME')}."
    return (
        f"found no question and context among {seen}. Name them, as in "
        f"{flag('columns', 'question=Q,context=C,answer=A')}."
    )
