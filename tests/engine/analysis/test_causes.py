"""Each error's one cause, and a run's peak memory."""

import numpy as np
import pytest

import qaeval
from qaeval.engine.analysis.causes import CauseFinder
from qaeval.engine.runs.finished import FinishedRun
from qaeval.engine.runtime.peak_memory import watched_memory
from qaeval.engine.scoring.records import Record
from support.data import sample_questions, write_mrqa

CONTEXT = "The old north bridge opened in 1901. The south bridge of Denver's port opened later, in May 1950."


@pytest.mark.parametrize(
    ("gold", "said", "details", "cause"),
    [
        ("north bridge", "the old north bridge", {}, "too_long"),
        ("north bridge", "It is the north bridge.", {}, "too_long"),
        ("May 1950", "1950", {}, "too_short"),
        ("old north bridge", "bridge opened", {}, "too_short"),
        ("Denver", "Denver's", {"start": 57, "end": 65}, "too_long"),
        ("north bridge", "south bridge", {}, "wrong_place"),
        ("north bridge", "bridge", {"start": 47, "end": 53}, "wrong_place"),
        ("1901", "1902", {}, "not_in_context"),
        ("1901", "19", {}, "not_in_context"),
        ("May 1950", "May", {"answer_in_context": False}, "no_passage"),
        ("in", "north", {"truncated": True, "cut_at": 27}, "cut_off"),
        ("1901", "", {}, "abstained"),
        ("1901", None, {}, "no_prediction"),
        ("Lyon", "1901", {}, "no_passage"),
        ("1950", "1901", {"answer_in_context": False}, "no_passage"),
        ("1950", "1901", {"truncated": True, "cut_at": 40}, "cut_off"),
        ("1950", "1901", {"truncated": True}, "cut_off"),
        ("1901", "north", {"truncated": True, "cut_at": 40}, "wrong_place"),
        (None, "1901", {"unanswerable": True}, "answered_unanswerable"),
    ],
)
def test_the_rules(gold, said, details, cause):
    fields = {"set": "s", "id": "q", "question": "?", "context": "key", "em": 0.0, "f1": 0.0}
    record = Record(answers=(gold,) * bool(gold), prediction=said, **fields, **details)
    assert CauseFinder({"key": CONTEXT}).causes([record]) == [cause]


@pytest.mark.parametrize("language", [None, "zh"])
def test_text_without_spaces_gets_the_same_causes(language):
    rows = [{"id": n, "question": f"{n}?", "context": "仓库位于北京市海淀区。", "answer": "北京"} for n in range(3)]
    run = qaeval.score({"0": "北京市", "1": "海淀区", "2": "上海"}, rows, language=language)
    stored = FinishedRun.open(run.path)
    records = list(stored.records())
    assert CauseFinder(stored.context_texts(records)).causes(records) == ["too_long", "wrong_place", "not_in_context"]
    assert run.records["cause"].to_pylist() == [None, "wrong_place", "not_in_context"]  # the first is judged right


def test_records_have_a_cause_for_every_error_and_for_nothing_else():
    rows = [
        {"id": n, "question": f"{n}?", "context": CONTEXT, "answer": gold}
        for n, gold in enumerate(["1901", "1901", ""])
    ]
    run = qaeval.score({"0": "1901", "1": "1950", "2": "port"}, rows)
    assert run.records["cause"].to_pylist() == [None, "wrong_place", None]


def test_a_run_knows_which_answers_it_never_read_and_its_memory(reader, tmp_path):
    questions = sample_questions("long")
    run = qaeval.evaluate(
        reader("t5-gen").path, write_mrqa(tmp_path / "long.jsonl", questions), length=400, precision="fp32"
    )
    pairs = list(zip(questions, run.records.to_pylist(), strict=True))
    unread = {q.id for q, r in pairs if not any(a.lower() in q.context[: r["cut_at"]].lower() for a in q.answers)}
    assert set() < {r["id"] for _, r in pairs if r["cause"] == "cut_off"} == unread < {q.id for q in questions}
    assert run.results["peak_memory_mb"] > 0


def test_peak_memory_counts_what_a_run_adds_and_not_what_came_before():
    np.ones(300_000_000, np.uint8)
    with watched_memory() as peak:
        held = np.ones(100_000_000, np.uint8)
        peak()
        del held
        assert peak() == pytest.approx(100, abs=15)
