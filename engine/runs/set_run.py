"""One set on its way through the loop: its look-up, its records, and its figures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import msgspec
import numpy as np

from ..answering.asking import Asker, Lookup
from ..answering.protocol import Task
from ..data.question import Question
from ..data.sets import QuestionSet
from ..scoring.records import Record, SetScorer
from ..utils.progress import Bar
from .earlier import Earlier
from .results import SetResult
from .tally import Tally
from .timing import Timing


class SetRun:
    """A run looks up and scores the whole set, and a race one part after another."""

    def __init__(self, scorer: SetScorer, asker: Asker) -> None:
        self.scorer, self._asker, self._tally, self.timing = scorer, asker, Tally(scorer), Timing()
        self.stored = self._computed = 0
        self._timed: set[int] = set()

    def look_up(self, part: QuestionSet, earlier: Callable[[], Earlier] = Earlier) -> None:
        """`earlier` is read only if the store lacks an answer."""
        lookup = self._asker.look_up(part.keys(by_query=bool(self._asker.profile.identity)), self.scorer.threshold)
        if (wanted := lookup.wanted) and earlier().by_input:
            self._take_up(lookup, part.part(wanted), wanted, earlier())
        self.stored += sum(key in lookup.known and key not in self._timed for key in lookup.keys)
        self._part, self._lookup, self.wanted = part, lookup, part.part(lookup.wanted)

    def _take_up(self, lookup: Lookup, rest: QuestionSet, places: list[int], earlier: Earlier) -> None:
        found = map(earlier.find, (query.id for query in rest.queries()), rest.inputs.tolist())
        length, threshold, entries = self._asker.profile.length, self.scorer.threshold, zip(places, found, strict=True)
        held = {lookup.keys[place]: given for place, given in entries if given and given.holds(length, threshold)}
        self._asker.keep(lookup, held, earlier.conditions)

    def records(self, bar: Bar) -> Iterator[tuple[Sequence[Question], Sequence[Record]]]:
        """Of the part that was last looked up."""
        part, keys, trained = self._part, iter(self._lookup.keys), self._asker.profile.seen
        questions, contexts = part.questions(), part.context_keys()
        seen = iter(np.isin(part.inputs, trained.trained if trained else np.empty(0, np.uint64)).tolist())
        bar.label(f"{self._asker.profile.name} on {part.name}")
        task = Task(part.name, self.scorer.threshold, bar.advance, bar.note)
        coming = self._asker.replies(self._lookup, lambda places: part.part(places).queries(), task, part.parse_seconds)
        with closing(coming):
            for ready in coming:
                asked = list(islice(questions, len(ready)))
                records = self.scorer.records(asked, contexts, [given.reply for given in ready], seen)
                distinct = {key: given for given, key in zip(ready, keys, strict=False) if key not in self._timed}
                self._timed.update(distinct)
                self.timing.add(distinct.values())
                self._tally.add(records)
                yield asked, records
        self._computed += self._lookup.computed

    def result(self, source: QuestionSet, timed_under: Sequence[int]) -> SetResult:
        """`source` is all of its parts together."""
        profile, speed = self._asker.profile, self.timing.speed(timed_under, self._asker.conditions)
        figures = self._tally.figures() | msgspec.structs.asdict(speed)
        figures |= {"official": source.official, "partial": source.partial, "fingerprint": source.fingerprint}
        if profile.facts.get("versions"):  # else the answers were made elsewhere
            figures |= {"computed": self._computed, "reused": source.count - self._computed, "stored": self.stored}
        price, tokens = profile.facts.get("price"), (figures["input_tokens"], figures["output_tokens"])
        if price and None not in tokens:
            figures["cost"] = sum(each * count for each, count in zip(price, tokens, strict=True)) / 1e6
        in_training, in_dev = profile.seen.count(source.inputs) if profile.seen else (0, 0)
        return SetResult(**figures, seen_in_training=in_training, seen_in_dev=in_dev)
