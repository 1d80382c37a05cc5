"""`qaeval compare`, and the statistics under it."""

import json
import re

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from qaeval.engine.analysis.bootstrap import holm, macro_average, resample
from support.data import write_mrqa
from support.runs import numbered, write_run, wrong_where


def clustered_differences(random, contexts):
    """Two readers' scores, where each context favours one of them. The second is truly 4 points ahead."""
    owners = np.repeat(np.arange(contexts), 1 + random.poisson(random.gamma(2, 2, contexts)))
    favour = 0.04 + random.uniform(-0.4, 0.4, contexts)[owners]
    differs = random.random(len(owners)) < 0.5
    return 100.0 * (differs * np.where(random.random(len(owners)) < 0.5 + favour, 1, -1))[:, None], owners


@pytest.mark.parametrize("sizes", [[30], [100], [30, 45, 80]], ids=str)
def test_the_interval_covers_the_truth_95_times_in_100(sizes, record_property):
    random, covered, naive = np.random.default_rng(0), [], []
    for _ in range(2000):
        sets = [clustered_differences(random, contexts) for contexts in sizes]
        low, high = macro_average([resample(*entry) for entry in sets]).interval(0)
        covered.append(low <= 4 <= high)
        error = np.sqrt(sum(values.var() / len(values) for values, _ in sets)) / len(sets)
        naive.append(abs((low + high) / 2 - 4) <= 1.96 * error)
    record_property("coverage", f"{np.mean(covered):.2%}; with questions taken as independent, {np.mean(naive):.2%}")
    assert 0.93 <= np.mean(covered) <= 0.97
    assert np.mean(naive) < 0.9


def test_with_one_question_a_context_it_is_the_paired_t_test():
    random = np.random.default_rng(1)
    values, order = random.normal(0.2, 1, (200, 1)), random.permutation(200)
    found, expected = resample(values, np.arange(200)), stats.ttest_1samp(values[:, 0], 0)
    assert found.interval(0) == pytest.approx(tuple(expected.confidence_interval()), abs=0.01)
    assert np.log(found.p_value(0)) == pytest.approx(np.log(expected.pvalue), rel=0.15)
    assert resample(values[order], order).interval(0) == pytest.approx(found.interval(0))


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
    assert [entry["f1"]["significant"] for entry in (squad, news, drop)] == [True, False, None]
    assert news["f1"]["interval"][0] < -1.25 < 0 < news["f1"]["interval"][1]
    assert drop["f1"]["interval"] is found["averages"]["all"]["f1"]["interval"] is None
    in_domain = found["averages"]["in_domain"]
    assert (in_domain["sets"], in_domain["f1"]["difference"]) == (2, pytest.approx((49 - 1.25) / 2))
    assert in_domain["f1"]["significant"]
    printed = qaeval("compare", first, second).out
    assert "No interval for DROP" in printed
    assert "+49.00" in printed
    backwards = qaeval("compare", second, first, "--json").json["sets"]["SQuAD"]["f1"]
    assert backwards["interval"] == pytest.approx([-bound for bound in squad["f1"]["interval"][::-1]])


def test_a_difference_that_one_set_would_show_is_not_real_among_twelve(qaeval, tmp_path):
    def significant(count):
        sets = {f"Set{n}": numbered(40, 1) for n in range(count)}
        first = write_run(tmp_path / f"a{count}", sets, lambda name, n, q: "no" if name == "Set0" and n < 5 else "gold")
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


def test_a_run_that_reused_answers_has_no_speed_ratio(qaeval, reader, tmp_path):
    options = "--reader", reader("t5-gen").path, "--data", "sample", "--limit", 4, "--out", tmp_path
    qaeval("run", *options, "--length", 512, "--length", 1024)
    found = qaeval("compare", tmp_path / "t5-gen-512", tmp_path / "t5-gen-1024", "--json").json
    assert found["second"] == "t5-gen, length 1024"
    assert found["sets"]["SampleLong"]["speed_ratio"] > 0  # every question of it was cut, so none was reused
    assert found["sets"]["SampleShort"]["speed_ratio"] is found["averages"]["all"]["speed_ratio"] is None
    assert any("reused answers" in note for note in found["notes"])


def test_a_renamed_set_is_paired_and_the_report_says_so_too(qaeval, tmp_path):
    first = write_run(tmp_path / "a", {"kb": numbered(40), "DROP": numbered(2, words=7)}, wrong_where(lambda n: n < 8))
    second = write_run(tmp_path / "b", {"kb_v2": numbered(40)}, wrong_where(lambda n: False), rate=20)
    found = qaeval("compare", first, second, "--json").json
    assert (found["sets"]["kb"]["f1"]["difference"], found["sets"]["kb"]["speed_ratio"]) == pytest.approx((10, 2))
    assert "The set kb_v2" in found["notes"][0]
    assert "so they are paired" in qaeval("report", first, second, "--out", tmp_path / "r.html").out


def test_it_lists_all_that_differs_between_the_runs(qaeval, reader, tmp_path):
    options = "run", "--reader", reader("t5-gen").path, "--data", "sample", "--limit", 2, "--out"
    qaeval(*options, tmp_path / "a")
    qaeval(*options, tmp_path / "b", "--length", 300, "--template", "{question} {context}")
    assert qaeval("compare", tmp_path / "a", tmp_path / "b", "--json").json["differences"] == {
        "length": [512, 300],
        "effective_length": [512, 300],
        "template": ["question: {question} context: {context}", "{question} {context}"],
    }
    assert re.search(
        r"template +question: .* +\{question\} \{context\}", qaeval("compare", tmp_path / "a", "latest").out
    )
