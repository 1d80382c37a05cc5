"""Scores a prediction file that was made elsewhere."""

import unicodedata
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..data.json_text import read_json
from ..data.sets import Data, DataRequest, load_data
from ..runs.folder import Job, claim
from ..runs.results import Scores, Tally, macro_averages
from ..runtime.shards import cut_shards
from ..utils.errors import InputError
from ..utils.progress import log
from ..utils.storage import fingerprint, safe_name


def read_predictions(path: Path) -> dict[str, str]:
    shape = 'Predictions are one JSON object from question id to text, as in {"id-1": "Paris"}.'
    predictions = read_json(path, dict[str, Any], shape)
    for key, value in predictions.items():
        if not isinstance(value, str):
            raise InputError(f"{path}: the value of '{key}' is not text. {shape}")
    return predictions


def score_predictions(
    path: Path, request: DataRequest, downloads: Path, out: Path | None = None, fresh: bool = False
) -> Scores:
    """A missing prediction scores 0. With `out`, the result is kept there as a run folder."""
    predictions = read_predictions(path)
    data = load_data(request, downloads)
    _check_match(predictions, path, data)
    job = Job(
        fingerprints={"predictions": fingerprint(predictions), "data": data.fingerprint},
        sets=tuple(source.name for source in data.sets),
    )
    with ExitStack() as stack:
        folder = stack.enter_context(claim(out or Path(stack.enter_context(TemporaryDirectory())), job, fresh))
        folder.begin(resume=False)
        sets = {}
        for source in data.sets:
            tally = Tally()
            for shard in cut_shards(source.questions()):
                tally.add(folder.add(source.name, shard, [predictions.get(question.id) for question in shard]))
            sets[source.name] = tally.scores(source)
        scores = Scores(
            reader=safe_name(path.stem),
            fingerprints=job.fingerprints,
            averages=macro_averages(sets),
            sets=sets,
            missing_sets=data.missing,
        )
        folder.finish(scores)
    return scores


def _check_match(predictions: dict[str, str], path: Path, data: Data) -> None:
    """Name what would lower a score for a reason other than wrong answers."""
    owners: dict[str, str] = {}
    other_form = 0
    for source in data.sets:
        for question in (question for question in source.questions() if question.id in predictions):
            if owners.setdefault(question.id, source.name) != source.name:
                raise InputError(
                    f"{owners[question.id]} and {source.name} both have the id {question.id}, so {path} cannot tell "
                    "them apart. Score one at a time with --sets."
                )
            text, *golds = texts = [predictions[question.id], *question.answers]
            composed, *composed_golds = (unicodedata.normalize("NFC", each) for each in texts)
            other_form += text not in golds and composed in composed_golds
    if not owners:
        raise InputError(f"No id in {path} is a question of this data. Check that --data is what was predicted.")
    if unknown := len(predictions) - len(owners):
        log.warning("%d of the %d predictions are for no question that is being scored.", unknown, len(predictions))
    if other_form:
        log.warning(
            "%d predictions spell a gold answer with its accents composed another way, which the official scorer "
            "counts as wrong. Normalise both files to NFC.",
            other_form,
        )
