"""Run folders with answers of the test's choosing, written by the engine's own writer."""

import msgspec

from qaeval.engine.answering.predictions import PredictionAnswerer
from qaeval.engine.answering.protocol import Profile, Reply
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.runs.loop import Evaluation, run_evaluation
from qaeval.engine.text.settings import Settings
from qaeval.engine.text.template import SPAN_TEMPLATE
from qaeval.engine.utils.storage import fingerprint, write_document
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
    data = load_data(DataRequest(files))
    replies = {
        (source.name, q.id): _answer(answer(source.name, n, q), q, length)
        for source in data.sets
        for n, q in enumerate(source.questions())
    }
    facts = {"kind": "e_ext", "source": "somewhere", "length": length, "effective_length": length}
    facts |= {"backend": "onnx", "device": "cpu", "precision": "fp32", "recheck": False, "versions": {"qaeval": "0"}}
    facts["settings"] = Settings(length, 30, SPAN_TEMPLATE, 128, "logit")
    profile = Profile(name=name, fingerprints={"weights": fingerprint(name), "settings": str(length)}, facts=facts)
    results = run_evaluation(
        Evaluation(PredictionAnswerer(profile, lambda *key: replies[key]), data), path, False
    ).results
    timed = {
        key: msgspec.structs.replace(
            s,
            official=official,
            computed=s.questions,
            reused=0,
            timed=s.questions,
            seconds=s.questions / rate,
            questions_per_s=rate,
        )
        for key, s in results.sets.items()
    }
    fields = {"sets": timed, "hardware": {"cpu": "Some CPU", "cores": 2}, "questions_per_s": rate}
    write_document(path / "results.json", msgspec.structs.replace(results, **fields | changes))
    return path


def _answer(text, question, length):
    start, words = question.context.find(text), len(question.context.split())
    place = {"start": start, "end": start + len(text)} if start >= 0 else {}
    flags = {"windows": 1 + words // length, "truncated": False, "question_cut": False}
    return Reply(text, confidence=0.5, margin=1.0, tokens=words, **flags, **place)


def wrong_where(wrong):
    return lambda name, number, question: "dross" if wrong(number) else question.answers[0]
