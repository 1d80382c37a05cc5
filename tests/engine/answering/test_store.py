"""What a run computes, and what it looks up."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import openpyxl
import pytest

import qaeval
from qaeval.engine.utils.workspace import Workspace
from support.data import mixed_questions, read_records, write_mrqa, write_rows
from support.forms import flat
from support.processes import many_questions, start

ROWS = flat(list(many_questions(60)))


def computed(run):
    return sum(entry.computed for entry in run.sets.values())


def answers(run):
    return {record["id"]: record["prediction"] for record in read_records(run.path)}


def store_file():
    return Workspace().answers / "answers.sqlite"


def reach():
    (described,) = Workspace().cache.glob("graphs/*kernel-int16*/graphs.json")
    return json.loads(described.read_text())["calibration"]["reach"]


@pytest.fixture
def bert(reader):
    return reader("bert").path


def test_only_new_queries_are_computed(bert, tmp_path):
    first = qaeval.evaluate(bert, write_rows(tmp_path / "a.jsonl", ROWS[:40]))
    fixed = [row | {"answers": [answers(first)[row["id"]]]} for row in reversed(ROWS[:40])]
    book = openpyxl.Workbook()
    for row in [("question", "context", "answer"), *((r["question"], r["context"], r["answers"][0]) for r in fixed)]:
        book.active.append(row)
    book.save(tmp_path / "b.xlsx")
    for data, options in ((fixed, {}), (tmp_path / "b.xlsx", {}), (fixed, {"language": "de", "name": "other"})):
        run = qaeval.evaluate(bert, data, **options)
        assert (computed(first), computed(run), run.em) == (40, 0, 100)
        assert run.results["questions_per_s"] == pytest.approx(first.results["questions_per_s"])
        assert "40 answers were reused" in str(run)
    assert first.sets["a"].latency_ms == run.sets["data"].latency_ms
    grown = qaeval.evaluate(bert, ROWS)
    assert (computed(grown), grown.sets["data"].reused, grown.sets["data"].timed) == (20, 40, 60)
    anew = qaeval.evaluate(bert, ROWS, fresh=True, out=tmp_path / "anew")
    assert (computed(anew), read_records(anew.path)) == (60, read_records(grown.path))


def test_a_larger_sample_computes_only_its_new_questions(bert):
    assert [computed(qaeval.evaluate(bert, ROWS, sample=count)) for count in (20, 40, 10)] == [20, 20, 0]


def test_whatever_can_change_an_answer_is_computed_again(bert, reader):
    qaeval.evaluate(bert, ROWS[:5], precision="fp32")
    for options in (
        {"template": "q {question} [SEP] {context}"},
        {"precision": "int8"},
        {"max_answer_tokens": 2},
        {"top_k": 2},
        {"backend": "torch"},
    ):
        assert computed(qaeval.evaluate(bert, ROWS[:5], **{"precision": "fp32"} | options)) == 5, options
    assert computed(qaeval.evaluate(reader("roberta").path, ROWS[:5], precision="fp32")) == 5


@pytest.mark.parametrize("name", ["bert", "t5-gen", "llama"])
def test_another_length_computes_what_it_could_change_and_no_more(reader, name, tmp_path):
    rows = flat(mixed_questions())
    rows[0] |= {"question": "the " * 140}
    evaluate = lambda **options: qaeval.evaluate(reader(name).path, rows, precision="fp32", **options)  # noqa: E731
    inputs = {}
    for length in (512, 300, 400):
        run = evaluate(length=length)
        records = read_records(run.path)
        held = {(r["id"], r["tokens"], r["windows"], r["truncated"] and length) for r in records}
        held = {entry + (length,) * (entry[2] > 1) for entry in held}
        assert computed(run) == len(held - inputs.keys())
        inputs |= dict.fromkeys(held)
        assert answers(run) == answers(evaluate(length=length, fresh=True, out=tmp_path / str(length)))


def test_passages_are_part_of_the_query_as_far_as_they_are_read(bert):
    rows = [{"question": "Who?", "contexts": ["It was the cook.", last], "answer": "cook"} for last in ("No.", "Yes.")]
    assert [computed(qaeval.evaluate(bert, rows, passages=count)) for count in (1, 2, None)] == [1, 2, 0]


def test_a_new_threshold_asks_again_only_for_its_close_calls(bert, tmp_path):
    scores = sorted(record["no_answer_score"] for record in read_records(qaeval.evaluate(bert, ROWS).path))
    assert computed(qaeval.evaluate(bert, ROWS, no_answer_threshold=1000)) == 0
    run = qaeval.evaluate(bert, ROWS, no_answer_threshold=scores[30])
    assert computed(run) == sum(abs(score - scores[30]) < 2 * reach() for score in scores) < 30
    exact = qaeval.evaluate(bert, ROWS, no_answer_threshold=scores[30], precision="fp32")
    assert answers(run) == answers(exact)
    assert list(answers(run).values()).count("") in (29, 30)
    assert computed(qaeval.evaluate(bert, ROWS, no_answer_threshold=scores[30])) == 0
    assert computed(qaeval.evaluate(bert, ROWS, no_answer_threshold=scores[10], precision="fp32")) == 0


def test_a_function_is_reused_only_under_its_version():
    def saying(text):
        return lambda batch: [text] * len(batch)

    def run(text, **options):
        made = qaeval.evaluate(saying(text), ROWS, name="mine", **options)
        return computed(made), set(answers(made).values())

    assert [run("a"), run("b")] == [(60, {"a"}), (60, {"b"})]
    assert [run("c", version="1"), run("d", version="1"), run("e", version=2)] == [(60, {"c"}), (0, {"c"}), (60, {"e"})]
    with pytest.raises(qaeval.InputError, match=r"has none\. Give `name`"):
        qaeval.evaluate(saying("a"), ROWS, version="1")


def test_no_speed_passes_the_gate_on_reused_answers(bert, tmp_path):
    first, reused = (qaeval.evaluate(bert, ROWS, out=tmp_path / name) for name in ("first", "reused"))
    for pair in ((reused, first), (first, reused)):
        with pytest.raises(qaeval.InputError, match="--fresh"):
            qaeval.check(*pair, max_slowdown=1000)
    assert qaeval.check(qaeval.evaluate(bert, ROWS, fresh=True), first, max_slowdown=1000).passed


def test_speeds_of_other_batch_sizes_are_not_mixed(bert):
    qaeval.evaluate(bert, ROWS[:40], batch_size=8)
    assert qaeval.evaluate(bert, ROWS[:40], batch_size=2).results["batch_size"] == 8
    run = qaeval.evaluate(bert, ROWS, batch_size=2)
    assert (run.results["batch_size"], run.sets["data"].timed, run.sets["data"].mean_batch_size) == (2, 20, 2)


def test_a_run_folder_stands_alone(bert, qaeval_command, tmp_path):
    first = qaeval.evaluate(bert, ROWS[:40], out=tmp_path / "out")
    assert "stored answers" in qaeval_command("clean", "--yes").out
    assert not store_file().exists()
    again = qaeval.evaluate(bert, ROWS[:40], out=tmp_path / "out")
    assert (computed(again), again.sets["data"].latency_ms) == (0, first.sets["data"].latency_ms)
    shutil.rmtree(Workspace().answers)
    assert computed(qaeval.evaluate(bert, ROWS, out=tmp_path / "out")) == 20
    qaeval_command("clean", "--yes")
    assert computed(qaeval.evaluate(bert, ROWS)) == 60


def test_a_changed_row_is_never_trusted(bert, caplog):
    expected = answers(qaeval.evaluate(bert, ROWS, out=Workspace().home / "first"))
    with closing(sqlite3.connect(store_file())) as store, store:
        keys = [key for (key,) in store.execute("SELECT query FROM answers WHERE identity != 0")]
        store.execute("UPDATE answers SET body = (SELECT body FROM answers WHERE query = ?) WHERE query = ?", keys[:2])
    run = qaeval.evaluate(bert, ROWS)
    assert (computed(run), answers(run)) == (60, expected)
    assert "is damaged" in caplog.text
    assert len(list(Workspace().home.glob("answers-damaged-*/answers.sqlite"))) == 1


def test_damage_anywhere_in_the_store_changes_no_answer(tmp_path):
    def first_word(batch):
        return [question.split()[-1] for question, _ in batch]

    expected, chance = answers(qaeval.evaluate(first_word, ROWS, version="1")), random.Random(0)
    whole, counts = store_file().read_bytes(), set()
    for number in range(60):
        at = chance.randrange(len(whole)) if number % 3 else chance.choice([number, 4096 - 3 * number, 4096 + number])
        shutil.rmtree(Workspace().answers)
        store_file().parent.mkdir()
        store_file().write_bytes(whole[:at] + (chance.randbytes(4) + whole[at + 4 :]) * bool(number % 10))
        run = qaeval.evaluate(first_word, ROWS, version="1", out=tmp_path / str(number))
        assert answers(run) == expected
        counts.add(computed(run))
    assert {0, 60} <= counts


def test_runs_side_by_side_end_with_the_answers_of_one_alone(bert, tmp_path, monkeypatch):
    command = (
        "run",
        "--reader",
        bert,
        "--precision",
        "fp32",
        "--data",
        write_mrqa(tmp_path / "d.jsonl", many_questions(1500)),
    )
    processes = [start(*command, *more) for more in ([], [], ["--out", tmp_path / "beside"])]
    assert [process.communicate()[1] for process in processes if process.wait()] == []
    (shared,) = Workspace().runs.glob("bert-*")
    monkeypatch.setenv("QAEVAL_HOME", str(tmp_path / "elsewhere"))
    alone = qaeval.evaluate(bert, tmp_path / "d.jsonl", precision="fp32")
    assert read_records(shared) == read_records(tmp_path / "beside") == read_records(alone.path)
    assert json.loads((shared / "predictions/Mine.json").read_text()) == answers(alone)
