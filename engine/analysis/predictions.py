"""Scores a prediction file that was made elsewhere."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from ..data.formats import decode_document
from ..data.sets import DataRequest, load_data
from ..data.text_files import open_utf8
from ..errors import InputError
from ..progress import log
from ..runs.folder import Job, claim
from ..runs.results import Scores, Tally, macro_averages
from ..runs.shards import cut_shards
from ..storage import fingerprint, safe_name


def read_predictions(path: Path) -> dict[str, str]:
    with open_utf8(path) as file:
        shape = 'Predictions are one JSON object from question id to text, as in {"id-1": "Paris"}.'
        return decode_document(file.read(), dict[str, str], path, shape)


def score_predictions(
    path: Path, request: DataRequest, downloads: Path, out: Path | None = None, fresh: bool = False
) -> Scores:
    """A missing prediction scores 0. With `out`, the result is kept there as a run folder."""
    predictions = read_predictions(path)
    data = load_data(request, downloads)
    known = {q.id for source in data.sets for q in source.questions() if q.id in predictions}
    if not known:
        raise InputError(f"No id in {path} is a question of this data. Check that --data is what was predicted.")
    if unknown := len(predictions) - len(known):
        log.warning("%d of the %d predictions are for no question that is being scored.", unknown, len(predictions))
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
