import itertools
import json
import statistics
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeval.engine.data.question import Question
from qaeval.engine.scoring.official import score_answer
from support.data import read_records, real_file, write_mrqa


@pytest.mark.parametrize(
    ("prediction", "answers", "em", "f1"),
    [
        ("The Eiffel Tower!", ["eiffel tower"], 100, 100),
        ("theatre", ["atre"], 0, 0),  # an article goes only as a whole word
        ("a-b", ["ab"], 100, 100),  # punctuation goes before articles do
        ("1990–1995", ["1990-1995"], 0, 0),  # only ASCII punctuation goes
        ("x–the–y", ["x– –y"], 100, 100),
        ("new new york", ["new york"], 0, 80),  # words are a multiset
        ("red", ["blue", "dark red", "red"], 100, 100),
        ("", ["the"], 100, 0),
        ("", ["Paris"], 0, 0),
    ],
)
def test_scores_keep_the_official_quirks(prediction, answers, em, f1):
    assert score_answer(prediction, answers) == pytest.approx((em, f1))


PHRASES = st.lists(st.sampled_from(["a", "An", "the", "x", "É", " ", " ", ",", "-", "–"]), max_size=9).map("".join)


@given(PHRASES, PHRASES)
def test_scores_follow_their_definition_step_by_step(prediction, gold):
    def words(text):
        kept = "".join(c for c in text.lower() if c not in string.punctuation)
        runs = ("".join(run) for _, run in itertools.groupby(kept, str.isalnum))
        return "".join(" " if run in ("a", "an", "the") else run for run in runs).split()

    said, wanted = words(prediction), words(gold)
    shared = sum(min(said.count(word), wanted.count(word)) for word in set(said))
    f1 = statistics.harmonic_mean([shared / len(said), shared / len(wanted)]) if shared else 0
    assert score_answer(prediction, [gold]) == pytest.approx((100 * (said == wanted), 100 * f1))


@pytest.fixture
def scored(tmp_path, qaeval):
    def score(predictions, *options, code=0):
        for name, golds in {"SQuAD": ["x", "y z", "the"], "NewsQA": ["x"], "DROP": ["x"], "Mine": ["x"]}.items():
            questions = [Question(f"{name}{i}", "?", "x y z", (gold,)) for i, gold in enumerate(golds)]
            write_mrqa(tmp_path / "data" / f"{name}.jsonl", questions, name)
        (tmp_path / "p.json").write_text(json.dumps(predictions))
        return qaeval("score", "--data", tmp_path / "data", "--predictions", tmp_path / "p.json", *options, code=code)

    return score


def test_a_missing_prediction_scores_zero_and_averages_are_macro(scored):
    outcome = scored({"SQuAD0": "x", "SQuAD1": "y", "NewsQA0": "x", "Mine0": "x", "stranger": "x"}, "--json")
    squad = outcome.json["sets"]["SQuAD"]
    assert (squad["questions"], squad["missing"]) == (3, 1)
    assert (squad["em"], squad["f1"]) == pytest.approx((100 / 3, 500 / 9))
    averages = outcome.json["averages"]
    assert {name: {key: held[key] for key in ("sets", "em", "f1")} for name, held in averages.items()} == {
        "in_domain": {"sets": 2, "em": pytest.approx(200 / 3), "f1": pytest.approx(700 / 9)},
        "out_of_domain": {"sets": 1, "em": 0, "f1": 0},
    }
    assert "1 of the 5 predictions" in outcome.err


def test_scores_can_be_kept_as_a_run_folder(scored, tmp_path):
    for _ in range(2):
        assert "2 of 6 sets" in scored({"SQuAD0": "x"}, "--out", tmp_path / "run").out
    assert [record["prediction"] for record in read_records(tmp_path / "run")] == ["x"] + [None] * 5
    assert json.loads((tmp_path / "run/predictions/DROP.json").read_text()) == {}
    assert "another job" in scored({"SQuAD0": "y"}, "--out", tmp_path / "run", code=2).err


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ({"other": "x"}, "no id is a question"),
        ([{"id": "SQuAD0"}], "from question id to text"),
        ({"SQuAD0": 7}, "'SQuAD0' is not text"),
    ],
)
def test_predictions_that_cannot_be_scored_are_refused(scored, predictions, message):
    assert message in scored(predictions, code=2).err


@pytest.mark.parametrize(
    ("predictions", "gold", "em", "f1"),
    [
        ("mrqa-adversarial-bert", "DROP.jsonl", "28.675981", "38.103330"),
        ("mrqa-adversarial-bert", "DuoRC.ParaphraseRC.jsonl", "47.035310", "58.283220"),
        ("mrqa-adversarial-bert", "RelationExtraction.jsonl", "72.659430", "83.953422"),
        ("squad-bert-ensemble", "squad-dev-v1.1.json*", "86.206244", "92.195580"),
    ],
)
def test_published_predictions_get_their_published_scores(qaeval, predictions, gold, em, f1):
    outcome = qaeval("score", "--data", real_file(gold), "--predictions", real_file(f"predictions-{predictions}.json"))
    assert outcome.out.splitlines()[2].split()[-2:] == [em, f1]


def test_an_id_of_two_sets_is_refused(qaeval, tmp_path):
    (tmp_path / "p.json").write_text(json.dumps({"1": "Zoe\u0308"}))
    one, two = (write_mrqa(tmp_path / name, [Question("1", "?", "Zoë", ("Zoë",))], name) for name in "AB")
    command = ("score", "--predictions", tmp_path / "p.json", "--data", one)
    assert "A and B both have the id 1" in qaeval(*command, "--data", two, code=2).err
