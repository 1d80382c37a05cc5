"""No-answer scores, passages and alternatives, against brute force and transformers."""

import math

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import qaeval as api
from qaeval.engine.artifacts.folder import Calibration
from qaeval.engine.backends.search import best_spans
from qaeval.engine.data.formats.passages import join_passages
from qaeval.engine.data.question import Question
from qaeval.engine.kinds import KINDS
from qaeval.engine.kinds.greedy import Generated
from qaeval.engine.kinds.spans import span_answer
from qaeval.engine.text.settings import Settings
from qaeval.engine.text.template import SPAN_TEMPLATE
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.text.windows import WindowCutter
from qaeval.engine.types import Batch
from qaeval.engine.utils.errors import InputError
from support.data import read_records, sample_questions, write_rows

QUESTIONS = sample_questions("short")[::5]


def prepare(reader, passages, **settings):
    """One token a letter, and windows of six of them that share two."""
    cutter = WindowCutter(stored_tokenizer(reader("bert").path), Settings(10, 3, SPAN_TEMPLATE, 2, **settings))
    context, places = join_passages(passages)
    return cutter, cutter.prepare([Question("q", "?", context, passages=places)])[0]


@given(
    st.lists(st.lists(st.sampled_from("abcd"), max_size=14), min_size=1, max_size=4).filter(any),
    st.integers(2, 12),
    st.sampled_from(["logit", "prob"]),
    st.integers(0, 2**32),
)
def test_top_k_and_the_no_answer_score_equal_brute_force(reader, passages, top_k, rule, seed):
    cutter, prepared = prepare(reader, list(map(" ".join, passages)), span_score=rule, top_k=top_k)
    random, spans = np.random.default_rng(seed), []
    logits = [random.normal(0, 3, (len(window.ids), 2)).astype(np.float32) for window in prepared.windows]
    for window, scores in zip(prepared.windows, logits, strict=True):
        inside = scores[window.context_start : window.context_end].astype(float)
        shift = math.log(np.exp(inside).sum(axis=0).prod()) if rule == "prob" else 0
        for first, last in ((a, b) for a in range(len(inside)) for b in range(a, min(a + 3, len(inside)))):
            score, at = inside[first, 0] + inside[last, 1], window.offset
            text = " ".join(passages[window.passage][at + first : at + last + 1])
            spans.append((score - shift, score, text, window.passage, 2 * (at + first), 2 * (at + last) + 1))
    distinct = {}
    for span in sorted(spans, key=lambda span: -span[0]):
        distinct.setdefault(span[2], span)
    expected = list(distinct.values())[:top_k]
    outputs = best_spans(logits, Batch.of(prepared.windows), 3).rows()
    answer = span_answer(prepared, outputs, cutter.tokenizer, cutter.settings)
    assert [(a.text, a.passage, a.start, a.end) for a in (answer, *answer.alternatives)] == [s[2:] for s in expected]
    assert [a.score for a in answer.alternatives] == pytest.approx([s[0] for s in expected[1:]], abs=1e-4)
    assert answer.no_answer_score == pytest.approx(min(s[0].sum() for s in logits) - expected[0][1], abs=1e-4)
    at, below = (answer.at(answer.no_answer_score - gap) for gap in (0, 1e-6))
    assert (at.text, below.text, below.best_answer, below.start) == (answer.text, "", answer.text, None)


def test_a_score_near_the_threshold_is_a_close_call(reader):
    calibration, tokenizer = Calibration(1, 0.1, 0.1, 0.1, 1), stored_tokenizer(reader("bert").path)
    logits = [np.zeros((5, 2), np.float32) for _ in range(3)]
    logits[0][3], logits[2][0] = 4, -1  # the best span is in the first passage, and the lowest null in the third
    for threshold, windows in ((-10.05, [0, 2]), (-9, []), (None, [])):
        cutter, prepared = prepare(reader, ["a", "b", "c"], span_score="logit")
        outputs = best_spans(logits, Batch.of(prepared.windows), 3).rows()
        assert (
            KINDS["e_ext"].close_calls(prepared, outputs, tokenizer, threshold, cutter.settings, calibration) == windows
        )
    for threshold, windows in ((2.05, [0]), (3, [])):
        settings = Settings(10, 3, "", None, None)
        written = [Generated([5], 9.0, -2.0, False)]
        assert KINDS["ed_gen"].close_calls(prepared, written, tokenizer, threshold, settings, calibration) == windows


@pytest.mark.parametrize("name", ["bert", "t5-span"])
def test_the_no_answer_score_equals_transformers(reader, checkpoint, name):
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(checkpoint(name)).eval()
    tokenizer, ours = transformers.AutoTokenizer.from_pretrained(checkpoint(name)), api.Reader.load(reader(name).path)
    for question in QUESTIONS[:3]:
        encoded = tokenizer(question.text, question.context, return_tensors="pt")
        with torch.no_grad():
            output = model(**encoded)
        starts, ends, sides = output.start_logits[0].tolist(), output.end_logits[0].tolist(), encoded.sequence_ids()
        inside, null = [n for n, side in enumerate(sides) if side == 1], sides.index(None)
        best = max(starts[a] + ends[b] for a in inside for b in inside if 0 <= b - a < 30)
        expected = starts[null] + ends[null] - best
        assert ours.answer(question.text, question.context).no_answer_score == pytest.approx(expected, abs=2e-3)


def test_passages_give_the_best_of_their_own_answers(reader, caplog):
    ours, texts = api.Reader.load(reader("bert").path), list(dict.fromkeys(q.context for q in QUESTIONS))[:3]
    passages = [" ", *({"id": f"p{n}", "title": "A title", "text": text} for n, text in enumerate(texts))]
    answer = ours.answer("Who?", passages, top_k=20)
    assert "1 passages are blank" in caplog.text
    alone = {f"p{n}": ours.answer("Who?", f"A title\n{text}") for n, text in enumerate(texts)}
    assert (answer.text, answer.confidence) == (alone[answer.passage].text, alone[answer.passage].confidence)
    placed = [a for a in (answer, *answer.alternatives) if a.start is not None]
    assert len(placed) > 10
    assert all(texts[int(a.passage[1])][a.start : a.end] == a.text for a in placed)
    assert ours.answer("Who?", passages, passages=2).text == alone["p0"].text
    assert (ours.answer("Who?", [""]).text, ours.answer("Who?", texts).alternatives) == ("", ())
    with pytest.raises(InputError, match="top_k=0 is out of range"):
        ours.answer("Who?", texts, top_k=0)
    with pytest.raises(InputError, match="Item 0: the list of passages is empty"):
        ours.answer("Who?", [])


def test_a_generative_reader_joins_passages_and_abstains_by_its_confidence(reader, caplog):
    ours = api.Reader.load(reader("t5-gen").path)
    answer = ours.answer("Who?", [{"title": "T", "text": "Ann came."}, "", "Bob left.", "Never."], passages=3, top_k=2)
    assert answer == ours.answer("Who?", "T\nAnn came.\n\nBob left.")
    assert (answer.no_answer_score, "does not apply" in caplog.text) == (
        pytest.approx(-math.log(answer.confidence)),
        True,
    )
    strict = api.Reader.load(reader("t5-gen").path, no_answer_threshold=answer.no_answer_score - 0.01)
    withheld = strict.answer("Who?", "T\nAnn came.\n\nBob left.")
    assert (withheld.text, withheld.best_answer) == ("", answer.text) != ("", "")


def test_the_default_threshold_is_for_sets_with_unanswerable_questions(qaeval, reader, tmp_path):
    rows = [{"question": q.text, "context": q.context, "answer": "x", "subset": s} for s in "AB" for q in QUESTIONS]
    data = write_rows(tmp_path / "data.jsonl", [*rows, rows[-1] | {"question": "Why?", "answer": "NONE"}])
    command = "run", "--reader", reader("bert").path, "--data", data, "--no-answer", "NONE", "--precision", "fp32"
    printed = qaeval(*command, "--limit", 4, "--out", tmp_path / "default").out
    assert ("B: the answer is empty where" in printed, "A: the answer" in printed) == (True, False)
    records = read_records(tmp_path / "default")
    assert all(r["prediction"] == r["best_answer"] * (r["set"] == "A" or r["no_answer_score"] <= 0) for r in records)
    middle = sorted(r["no_answer_score"] for r in records)[3]
    sets = qaeval(
        *command, "--limit", 4, f"--no-answer-threshold={middle!r}", "--json", "--out", tmp_path / "given"
    ).json["sets"]
    assert [entry["no_answer_threshold"] for entry in sets.values()] == [middle, middle]
    assert [bool(r["prediction"]) for r in read_records(tmp_path / "given")].count(True) == 4


def test_a_plan_sweeps_passages_and_slices_its_report(reader, tmp_path):
    rows = [{"question": q.text, "ctxs": ["Nothing.", q.context], "answers": q.answers, "area": "a"} for q in QUESTIONS]
    run = {"data": str(write_rows(tmp_path / "d.jsonl", rows)), "passages": [1, 2], "top-k": 3, "precision": "fp32"}
    plan = {"slice": "area", "run": run | {"language": "en"}, "readers": [{"reader": str(reader("bert").path)}]}
    study = api.study(plan)
    assert [r.sets["d"].answer_in_context for r in study.runs] == [0, 100]
    assert study.runs[1].results["settings"]["language"] == "en"
    assert all(len(held) == 2 for held in study.runs[1].to_pandas()["alternatives"])
    assert "F1 by the column area" in study.report.path.read_text()
    assert api.compare(*study.runs).second == "bert, passages 2"
    with pytest.raises(InputError, match="'topic' is not an extra column"):
        api.study(plan | {"slice": "topic"}, dry_run=True)
