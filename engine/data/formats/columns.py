"""Which column of a table, or key of an object, holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ...utils.errors import InputError

Named = tuple[tuple[str, str], ...]  # what `--columns` says: a role, and its column

# For each role, its usual names in tiers. The first tier that is present counts, and two of it are ambiguous.
_NAMES = {
    "question": ("question questions questiontext", "query q"),
    "context": ("context contexts contexttext", "passage passagetext paragraph document doc article story", "text c"),
    "answer": (
        "answer answertext goldanswer correctanswer referenceanswer expectedanswer",
        "gold groundtruth reference expected target a",
    ),
    "id": ("qid questionid qasid", "id uid exampleid"),
    "set": ("subset",),
    "start": ("answerstart answersanswerstart",),
    "detected": ("detectedanswers",),
    "impossible": ("isimpossible",),
}
_OPEN_ROLES = ("question", "context", "answer", "id", "set")


@dataclass(frozen=True)
class Columns:
    """Positions among a row's names."""

    single: dict[str, int]
    answers: tuple[int, ...]
    plural: bool  # the answers' column is named as holding several

    @property
    def used(self) -> list[int]:
        return sorted({*self.single.values(), *self.answers})


def parse_columns(text: str | Named | None) -> Named:
    pairs: list[tuple[str, str]] = []
    for item in [item.partition("=")[::2] for item in text.split(",")] if isinstance(text, str) else text or ():
        role, name = (part.strip() for part in item)
        role = {"answers": "answer", "qid": "id"}.get(role.lower(), role.lower())
        if role not in _OPEN_ROLES or not name or (role != "answer" and role in dict(pairs)):
            raise InputError(f"--columns {text} is not as in question=Q,context=C,answer=A. It also takes id and set.")
        pairs.append((role, name))
    return tuple(pairs)


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def _stem(name: str) -> str:
    """The same for `answer`, `answers` and `answer 2`."""
    return re.sub(r"(?<=answer)s|(?<=reference)s|\d+", "", name)


@lru_cache(64)
def find_columns(names: tuple[str, ...], named: Named) -> Columns | None:
    """None where there is no question or no context. The error for an ambiguous name lacks its place."""
    plain, found = list(map(plain_name, names)), {}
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
    for role, tiers in _NAMES.items():
        keys = list(map(_stem, plain)) if role == "answer" else plain
        by_tier = ([n for n, key in enumerate(keys) if key in tier.split() and n not in taken] for tier in tiers)
        if role not in found and (held := next(filter(None, by_tier), None)):
            found[role] = held
    if not {"question", "context"} <= found.keys():
        return None
    for role, held in found.items():
        if len(held) > 1 and (
            role != "answer" or (role not in dict(named) and len({_stem(plain[n]) for n in held}) > 1)
        ):
            raise InputError(
                f"both '{names[held[0]]}' and '{names[held[1]]}' could hold the {role}. Rename one, or give "
                f"--columns {role}=NAME."
            )
    answers = tuple(found.pop("answer", ()))
    return Columns(
        {role: held[0] for role, held in found.items()}, answers, any("answers" in plain[n] for n in answers)
    )


def no_columns(names: Sequence[str], named: Named) -> str:
    """Why `find_columns` found none, and the fix."""
    seen = ", ".join(repr(name[:30]) for name in names[:12] if name) or "none"
    if lacking := [name for _, name in named if plain_name(name) not in map(plain_name, names)]:
        return f"--columns names '{lacking[0]}', and the columns here are {seen}."
    plain = set(map(plain_name, names))
    absent = [
        r for r in ("question", "context") if r not in dict(named) and plain.isdisjoint(" ".join(_NAMES[r]).split())
    ]
    if len(absent) == 1:
        return f"found no {absent[0]} among {seen}. Add it, or name it with --columns {absent[0]}=NAME."
    return f"found no question and context among {seen}. Name them, as in --columns question=Q,context=C,answer=A."
