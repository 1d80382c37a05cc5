"""`choose`, from readers and data to the choice and its report."""

import time
from pathlib import Path

import pytest

import qaeval
from qaeval.api.choosing import choose_among
from qaeval.engine.data.request import given_data
from qaeval.engine.runs import racing
from qaeval.engine.runtime.loading import Loader
from support.chat_server import ChatServer, questions
from support.data import read_records, write_rows

ROWS = [
    {"id": n, "question": f"What is {n}?", "context": f"Text {n // 4} has gold.", "answer": "gold"} for n in range(4000)
]


class Guesser:
    """Right on a share of the questions. Its mistakes do not depend on their order."""

    def __init__(self, name, percent, seconds=0.0):
        self.__name__, self.percent, self.seconds, self.asked = name, percent, seconds, []

    def __call__(self, batch):
        self.asked += batch
        time.sleep(self.seconds * len(batch))
        return ["gold" if int(question[8:-1]) * 37 % 100 < self.percent else "dross" for question, _ in batch]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_clear_field_needs_few_answers_and_shows_no_partial_score_as_a_full_one():
    field = [Guesser("weak", 30), Guesser("best", 90), Guesser("fair", 80)]
    choice = qaeval.choose(field, ROWS)
    counts = [len(reader.asked) for reader in field]
    assert (choice.best, choice.answered) == ("best", sum(counts))
    assert counts[0] == 64 < counts[1] == counts[2] < 800
    assert field[0].asked == field[1].asked[:64] and field[1].asked == field[2].asked
    assert [(run.sets["data"].questions, run.sets["data"].partial) for run in choice.runs] == [
        (n, True) for n in counts
    ]
    assert [int(r["id"]) for r in read_records(choice.runs[0].path)] == sorted(int(q[8:-1]) for q, _ in field[0].asked)
    page = Path("report.html").read_text()
    assert str(choice).startswith("Choose best.") and "<h1>Choose best." in page
    assert "weak dropped out after 64 of the 4,000 questions" in str(choice)
    assert "95% interval" not in str(choice)
    contrast = qaeval.compare(*choice.runs[:2]).sets["data"]
    assert (contrast.questions, contrast.correct.interval, contrast.correct.significant) == (64, None, None)
    assert qaeval.report("latest", "again.html").recommendation == choice.report.recommendation
    assert "95% interval" not in str(qaeval.report(choice.runs[1:], "other.html", metric="em"))


def test_the_order_of_the_file_changes_nothing():
    first, second = ([Guesser("a", 90), Guesser("b", 60)] for _ in range(2))
    qaeval.choose(first, ROWS), qaeval.choose(second, ROWS[::-1])
    assert first[1].asked == second[1].asked


def test_of_two_equals_the_faster_is_chosen_and_a_small_set_is_answered_whole():
    choice = qaeval.choose([Guesser("slow", 80, 1e-3), Guesser("fast", 79)], ROWS[:300])
    assert (choice.best, choice.answered, choice.runs[1].sets["data"].partial) == ("fast", 600, False)
    assert choice.report.recommendation[0] == "Choose fast."
    assert qaeval.choose([Guesser("slow", 80, 1e-3), Guesser("fast", 79)], ROWS[:300], margin=0.5).best == "slow"


def test_it_resumes_adds_a_reader_and_finishes_from_the_store(tmp_path):
    field, options = [Guesser("a", 90), Guesser("b", 70)], {"version": "1", "out": tmp_path / "out"}

    def failing(batch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qaeval.choose([*field, failing], ROWS, **options)
    assert qaeval.choose(field, ROWS, **options).best == "a"
    field.append(Guesser("c", 85))
    assert qaeval.choose(field, ROWS, **options).best == "a"
    assert len(field[0].asked) < 2000
    whole = qaeval.choose(field, ROWS, all=True, **options)
    assert [(len(reader.asked), len(set(reader.asked))) for reader in field] == [(4000, 4000)] * 3
    assert ([run.correct for run in whole.runs], whole.answered) == ([90, 70, 85], 12000)
    assert sorted(path.name for path in (tmp_path / "out").iterdir() if path.name != "failing") == [
        "a",
        "b",
        "c",
        "report.html",
    ]
    assert qaeval.compare(*whole.runs[:2]).sets["data"].correct.significant


def test_a_stopped_run_passes_no_gate_and_is_not_scored_as_a_whole_one():
    stopped = qaeval.choose([Guesser("a", 90), Guesser("b", 30)], ROWS[:600]).runs[0]
    whole = qaeval.evaluate(Guesser("a", 90), ROWS[:600])
    for refused in (
        lambda: qaeval.check(stopped, min_correct=50),
        lambda: qaeval.check(stopped, save_baseline="baseline.json"),
        lambda: qaeval.check(stopped, whole),
        lambda: qaeval.check(whole, stopped, common_questions=True),
        lambda: qaeval.threshold(stopped),
        lambda: qaeval.score(stopped, ROWS[:600]),
    ):
        with pytest.raises(qaeval.InputError, match="after 64 of its 600 questions"):
            refused()
    finished = qaeval.choose([Guesser("a", 90), Guesser("b", 30)], ROWS[:600], all=True).runs[0]
    assert qaeval.check(finished, whole) and qaeval.score(finished, ROWS[:600]).correct == 90


def test_two_functions_of_one_name_never_share_their_stored_answers():
    for command in (qaeval.choose, qaeval.evaluate):
        with pytest.raises(qaeval.InputError, match="two are named answer"):
            command([Guesser("answer", 30), Guesser("answer", 90)], ROWS[:100], version="1")
    assert [run.correct for run in qaeval.choose([Guesser("f", 30), Guesser("f", 90)], ROWS[:100]).runs] == [30, 90]


def test_an_endpoint_resumes_beside_a_function_with_no_version():
    replies = iter([None, ["no"] * 12])

    def flaky(batch):
        return next(replies)

    with ChatServer() as server:
        with pytest.raises(qaeval.RunError, match="flaky returned None"):
            qaeval.choose([server.reader, flaky], questions(12))
        assert len(server.requests) == 12
        assert qaeval.choose([server.reader, flaky], questions(12)).best == "tiny:1b"
        assert len(server.requests) == 12


@pytest.mark.parametrize(("count", "state"), [(100, "finished"), (600, "out")])
def test_only_a_reader_that_was_stopped_is_shown_as_out(count, state):
    tables = []
    choose_among([Guesser("a", 90), Guesser("b", 30)], {"data": given_data(ROWS[:count])}, tables.append)
    assert [(row.label, row.state) for row in tables[-1]] == [("a", "chosen"), ("b", state)]


def test_a_judge_and_labels_decide_a_race():
    def judge(cases):
        return [True] * len(cases)

    field = [Guesser("exact", 100, 1e-3), Guesser("loose", 10)]
    assert qaeval.choose(field, ROWS[:100], judge=judge).best == "loose"
    assert qaeval.choose(field, ROWS[:100], judge=judge, metric="f1").best == "exact"
    labels = [{"id": n, "prediction": "dross", "correct": False} for n in range(10)]
    assert qaeval.choose(field, ROWS[:100], judge=judge, labels=labels).best == "exact"


@pytest.mark.parametrize(("free", "stays"), [(10**12, True), (0, False)])
def test_models_stay_loaded_where_they_fit_and_else_take_turns(
    reader, qaeval_command, monkeypatch, tmp_path, free, stays
):
    loads, pipeline = [], Loader.pipeline
    monkeypatch.setattr(Loader, "pipeline", lambda *arguments: loads.append(1) or pipeline(*arguments))
    monkeypatch.setattr(racing, "free_memory", lambda: free)
    data = write_rows(tmp_path / "d.jsonl", [row | {"answer": "none of it"} for row in ROWS[:520]])
    done = qaeval_command("choose", reader("bert").path, reader("roberta").path, "--data", data, "--precision", "fp32")
    assert (len(loads) == 2) == stays
    assert done.out.startswith("Choose ") and done.err.count("Score on those") > 2
    assert "-512 " not in done.err
    assert qaeval.load_run("latest").results["peak_memory_mb"] is None


def test_what_cannot_be_raced_is_refused_before_any_answer(reader, tmp_path, monkeypatch):
    first = Guesser("first", 50)
    monkeypatch.setattr(Loader, "pipeline", lambda *_: (_ for _ in ()).throw(qaeval.RunError("It does not load.")))
    Path("report.html").write_text("<p>Mine</p>")
    with pytest.raises(qaeval.InputError, match=r"report\.html"):
        qaeval.choose([first], ROWS)
    Path("report.html").unlink()
    for readers, data, options, message in (
        ([first, reader("bert").path], ROWS, {}, "does not load"),
        ([first, tmp_path / "absent"], ROWS, {}, "not a folder"),
        ([first, Guesser("b", 1)], [{"question": "?", "context": "x"}], {}, "no gold answers"),
        ([first], ROWS, {"margin": -1}, "margin=-1"),
        ([first], ROWS, {"slice": "area"}, "not an extra column"),
        (first, ROWS, {}, "a list of readers"),
    ):
        with pytest.raises(qaeval.QaevalError, match=message):
            qaeval.choose(readers, data, **options)
    assert not first.asked
