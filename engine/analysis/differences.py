"""What differs between two runs apart from their answers, and which of their sets are the same under two names."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

import msgspec

from ..runs.results import Results
from ..utils.errors import InputError, flag
from ..utils.storage import fingerprint
from .tables import Table, short_cell

Fact = str | int | float | bool | None
Differences = dict[str, tuple[Fact, Fact]]

_RUN_FACTS = (
    "reader",
    "kind",
    "source",
    "revision",
    "untrained",
    "effective_length",
    "backend",
    "device",
    "precision",
    "recheck",
)


def run_facts(results: Results) -> dict[str, Fact]:
    """The reader, its settings and the versions."""
    scoring = scoring_facts(results)
    if not results.settings:
        unseen: dict[str, Fact] = {"version": results.reader_version, "endpoint": results.endpoint}
        unseen |= _prompt_facts(results.prompt or {})
        return {"reader": results.reader} | {name: value for name, value in unseen.items() if value} | scoring
    facts = {name: getattr(results, name) for name in _RUN_FACTS} | {"weights": results.fingerprints["weights"]}
    settings = msgspec.structs.asdict(results.settings) | {"length": results.length}
    settings["stop"] = results.settings.stop and ", ".join(map(repr, results.settings.stop))
    settings["whole_reply"] = results.settings.whole_reply or None  # older baselines lack it
    settings |= _prompt_facts({name: settings.pop(name) for name in ("system", "examples")})
    return facts | settings | {"batch_size": results.batch_size} | scoring | results.versions


def _prompt_facts(prompt: Mapping[str, object]) -> dict[str, Fact]:
    """A long list, such as the examples, is told from another by its hash."""

    def fact(value: object) -> Fact:
        text = msgspec.json.encode(value).decode()
        return value if isinstance(value, Fact) else text if len(text) <= 60 else fingerprint(value)

    names = {"system": "system_prompt"}  # the hardware has a system too
    return {names.get(name, name): fact(value) for name, value in prompt.items() if value}


def scoring_facts(results: Results) -> dict[str, Fact]:
    """Only those that are not at their default."""
    squad2 = ", ".join(name for name, entry in results.sets.items() if entry.no_answer)
    facts: dict[str, Fact] = {
        "language": results.language,
        "passages": results.passages,
        "squad2_sets": squad2 or None,
        "judge": results.judge,
    }
    if not results.settings:  # whose settings have it
        facts["no_answer_threshold"] = next(iter(results.sets.values())).no_answer_threshold
    return {name: value for name, value in facts.items() if value is not None}


def require_one_language(languages: Mapping[str, Fact]) -> None:
    """By the name of each run or baseline."""
    if len(set(languages.values())) > 1:
        rules = {code: name for name, code in reversed(list(languages.items()))}
        listed = (f"{name} by " + (f"the rule for {code}" if code else "MRQA's") for code, name in rules.items())
        raise InputError(
            f"These are scored by different rules: {', and '.join(listed)}. Score all with the same language. qaeval "
            "score takes a run's predictions as they are."
        )


def require_one_judge(judges: Mapping[str, Fact]) -> None:
    """By the name of each run or baseline."""
    if len(set(judges.values())) > 1:
        names = {judge: name for name, judge in reversed(list(judges.items()))}
        listed = ", and ".join(f"{name} by {judge or 'the rules alone'}" for judge, name in names.items())
        raise InputError(f"These have different judges: {listed}. Give one {flag('judge')} for all of them.")


def differing(before: Mapping[str, Fact], after: Mapping[str, Fact]) -> Differences:
    pairs = {name: (before.get(name), after.get(name)) for name in {**before, **after}}
    return {name: values for name, values in pairs.items() if values[0] != values[1]}


def differences_table(differences: Differences, first: str, second: str) -> Table:
    return Table(["Differs", first, second], [[n, *map(short_cell, values)] for n, values in differences.items()], 3)


def renamed_sets(known: Mapping[str, Iterable[Hashable]], new: Mapping[str, Iterable[Hashable]]) -> dict[str, str]:
    """From a name of `new` to one of `known`, for sets that hold the same questions under two names.

    The values are each set's questions. Only names that one side lacks are paired, those that share the most first.
    """
    owners = {question: name for name in reversed(list(known)) if name not in new for question in known[name]}
    shared = Counter(
        (name, owners[q]) for name in new if owners and name not in known for q in new[name] if q in owners
    )
    pairs: dict[str, str] = {}
    taken = set()
    for (name, other), _ in shared.most_common():
        if name not in pairs and other not in taken:
            pairs[name] = other
            taken.add(other)
    return pairs
