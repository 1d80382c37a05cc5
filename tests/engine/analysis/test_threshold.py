"""`qaeval threshold`, and the no-answer scores that it works from."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import qaeval as api
from qaeval.engine.analysis.precision import PrecisionBounds
from qaeval.engine.analysis.threshold import Outcomes
from qaeval.engine.scoring.abstention import Curve
from qaeval.engine.utils.errors import InputError
from support.data import real_file

LEAST = {
    (5000, 80): (1, 44),
    (1000, 85): (5 / 6, 30),
}  # the share of draws with a threshold, and its coverage
SCORES = st.sampled_from([0.0, 40.0, 100.0])


@given(st.lists(st.tuples(st.sampled_from([-2, -1, 0, 3.5, np.inf]), SCORES, SCORES), min_size=1))
def test_the_curve_equals_brute_force(outcomes):
    def f1(threshold):
        return np.mean([given if score <= threshold else withheld for score, given, withheld in outcomes])

    curve, tried = Curve.of(np.array(outcomes)), [-9, -2, -1, 0, 3.5]
    assert curve.score[curve.best()] == f1(curve.thresholds[curve.best()]) == pytest.approx(max(map(f1, tried)))


@given(st.lists(st.tuples(st.sampled_from([-2.0, 0, 1, np.inf]), SCORES, st.integers(0, 4)), min_size=1, max_size=30))
def test_answers_on_one_context_are_worth_no_more_than_their_variance_shows(rows):
    scores, right, contexts = np.array(rows).T
    bounds = PrecisionBounds.of(np.column_stack([scores, right, right]), contexts.astype(int))
    for number, threshold in enumerate(np.unique(scores[np.isfinite(scores)])):
        own, owners = right[scores <= threshold] / 100, contexts[scores <= threshold].astype(int)
        variance = (np.bincount(owners, own - own.mean()) ** 2).sum() / len(own) ** 2
        assert bounds.precision[number] == pytest.approx(own.mean())
        assert (
            bounds.worth[number] * (variance + 1 / len(own) ** 2) <= own.mean() * (1 - own.mean()) + 1 / len(own) + 1e-9
        )


def test_independent_answers_get_the_bound_of_clopper_and_pearson():
    outcomes = np.array([(0, 100 * (n < 270), 0) for n in range(300)], float)
    expected = binomtest(270, 300).proportion_ci(0.92, "exact").low
    assert PrecisionBounds.of(outcomes, np.arange(300)).lower() == pytest.approx([100 * expected])


def test_too_few_questions_are_refused_with_about_how_many_more_would_do():
    with pytest.raises(InputError, match=r"Run on about [\d,]+ more") as raised:
        api.threshold(simulated(0, 60), min_precision=95)
    more = int(re.search(r"about ([\d,]+) more", str(raised.value))[1].replace(",", ""))
    assert api.threshold(simulated(0, 2 * (60 + more)), min_precision=95).coverage > 10


@pytest.mark.parametrize(
    ("size", "floor", "draws", "least_given", "least_answered"),
    [
        (1000, 85, 60, 5 / 6, 30),
        *(
            pytest.param(size, floor, 200, *LEAST.get((size, floor), (0, 0)), marks=pytest.mark.slow)
            for size in (160, 1000, 5000)
            for floor in (70, 80, 85, 90)
        ),
    ],
)
@pytest.mark.parametrize("metric", ["f1", "correct"])
def test_on_squad_2_a_threshold_keeps_its_precision(
    xlnet, metric, size, floor, draws, least_given, least_answered, record_property
):
    table, contexts = xlnet.by(metric), xlnet.contexts
    whole, sizes, found = Curve.of(table), np.bincount(contexts), []
    for seed in range(draws):
        order = np.random.default_rng(seed).permutation(len(sizes))
        drawn = np.isin(contexts, order[: np.searchsorted(sizes[order].cumsum(), size) + 1])
        if widest := PrecisionBounds.of(table[drawn], contexts[drawn]).widest(floor):
            at = np.searchsorted(whole.thresholds, Curve.of(table[drawn]).thresholds[widest], "right") - 1
            found.append((whole.precision[at] < floor, whole.coverage[at]))
    missed, answered = sum(miss for miss, _ in found), np.mean([share for _, share in found] or [0])
    record_property("draws", f"{len(found)} of {draws} got a threshold, {missed} missed, {answered:.1f}% answered")
    assert missed <= 0.08 * draws
    assert len(found) >= least_given * draws and answered >= least_answered


@pytest.fixture(scope="module")
def xlnet(tmp_path_factory):
    predictions, data, odds = map(real_file, ("predictions-xlnet.json", "dev-v2.0.json.gz", "null-odds-xlnet.json"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QAEVAL_HOME", str(tmp_path_factory.mktemp("workspace")))
        run = api.score(predictions, data, no_answer_scores=odds)._finished
    return Outcomes.of(run, list(run.records()))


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
    assert (found["precision"], found["coverage"], found["f1"]) == pytest.approx(measured, abs=3)
    assert 90 < found["precision"] < 93.5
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
    assert "so lower --min-precision" in qaeval("threshold", scored.path, "--min-precision", 90, code=2).err
    assert "as in 90" in qaeval("threshold", scored.path, "--min-precision", 0.9, code=2).err
