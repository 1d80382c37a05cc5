"""Which column of a table, or key of an object, holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ...utils.errors import InputError, flag

Named = tuple[tuple[str, str], ...]  # what `--columns` says: a role, and its column

_Tiers = tuple[str, ...]  # a role's usual names. The first tier that is present counts, and two of it are ambiguous.
_ID: _Tiers = ("qid questionid qasid", "id uid exampleid")
_QUESTION_ROLES: dict[str, _Tiers] = {
    "question": ("question questions questiontext", "query q"),
    "context": (
        "context contexttext",
        "contexts",
        "passage passagetext paragraph document doc article story",
        "text c",
        "ctxs passages retrievedcontexts",
    ),
    "answer": (
        "answer answertext goldanswer correctanswer referenceanswer expectedanswer",
        "gold groundtruth reference expected target a",
    ),
    "id": _ID,
    "set": ("subset",),
    "start": ("answerstart answersanswerstart",),
    "detected": ("detectedanswers",),
    "impossible": ("isimpossible",),
}
_PREDICTION_ROLES: dict[str, _Tiers] = {
    "id": _ID,
    "prediction": (
        "prediction predictions predictiontext predictedanswer predicted pred",
        "answer output response text",
    ),
}
# A log's rows hold their predictions. Its gold answers come first, so `answer` is the prediction only beside others.
_LOG_ROLES: dict[str, _Tiers] = _QUESTION_ROLES | {
    "answer": (
        "goldanswer correctanswer referenceanswer expectedanswer gold groundtruth reference expected target",
        "answer answertext a",
    ),
    "prediction": (_PREDICTION_ROLES["prediction"][0], "output response", "answer"),
}
_SCORE_ROLES: dict[str, _Tiers] = {
    "id": _ID,
    "score": ("noanswerscore noanswerprobability nullodds naprob", "score"),
}
_LABEL_ROLES: dict[str, _Tiers] = {
    "id": _ID,
    "prediction": _PREDICTION_ROLES["prediction"][:1],
    "correct": ("correct iscorrect",),
    "set": ("set subset",),
    "audit": ("audit",),
}
_ROLES = {
    "questions": _QUESTION_ROLES,
    "log": _LOG_ROLES,
    "predictions": _PREDICTION_ROLES,
    "scores": _SCORE_ROLES,
    "labels": _LABEL_ROLES,
}
_OPEN_ROLES = ("question", "context", "answer", "id", "set", "prediction")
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
    def roles(self) -> dict[str, _Tiers]:
        return _ROLES[self.holds]

    @property
    def shape(self) -> str:
        return _SHAPES[self.holds]

    @property
    def required(self) -> list[str]:
        return ["question", "prediction"] if self.holds == "log" else list(self.roles)[: 2 + (self.holds == "labels")]

    def fix(self, role: str, name: str = "NAME") -> str:
        return "rename the columns" if self.predictions else "give " + flag("columns", f"{role}={name}")


@dataclass(frozen=True)
class Columns:
    """Positions among a row's names."""

    single: dict[str, int]
    answers: tuple[int, ...]
    plural: bool  # the answers' column is named as holding several
    guesses: tuple[str, ...]  # a sentence for each choice that the user has to hear of
    plural_context: bool = False  # the context's column is named as holding several
    extra: tuple[tuple[int, str], ...] = ()  # those with no role, and their names

    @property
    def used(self) -> list[int]:
        return sorted({*self.single.values(), *self.answers})


def parse_columns(text: str | Named | None) -> Named:
    pairs: list[tuple[str, str]] = []
    for item in [item.partition("=")[::2] for item in text.split(",")] if isinstance(text, str) else text or ():
        role, name = (part.strip() for part in item)
        role = {"answers": "answer", "qid": "id"}.get(role.lower(), role.lower())
        if role not in _OPEN_ROLES or not name or (role != "answer" and role in dict(pairs)):
            raise InputError(
                f"{flag('columns', text)} is not as in question=Q,context=C,answer=A. It also takes id, set and "
                "prediction."
            )
        pairs.append((role, name))
    return tuple(pairs)


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def is_plural_context(name: str) -> bool:
    return plain_name(name).endswith(("contexts", "ctxs", "passages", "documents", "docs", "chunks"))


def _stem(name: str) -> str:
    """The same for `answer`, `answers` and `answer 2`."""
    return re.sub(r"(?<=answer)s|(?<=reference)s|\d+", "", name)


@lru_cache(64)
def find_columns(names: tuple[str, ...], schema: Schema) -> Columns | None:
    """None where a required one is missing. The error for an ambiguous name lacks its place."""
    named, plain, found, guesses = schema.named, list(map(plain_name, names)), {}, []
    for role in dict(named):
        wanted = [name for given, name in named if given == role]
        hits = [
            [n for n, own in enumerate(names) if own == name]
            or [n for n, own in enumerate(plain) if own == plain_name(name)]
            for name in wanted
        ]
        if not all(hits):
            return None
        found[role] = [n for some in hits for n in some]
    taken = {n for held in found.values() for n in held}
    for role, tiers in schema.roles.items():
        keys = list(map(_stem, plain)) if role == "answer" else plain
        by_tier = [
            [n for n, key in enumerate(keys) if key in tier and n not in taken] for tier in map(str.split, tiers)
        ]
        if role not in found and any(by_tier):
            found[role], *later = filter(None, by_tier)
            taken.update(found[role])
            first, others = names[found[role][0]], ", ".join(f"'{names[n]}'" for tier in later for n in tier)
            if others or len(keys[found[role][0]]) == 1:
                fix = schema.fix(role, names[later[0][0]] if others else "NAME")
                guesses.append(
                    f"'{first}' is taken as the {role}{f', and not {others}' * bool(others)}. If that is wrong, {fix}."
                )
    if not found.keys() >= set(schema.required):
        return None
    for role, held in found.items():
        if len(held) > 1 and (
            role != "answer" or (role not in dict(named) and len({_stem(plain[n]) for n in held}) > 1)
        ):
            raise InputError(
                f"both '{names[held[0]]}' and '{names[held[1]]}' could hold the {role}. Remove one, or "
                f"{schema.fix(role)}."
            )
    taken = {n for held in found.values() for n in held}
    extra = [(n, name) for n, name in enumerate(names) if name and n not in taken and not schema.predictions]
    answers = tuple(found.pop("answer", ()))
    return Columns(
        {role: held[0] for role, held in found.items()},
        answers,
        any("answers" in plain[n] for n in answers),
        tuple(guesses),
        any(is_plural_context(names[n]) for n in found.get("context", ())),
        tuple(extra),
    )


def no_columns(names: Sequence[str], schema: Schema) -> str:
    """Why `find_columns` found none, and the fix."""
    filled, plain = [name for name in names if name], set(map(plain_name, names))
    seen = ", ".join(repr(name[:30]) for name in filled[:_MOST_LISTED]) or "none"
    seen += f" and {len(filled) - _MOST_LISTED:,} more" * (len(filled) > _MOST_LISTED)
    if lacking := [name for _, name in schema.named if plain_name(name) not in plain]:
        return f"{flag('columns')} names '{lacking[0]}', and the columns here are {seen}."
    unnamed = [role for role in schema.required if role not in dict(schema.named)]
    absent = [role for role in unnamed if plain.isdisjoint(" ".join(schema.roles[role]).split())]
    if schema.predictions:
        return f"found no {' and '.join(absent)} among {seen}. {schema.shape}"
    if schema.holds == "log" and absent in ([], ["prediction"]):
        return (
            f"found no prediction among {seen}. Give {flag('predictions', 'FILE')}, or "
            f"{flag('columns', 'prediction=NAME')}."
        )
    if len(absent) == 1:
        return f"found no {absent[0]} among {seen}. Add it, or name it with {flag('columns', absent[0] + '=NAME')}."
    return (
        f"found no question and context among {seen}. Name them, as in "
        f"{flag('columns', 'question=Q,context=C,answer=A')}."
    )
