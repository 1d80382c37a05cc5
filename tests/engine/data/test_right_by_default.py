"""Files that once gave a wrong figure with no option given. All of them, also those in cases/, are model-written."""

import csv
import json
import shutil
from pathlib import Path

import pandas
import pytest
from msgspec.structs import replace

import qaeval as api
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.utils.errors import InputError
from support.data import write_rows

CASES = Path(__file__).with_name("cases")


def score(name, **options):
    (predictions,) = CASES.glob(f"{Path(name).stem}.pred.*")
    return api.score(predictions, CASES / name, **options)


def questions(data, **options):
    return [q for source in load_data(DataRequest.parse({"data": data, **options})).sets for q in source.questions()]


@pytest.mark.parametrize(
    ("name", "em", "f1"),
    [
        ("ground-truths.jsonl", 50, 75),
        ("gold-in-predictions.csv", 0, 0),
        ("lang-zh.csv", 50, 93.75),
        ("lang-ja.csv", 50, 95.45),
        ("lang-th.csv", 0, 85.71),
        ("lang-mixed.csv", 80, 97.5),
        *(
            (name, 100, 100)
            for name in (
                *("aliases.jsonl", "paragraphs.jsonl", "title-sentences.json", "numpy-numbers.csv", "assertions.csv"),
                *("bool-impossible.csv", "xlsx-date.xlsx", "xlsx-currency.xlsx", "gold-na.csv", "refusal.csv"),
                *("enc-gbk.csv", "enc-cp1251.csv", "enc-cp1250.csv", "enc-sjis.csv"),
            )
        ),
    ],
)
def test_the_right_figures(name, em, f1):
    run = score(name)
    assert (run.em, run.f1) == pytest.approx((em, f1), abs=0.01)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("answer-and-answers.jsonl", "'answers' and 'answer' could hold the gold answer"),
        ("keyed-passages.json", "flatten the file"),
        ("xlsx-formula.xlsx", "the answer in D3 is a formula with no stored value"),
        ("two-lists.json", "both the lists 'data' and 'test'"),
        ("stray-quote.csv", "line 2: a cell that starts with"),
        ("empty-context.json", r"\[0\]: the context is empty"),
    ],
)
def test_the_refusals(name, message):
    with pytest.raises(InputError, match=message):
        score(name)


def test_a_yes_is_not_held_against_the_retriever():
    assert score("yes-no-passages.jsonl").sets["yes-no-passages"].answer_in_context == 100


def test_a_logs_own_answers_are_never_its_gold(tmp_path):
    log = CASES / "rag-log.jsonl"
    assert [api.score(given, log).f1 for given in (None, log, shutil.copy(log, tmp_path))] == [0, 0, 0]


def test_data_is_not_taken_as_its_own_predictions(tmp_path):
    data = CASES / "gold-in-predictions.csv"
    copy, frame = shutil.copy(data, tmp_path), pandas.read_csv(data)
    for predictions, gold, options, message in (
        (None, data, {}, "found no prediction"),
        (data, data, {}, "found no prediction"),
        (frame, frame, {}, "found no prediction"),
        (data, data, {"columns": "answer=answer,prediction=answer"}, "cannot be both"),
        (copy, data, {}, "holds the gold answers"),
        (frame.assign(mine="x"), data, {}, "holds the gold answers"),
        (*[frame.rename(columns={"answer": "output"}) for _ in "ab"], {"columns": "answer=output"}, "holds the gold"),
    ):
        with pytest.raises(InputError, match=message):
            api.score(predictions, gold, **options)
    assert api.score(frame.assign(mine="x"), data, columns="prediction=mine").f1 == 0
    assert api.score(copy, data, columns="prediction=answer").f1 == 100
    assert api.score(frame.assign(answer=["30 days", "x"]), data).f1 == 50


@pytest.mark.parametrize("form", ["jsonl", "csv", "wrapped"])
@pytest.mark.parametrize(
    ("names", "more"),
    [
        (("user_input", "retrieved_contexts", "response", "reference"), {"reference_contexts": ["x"]}),
        (("question", "contexts", "answer", "ground_truth"), {}),
        (("input", "retrieval_context", "actual_output", "expected_output"), {"context": None}),
        (("input", "retrievalContext", "actualOutput", "expectedOutput"), {"context": ["x"]}),
        (("query", "passages", "generated_answer", "answer"), {}),
    ],
)
def test_the_logs_of_other_tools_load_as_they_are(tmp_path, form, names, more):
    rows = [("Where?", ["In Lyon.", "No."], "Lyon", "Lyon"), ("Who?", [], "Bob", "Ann")]
    records, path = [dict(zip(names, row, strict=True)) | more for row in rows], tmp_path / "log"
    if form == "csv":
        pandas.DataFrame(records).to_csv(path, index=False)
    else:
        write_rows(path, records if form == "jsonl" else [{"testCases": records}])
    (scores,) = api.score(data=path).sets.values()
    assert (scores.questions, scores.em, scores.answer_in_context) == (2, 50, 50)


def test_a_log_needs_no_contexts_and_is_refused_where_its_gold_is_in_doubt():
    assert api.score(data=[{"input": "Who?", "output": text, "expected": "Ann"} for text in ("Ann", "Bob")]).em == 50
    rows = [{"question": "Who?", "answer": "Bob", "reference": "Ann"}]
    with pytest.raises(InputError, match="both 'answer' and 'reference'"):
        api.score(data=rows)
    assert api.score(data=rows, columns="answer=reference").em == 0


@pytest.mark.parametrize(
    "row",
    [
        {"context": [["T", ["One.", " Two."]], ["U", ["Three."]]]},
        {"context": {"title": ["T", "U"], "sentences": [["One.", "Two."], ["Three."]]}},
        {"context": "[['T', ['One.', ' Two.']], ['U', ['Three.']]]"},
        {
            "paragraphs": [{"title": "T", "paragraph_text": "One. Two."}, {"title": "U", "paragraph_text": "Three."}],
            "question_decomposition": [{"question": "First?", "answer": "x"}],
        },
    ],
)
def test_the_passages_of_multi_hop_sets(row):
    (question,) = questions([{"question": "Who?", "answer": {"value": "Ann", "aliases": ["A. Lee"]}, **row}])
    assert (question.passage_texts, question.answers) == (["T\nOne. Two.", "U\nThree."], ("Ann", "A. Lee"))


@pytest.mark.parametrize(
    "document",
    [
        {key: {"passage": "P", "qa_pairs": [{"question": "Who?"}]} for key in "ab"},
        {"data": [{"passage": {"text": "P"}, "qas": [{"query": "Who?", "answers": [{"text": "P"}]}]}]},
        [{"table": {"table": [["1"]]}, "paragraphs": [{"text": "P"}], "questions": [{"question": "Who?"}]}],
        [{"id": 1, "data": {"question": "Who?", "text": "P"}, "annotations": [{"result": []}]}],
    ],
    ids=["DROP", "ReCoRD", "TAT-QA", "Label Studio"],
)
def test_a_shape_that_no_option_reaches_has_to_be_flattened(tmp_path, document):
    with pytest.raises(InputError, match="flatten the file") as error:
        questions(write_rows(tmp_path / "nested.json", [document]))
    assert "--columns" not in str(error.value)


def gold(*answers, **more):
    return [{"id": n, "question": "Who?", "context": "Ann", "answer": a} | more for n, a in enumerate(answers)]


def test_the_usual_texts_for_no_answer():
    none, some = ["N/A", "n/a.", "No answer", "_Unanswerable_", "CANNOTANSWER", "ANSWERNOTFOUND"], ["NA", "Na", "none"]
    assert [q.unanswerable for q in questions(gold(*none, *some))] == [True] * 6 + [False] * 3
    assert [q.unanswerable for q in questions(gold("N/A", "None", "-1", "1", "?"), no_answer=["none", "-1"])] == [
        *(False, True, True, False, False)
    ]
    said = {"0": "**No answer.**", "1": "Ann"}
    assert api.score(said, gold("N/A", "Ann")).f1 == 100
    assert api.score(said, gold("Bob", "Ann")).records["prediction"][0].as_py() == "**No answer.**"


def test_the_official_sets_have_no_usual_texts():
    squad = {"id": "5ad39d53604f3c001a3fe8d1"}
    assert [questions(gold("N/A", **more))[0].answers for more in ({"subset": "NewsQA"}, squad)] == [("N/A",)] * 2
    rows = gold("", is_impossible=True, **squad)
    assert [api.score({squad["id"]: "no answer"}, rows, **given).f1 for given in ({}, {"no_answer": "no answer"})] == [
        *(0, 100)
    ]


def test_the_table_that_the_report_saves_holds_the_same_questions(tmp_path):
    asked = [Question("-1", "=A1?", " + One\r\ntwo", ("-5", "a|b")), Question("2", "'Tis?", "@x", unanswerable=True)]
    with (path := tmp_path / "saved.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["set", "id", "question", "context", "answers", "unanswerable", "prediction", "correct"])
        for name, q in zip("ab", asked, strict=True):
            cells = name, q.id, q.text, q.context, json.dumps(q.answers), str(q.unanswerable), "x", "no"
            writer.writerow("'" * cell.lstrip().startswith(tuple("=+-@")) + cell for cell in cells)
    assert [source.name for source in load_data(DataRequest([path])).sets] == ["a", "b"]
    assert [replace(question, extra=None) for question in questions(path)] == asked
