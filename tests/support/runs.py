"""Run folders with answers of the test's choosing, written by the engine's own writer."""

import msgspec

from qaeval.engine.artifacts.seen import Seen
from qaeval.engine.backends.choice import Runtime
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.runs.folder import Job, claim
from qaeval.engine.runs.results import Results, macro_averages
from qaeval.engine.runs.tally import Tally
from qaeval.engine.text.settings import Settings
from qaeval.engine.text.template import SPAN_TEMPLATE
from qaeval.engine.types import Answer
from qaeval.engine.utils.storage import fingerprint
from support.data import write_mrqa


def numbered(contexts, each=2, words=5):
    """Questions whose answer is the word gold."""
    return [
        Question(f"{c}-{n}", f"Question {n}?", f"Text {c} has gold and dross." + " more" * (words - 5), ("gold",))
        for c in range(contexts)
        for n in range(each)
    ]


def write_run(path, sets, answer, name=None, rate=10.0, length=512, official=False, **changes):
    """`sets` maps a name to its questions, and `answer(set name, number, question)` gives each one's text."""
    name = name or path.name
    files = [
        write_mrqa(path.parent / f".{path.name}" / f"{n}.jsonl", held, key)
        for n, (key, held) in enumerate(sets.items())
    ]
    data, runtime = load_data(DataRequest(files)), Runtime("onnx", "cpu", "fp32")
    prints = {"weights": fingerprint(name), "data": data.fingerprint, "settings": str(length)}
    scores = {}
    with claim(path, Job(fingerprints=prints, sets=tuple(s.name for s in data.sets), runtime=runtime), False) as folder:
        folder.begin()
        for source in data.sets:
            questions, tally = (
                list(source.questions()),
                Tally(source, computed=source.count, seconds=source.count / rate),
            )
            answers = [_answer(answer(source.name, n, q), q, length) for n, q in enumerate(questions)]
            tally.add(folder.add(source, questions, answers))
            scores[source.name] = msgspec.structs.replace(tally.result(Seen.load(path)), official=official)
        fields = msgspec.structs.asdict(runtime) | {
            "reader": name,
            "kind": "e_ext",
            "source": "somewhere",
            "untrained": False,
            "length": length,
            "effective_length": length,
            "settings": Settings(length, 30, SPAN_TEMPLATE, 128, "logit"),
            "hardware": {"cpu": "Some CPU", "cores": 2},
            "questions_per_s": rate,
        }
        fields |= dict.fromkeys(("recheck_threshold", "rechecked_share", "batch_size"))
        fields |= {key: {} for key in ("missing_sets", "setup_seconds", "versions")}
        folder.finish(Results(fingerprints=prints, sets=scores, averages=macro_averages(scores), **fields | changes))
    return path


def _answer(text, question, length):
    start, words = question.context.find(text), len(question.context.split())
    place = {"start": start, "end": start + len(text)} if start >= 0 else {}
    flags = {"windows": 1 + words // length, "truncated": False, "question_cut": False}
    return Answer(text=text, confidence=0.5, margin=1.0, tokens=words, **flags, **place)


def wrong_where(wrong):
    return lambda name, number, question: "dross" if wrong(number) else question.answers[0]
