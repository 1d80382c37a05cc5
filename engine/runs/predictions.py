"""Scores predictions that were made elsewhere."""

import unicodedata

from ..data.predictions import Predictions
from ..data.sets import Data
from ..runs.folder import Job, claim
from ..runs.results import Scores, Tally, macro_averages
from ..runtime.shards import cut_shards
from ..utils.errors import InputError
from ..utils.options import OutputOptions
from ..utils.progress import log
from ..utils.storage import fingerprint
from ..utils.workspace import Workspace
from .finished import FinishedRun


def score_predictions(given: Predictions, data: Data, output: OutputOptions) -> FinishedRun:
    """A missing prediction scores 0."""
    predictions = given.texts
    _check_match(predictions, given.label, data)
    job = Job(
        fingerprints={"predictions": fingerprint(predictions), "data": data.fingerprint},
        sets=tuple(source.name for source in data.sets),
    )
    out = output.out or Workspace().runs / f"{given.name}-{job.key[:10]}"
    with claim(out, job, output.fresh) as folder:
        folder.begin()
        sets = {}
        for source in data.sets:
            tally = Tally()
            for shard in cut_shards(source.questions()):
                tally.add(folder.add(source.name, shard, [predictions.get(question.id) for question in shard]))
            sets[source.name] = tally.scores(source)
        scores = Scores(
            reader=given.name,
            fingerprints=job.fingerprints,
            averages=macro_averages(sets),
            sets=sets,
            missing_sets=data.missing,
        )
        folder.finish(scores)
    return FinishedRun(out, scores)


def _check_match(predictions: dict[str, str], path: str, data: Data) -> None:
    """Name what would lower a score for a reason other than wrong answers."""
    if not predictions:
        raise InputError(f"{path}: found no prediction. Give at least one.")
    owners: dict[str, str] = {}
    other_form = 0
    for source in data.sets:
        for question in (question for question in source.questions() if question.id in predictions):
            if owners.setdefault(question.id, source.name) != source.name:
                raise InputError(
                    f"{owners[question.id]} and {source.name} both have the id {question.id}, so predictions "
                    "cannot tell them apart. Score one at a time with --sets."
                )
            text, *golds = texts = [predictions[question.id], *question.answers]
            composed, *composed_golds = (unicodedata.normalize("NFC", each) for each in texts)
            other_form += text not in golds and composed in composed_golds
    if not owners:
        raise InputError(f"{path}: no id is a question of this data. Check that --data is what was predicted.")
    if unknown := len(predictions) - len(owners):
        log.warning("%d of the %d predictions are for no question that is being scored.", unknown, len(predictions))
    if not any(predictions[key].strip() for key in owners):
        log.warning("%s: every prediction is blank. Check that its column was filled in.", path)
    if other_form:
        log.warning(
            "%d predictions spell a gold answer with its accents composed another way, which the official scorer "
            "counts as wrong. Normalise both files to NFC.",
            other_form,
        )
