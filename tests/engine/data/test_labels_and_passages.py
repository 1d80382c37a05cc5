"""What marks a question as unanswerable, which contexts are passages, and which extra cells are kept."""

import datetime
import json

import pandas as pd
import pytest

import qaeval as api
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.utils.errors import InputError
from support.data import write_rows

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def questions(data, **options):
    (source,) = load_data(DataRequest.parse({"data": data, **options})).sets
    return list(source.questions())


def saved(form, rows, folder):
    if form == "pandas":
        return pd.DataFrame(rows)
    WRITERS[form](pd.DataFrame(rows), folder / f"data.{form}")
    return folder / f"data.{form}"


def rows_with(column, *cells, **more):
    return [{"id": f"q{n}", "question": "Who?", "context": "Ann", **more, column: cell} for n, cell in enumerate(cells)]


def labels(found):
    return [None if not q.has_gold else "unanswerable" if q.unanswerable else list(q.answers) for q in found]


@pytest.mark.parametrize("form", [*WRITERS, "pandas"])
def test_what_marks_a_question_as_unanswerable(form, tmp_path, caplog):
    def read(rows, **options):
        return labels(questions(saved(form, rows, tmp_path), **options))

    assert read(rows_with("is_impossible", False, True, answer="Ann")) == [["Ann"], "unanswerable"]
    assert read(rows_with("answers", {"text": ["Ann"]}, {"text": []})) == [["Ann"], "unanswerable"]
    assert read(rows_with("answers", {"text": []}, {"text": []})) == [None, None]  # a test set with no labels
    mixed = rows_with("answers", ["Ann", "NONE"], ["NONE"], [])
    assert read(mixed) == [["Ann", "NONE"], ["NONE"], None]
    assert '--no-answer ""' in caplog.text
    assert read(mixed, no_answer="NONE") == [["Ann"], "unanswerable", None]
    assert read(mixed, no_answer=["NONE", ""]) == [["Ann"], "unanswerable", "unanswerable"]
    assert read(rows_with("answer", "Ann", None), no_answer="") == [["Ann"], "unanswerable"]
    assert read(rows_with("topic", "a", "b"), no_answer="") == [None, None]
    assert "No gold answer equals" in caplog.text


def test_an_empty_list_is_a_label_in_squad_and_not_in_mrqa(tmp_path):
    asked = [{"qid": "1", "question": "Who?", "answers": ["Ann"]}, {"qid": "2", "question": "Why?", "answers": []}]
    squad = write_rows(
        tmp_path / "s.json", [{"data": [{"title": "T", "paragraphs": [{"context": "Ann", "qas": asked}]}]}]
    )
    assert (labels(questions(squad)), questions(squad)[0].extra) == ([["Ann"], "unanswerable"], {"title": "T"})
    flagged = {"qid": "3", "question": "How?", "is_impossible": True}
    lines = [{"context": "Ann", "area": "a", "qas": [entry | {"hops": 2}]} for entry in (*asked, flagged)]
    mrqa = write_rows(tmp_path / "m.jsonl", lines)
    assert labels(questions(mrqa)) == [["Ann"], None, "unanswerable"]
    assert labels(questions(mrqa, no_answer="")) == [["Ann"], "unanswerable", "unanswerable"]
    assert questions(mrqa)[1].extra == {"area": "a", "hops": "2"}


def test_the_rule_follows_the_whole_set_and_a_no_answer_text_abstains():
    rows = rows_with("answer", "the", "NONE")
    assert api.score({"q0": ""}, rows, limit=1).f1 == 0
    assert api.score({"q0": ""}, rows, limit=1, no_answer="NONE").f1 == 100
    run = api.score({"q0": "Ann", "q1": " NONE"}, rows, no_answer="NONE")
    assert run.records.select(["prediction", "answers", "unanswerable", "f1"]).to_pylist()[1] == {
        "prediction": "",
        "answers": [],
        "unanswerable": True,
        "f1": 100,
    }
    assert api.score({"q0": "Ann"}, rows, no_answer="NONE").sets["data"].no_answer.f1 == 0  # missing is no abstention


@pytest.mark.parametrize("form", [*WRITERS, "pandas"])
@pytest.mark.parametrize("column", ["ctxs", "contexts", "passages"])
def test_passages_are_the_same_in_every_format(form, column, tmp_path, caplog):
    given = [{"id": "a", "title": "T", "text": 'It\'s "Ann"'}, {"id": "b", "title": "U", "text": " "}]
    rows = [{"question": "Who?", column: [*given, {"id": None, "title": None, "text": "Bob"}]}]
    (question,) = questions(saved(form, rows, tmp_path))
    assert (question.passage_texts, [p.id for p in question.passages]) == (['T\nIt\'s "Ann"', "", "Bob"], ["a", "b", 2])
    assert question.read_context == 'T\nIt\'s "Ann"\n\nBob'
    assert "1 passages are blank" in caplog.text
    (first,) = questions(saved(form, rows, tmp_path), passages=1)
    assert (first.id, first.read_context) == (question.id, 'T\nIt\'s "Ann"')


def test_under_a_singular_name_only_a_list_of_passages_is_read_as_one():
    assert questions([{"question": "Who?", "context": '["Ann", "Bob"]'}])[0].passage_texts == ["Ann", "Bob"]
    for text in ('[{"name": "Ann"}]', '["Ann"] said so.', "[]"):
        (question,) = questions([{"question": "Who?", "context": text}])
        assert (question.context, question.passages) == (text, ())
    assert questions([{"question": "Who?", "context": {"title": ["T"], "text": ["Ann"]}}])[0].context == "T\nAnn"


@pytest.mark.parametrize(
    ("context", "options", "message"),
    [
        ([], {}, r"\[0\]: the list of passages is empty"),
        ("[]", {}, "list of passages is empty"),
        (["Ann", {"body": "Bob"}], {}, 'passage 1 has no "text" key, only body'),
        ([["Ann", 0.5]], {}, "passage 0 is itself a list"),
        ([{"text": ["Ann"]}], {}, "text of passage 0 is a list"),
        ("[{'text': 'a'} {'text': 'b'}]", {}, "Write it as a JSON list"),
        ('["Ann", "Bo', {}, "Write it as a JSON list"),
        (["Ann"], {"passages": 0}, "selects nothing"),
    ],
)
def test_passages_that_cannot_be_read_are_refused(context, options, message):
    with pytest.raises(InputError, match=message):
        questions([{"question": "Who?", "ctxs": context}], **options)


def test_a_count_with_no_list_is_named(caplog):
    assert not questions([{"question": "Who?", "ctxs": "Ann"}], passages=1)[0].passages
    assert "--passages has no effect" in caplog.text


def test_answer_in_context_takes_whole_tokens_of_one_passage():
    contexts = [["Annie", "the ANN, Lee"], ["Ann", "Lee"], [{"title": "Ann Lee", "text": "She."}]]
    rows = rows_with("context", *contexts, answer="Ann Lee")
    found = [api.score({"q0": "x"}, rows, passages=n).sets["data"].answer_in_context for n in (1, 2)]
    assert found == pytest.approx([100 / 3, 200 / 3])


@pytest.mark.parametrize("form", [*WRITERS, "pandas"])
def test_short_extra_cells_are_kept_as_the_same_text(form, tmp_path):
    day = "2024-05-01" if form == "jsonl" else datetime.date(2024, 5, 1)
    rows = rows_with("Area", " billing", None, hops=2, hard=True, day=day, notes="x" * 201)
    kept = {"hops": "2", "hard": "true", "day": "2024-05-01"}
    assert [q.extra for q in questions(saved(form, rows, tmp_path))] == [kept | {"Area": "billing"}, kept]


@pytest.mark.parametrize("form", WRITERS)
def test_a_short_cell_is_kept_among_long_ones(form, tmp_path):
    rows = rows_with("notes", "short", "long " * 2000)
    assert [q.extra for q in questions(saved(form, rows, tmp_path))] == [{"notes": "short"}, None]


def test_an_edited_extra_column_reaches_a_finished_run_with_no_new_answers(tmp_path):
    def reader(pairs):
        asked.extend(pairs)
        return ["Ann"] * len(pairs)

    asked = []
    for area in ("old", "new"):
        run = api.evaluate(reader, rows_with("area", area, answer="Ann"), version="1")
        assert run.records["extra"].to_pylist() == [{"area": area}]
    assert len(asked) == 1
    assert json.loads((run.path / "records.jsonl").read_text())["f1"] == 100
