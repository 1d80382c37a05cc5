"""`qaeval compare`, and the statistics under it."""

import json
import re

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from qaeval.engine.analysis.intervals import estimate_means, holm, macro_average
from support.data import write_mrqa
from support.runs import numbered, write_run, wrong_where


def clustered_differences(random, contexts, sizes=None):
    """Two readers' scores, where each context favours one of them. The second is truly 4 points ahead."""
    owners = np.repeat(
        np.arange(contexts), 1 + random.poisson(random.gamma(2, 2, contexts)) if sizes is None else sizes
    )
    favour = 0.04 + random.uniform(-0.4, 0.4, contexts)[owners]
    differs = random.random(len(owners)) < 0.5
    return 100.0 * (differs * np.where(random.random(len(owners)) < 0.5 + favour, 1, -1))[:, None], owners


@pytest.mark.parametrize("sizes", [[30], [100], [30, 45, 80]], ids=str)
def test_the_interval_covers_the_truth_95_times_in_100(sizes, record_property):
    random, covered, naive = np.random.default_rng(0), [], []
    for _ in range(2000):
        sets = [clustered_differences(random, contexts) for contexts in sizes]
        low, high = macro_average([estimate_means(*entry) for entry in sets]).interval(0)
        covered.append(low <= 4 <= high)
        error = np.sqrt(sum(values.var() / len(values) for values, _ in sets)) / len(sets)
        naive.append(abs((low + high) / 2 - 4) <= 1.96 * error)
    record_property("coverage", f"{np.mean(covered):.2%}; with questions taken as independent, {np.mean(naive):.2%}")
    assert 0.93 <= np.mean(covered) <= 0.97
    assert np.mean(naive) < 0.9


@pytest.mark.parametrize("contexts", [5, 10, 20])
@pytest.mark.parametrize("spread", [0.5, 1.2])
def test_it_holds_with_few_contexts_of_uneven_sizes(contexts, spread, record_property):
    random, covered = np.random.default_rng(0), []
    for _ in range(2000):
        sizes = np.ceil(random.lognormal(2.5, spread, contexts)).astype(int)
        low, high = estimate_means(*clustered_differences(random, contexts, sizes)).interval(0)
        covered.append(low <= 4 <= high)
    record_property("coverage", f"{np.mean(covered):.2%}")
    assert 0.93 <= np.mean(covered) <= 0.995


def test_the_contexts_that_it_asks_for_settle_it_four_times_in_five():
    random = np.random.default_rng(0)
    values, owners = clustered_differences(random, 200)
    estimate = estimate_means(values - values.mean() + 4, owners)
    total = 200 + estimate.more_contexts(0)
    settled = [estimate_means(*clustered_differences(random, total)).p_value(0) < 0.05 for _ in range(150)]
    assert 0.65 < np.mean(settled) < 0.92


def test_small_sets_get_a_wide_interval_and_one_context_none(qaeval, tmp_path):
    sets = {"Few": numbered(10, 20), "One": numbered(1, 30, words=6)}
    first = write_run(tmp_path / "a", sets, wrong_where(lambda n: n < 25))
    second = write_run(tmp_path / "b", sets, wrong_where(lambda n: 30 < n < 45))
    found = qaeval("compare", first, second, "--json").json
    few, one = found["sets"].values()
    assert (few["f1"]["interval"][0] < 0 < few["f1"]["interval"][1], few["more_contexts"] > 100) == (True, True)
    assert (one["f1"]["interval"], "No interval for One" in " ".join(found["notes"])) == (None, True)
    assert found["averages"]["all"]["f1"]["interval"]
    low, high = qaeval("compare", first, first, "--json").json["sets"]["Few"]["f1"]["interval"]
    assert low == -high < -1  # 200 equal answers do not prove two readers equal


def test_with_one_question_a_context_it_is_the_paired_t_test():
    random = np.random.default_rng(1)
    values, order = random.normal(10, 50, (200, 1)), random.permutation(200)
    found, expected = estimate_means(values, np.arange(200)), stats.ttest_1samp(values[:, 0], 0)
    assert found.interval(0) == pytest.approx(tuple(expected.confidence_interval()), abs=0.5)
    assert np.log(found.p_value(0)) == pytest.approx(np.log(expected.pvalue), rel=0.15)
    assert estimate_means(values[order], order).interval(0) == pytest.approx(found.interval(0))


def test_holm_steps_down_and_leaves_out_what_has_no_p():
    assert holm([0.01, None, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, None, 0.09, 0.09, 0.025, 0.9])
    assert holm([0.6, 0.7]) == [1.0, 1.0]


def test_differences_wins_losses_and_speed(qaeval, tmp_path):
    sets = {"SQuAD": numbered(50), "NewsQA": numbered(40), "DROP": numbered(29)}
    first = write_run(tmp_path / "a", sets, lambda name, n, q: "gold" if n % 2 or name == "NewsQA" else "dross")
    second = write_run(tmp_path / "b", sets, lambda name, n, q: "dross" if n == 1 else "gold", rate=25)
    found = qaeval("compare", first, second, "--json").json
    squad, news, drop = found["sets"].values()
    assert (squad["questions"], squad["contexts"], squad["wins"], squad["losses"]) == (100, 50, 50, 1)
    assert [squad["f1"][key] for key in ("first", "second", "difference")] == pytest.approx([50, 99, 49])
    assert squad["em"] == squad["f1"]
    assert squad["speed_ratio"] == pytest.approx(2.5)
    assert [entry["f1"]["significant"] for entry in (squad, news, drop)] == [True, False, True]
    assert news["f1"]["interval"][0] < -1.25 < 0 < news["f1"]["interval"][1]
    assert drop["f1"]["interval"] and found["averages"]["all"]["f1"]["significant"]  # one small set takes nothing away
    in_domain = found["averages"]["in_domain"]
    assert (in_domain["sets"], in_domain["f1"]["difference"]) == (2, pytest.approx((49 - 1.25) / 2))
    assert in_domain["f1"]["significant"]
    printed = qaeval("compare", first, second).out
    assert "+49.00" in printed
    backwards = qaeval("compare", second, first, "--json").json["sets"]["SQuAD"]["f1"]
    assert backwards["interval"] == pytest.approx([-bound for bound in squad["f1"]["interval"][::-1]])


def test_a_difference_that_one_set_would_show_is_not_real_among_twelve(qaeval, tmp_path):
    def significant(count):
        sets = {f"Set{n}": numbered(40, 1) for n in range(count)}
        first = write_run(tmp_path / f"a{count}", sets, lambda name, n, q: "no" if name == "Set0" and n < 7 else "gold")
        second = write_run(tmp_path / f"b{count}", sets, wrong_where(lambda n: False))
        return qaeval("compare", first, second, "--json").json["sets"]["Set0"]["f1"]["significant"]

    assert (significant(1), significant(12)) == (True, False)


def test_scored_predictions_take_part_on_the_questions_that_are_the_same(qaeval, tmp_path):
    questions = numbered(40)
    run = write_run(tmp_path / "ours", {"Mine": questions}, wrong_where(lambda n: False))
    data = write_mrqa(tmp_path / "mine.jsonl", [replace(questions[0], answers=("other",)), *questions[1:70]])
    (tmp_path / "theirs.json").write_text(json.dumps({q.id: "gold" for q in questions[:68]}))
    qaeval("score", "--data", data, "--predictions", tmp_path / "theirs.json", "--out", tmp_path / "theirs")
    found = qaeval("compare", run, "latest", "--json").json
    mine, notes = found["sets"]["Mine"], " ".join(found["notes"])
    assert (mine["questions"], mine["wins"], mine["losses"], mine["speed_ratio"]) == (69, 0, 2, None)
    assert "11 questions of ours" in notes
    assert "no prediction for 2" in notes
    other = write_run(tmp_path / "other", {"Other": numbered(3, words=9)}, wrong_where(lambda n: False))
    assert "Nothing to compare" in qaeval("compare", run, other, code=2).err


def test_a_run_that_reused_answers_has_their_speed(qaeval, reader, tmp_path):
    options = "--reader", reader("t5-gen").path, "--data", "sample", "--limit", 4, "--out", tmp_path
    qaeval("run", *options, "--length", 512, "--length", 1024)
    found = qaeval("compare", tmp_path / "t5-gen-512", tmp_path / "t5-gen-1024", "--json").json
    assert found["second"] == "t5-gen, length 1024"
    assert found["sets"]["SampleLong"]["speed_ratio"] > 0  # every question of it was cut, so none was reused
    assert found["sets"]["SampleShort"]["speed_ratio"] == 1


def test_a_renamed_set_is_paired_and_the_report_says_so_too(qaeval, tmp_path):
    first = write_run(tmp_path / "a", {"kb": numbered(40), "DROP": numbered(2, words=7)}, wrong_where(lambda n: n < 8))
    second = write_run(tmp_path / "b", {"kb_v2": numbered(40)}, wrong_where(lambda n: False), rate=20)
    found = qaeval("compare", first, second, "--json").json
    assert (found["sets"]["kb"]["f1"]["difference"], found["sets"]["kb"]["speed_ratio"]) == pytest.approx((10, 2))
    assert "The set 'kb_v2'" in found["notes"][0]
    assert "so they are paired" in qaeval("report", first, second, "--out", tmp_path / "r.html").out


def test_it_lists_all_that_differs_between_the_runs(qaeval, reader, tmp_path):
    options = "run", "--reader", reader("t5-gen").path, "--data", "sample", "--limit", 2, "--out"
    qaeval(*options, tmp_path / "a")
    qaeval(*options, tmp_path / "b", "--length", 300, "--template", "{question} {context}")
    assert qaeval("compare", tmp_path / "a", tmp_path / "b", "--json").json["differences"] == {
        "length": ["full", 300],
        "effective_length": [8192, 300],
        "template": ["question: {question} context: {context}", "{question} {context}"],
    }
    assert re.search(
        r"template +question: .* +\{question\} \{context\}", qaeval("compare", tmp_path / "a", "latest").out
    )


def test_questions_with_no_context_are_independent(tmp_path):
    from qaeval import report, score

    runs = [
        score(data=[{"question": f"{n}?", "answer": "gold", "prediction": text} for n in range(40)], name=text)
        for text in ("gold", "dross")
    ]
    assert report(runs, tmp_path / "r.html").recommendation[0] == "Choose gold."
    assert set(runs[1].to_pandas().cause) == {"no_context"}


@pytest.mark.parametrize("wins", range(1, 10))
def test_a_few_wins_are_significant_where_the_sign_test_says_so(wins):
    gaps = 100.0 * (np.arange(137) < wins)[:, None]
    exact = stats.binomtest(wins, wins).pvalue
    assert (estimate_means(gaps, np.arange(137)).p_value(0) < 0.05) == (exact < 0.05)
