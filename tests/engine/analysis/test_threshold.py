"""`qaeval threshold`, and the no-answer scores that it works from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qaeval as api
from qaeval.engine.scoring.abstention import Curve
from qaeval.engine.utils.errors import InputError

SCORES = st.sampled_from([0.0, 40.0, 100.0])


@given(st.lists(st.tuples(st.sampled_from([-2, -1, 0, 3.5, np.inf]), SCORES, SCORES), min_size=1), SCORES)
def test_the_curve_equals_brute_force(outcomes, floor):
    def answered(threshold):
        return [f1 for score, f1, _ in outcomes if score <= threshold]

    def f1(threshold):
        return np.mean([given if score <= threshold else withheld for score, given, withheld in outcomes])

    curve, tried = Curve.of(np.array(outcomes)), [-9, -2, -1, 0, 3.5]
    assert curve.f1[curve.best()] == f1(curve.thresholds[curve.best()]) == pytest.approx(max(map(f1, tried)))
    counts = [len(answered(t)) for t in tried if answered(t) and np.mean(answered(t)) >= floor]
    assert len(answered(curve.thresholds[curve.widest(floor)])) == max(counts, default=0)


def simulated(seed, count=3000, signal=2.0, **options):
    """The higher a question's no-answer score, the likelier it is to have no answer."""
    random = np.random.default_rng(seed)
    scores = random.normal(0, 2, count)
    impossible = random.random(count) < 1 / (1 + np.exp(-signal * scores))
    rows = [
        {"id": n, "question": f"{n}?", "context": f"Text {n // 3}", "answer": "x", "is_impossible": impossible[n]}
        for n in range(count)
    ]
    return api.score(dict.fromkeys(range(count), "x"), rows, no_answer_scores=dict(enumerate(scores)), **options)


def test_the_promise_holds_on_new_questions(qaeval):
    found = qaeval("threshold", simulated(0).path, "--min-precision", 90, "--json").json
    other = simulated(1, no_answer_threshold=found["threshold"])
    records = other.to_pandas()
    answered = records[records["prediction"] != ""]
    measured = answered["f1"].mean(), 100 * len(answered) / len(records), other.f1
    assert (found["precision"], found["coverage"], found["f1"]) == pytest.approx(measured, abs=2.5)
    assert found["precision"] == pytest.approx(90, abs=0.5)
    assert api.threshold(other).threshold == other.sets["data"].best_f1_threshold == pytest.approx(0, abs=0.4)


def test_the_figures_are_not_those_of_the_questions_that_chose_it():
    runs = [simulated(seed, 60, signal=0) for seed in range(8)]
    assert np.mean([run.sets["data"].best_f1 - api.threshold(run).f1 for run in runs]) > 3


ROWS = [{"id": key, "question": "?", "context": key, "answer": "x"} for key in "ab"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"no_answer_scores": {"c": 1, "d": 2}}, "2 ids are of no prediction and no question, such as c"),
        ({"no_answer_scores": {"a": 1}}, "1 predictions have no score, such as b"),
        *(({"no_answer_scores": {"a": 1, "b": bad}}, "id b: the score is not") for bad in ("high", np.nan, None, True)),
        ({"no_answer_threshold": 0}, "needs scores"),
        ({"no_answer_scores": {"a": 1, "b": 2}, "no_answer_threshold": np.inf}, "not a finite number"),
    ],
)
def test_scores_that_cannot_be_used_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        api.score({"a": "x", "b": "x"}, ROWS, **options)


def test_a_threshold_that_cannot_be_given_is_refused(qaeval, tmp_path):
    (tmp_path / "p.csv").write_text("id,prediction_text,no_answer_probability\na,y,0.1\nb,x,0.9\n")
    plain, scored = (
        api.score(tmp_path / "p.csv", ROWS),
        api.score(tmp_path / "p.csv", ROWS, no_answer_scores=tmp_path / "p.csv"),
    )
    assert "--no-answer-scores FILE" in qaeval("threshold", plain.path, code=2).err
    assert "the highest is 50.00" in qaeval("threshold", scored.path, "--min-precision", 90, code=2).err
    assert "as in 90" in qaeval("threshold", scored.path, "--min-precision", 0.9, code=2).err
