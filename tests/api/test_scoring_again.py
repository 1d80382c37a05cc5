"""Answers that are already there, against new gold."""

import shutil

import pytest

import qaeval
from support.data import read_records, write_rows
from support.forms import flat
from support.processes import many_questions

ROWS = flat(list(many_questions(20)))


def fixed_by(run):
    said = {record["id"]: record["prediction"] for record in read_records(run.path)}
    return [row | {"answers": [said[row["id"]]]} for row in ROWS]


def test_edited_data_updates_the_run_and_the_earlier_one_stays_readable(reader, tmp_path):
    folder, out = reader("bert").path, tmp_path / "out"
    first = qaeval.evaluate(folder, ROWS, out=out)
    before = read_records(out)
    second = qaeval.evaluate(folder, fixed_by(first)[:15], out=out)
    assert (second.em, second.sets["data"].computed, len(read_records(out))) == (100, 0, 15)
    assert first.records["f1"].to_pylist() == [record["f1"] for record in before]
    assert qaeval.report(first, tmp_path / "report.html").recommendation
    for other, data, differs in (
        (reader("roberta").path, ROWS, "weights"),
        (folder, write_rows(tmp_path / "other.jsonl", ROWS), "sets"),
    ):
        with pytest.raises(qaeval.InputError, match=f"differs in {differs}"):
            qaeval.evaluate(other, data, out=out)


def test_a_run_is_scored_again_with_no_reader(reader, qaeval_command, tmp_path):
    folder = shutil.copytree(reader("bert").path, tmp_path / "reader")
    run = qaeval.evaluate(folder, ROWS, name="mine", out=tmp_path / "run")
    shutil.rmtree(folder)
    shutil.rmtree(tmp_path / "workspace")
    rows = [{key: row[key] for key in ("question", "context", "answers")} for row in reversed(fixed_by(run))]
    data = write_rows(tmp_path / "fixed.jsonl", [*rows, rows[0] | {"question": "Is this new?"}])
    results = qaeval_command("score", "--predictions", run.path, "--data", data, "--json").json
    again, old = qaeval.load_run("latest"), run.sets["data"]
    new = again.sets["fixed"]
    assert (results["reader"], new.missing, new.em, new.computed) == ("mine", 1, pytest.approx(2000 / 21), 0)
    assert (new.questions_per_s, new.latency_ms) == (old.questions_per_s, old.latency_ms)
    scores = run.records["no_answer_score"].to_pylist()
    assert again.records["no_answer_score"].to_pylist() == [*reversed(scores), None]
    strict = qaeval.score(run, ROWS, no_answer_threshold=sorted(scores)[4])
    assert strict.records["prediction"].to_pylist().count("") == 15
    lenient = qaeval.score(strict, ROWS, no_answer_threshold=1000)
    assert lenient.records["prediction"] == run.records["prediction"]
    with pytest.raises(qaeval.InputError, match="it would replace"):
        qaeval.score(run, ROWS, out=run.path)
    with pytest.raises(qaeval.InputError, match="answered no question"):
        qaeval.score(run, "sample")


def test_a_log_holds_its_own_predictions(qaeval_command, tmp_path):
    row = {"question": "Who?", "context": "Ann did.", "answer": "Ann"}
    rows = [row | {"prediction": "Ann"}, row | {"prediction": "Bob"}, row | {"question": "Why?", "prediction": None}]
    log = write_rows(tmp_path / "log.jsonl", rows)
    entry = qaeval_command("score", "--data", log, "--out", tmp_path / "out", "--json").json["sets"]["log"]
    assert (entry["questions"], entry["missing"], entry["em"]) == (3, 1, pytest.approx(100 / 3))
    write_rows(log, rows[:2])
    assert qaeval.score(data=log, out=tmp_path / "out").em == 50
    assert qaeval.score(data=[{"question": "Who?", "answer": "Bob", "ground_truth": "Ann"}]).f1 == 0
    assert qaeval.score(data=[row | {"said": "Ann"}], columns={"prediction": "said"}).f1 == 100
    with pytest.raises(qaeval.InputError, match="found no prediction"):
        qaeval.score(data=[row])
    with pytest.raises(qaeval.InputError, match="two different predictions"):
        qaeval.score(data=[each | {"id": "1"} for each in rows[:2]])


@pytest.mark.parametrize(("kept", "passed"), [(slice(0, 18), True), (slice(0, 17), False), (slice(18, 20), False)])
def test_the_gate_follows_a_set_that_grows_and_not_one_that_shrinks(kept, passed):
    def run(rows):
        return qaeval.score({row["id"]: row["answers"][0] for row in rows}, rows)

    new = [*ROWS[kept], ROWS[0] | {"id": "new"}]
    result = qaeval.check(run(new), run(ROWS), common_questions=True)
    assert result.passed == passed
    assert f"1 questions were added, and {21 - len(new)} of the baseline's 20 were removed" in str(result)
    relabelled = [ROWS[0] | {"answers": ["other"]}, *ROWS[1:]]
    assert not qaeval.check(run(relabelled), run(ROWS), common_questions=True).passed
