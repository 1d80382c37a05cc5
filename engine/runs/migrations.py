"""Gives the runs that earlier releases stored what today's have. Their files stay as they are."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ..scoring.official import ScoringRule
from ..scoring.records import Record, by_rules
from .results import Results


def with_timed(results: Results) -> Results:
    """Until release 0.3, a set's speed was that of the answers that its own run computed."""
    return replace(results, sets={n: replace(s, timed=s.timed or s.computed) for n, s in results.sets.items()})


def lacks_verdicts(results: Results) -> bool:
    return any(entry.scored and entry.correct is None for entry in results.sets.values())


def with_verdicts(records: Iterable[Record], contexts: Mapping[str, str], results: Results) -> list[Record]:
    """Until release 0.3 a record had no verdict and no language of its own, and in release 0.1 no `contains`."""
    upgraded = []
    for record in records:
        record = replace(record, language=results.language)
        if record.f1 is not None and record.contains is None:
            record = replace(record, contains=ScoringRule().score(record.prediction or "", record.answers).contains)
        upgraded.append(by_rules(record, contexts[record.context]))
    return upgraded
