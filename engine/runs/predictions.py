"""Scores predictions that were made elsewhere."""

import unicodedata

from ..data.predictions import NoAnswerScores, Predictions
from ..data.sets import Data
from ..runs.folder import Job, claim
from ..runs.results import Scores, scored_fields
from ..runtime.shards import cut_shards
from ..utils.errors import InputError
from ..utils.options import OutputOptions
from ..utils.progress import log
from ..utils.storage import fingerprint
from ..utils.workspace import Workspace
from .finished import FinishedRun
from .records import GivenAnswer, Predicted
from .tally import Tally


def score_predictions(
    given: Predictions,
    data: Data,
    output: OutputOptions,
    no_answer: NoAnswerScores | None = None,
    threshold: float | None = None,
) -> FinishedRun:
    """A missing prediction scores 0. One whose no-answer score is above `threshold` becomes an abstention."""
    predictions, fingerprints = given.texts, {"predictions": fingerprint(given.texts), **data.fingerprints}
    _check_match(predictions, given.label, data)
    if no_answer:
        _check_scores(no_answer, predictions, data)
        fingerprints["no-answer scores or threshold"] = fingerprint(no_answer.scores, threshold)

    def answer(key: str) -> GivenAnswer:
        if not no_answer or key not in predictions:
            return predictions.get(key)
        text, score = predictions[key], no_answer.scores[key]
        return Predicted("" if threshold is not None and score > threshold else text, text, score)

    job = Job(fingerprints=fingerprints, sets=tuple(source.name for source in data.sets))
    out = output.out or Workspace().runs / f"{given.name}-{job.key[:10]}"
    with claim(out, job, output.fresh) as folder:
        folder.begin()
        sets = {}
        for source in data.sets:
            tally = Tally(source, threshold)
            for shard in cut_shards(source.questions()):
                tally.add(folder.add(source, shard, [answer(question.id) for question in shard]))
            sets[source.name] = tally.scores()
        scores = Scores(reader=given.name, fingerprints=job.fingerprints, **scored_fields(sets, data))
        folder.finish(scores)
    return FinishedRun(out, scores)


def _check_scores(given: NoAnswerScores, predictions: dict[str, str], data: Data) -> None:
    asked = {question.id for source in data.sets for question in source.questions()}
    faults = {
        "ids are of no prediction and no question": sorted(given.scores.keys() - predictions.keys() - asked),
        "predictions have no score": sorted((asked & predictions.keys()) - given.scores.keys()),
    }
    for fault, ids in faults.items():
        if ids:
            raise InputError(
                f"{given.label}: {len(ids):,} {fault}, such as {ids[0]}. Give the no-answer scores that were made with "
                "these predictions."
            )


def _check_match(predictions: dict[str, str], path: str, data: Data) -> None:
    """Name what would lower a score for a reason other than wrong answers."""
    if not predictions:
        raise InputError(f"{path}: found no prediction. Give at least one.")
    owners: dict[str, str] = {}
    other_form, answerable = 0, False
    for source in data.sets:
        for question in (question for question in source.questions() if question.id in predictions):
            if owners.setdefault(question.id, source.name) != source.name:
                raise InputError(
                    f"{owners[question.id]} and {source.name} both have the id {question.id}, so predictions "
                    "cannot tell them apart. Score one at a time with --sets."
                )
            answerable |= not question.unanswerable
            text, *golds = texts = [predictions[question.id], *question.answers]
            composed, *composed_golds = (unicodedata.normalize("NFC", each) for each in texts)
            other_form += text not in golds and composed in composed_golds
    if not owners:
        raise InputError(f"{path}: no id is a question of this data. Check that --data is what was predicted.")
    if unknown := len(predictions) - len(owners):
        log.warning("%d of the %d predictions are for no question that is being scored.", unknown, len(predictions))
    if answerable and not any(predictions[key].strip() for key in owners):
        log.warning("%s: every prediction is blank. Check that its column was filled in.", path)
    if other_form:
        log.warning(
            "%d predictions spell a gold answer with its accents composed another way, which the official scorer "
            "counts as wrong. Normalise both files to NFC.",
            other_form,
        )
