"""SQuAD 2.0's and MLQA's rules, and `contains`, against worked examples and the official scripts' figures."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import qaeval as api
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.scoring.official import ScoringRule
from qaeval.engine.utils.errors import InputError
from support.data import real_file, write_rows


@pytest.mark.parametrize(
    ("language", "prediction", "gold", "em", "f1"),
    [
        ("en", "“The Beatles”", "beatles", 100, 100),
        ("de", "die „Donau“", "der Donau", 100, 100),
        ("de", "the Who", "Who", 0, 200 / 3),
        ("es", "¿los gatos?", "gatos", 100, 100),
        ("vi", "chiếc xe", "xe", 100, 100),
        ("ar", "الكتاب", "كتاب", 100, 100),
        ("ar", "مجالس", "مج س", 100, 100),
        ("zh", "北京市。", "北京", 0, 80),
        ("zh", "2008年", "2008 年", 100, 100),
        ("ja", "東京タワー", "タワー", 0, 75),
        ("ko", "서울 에서", "서울", 0, 200 / 3),
        ("th", "ไทย", "ไท", 0, 80),
        ("hi", "दिल्ली।", "दिल्ली", 100, 100),
        ("fr", "la Seine", "Seine", 0, 200 / 3),
    ],
)
def test_each_languages_rule(language, prediction, gold, em, f1):
    assert ScoringRule(language).score(prediction, [gold])[:2] == pytest.approx((em, f1))


@pytest.mark.parametrize(
    ("prediction", "answers", "score"),
    [("", [], 100), ("the", [], 100), ("x", [], 0), ("", ["x"], 0), ("", ["the"], 100), ("", ["the", "x"], 0)],
)
def test_squad_2s_rule_for_empty_texts(prediction, answers, score):
    assert ScoringRule(squad2=True).score(prediction, answers) == (score, score, score)


@given(*[st.lists(st.sampled_from(["x", "y", "xy", "z"]), min_size=1, max_size=6)] * 2)
def test_contains_is_a_run_of_whole_tokens(said, gold):
    held = any(said[at : at + len(gold)] == gold for at in range(len(said)))
    assert ScoringRule().score("The " + ", ".join(said).upper(), [" ".join(gold)]).contains == 100 * held


@pytest.mark.parametrize(
    ("predictions", "threshold", "figures"),
    [
        ("bert", None, "78.741683 81.775281 80.181833 83.364172"),
        ("xlnet", 0, "78.194222 81.258100 86.264748 76.265770 82.626406 -2.793125"),
        ("xlnet", 1, "77.495157 80.602806 86.976572 74.247267 82.626406 -2.793125"),
    ],
)
def test_the_official_scores_of_squad_2(predictions, threshold, figures):
    odds = None if threshold is None else real_file("null-odds-xlnet.json")
    files = real_file(f"predictions-{predictions}.json"), real_file("dev-v2.0.json*")
    (s,) = api.score(*files, no_answer_scores=odds, no_answer_threshold=threshold).sets.values()
    found = s.em, s.f1, s.has_answer.f1, s.no_answer.f1, s.best_f1, s.best_f1_threshold
    assert " ".join(f"{figure:.6f}" for figure in found if figure is not None) == figures


@pytest.mark.parametrize(
    ("language", "figures"),
    [("en", "66.218487 82.829810"), ("de", "66.554622 83.500625"), ("zh", "64.873950 84.114174")],
)
def test_the_official_scores_of_xquad(language, figures):
    run = api.score(real_file(f"predictions.{language}.json"), real_file(f"xquad.{language}.json*"), language=language)
    assert f"{run.em:.6f} {run.f1:.6f}" == figures


@pytest.fixture
def score(qaeval, tmp_path):
    def call(answers, *options, code=0):
        rows = [{"id": n, "question": "?", "context": f"Text {n}", "answer": text} for n, text in enumerate(answers)]
        (tmp_path / "p.json").write_text(json.dumps(dict(enumerate(answers))))
        data = write_rows(tmp_path / "data.jsonl", rows)
        return qaeval("score", "--data", data, "--predictions", tmp_path / "p.json", *options, code=code)

    return call


def languages(rows, name="mine", **options):
    rows = [{"subset": name, "context": "Text", "answer": "x", "id": n} | row for n, row in enumerate(rows)]
    (source,) = load_data(DataRequest.parse({"data": rows, **options})).sets
    return [source.language_of(question) for question in source.questions()], source.fingerprint


SCRIPTS = {
    "仓库在哪里": "zh",
    "Super Bowl 50 的 MVP 是谁？": "zh",
    "倉庫はどこですか": "ja",
    "창고는 어디에 있습니까?": "ko",
    "คลังสินค้าอยู่ที่ไหน": "th",
    "أين المستودع؟": "ar",
    "गोदाम कहाँ है?": "hi",
    "Где склад Amazon?": "ru",
    "Who founded 北京大学?": None,
    "Wie spricht man 北京 aus?": None,
    "Name the value of π.": None,
    "Où est le dépôt ?": None,
}


def test_a_questions_rule_is_the_options_or_else_its_columns_or_else_its_scripts():
    rows = [{"question": text} for text in SCRIPTS]
    assert languages(rows)[0] == list(SCRIPTS.values())
    named = [row | {"Lang": cell} for row, cell in zip(rows, ("ja", "zh-TW", "German", "spa", None), strict=False)]
    assert languages(named)[0] == ["ja", "zh", "de", "es", "th"]
    assert languages(named, language="en")[0] == ["en"] * 5
    with pytest.raises(InputError, match=r"\[0\]: the language 'Python' is unknown"):
        languages([{"question": "Who?", "language": "Python"}])
    assert languages([{"question": "Who?", "language": "Python"}], language="en")[0] == ["en"]


def test_the_fingerprint_follows_the_rule():
    def of(cell=None, text="Wer?", **options):
        return languages([{"question": text, "language": cell}], **options)[1]

    assert len({of(), of("de"), of("es")}) == 3
    assert (of("de"), of()) == (of("German"), of("de", language="es"))
    assert of(text="谁？") != of(text="谁？", language="zh")  # the second is also what MRQA's rule had


def test_an_official_set_keeps_its_rule_and_its_translation_does_not():
    rows = [{"question": "Who?"}] * 100 + [{"question": "谁？"}]
    assert [languages(rows, name)[0][-1] for name in ("mine", "SearchQA")] == ["zh", None]
    assert languages(rows[-1:], "SQuAD")[0] == ["zh"]


def test_yes_and_no_are_not_looked_for_in_passages():
    holds = ScoringRule().any_holds
    assert [holds(["No, it is in Lyon."], golds) for golds in (["no"], ["Yes."], ["True"])] == [None] * 3
    assert [holds(["No, it is in Lyon."], ["no", place]) for place in ("Lyon", "Paris")] == [True, False]


def test_a_language_is_a_code(score):
    assert score(["x"], "--language", "PT_br", "--json").json["language"] == "pt"
    for code in ("xx", "elvish", "cn", ""):
        assert "ISO 639-1" in score(["x"], "--language", code, code=2).err


def test_runs_of_different_rules_are_never_compared(score, qaeval, tmp_path):
    first, second, baseline = tmp_path / "a", tmp_path / "b", tmp_path / "baseline.json"
    score(["x", "y"], "--out", first)
    score(["x", "y"], "--out", second, "--language", "de")
    qaeval("check", second, "--save-baseline", baseline)
    qaeval("check", second, "--baseline", baseline)
    for command in (
        ("compare", first, second),
        ("report", first, second, "--out", tmp_path / "report.html"),
        ("check", first, "--baseline", baseline),
        ("check", second, "--baseline", first),
    ):
        assert "different rules" in qaeval(*command, code=2).err
