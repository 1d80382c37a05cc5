"""The gate never passes on the wrong run, and no command loses a file of the user's."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import qaeval as library
from qaeval.engine.artifacts.seen import Seen
from qaeval.engine.data.question import Digester
from qaeval.engine.utils.workspace import Workspace
from support.data import write_mrqa
from support.forms import flat
from support.processes import many_questions

QUESTIONS = list(many_questions(80))
GOLD = {(question.text, question.context): question.answers[0] for question in QUESTIONS}


def good(batch):
    return [GOLD[pair] for pair in batch]


def bad(batch):
    return ["zzz"] * len(batch)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_mrqa(tmp_path / "mine.jsonl", QUESTIONS)


def test_of_several_latest_runs_the_gate_takes_that_of_its_baseline(qaeval):
    library.check(library.evaluate(good, "mine.jsonl", name="bad"), save_baseline="bad.json")
    library.check(library.evaluate(good, "mine.jsonl", name="third"), save_baseline="third.json")
    runs = library.evaluate([bad, good], "mine.jsonl")
    assert runs[0].path.name in qaeval("check", "latest", "--baseline", "bad.json", code=1).out
    for words in ("--baseline third.json", "--min-f1 50", "--save-baseline new.json"):
        said = qaeval("check", "latest", *words.split(), code=2).err
        assert all(run.path.name in said for run in runs)
    assert "Choose good" in qaeval("report", "latest").out


def test_scoring_sets_latest_also_when_it_fails(qaeval):
    library.check(library.evaluate(good, "mine.jsonl"), save_baseline="b.json")
    library.score({question.id: "zzz" for question in QUESTIONS}, "mine.jsonl")
    qaeval("check", "latest", "--baseline", "b.json", code=1)
    library.evaluate(good, "mine.jsonl")
    with pytest.raises(library.InputError):
        library.score({"other": "x"}, "mine.jsonl")
    assert "last score failed" in qaeval("check", "latest", "--baseline", "b.json", code=2).err


def test_a_run_is_not_its_own_baseline_and_a_failed_rerun_does_not_pass(qaeval):
    library.evaluate(good, "mine.jsonl", name="mine", out="run")
    Path("link").symlink_to("run")
    for baseline in ("run", "latest", "link"):
        assert "could not fail" in qaeval("check", "run", "--baseline", baseline, code=2).err
    qaeval("check", "run", "--save-baseline", "b.json")
    qaeval("check", "run", "--baseline", "b.json")
    with pytest.raises(library.RunError):
        library.evaluate(str, "mine.jsonl", name="mine", out="run")
    assert "has not finished" in qaeval("check", "run", "--baseline", "b.json", code=2).err
    assert library.load_run("run").f1 == 100


@pytest.fixture
def memorised(checkpoint, tmp_path):
    """Gives a run that is right on just the questions which its reader was trained on."""

    def run(count):
        folder = shutil.copytree(checkpoint("bert"), tmp_path / f"knows-{count}")
        Seen(
            np.unique(np.array([Digester().input(q) for q in QUESTIONS[:count]], np.uint64)), np.empty(0, np.uint64)
        ).save(folder)
        said = library.evaluate(folder, "mine.jsonl", precision="fp32").records["prediction"].to_pylist()
        rows = [row | {"answers": [said[n] if n < count else "zzz"]} for n, row in enumerate(flat(QUESTIONS))]
        rival = library.score({row["id"]: "zzz" if n % 2 else "yyy" for n, row in enumerate(rows)}, rows, name="rival")
        return library.evaluate(folder, rows, precision="fp32"), rival

    return run


def test_training_questions_decide_nothing(memorised):
    run, rival = memorised(48)
    assert run.f1 == 60 > rival.f1 == 20
    contrast = library.compare(run, rival).sets["data"]
    assert (contrast.questions, contrast.f1.first, contrast.f1.second) == (32, 0, 50)
    assert "Choose rival" in library.report([run, rival]).recommendation[0]
    assert not library.check(run, min_f1=1).passed
    assert not library.check(run, rival).passed
    assert library.score(run, flat(QUESTIONS)).sets["data"].seen_in_training == 48
    run, rival = memorised(70)
    for decide in (
        lambda: library.compare(run, rival),
        lambda: library.check(run, min_f1=1),
        lambda: library.threshold(run),
    ):
        with pytest.raises(library.InputError, match="trained on 70 of the 80"):
            decide()
    assert "cannot tell" in library.report([run, rival]).recommendation[0]


def test_clean_leaves_every_file_that_qaeval_did_not_write(qaeval, checkpoint):
    qaeval("run", "--checkpoint", checkpoint("bert"), "--data", "sample", "--limit", 1)
    workspace = Workspace()
    graphs = min(workspace.cache.glob("graphs/[!.]*"))
    theirs = [graphs / "notes.txt", workspace.answers / "notes.txt", workspace.downloads / "dev/SQuAD.jsonl.gz"]
    theirs += [workspace.cache / name for name in ("graphs/a.txt", "plans/my.plan", "features/mine/a.bin")]
    theirs += [workspace.exports / "mine-0123456789abcdef/model.bin"]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    qaeval("clean", "--yes")
    assert [path for path in theirs if not path.exists()] == []
    assert not list(workspace.exports.glob("bert-*")) and not (workspace.answers / "answers.sqlite").exists()


def test_no_output_replaces_an_input_or_a_file_of_another_kind(qaeval):
    library.evaluate(good, "mine.jsonl", out="run")
    qaeval("check", "run", "--save-baseline", "b.json")
    Path("README.md").write_text("# Mine")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and "workspace" not in path.parts}
    for command in (
        "check run --baseline b.json --markdown README.md",
        "check run --baseline b.json --junit mine.jsonl",
        "check run --baseline b.json --junit run/results.json",
        "check run --baseline b.json --junit b.json",
        "check run --baseline b.json --junit same --markdown same",
        "check run --min-f1 wrong --markdown README.md",
        "check run --save-baseline run/results.json",
        "score --data run/records.jsonl --out run --fresh",
        "score --data mine.jsonl --predictions run/predictions/Mine.json --out run --fresh",
        "score --data mine.jsonl --predictions run --out run --fresh",
    ):
        qaeval(*command.split(), code=2)
        assert all(path.read_bytes() == content for path, content in before.items()), command
