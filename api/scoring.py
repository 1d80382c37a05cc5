"""`score`: answers that are already there, into a run. They are predictions, a log's, or an earlier run's."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from ..engine.answering.predictions import PredictionAnswerer
from ..engine.answering.protocol import Conditions, Profile, Reply
from ..engine.artifacts.seen import Seen
from ..engine.data.formats.columns import parse_columns
from ..engine.data.predictions import NoAnswerScores, Predictions
from ..engine.data.query import input_hash
from ..engine.data.request import DataRequest, given_data
from ..engine.data.sets import Data, load_data
from ..engine.kinds import KINDS
from ..engine.runs.earlier import Earlier
from ..engine.runs.finished import FinishedRun
from ..engine.runs.job import OF_THE_READER, RESCORED
from ..engine.runs.judged import require_marks, unstopped
from ..engine.runs.loop import Evaluation, run_evaluation
from ..engine.text.settings import check_threshold, threshold_option
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import OutputOptions, as_text, option
from ..engine.utils.progress import log
from ..engine.utils.spelling import public
from ..engine.utils.storage import fingerprint
from ..engine.utils.workspace import Workspace, require_name
from .judging import VerdictOptions, require_labelled
from .run import Run, conclude, only_run

_OF_THE_DATA = ("averages", "sets", "missing_sets", "language", "passages", "questions_per_s", "rechecked_share")
_COPIED_SHARE = 0.9  # a copy of the data may be from before some answers were mended


@dataclass(frozen=True)
class ScoreOptions(VerdictOptions, OutputOptions, DataRequest):
    no_answer_scores: Any = option(
        None,
        "Each prediction's no-answer score, by id, such as SQuAD 2.0's null odds.",
        "FILE",
        parse=lambda given: given,
    )
    no_answer_threshold: float | None = threshold_option("none, or a run's own")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_threshold(self.no_answer_threshold)


class _LogRequest(DataRequest):
    @property
    def holds(self) -> Literal["log"]:
        return "log"


@public(ScoreOptions)
def score(predictions: Any = None, data: Any = None, *, name: str | None = None, **options: Any) -> Run:
    """Score answers that are already there, with no reader, and give the `Run`.

    `predictions` is a file, a dict from question id to text, or a run: a `Run`, its folder or "latest". With none,
    the rows of `data` hold their own. `data` and the keywords are as for `qaeval score`. `name` is the run's label.
    """
    return score_answers(predictions, name, options | {"data": given_data(data)})


def score_answers(predictions: Any, name: str | None, options: dict[str, Any], warn: bool = True) -> Run:
    workspace = Workspace()
    latest = only_run(predictions) if isinstance(predictions, str) and predictions == "latest" else None
    with workspace.attempt("score") as attempt:
        chosen, name = ScoreOptions.parse(options), None if name is None else require_name("name", as_text(name))
        is_folder = isinstance(predictions, str | os.PathLike) and Path(predictions).expanduser().is_dir()
        if latest or is_folder or isinstance(predictions, Run):
            task = _of_run(unstopped(latest or only_run(predictions)), name, chosen)
        else:
            task = _of_predictions(predictions, name, chosen)
        verdicts = chosen.verdicts()
        require_labelled((query.id for source in task.data.sets for query in source.queries()), verdicts)
        given = predictions, chosen.no_answer_scores, chosen.labels
        inputs = [Path(each).expanduser() for each in given if isinstance(each, str | os.PathLike)]
        finished = run_evaluation(dataclasses.replace(task, verdicts=verdicts, inputs=inputs), chosen.out, chosen.fresh)
        conclude(attempt, [finished], warn)
    return Run(finished)


def _of_run(run: FinishedRun, name: str | None, chosen: ScoreOptions) -> Evaluation:
    results, earlier = run.results, Earlier.of_run(run)
    if chosen.no_answer_scores is not None:
        raise InputError(
            f"{run.path} is a run, which keeps its own no-answer scores. Leave {flag('no-answer-scores')} out."
        )
    if chosen.out and chosen.out.resolve() == run.path.resolve():
        raise InputError(
            f"{flag('out', chosen.out)} is the run that is being scored, which it would replace. Give another."
        )
    if chosen.passages not in (None, results.passages):
        raise InputError(f"{run.path} read other passages than {flag('passages', chosen.passages)} does. Leave it out.")
    data = load_data(
        dataclasses.replace(chosen, passages=results.passages, language=chosen.language or results.language)
    )
    if not any(key in earlier.by_input for source in data.sets for key in source.inputs.tolist()):
        raise InputError(f"{run.path} has answered no question of this data, with its context. Check {flag('data')}.")
    threshold = chosen.no_answer_threshold
    if threshold is None:
        made = results.settings or next(iter(results.sets.values()))
        threshold = made.no_answer_threshold
    elif not earlier.has_scores:
        raise InputError(
            f"{run.path} has no no-answer scores, so {flag('no-answer-threshold')} cannot apply. Leave it out."
        )
    require_marks(run, records := list(run.records()))
    trained = [input_hash(record.question, record.context) for record in records if record.seen]
    passed_over = {"reader", "fingerprints", "format", "judge", "race", *_OF_THE_DATA, *Conditions.__struct_fields__}
    profile = Profile(
        name=name or results.reader,
        fingerprints={key: value for key, value in results.fingerprints.items() if key in OF_THE_READER}
        | {RESCORED: fingerprint(results.fingerprints)},
        seen=Seen(np.unique(np.array(trained, np.uint64)), np.empty(0, np.uint64)),
        facts={key: value for key, value in msgspec.structs.asdict(results).items() if key not in passed_over},
        default_threshold=KINDS[results.kind].default_threshold
        if results.kind in KINDS and earlier.has_scores
        else None,
    )
    return Evaluation(PredictionAnswerer(profile, lambda *_: None), data, threshold, earlier)


def _of_predictions(predictions: Any, name: str | None, chosen: ScoreOptions) -> Evaluation:
    if chosen.no_answer_threshold is not None and chosen.no_answer_scores is None:
        raise InputError(
            f"{flag('no-answer-threshold')} needs scores to hold against it. Give {flag('no-answer-scores', 'FILE')}."
        )
    if len(chosen.data) == 1 and _is_same(predictions, chosen.data[0]):
        predictions = None  # read as a log, in which one column is never both gold and prediction
    if predictions is None:
        if not chosen.data:
            raise InputError(
                f"There is nothing to score. Give {flag('predictions', 'FILE')}, or {flag('data')} with a log that "
                "holds them."
            )
        data = load_data(_LogRequest(**vars(chosen.request)))
        label = data.sets[0].source.stem
        texts = {(s.name, q.id): q.prediction for s in data.sets for q in s.questions() if q.prediction is not None}
        prints = {"predictions": fingerprint(label), "logged": fingerprint(sorted(texts.items()))}  # a log may grow
    else:
        named = parse_columns(chosen.columns)
        given = Predictions.of(predictions, named)
        if "prediction" in dict(named):
            chosen = dataclasses.replace(chosen, columns=tuple(p for p in named if p[0] != "prediction") or None)
        data = load_data(chosen)
        label, prints, texts = given.name, {"predictions": fingerprint(given.texts)}, _matched(given, data)
    scores: dict[str, float] = {}
    if chosen.no_answer_scores is not None:
        known = {q.id for s in data.sets for q in s.queries()}.union(() if predictions is None else given.texts)
        scores = _checked_scores(NoAnswerScores.of(chosen.no_answer_scores), {key for _, key in texts}, known)
        prints["no-answer scores"] = fingerprint(scores)

    def find(set_name: str, key: str) -> Reply:
        text = texts.get((set_name, key))
        return (
            Reply(text, best_answer=text, no_answer_score=scores[key]) if scores and text is not None else Reply(text)
        )

    profile = Profile(name=name or label, fingerprints=prints)
    return Evaluation(PredictionAnswerer(profile, find), data, chosen.no_answer_threshold)


def _is_same(predictions: Any, data: Any) -> bool:
    if isinstance(predictions, str | os.PathLike) and isinstance(data, str | os.PathLike):
        return Path(predictions).expanduser().resolve() == Path(data).expanduser().resolve()
    return predictions is data


def _checked_scores(given: NoAnswerScores, predicted: set[str], known: set[str]) -> dict[str, float]:
    faults = {
        "ids are of no prediction and no question": sorted(given.scores.keys() - known),
        "predictions have no score": sorted(predicted - given.scores.keys()),
    }
    for fault, ids in faults.items():
        if ids:
            raise InputError(
                f"{given.label}: {len(ids):,} {fault}, such as {ids[0]}. Give the no-answer scores that were made with "
                "these predictions."
            )
    return given.scores


def _matched(given: Predictions, data: Data) -> dict[tuple[str, str], str]:
    """By set and id. It names what would lower a score for a reason other than wrong answers."""
    predictions, path = given.texts, given.label
    if not predictions:
        raise InputError(f"{path}: found no prediction. Give at least one.")
    owners: dict[str, str] = {}
    answered, copied, answerable = 0, 0, False
    for source in data.sets:
        for question in (question for question in source.questions() if question.id in predictions):
            if owners.setdefault(question.id, source.name) != source.name:
                raise InputError(
                    f"{owners[question.id]} and {source.name} both have the id {question.id}, so predictions cannot "
                    f"tell them apart. Score one at a time with {flag('sets')}."
                )
            answerable |= not question.unanswerable
            answered += bool(question.answers)
            copied += predictions[question.id].strip() in map(str.strip, question.answers)
    if not owners:
        raise InputError(f"{path}: no id is a question of this data. Check that {flag('data')} is what was predicted.")
    if given.maybe_gold and copied > _COPIED_SHARE * answered:
        raise InputError(
            f"{path}: '{given.maybe_gold}' holds the gold answers, word for word. Name the predictions' column with "
            f"{flag('columns', 'prediction=NAME')}, or give {flag('columns', 'prediction=' + given.maybe_gold)} if it "
            "is that one."
        )
    if unknown := len(predictions) - len(owners):
        log.warning("%d of the %d predictions are for no question that is being scored.", unknown, len(predictions))
    if answerable and not any(predictions[key].strip() for key in owners):
        log.warning("%s: every prediction is blank. Check that its column was filled in.", path)
    return {(name, key): predictions[key] for key, name in owners.items()}
