"""`qaeval study` and `qaeval clean`."""

import errno
import shutil
from types import SimpleNamespace

import pytest
import typer

from qaeval.api.evaluation import EvaluateOptions
from qaeval.api.studies import plan as plans
from qaeval.api.studies import steps as work
from qaeval.cli.app import app
from qaeval.engine.backends.onnx_cpu import OnnxCpuBackend
from qaeval.engine.utils.workspace import Workspace
from qaeval.train.options import TrainOptions
from support.data import sample_questions, write_mrqa


@pytest.fixture
def plan(tmp_path, checkpoint):
    """Writes a plan beside its data and checkpoints, in a folder that is not the working one."""
    questions, folder = sample_questions("short"), tmp_path / "project"
    for name, held in (("One", questions[:6]), ("Two", questions[6:12])):
        write_mrqa(folder / "train" / f"{name}.jsonl", held, name, "train")
        write_mrqa(folder / "dev" / f"{name}.jsonl", questions[20:24], name)
    for name in ("bert", "t5-gen"):
        shutil.copytree(checkpoint(name), folder / name)

    def write(text, run=""):
        (folder / "plan.toml").write_text(f'[run]\ndata = "dev"\n{run}\n{text}')
        return folder / "plan.toml"

    return write


def stored(home):
    files = [path for folder in ("trainings", "exports") for path in (home / folder).glob("*/**/*")]
    return {path: path.stat().st_mtime_ns for path in files if path.is_file() and path.name != ".lock"}


def test_a_study_trains_exports_runs_and_reports_and_does_nothing_twice(qaeval, plan, monkeypatch):
    path = plan(
        """
        [[readers]]
        checkpoint = "bert"
        [[readers]]
        reader = "t5_ed_gen"
        training = ["single", "multi"]
        train = { backbone = "t5-gen", data = "train", epochs = 1, batch_size = 4 }
        """,
        run='length = [512, "full"]\nspan-score = "prob"\nrestore-text = true',
    )
    home = Workspace().home
    listed = qaeval("study", path, "--dry-run").out
    assert "To do: 14 of 14 steps" in listed
    assert "GFLOP/s" in listed
    assert "bert takes 512 tokens at most" in listed
    assert not home.exists()
    assert "Report:" in qaeval("study", path).out
    transfer = (home / "studies/plan/tables/training-set-against-test-set.csv").read_text()
    assert [line.rsplit(",", 2)[0] for line in transfer.splitlines()[1:3]] == [
        '"t5_ed_gen, length 512",One',
        '"t5_ed_gen, length 512",Two',
    ]
    assert len(list(home.glob("runs/*/results.json"))) == 7
    assert not list(home.glob("trainings/*/unfinished"))
    assert Workspace().readers() == {}
    before = stored(home)
    monkeypatch.setattr(OnnxCpuBackend, "__init__", None)
    assert "Every step has been done" in qaeval("study", path).out
    assert stored(home) == before


def test_a_failed_cell_is_listed_and_the_others_are_reported(qaeval, plan):
    path = plan('[[readers]]\ncheckpoint = "bert"\n[[readers]]\ncheckpoint = "t5-gen"\nrun.length = [17, 512]')
    (path.parent / "bert/model.safetensors").write_bytes(b"damaged")
    outcome = qaeval("study", path, "--out", path.parent / "out", code=1)
    failures = outcome.err.partition("The study is incomplete")[2]
    for failure in ("export bert failed", "run bert at 512 was not tried", "run t5-gen at 17 failed: Question"):
        assert failure in failures
        assert failure in (path.parent / "out/report.html").read_text()
    assert "With one run there is nothing to choose between." in outcome.out


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("run.lenght = 512", "reader 2, run: lenght is unknown. Did you mean length?"),
        ('run.length = "long"', 'reader 2, run: length = "long" is not a length'),
        ("run.length = []", "length is an empty list"),
        ('run.precision = "int4"', "int4"),
        ('run.no-recheck = true\nrun.precision = "fp32"', 'no-recheck = true goes with precision = "int16" or int8'),
        ('run.data = "nowhere.jsonl"', "nowhere.jsonl: no such file"),
        ('run.sets = "One,Three"', "names 'Three'"),
        ("run.max-answer-tokens = 99", "at most 64"),
        ("train.epochs = 2", "is not trained"),
        ('name = "bert"', "also called bert"),
        ('[[readers]]\ncheckpoint = "./gone"', "reader 3: "),
        ('[[readers]]\nreader = "t6"\ntraining = "multi"', "no such preset"),
        ('[[readers]]\nreader = "roberta"\ntraining = "multi"\ntrain.epochs = 0', "trains nothing"),
        ('[[readers]]\nreader = "roberta"\ntraining = "multi"\ntrain.backbone = "bert"', "needs a roberta one"),
        ('[[readers]]\nreader = "roberta"\ntraining = "single"\ntrain.sets = "DROP"', "names 'DROP'"),
        ("oops\n", "line 8"),
    ],
)
def test_a_mistake_is_named_before_any_work_starts(qaeval, plan, text, expected):
    path = plan(f'[[readers]]\ncheckpoint = "bert"\n[[readers]]\ncheckpoint = "t5-gen"\n{text}')
    assert expected in qaeval("study", path, code=2).err
    assert not Workspace().home.exists()


@pytest.mark.parametrize(("command", "table"), [("train", TrainOptions), ("run", EvaluateOptions)])
def test_a_plan_takes_every_option(command, table):
    options = {
        name[2:] for parameter in typer.main.get_command(app).commands[command].params for name in parameter.opts
    }
    assert options - {"reader", "checkpoint", "json"} == {entry.flag for entry in table.declared()}


@pytest.mark.parametrize(("name", "trainings", "runs"), [("paper-multi", 9, 20), ("paper", 67, 148)])
def test_the_papers_plans_can_be_listed_with_no_download(qaeval, name, trainings, runs):
    listed = qaeval("study", name, "--dry-run").out
    steps = [line.split()[0] for line in listed.splitlines() if line.strip()]
    assert (steps.count("train"), steps.count("run")) == (trainings, runs)
    assert "Unlike the paper, RoBERTa" in listed
    assert {(e.train.keep, r.span_score) for e in plans.read_plan(name).entries for r in e.runs} == {("last", "prob")}


def test_a_study_needs_room_and_stops_on_a_full_disk(qaeval, plan, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "Full")

    path = plan('[[readers]]\ncheckpoint = "bert"\n[[readers]]\ncheckpoint = "t5-gen"')
    with monkeypatch.context() as patch:
        patch.setattr(work.shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
        assert "qaeval clean" in qaeval("study", path, code=1).err
        assert not Workspace().home.exists()
    monkeypatch.setattr(work, "run_readers", full)
    assert "disk is full, so the study stopped at run bert" in qaeval("study", path, code=1).err
    assert not list(Workspace().exports.glob("t5-gen*"))


def test_clean_removes_on_confirmation_only_what_can_be_made_again(qaeval, checkpoint, tmp_path):
    workspace, data = Workspace(), ("--data", "sample", "--limit", 1)
    assert "holds nothing" in qaeval("clean").out
    qaeval("export", "--checkpoint", checkpoint("bert"))
    qaeval("run", "--checkpoint", checkpoint("t5-gen"), *data)
    qaeval("run", "--checkpoint", shutil.copytree(checkpoint("roberta"), tmp_path / "last-copy"), *data)
    shutil.rmtree(tmp_path / "last-copy")
    (workspace.cache / "graphs/.killed.0123abcd.part").mkdir(parents=True)
    before = stored(workspace.home)
    listed = qaeval("clean").out
    assert "half-made" in listed
    assert stored(workspace.home) == before
    assert "Removed" in qaeval("clean", "--yes").out
    assert {path.parent.name[:6] for path in before.keys() - stored(workspace.home).keys()} == {"t5-gen"}
    assert "holds nothing" in qaeval("clean").out
    assert "were reused" in qaeval("run", "--checkpoint", checkpoint("t5-gen"), *data).out
