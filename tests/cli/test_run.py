"""`qaeval run`: its results, its folder, the workspace, and what it refuses."""

import json
import resource
import shutil

import filelock
import pytest

import qaeval as api
from qaeval.api.evaluation import command_readers, run_readers
from qaeval.api.planning import RunOptions
from qaeval.engine import InputError, Reader
from qaeval.engine.data.question import Question
from qaeval.engine.runtime import shards
from qaeval.export import export_reader
from support import tiny
from support.data import mixed_questions, pairs, read_records, write_mrqa
from support.processes import start


@pytest.fixture
def data(tmp_path):
    return write_mrqa(tmp_path / "mine.jsonl", mixed_questions())


@pytest.fixture
def run(qaeval, reader, data, tmp_path):
    def call(*options, name="bert", code=0):
        return qaeval(
            "run", "--reader", reader(name).path, "--data", data, "--out", tmp_path / "run", *options, code=code
        )

    return call


@pytest.mark.parametrize("name", ["bert", "t5-gen"])
def test_the_run_folder_holds_what_the_reader_answered(run, qaeval, reader, data, tmp_path, name):
    results, out, questions = run("--json", name=name).json, tmp_path / "run", mixed_questions()
    assert results == json.loads((out / "results.json").read_text())
    expected = api.Reader.load(reader(name).path, precision="int16").answer_batch(pairs(questions))
    predictions = out / "predictions/Mine.json"
    assert json.loads(predictions.read_text()) == {q.id: a.text for q, a in zip(questions, expected, strict=True)}
    contexts = [json.loads(line) for line in (out / "contexts.jsonl").read_bytes().splitlines()]
    assert len(contexts) == len({question.context for question in questions})
    texts = {context["key"]: context["text"] for context in contexts}
    for record, question, answer in zip(read_records(out), questions, expected, strict=True):
        assert (record["id"], texts[record["context"]]) == (question.id, question.context)
        assert 0 < record["confidence"] == answer.confidence <= 1
    entry = results["sets"]["Mine"]
    assert (
        entry["f1"]
        == qaeval("score", "--data", data, "--predictions", predictions, "--json").json["sets"]["Mine"]["f1"]
    )
    assert (entry["questions"], entry["computed"], entry["reused"]) == (len(questions), len(questions), 0)
    assert entry["tokens_per_s"] * entry["seconds"] == pytest.approx(sum(answer.tokens for answer in expected))
    assert 0 < entry["latency_ms"]["p50"] <= entry["latency_ms"]["p95"] <= entry["latency_ms"]["p99"]
    assert (entry["windowed"], entry["truncated"]) == ((2, 0) if name == "bert" else (0, 0))
    assert (results["format"], results["backend"], results["device"], results["precision"]) == (
        1,
        "onnx",
        "cpu",
        "int16",
    )


@pytest.mark.parametrize("name", ["roberta", "bart-span", "t5-gen"])
def test_odd_questions_are_answered_and_counted(run, data, tmp_path, name):
    questions = [
        Question("blank", "Who?", " \n", ("x",)),
        Question("empty", "Who?", "", ("x",)),
        Question("long", "why " * 400, "Because.", ("x",)),
        Question("first", "Who?", "The cook did it.", ("cook",)),
        Question("repeat", " Who? ", "The cook did it.", ("cook",)),
        Question("no-gold", "", "Nobody asked."),
    ]
    write_mrqa(data, questions, "NewsQA")  # only an official set may have blanks
    entry = run("--json", "--length", 512, "--max-answer-tokens", 1, name=name).json["sets"]["NewsQA"]
    records = read_records(tmp_path / "run")
    assert [record["id"] for record in records] == [question.id for question in questions]
    assert [(r["prediction"], r["confidence"]) for r in records[:2]] == [("", 0), ("", 0)]
    assert records[3] | {"id": "repeat", "question": " Who? "} == records[4]
    assert records[5]["f1"] is None
    counts = {"scored": 5, "computed": 5, "reused": 1, "blank_contexts": 2, "questions_cut": 1, "hit_cap": 4}
    assert {key: entry[key] for key in counts} == counts


def test_a_length_past_the_limit_runs_at_the_limit_and_says_so(run):
    outcome = run("--length", 1024, "--json", name="roberta")
    assert (outcome.json["length"], outcome.json["effective_length"]) == (1024, 512)
    assert "at most 512" in outcome.err


def test_batch_size_one_times_each_question_with_all_its_windows(run):
    assert run("--batch-size", 1, "--json").json["sets"]["Mine"]["mean_batch_size"] == 1


def test_a_finished_job_gives_the_same_figures_and_computes_nothing(run):
    first, second = (run("--json", *more).json["sets"]["Mine"] for more in ([], ["--batch-size", 3]))
    assert second == first | {"computed": 0, "reused": 16, "stored": 16}
    assert "--fresh" in run().out
    assert run("--json", "--fresh").json["sets"]["Mine"]["seconds"] != first["seconds"]


@pytest.mark.parametrize("kept", [0, 7, 16])
def test_a_broken_run_resumes_at_any_batch_size_in_another_workspace(run, tmp_path, monkeypatch, kept):
    monkeypatch.setattr(shards, "SHARD_QUESTIONS", 5)
    run("--backend", "torch")
    out = tmp_path / "run"
    whole = read_records(out)
    lines = (out / "records.jsonl").read_bytes().splitlines(keepends=True)
    assert len(lines) == 16
    (out / "records.jsonl").write_bytes(b"".join(lines[:kept]) + b'{"set": "Mi')
    (out / "results.json").unlink()
    shutil.rmtree(tmp_path / "workspace")
    results = run("--backend", "torch", "--batch-size", 2, "--json").json
    entry = results["sets"]["Mine"]
    assert read_records(out) == whole
    assert (results["backend"], entry["reused"], entry["computed"]) == ("torch", kept, 16 - kept)
    assert (entry["questions_per_s"] is None) == (kept == 16)


def test_work_is_never_reused_for_other_weights_sets_settings_or_versions(run, data, tmp_path, monkeypatch):
    run()
    before = read_records(tmp_path / "run")
    assert "weights" in run(name="electra", code=2).err
    assert "settings" in run("--overlap", 64, code=2).err
    assert "backend" in run("--backend", "torch", code=2).err
    with monkeypatch.context() as patch:
        patch.setattr("qaeval.engine.answering.model.answer_versions", lambda runtime: {"tokenizers": "0"})
        assert "versions" in run(code=2).err
    write_mrqa(data, mixed_questions(), "Other")
    assert "sets" in run(code=2).err
    assert read_records(tmp_path / "run") == before


def test_fresh_removes_only_files_of_its_own(run, data, tmp_path):
    run()
    (tmp_path / "run/predictions/theirs.json").write_text("{}")
    write_mrqa(data, mixed_questions()[:2], "Other")
    run("--fresh")
    assert sorted(path.name for path in (tmp_path / "run/predictions").iterdir()) == ["Other.json", "theirs.json"]
    (tmp_path / "run/job.json").unlink()
    assert "not from a qaeval run" in run("--fresh", code=2).err


def test_a_second_process_on_one_folder_fails_at_once(run, tmp_path):
    (tmp_path / "run").mkdir()
    with filelock.FileLock(tmp_path / "run/.lock"):
        assert "Another process" in run(code=2).err


def test_run_takes_every_exported_reader_and_no_other(qaeval, checkpoint, data, tmp_path):
    qaeval("run", "--checkpoint", checkpoint("roberta"), "--data", data)
    assert "Exporting" not in qaeval("run", "--checkpoint", checkpoint("roberta"), "--data", data, "--limit", 1).err
    assert "holds no reader" in qaeval("run", "--data", data, code=2).err
    qaeval("export", "--checkpoint", checkpoint("bert"), "--reader", "mine")
    qaeval("export", "--checkpoint", checkpoint("t5-gen"))
    assert "mine" in qaeval("readers").out
    results = qaeval(
        "run", "--data", data, "--length", 300, "--length", "full", "--out", tmp_path / "all", "--json"
    ).json
    expected = [("mine", 300), ("mine", 512), ("t5-gen", 300), ("t5-gen", 8192)]
    assert [(entry["reader"], entry["effective_length"]) for entry in results] == expected
    assert sorted(path.name for path in (tmp_path / "all").iterdir()) == [
        "mine-300",
        "mine-full",
        "t5-gen-300",
        "t5-gen-full",
    ]


def test_a_changed_checkpoint_is_never_scored_through_its_old_export(qaeval, data, tmp_path, monkeypatch):
    monkeypatch.setenv("QAEVAL_DATA", str(data))
    weights = set()
    for seed in (1, 2):
        source = tiny.save(tiny.build("bert", seed), tmp_path / "changing")
        weights.add(qaeval("run", "--checkpoint", source, "--json").json["fingerprints"]["weights"])
    assert len(weights) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--data", "absent.jsonl"], "no such file"),
        (["--sets", "Mine,Yours"], "'Yours', which is not among"),
        (["--reader", "./absent"], "not a folder"),
        (["--reader", "bart_e_ext"], "qaeval export --reader bart_e_ext"),
        (["--checkpoint", "./absent"], "not a folder"),
        (["--length", "0"], "impossible"),
        (["--length", "long"], "not a length"),
        (["--length", "128"], "cannot overlap by 128"),
        (["--length", "140"], "Lower --overlap"),
        (["--overlap", "-1"], "skip text"),
        (["--limit", "1", "--sample", "1"], "exclude each other"),
        (["--sample", "0"], "selects nothing"),
        (["--batch-size", "0"], "holds no question"),
        (["--max-answer-tokens", "0"], "allows no answer"),
        (["--template", "{question}"], "once each"),
        (["--precision", "fp16"], "needs a GPU"),
    ],
)
def test_bad_input_is_refused_before_any_model_loads(run, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr("qaeval.engine.runtime.loading.Loader.backend", lambda *_: pytest.fail("a model was loaded"))
    outcome = run(*options, code=2)
    assert message in outcome.err
    assert not outcome.out
    assert not (tmp_path / "run").exists()


def test_a_broken_line_is_found_before_a_checkpoint_is_exported(qaeval, checkpoint, data, tmp_path):
    data.write_text(data.read_text() + "{broken\n")
    assert "line 18" in qaeval("run", "--checkpoint", checkpoint("bert"), "--data", data, code=2).err
    assert not (tmp_path / "workspace/exports").exists()


def test_a_run_needs_no_data_files_later(run, data, tmp_path):
    run()
    data.unlink()
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert [(r["question"], tuple(r["answers"])) for r in read_records(moved)] == [
        (q.text, q.answers) for q in mixed_questions()
    ]


def test_the_python_reader_refuses_what_is_not_text(reader):
    loaded = Reader.load(reader("bert").path)
    assert loaded.answer_batch([]) == []
    for pair in ["ab", ("Who?", None), ("Who?", "\ud83d")]:
        with pytest.raises(InputError, match="Item 1"):
            loaded.answer_batch([("Who?", "Me."), pair])
    with pytest.raises(InputError, match="at most 64"):
        Reader.load(reader("t5-gen").path, max_answer_tokens=65)


def test_a_reader_folder_that_is_replaced_under_a_run_is_noticed(checkpoint, data, tmp_path):
    folder = export_reader(checkpoint("bert"), tmp_path / "reader")
    runs = run_readers(
        command_readers([str(folder)], ()), RunOptions.for_each_length({"data": data, "length": [300, 512]})
    )
    next(runs)
    export_reader(checkpoint("electra"), folder)
    with pytest.raises(InputError, match="has changed"):
        next(runs)


@pytest.mark.parametrize("name", ["bart-span", "t5-gen"])
def test_a_sweep_answers_identical_inputs_once_and_gives_the_records_of_separate_runs(
    run, qaeval, reader, data, tmp_path, name
):
    lengths = "512", "200", "1024"
    swept = run(*(word for length in lengths for word in ("--length", length)), "--json", name=name).json
    computed = [results["sets"]["Mine"]["computed"] for results in swept]
    assert computed[0] == len(mixed_questions()) > computed[1] > computed[2] == 2
    for length in lengths[1:]:
        qaeval("run", "--reader", reader(name).path, "--data", data, "--length", length, "--out", tmp_path / length)
        together, alone = (
            {record["id"]: record for record in read_records(folder)}
            for folder in (tmp_path / "run" / f"{name}-{length}", tmp_path / length)
        )
        assert together == alone


def test_a_length_with_nothing_left_to_compute_has_the_speed_of_its_answers(run):
    first, second = (r["sets"]["Mine"] for r in run("--length", 512, "--length", "full", "--json").json)
    assert (second["computed"], second["questions_per_s"], second["latency_ms"]["p50"]) == (
        0,
        first["questions_per_s"],
        first["latency_ms"]["p50"],
    )
    assert (second["reused"], second["f1"], second["windowed"]) == (first["computed"], first["f1"], 2)


def test_a_sweep_does_not_reuse_an_answer_whose_question_is_cut_elsewhere(run, data, tmp_path):
    write_mrqa(data, [Question(str(n), "the " * n, "So it is.", ("x",)) for n in (20, 150, 250, 600)])
    run("--length", 300, "--length", 2000, "--length", 400, name="t5-gen")
    for length, cut in ((300, [20, 150, 150, 150]), (2000, [20, 150, 250, 600]), (400, [20, 150, 200, 200])):
        records = sorted(read_records(tmp_path / f"run/t5-gen-{length}"), key=lambda record: int(record["id"]))
        assert [record["tokens"] - records[0]["tokens"] + 20 for record in records] == cut


def test_more_sets_than_a_process_may_open_files(tmp_path):
    rows = [{"id": n, "subset": f"s{n}", "question": "Who?", "context": "Ann.", "answer": "Ann"} for n in range(300)]
    (tmp_path / "many.json").write_text(json.dumps(rows))
    (tmp_path / "p.json").write_text(json.dumps(dict.fromkeys(range(300), "Ann")))
    arguments = (
        "score",
        "--data",
        tmp_path / "many.json",
        "--predictions",
        tmp_path / "p.json",
        "--out",
        tmp_path / "run",
    )
    with start(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))) as process:
        assert process.communicate()[1] == ""
    assert len(list(tmp_path.glob("run/predictions/*"))) == 300
