"""The two promises: what a release stored opens whole, and a program written against it keeps working.

The released commit is unpacked from the history, and does its work in a process of its own.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest
import typer

from benchmarks.plain import PlainSpanReader
from qaeval.cli.app import app
from qaeval.engine import Reader
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.gpu.cpu_emulation import emulated_backend
from qaeval.engine.data.question import Question
from qaeval.engine.kinds.probes import check_probes
from qaeval.engine.utils.workspace import Workspace
from support import tiny
from support.data import ROOT, mixed_questions, pairs, read_records, sample_questions, write_mrqa
from support.readers import graph_files

COMMIT, VERSION = "91816ffae14c98a2d4f1153b232711c48c332fea", "0.1.0"
HERE = Path(__file__).parent
TRAIN = "train --reader roberta --backbone roberta --data train.jsonl --epochs 2 --batch-size 4 --precision fp32"
COMMANDS = {
    "training": f"{TRAIN} --name tuned",
    "half training": f"{TRAIN} --name stopped",
    "named export": "export --reader tuned",
    "span export": "export --checkpoint bert --precision int8 --out span-int8",
    "generative export": "export --checkpoint t5-gen --out generative",
    "GPU export": "export --checkpoint bart-gen --target cuda --precision fp32 --out for-gpu",
    "half run": "run --reader span-int8 --precision int8 --data mine.jsonl --out half",
    "half run in the workspace": "run --reader generative --data mine.csv --length full",
    "half run of a checkpoint": "run --checkpoint roberta --data mine.jsonl",
    "run in the workspace": "run --reader tuned --data mine.csv --sample 9",
    "run": "run --reader generative --data mine.jsonl --out finished",
    "baseline": "check finished --save-baseline baseline.json",
    "scores": "score --data mine.jsonl --predictions finished/predictions/Mine.json --out scored",
    "study": "study plan.toml",
    "segment export": "export --checkpoint bert-xlmr --out segments",
    "run with wrong segments": "run --reader segments --data mine.jsonl",
    "run with a cut question": "run --reader generative --data long.jsonl",
    "two-segment export": "export --checkpoint roberta-2 --out two-segments",
    "export without segments": "export --checkpoint roberta-bert --out no-segments",
}
PLAN = """
[run]
data = "mine.jsonl"
length = [300, "full"]

[[readers]]
checkpoint = "bert"
run = { precision = "int8", no-recheck = true, span_score = "prob" }

[[readers]]
reader = "t5_ed_gen"
training = "multi"
train = { backbone = "t5-gen", data = "train.jsonl", epochs = 1, batch-size = 4, precision = "fp32" }
"""
LIST_OPTIONS = """
import json, typer, qaeval.cli.app as cli
group = typer.main.get_command(cli.app)
commands = group.commands | group.commands["data"].commands
print(json.dumps({name: [o for p in c.params for o in p.opts if o[0] == "-"] for name, c in commands.items()}))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory, checkpoint):
    """Runs Python on the released code, in the folder where that code has stored its work."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {COMMIT[:7]} of the history: git fetch --unshallow")
    code, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stored")
    for name in ("qaeval", f"qaeval-{VERSION}.dist-info"):
        (code / name).mkdir()
    subprocess.run(["tar", "-x", "-C", code / "qaeval"], input=archive.stdout, check=True)
    (code / "qaeval/__init__.py").touch()
    (code / f"qaeval-{VERSION}.dist-info/METADATA").write_text(f"Name: qaeval\nVersion: {VERSION}\n")

    for name in ("bert", "roberta", "t5-gen", "bart-gen"):
        shutil.copytree(checkpoint(name), folder / name)
    for name, model, family in (
        ("bert-xlmr", "bert", "xlm-roberta"),
        ("roberta-2", "roberta", "roberta"),
        ("roberta-bert", "roberta", "bert"),
    ):
        tiny.build(model, type_vocab_size=2).save_pretrained(folder / name)
        tiny.tokenizer_for(family).save_pretrained(folder / name)
    write_mrqa(folder / "long.jsonl", [Question("1", "the " * 200, "So it is.", ("so",))])
    write_mrqa(folder / "mine.jsonl", mixed_questions())
    write_mrqa(folder / "train.jsonl", sample_questions("short")[:9], split="train")
    rows = [(q.text, q.context, q.answers[0]) for q in mixed_questions()]
    cells = (",".join('"{}"'.format(text.replace('"', '""')) for text in row) for row in rows)
    (folder / "mine.csv").write_text("\n".join(["question,context,answer", *cells]), encoding="utf-8")
    (folder / "pairs.json").write_text(json.dumps(pairs(mixed_questions())))
    (folder / "commands.json").write_text(json.dumps(COMMANDS))
    (folder / "plan.toml").write_text(PLAN)

    def python(*arguments, path=code):
        variables = {"QAEVAL_HOME": str(folder / "workspace"), "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(path)}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    python(HERE / "store_work.py")
    assert json.loads((folder / "finished/job.json").read_text())["versions"]["qaeval"] == VERSION
    python.folder = folder
    return python


@pytest.fixture
def again(released, qaeval, monkeypatch):
    """Runs a command with today's code in that folder: one of `COMMANDS` by its name, or any other."""
    monkeypatch.chdir(released.folder)
    monkeypatch.setenv("QAEVAL_HOME", str(released.folder / "workspace"))
    return lambda command, *more, code=0: qaeval(*COMMANDS.get(command, command).split(), *more, code=code)


def folder_of(run):
    return Path(json.loads(Path("runs.json").read_text())[run])


def files(*patterns):
    found = (path for pattern in patterns for path in Path().glob(pattern))
    return {path: path.stat().st_mtime_ns for path in found if path.is_file() and path.name != ".lock"}


def holds(new, old):
    """Whether `new` has every field of `old`, with its value. It may have more."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("run", ["run", "run in the workspace"])
def test_a_finished_run_is_found_and_left_as_it_is(again, run):
    before, stored = files("finished/**/*", "workspace/runs/*/**/*"), (folder_of(run) / "results.json").read_text()
    outcome = again(run, "--json")
    assert "stored figures" in outcome.err
    assert holds(outcome.json, json.loads(stored))
    assert files("finished/**/*", "workspace/runs/*/**/*") == before


@pytest.mark.parametrize("run", [name for name in COMMANDS if name.startswith("half run")])
def test_a_half_finished_run_resumes_to_the_releases_own_records(again, run):
    (entry,) = again(run, "--json").json["sets"].values()
    assert (entry["reused"], entry["computed"]) == (7, len(mixed_questions()) - 7)
    whole = [json.loads(line) for line in Path(f"{run}.jsonl").read_bytes().splitlines()]
    if "int8" in COMMANDS[run]:  # the kernels round in another way than the release's int8 did
        whole[7:] = [{key: r[key] for key in r.keys() - {"confidence", "margin", "rechecked"}} for r in whole[7:]]
    assert holds(read_records(folder_of(run)), whole)


def test_trainings_are_found_and_a_half_finished_one_ends_with_the_releases_weights(again):
    assert "is finished" in again("training").err
    assert "after update 3" in again("half training").err
    tuned, stopped = (next(Path().glob(f"workspace/trainings/{n}-*/model.safetensors")) for n in ("tuned", "stopped"))
    assert stopped.read_bytes() == tuned.read_bytes()
    assert "tuned" in again("readers").out
    continued = again("train --from tuned --name more --data train.jsonl --epochs 1 --precision fp32")
    assert "more: 9 questions" in continued.out


def test_a_new_run_passes_the_releases_baseline_and_compares_with_its_runs(again):
    again("run --reader generative --data mine.jsonl --precision fp32 --out new")
    for baseline in ("baseline.json", "finished", "scored"):
        assert "Passed all 4 checks" in again("check new --max-f1-drop 0 --max-changed 0 --baseline", baseline).out
    again("run --reader span-int8 --data mine.jsonl --out other")
    assert "answers changed" in again("check other --baseline baseline.json --max-changed 0", code=1).out
    again("check finished --save-baseline again.json")
    assert holds(*(json.loads(Path(name).read_text()) for name in ("again.json", "baseline.json")))
    assert "Report: " in again("report finished scored new --out report.html").out


@pytest.mark.parametrize("command", ["compare finished scored --json", f"{COMMANDS['scores']} --json"])
def test_printed_json_keeps_every_field(again, released, command):
    old = json.loads(released("-m", "qaeval.cli", *command.split()))
    if command.startswith("compare"):  # the release gave a set of under 30 contexts no interval
        assert old["notes"].pop().startswith("No interval")
        for figures in (old["sets"]["Mine"]["f1"], old["sets"]["Mine"]["em"]):
            assert figures["interval"] is figures["p"] is figures["significant"] is None
            figures |= {"interval": [ANY, ANY], "p": 1, "significant": False}
    assert holds(again(command).json, old)


def test_a_threshold_is_not_guessed_from_records_with_no_scores(again):
    assert "qaeval run --fresh" in again("threshold finished", code=2).err


def test_graphs_for_a_gpu_give_the_stored_results(again):
    stored = ReaderFolder.open(Path("for-gpu"))
    backend = emulated_backend(graph_files(stored), stored.card, stored.graphs.geometry, one_position=True)
    assert check_probes(backend, stored.card, stored.path, "fp32", "").max_error < 2e-3


@pytest.mark.parametrize("run", ["run with wrong segments", "run with a cut question"])
def test_a_run_whose_answers_have_been_corrected_is_not_reused(again, run):
    (entry,) = again(run, "--json").json["sets"].values()
    assert (entry["reused"], entry["questions_cut"]) == (0, 0)
    assert not holds(read_records(Workspace().run_folder("latest")), read_records(folder_of(run)))


def test_exports_get_the_segment_ids_of_their_tokenizers_or_are_refused(again):
    questions = pairs(mixed_questions())
    for folder, source in (("segments", "bert-xlmr"), ("two-segments", "roberta-2")):
        found = Reader.load(folder).answer_batch(questions)
        assert [answer.text for answer in found] == PlainSpanReader(source).answer(questions)
        again(f"run --reader {folder} --data mine.jsonl --precision int8")  # its new graphs pass its old probes
    assert "qaeval export --checkpoint" in again("run --reader no-segments --data mine.jsonl", code=2).err


def test_a_study_has_nothing_left_to_do(again):
    before = files("workspace/runs/*/**/*", "workspace/trainings/**/*", "workspace/exports/**/*")
    assert "Every step has been done" in again("study").out
    assert files("workspace/runs/*/**/*", "workspace/trainings/**/*", "workspace/exports/**/*") == before


def test_a_program_on_the_public_names_gives_the_same_answers(released):
    then = json.loads(released(HERE / "public_program.py", "then"))
    assert json.loads(released(HERE / "public_program.py", "now", path="")) == then
    assert then["refusals"] == [[True, False, 2]] * 4


def test_every_command_and_flag_is_still_there(released):
    group = typer.main.get_command(app)
    commands = group.commands | group.commands["data"].commands
    for name, flags in json.loads(released("-c", LIST_OPTIONS)).items():
        assert set(flags) <= {flag for parameter in commands[name].params for flag in parameter.opts}, name
