"""`qaeval.evaluate` and `qaeval.score`: the readers and data that they take, and the runs that they give."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import datasets
import numpy as np
import pandas
import polars
import pyarrow
import pytest

import qaeval
from qaeval import InputError, RunError
from support import tiny
from support.data import mixed_questions, pairs, read_records, write_mrqa
from support.forms import QUESTIONS, flat, hub

ROWS = flat(mixed_questions())
GOLD = {q.text: q.answers[0] for q in mixed_questions() + QUESTIONS}


def oracle(batch):
    return [GOLD[question] for question, _ in batch]


def column(run, name):
    return run.records[name].to_pylist()


def test_the_designs_example(checkpoint, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame, source = pandas.DataFrame(ROWS), str(checkpoint("roberta"))
    capfd.readouterr()
    run = qaeval.evaluate(source, frame, sample=10)
    assert (run.f1, run.em) == (run.sets["data"].f1, run.sets["data"].em)
    assert run.results == json.loads((run.path / "results.json").read_text())
    assert run.records.drop("cause").to_pylist() == [record | {"extra": None} for record in read_records(run.path)]
    assert run.to_pandas()["f1"].mean() == pytest.approx(run.f1)

    other = qaeval.evaluate(oracle, frame, sample=10)
    comparison = qaeval.compare(run, other)
    assert comparison.sets["data"].f1.difference == pytest.approx(100 - run.f1)
    assert comparison.sets["data"].speed_ratio > 0
    qaeval.check(other, save_baseline="baseline.json")
    assert qaeval.check(other, "baseline.json", max_f1_drop=0.5).passed
    failed = qaeval.check(run, "baseline.json", max_f1_drop=0.5)
    assert (failed.passed, bool(failed), len(failed.failures)) == (False, False, 1)
    assert "oracle" in qaeval.report([run, other], "report.html").path.read_text()

    predictions = dict(zip(column(run, "id"), column(run, "prediction"), strict=True))
    scored = qaeval.score(predictions, frame, sample=10)
    assert scored.f1 == run.f1 == qaeval.load_run(run.path).f1
    assert qaeval.load_run("latest").path.samefile(scored.path)
    assert capfd.readouterr() == ("", "")


def shuffled_dataset():
    return datasets.Dataset.from_list([*flat(answers=hub)[::-1], flat(answers=hub)[0] | {"id": "x"}]).select([2, 1, 0])


TABLES = {
    "dicts": flat,
    "generator": lambda: iter(flat(answers=tuple)),
    "columns": lambda: pandas.DataFrame(flat()).to_dict("list"),
    "pandas": lambda: pandas.DataFrame(flat(answers=np.array)).assign(other=[object(), 1, "a"]),
    "pandas, indexed by id": lambda: pandas.DataFrame(flat(answers=hub)).set_index("id"),
    "pandas, mixed": lambda: pandas.DataFrame(flat(answers=lambda a: a[0] if len(a) == 1 else list(a))),
    "pandas on Arrow": lambda: pyarrow.Table.from_pylist(flat()).to_pandas(types_mapper=pandas.ArrowDtype),
    "polars": lambda: polars.DataFrame(flat()),
    "pyarrow": lambda: pyarrow.Table.from_pylist(flat(answers=hub)),
    "datasets": shuffled_dataset,
}


@pytest.mark.parametrize("name", TABLES)
def test_every_table_gives_the_questions_of_a_file(name, tmp_path):
    run, from_file = (
        qaeval.evaluate(oracle, d) for d in (TABLES[name](), write_mrqa(tmp_path / "f", QUESTIONS, "data"))
    )
    assert run.records.drop_columns("extra") == from_file.records.drop_columns("extra")
    assert run.results["fingerprints"]["data"] == from_file.results["fingerprints"]["data"]


def test_a_subset_column_makes_sets_and_the_run_averages_them():
    frame = pandas.DataFrame(flat()).rename(columns={"question": "Frage, lang"}).assign(subset=["A", "B", "B"])
    frame["answers"] = pandas.array(["007", "wrong", None], "string")
    run = qaeval.evaluate(oracle, frame, columns={"question": "Frage, lang"})
    assert {name: (entry.questions, entry.f1) for name, entry in run.sets.items()} == {"A": (1, 100), "B": (2, 0)}
    assert (run.f1, run.em) == (50, 50)
    assert qaeval.evaluate(oracle, frame.drop(columns="answers"), columns={"question": "Frage, lang"}).f1 is None


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "empty list"),
        (pandas.DataFrame(flat()).iloc[:0], "The DataFrame holds no questions"),
        (pandas.DataFrame(flat()).drop(columns="context"), "found no context among 'id'.*columns=.context=NAME"),
        (pandas.DataFrame(flat()).assign(context=["a", None, "b"]), "row 1: the context is empty"),
        ([flat()[0], ("Who?", "Me.")], r"The list, \[1\]\[0\]: this is no question"),
        ([flat()[0] | {"context": "\ud83d"}], "half a surrogate pair"),
        (datasets.DatasetDict(test=datasets.Dataset.from_list(flat())), "holds the splits test"),
        (7, "The int is not data"),
    ],
)
def test_data_that_cannot_be_read_is_named(data, message):
    with pytest.raises(InputError, match=message):
        qaeval.evaluate(oracle, data)


def test_every_way_to_name_a_reader_gives_the_same_answers(checkpoint, reader, qaeval_command):
    qaeval_command("export", "--checkpoint", checkpoint("bert"), "--reader", "mine")
    ways = checkpoint("bert"), reader("bert").path, str(reader("bert").path), "mine"
    expected = [
        answer.text for answer in qaeval.Reader.load(reader("bert").path).answer_batch(pairs(mixed_questions()))
    ]
    for way in ways:
        assert column(qaeval.evaluate(way, ROWS, fresh=True), "prediction") == expected
        assert column(qaeval.evaluate(qaeval.Reader.load(way), ROWS, fresh=True), "prediction") == expected


def test_a_workspace_name_wins_over_a_folder(checkpoint, qaeval_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    qaeval_command("export", "--checkpoint", checkpoint("bert"), "--reader", "mine")
    tiny.save(tiny.build("roberta"), tmp_path / "mine")
    runs = [qaeval.evaluate(way, ROWS, limit=1) for way in ("mine", "./mine", Path("mine"))]
    assert [run.results["family"] for run in runs] == ["bert", "roberta", "roberta"]


def test_lists_of_readers_and_lengths_give_a_list_of_runs(reader, tmp_path):
    runs = qaeval.evaluate([reader("bert").path, reader("t5-gen").path], ROWS, length=[300, "full"], out=tmp_path)
    assert [run.path.name for run in runs] == ["bert-300", "bert-full", "t5-gen-300", "t5-gen-full"]
    assert qaeval.evaluate(reader("bert").path, ROWS, name="other").results["reader"] == "other"


def failing_at(call, fault):
    calls = []

    def function(batch):
        calls.append(len(batch))
        return fault(batch) if len(calls) == call else oracle(batch)

    return function, calls


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda batch: 1 / 0, "raised ZeroDivisionError on the batch of 5"),
        (lambda batch: oracle(batch)[1:], "returned 4 answers for the batch of 5"),
        (lambda batch: "Paris", "returned 'Paris' for the batch"),
        (lambda batch: None, "returned None for the batch"),
        (lambda batch: [{"answer": "x"}] * 5, "which is not text"),
    ],
)
def test_a_failing_function_is_named_and_its_finished_batches_are_kept(fault, message, tmp_path):
    function, calls = failing_at(3, fault)
    with pytest.raises(RunError, match=f"mine .*{message}.*kept in") as raised:
        qaeval.evaluate(function, ROWS, name="mine", version="1", batch_size=5, out=tmp_path / "run")
    assert isinstance(raised.value.__cause__, ZeroDivisionError) == ("raised" in message)
    assert len(read_records(tmp_path / "run")) == 10
    run = qaeval.evaluate(function, ROWS, name="mine", version="1", batch_size=5, out=tmp_path / "run")
    assert (calls, run.f1, run.sets["data"].reused) == ([5, 5, 5, 5, 1], 100, 10)


def test_a_function_with_no_name_is_never_taken_for_another():
    right, wrong = qaeval.evaluate(lambda b: oracle(b), ROWS), qaeval.evaluate(lambda b: (" " for _ in b), ROWS)
    assert (right.f1, wrong.f1, set(column(right, "f1"))) == (100, 0, {100})
    assert right.sets["data"].latency_ms.p50 > 0
    assert qaeval.compare(right, wrong).second == "lambda (2)"


def test_a_run_whose_folder_was_replaced_does_not_pass_for_the_new_one(tmp_path):
    first = qaeval.evaluate(oracle, ROWS, out=tmp_path / "run")
    second = qaeval.evaluate(lambda batch: [""] * len(batch), ROWS, out=tmp_path / "run", fresh=True)
    assert qaeval.compare(first, second).sets["data"].f1.difference == -100
    shutil.copytree(qaeval.evaluate(oracle, ROWS).path, tmp_path / "run", dirs_exist_ok=True)
    with pytest.raises(InputError, match="Another process has replaced this run"):
        qaeval.compare(first, second)


def test_results_show_as_text_and_in_a_notebook_with_users_text_as_text(tmp_path):
    rows = [row | {"question": "<b>$x$</b>\x1b", "id": "<i>"} for row in flat()[:1]]
    good, bad = (qaeval.score({"<i>": text}, rows, name=name) for name, text in (("good", "007"), ("bad", "<u>")))
    for result in (good, qaeval.compare(good, bad), qaeval.check(bad, good), qaeval.report(good, tmp_path / "r.html")):
        assert "100.00" in repr(result) == str(result)
        page = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
        cells = "".join(text for table in page.findall("table") for text in table.itertext())
        assert "100.00" in cells or isinstance(result, qaeval.CheckResult)
        assert not {"b", "i", "u"} & {element.tag for element in page.iter()}
        assert "\x1b" not in repr(result)
