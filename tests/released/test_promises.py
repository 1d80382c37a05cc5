"""What a release stored opens whole. Each archive here was written by that release's own code, in `store_work.py`."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from released.store_work import COMMANDS, HERE, KEPT_RECORDS
from safetensors.numpy import load_file

from benchmarks.plain import PlainSpanReader
from qaeval import load_run
from qaeval.engine import Reader
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.gpu.cpu_emulation import emulated_backend
from qaeval.engine.kinds.probes import check_probes
from qaeval.engine.runtime.environment import installed
from qaeval.engine.utils.workspace import Workspace
from support.data import mixed_questions, pairs, read_records
from support.readers import graph_files

FIRST, SECOND = "91816ff", "897ec22"
COUNT = len(mixed_questions())
loads_a_checkpoint = pytest.mark.skipif(
    installed("transformers")["transformers"].startswith("4."),
    reason="The archives' tokenizers were saved by transformers 5, and transformers 4 cannot load them.",
)


@pytest.fixture(params=[FIRST, SECOND])
def release(request):
    return request.param


@pytest.fixture
def again(release, qaeval, tmp_path, monkeypatch):
    """Runs a command with today's code among the stored work: one of `COMMANDS` by its name, or any other."""
    with tarfile.open(HERE / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    for path in tmp_path.glob("*/job.json"):  # as if it had had the libraries that are here now
        job = json.loads(path.read_text())
        path.write_text(
            json.dumps(job | {"versions": job["versions"] | installed(*job["versions"].keys() - {"qaeval"})})
        )
    return lambda command, *more, code=0: qaeval(*COMMANDS.get(command, command).split(), *more, code=code)


def holds(new, old):
    """Whether `new` has every field of `old`, with its value. It may have more."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def said(records):
    return [(record["id"], record["prediction"], record["f1"]) for record in records]


def test_every_finished_run_opens_with_its_figures_and_records(again):
    folders = [path.parent for path in Path().rglob("results.json")]
    assert len(folders) == 5
    for folder in folders:
        run = load_run(folder)
        assert holds(run.results, json.loads((folder / "results.json").read_text()))
        assert said(run.records.to_pylist()) == said(read_records(folder))
    assert load_run("done").sets["Mine"].timed == COUNT
    assert "Report: " in again("report", *folders).out
    assert again("compare done scored --json").json["sets"]["Mine"]["f1"]["difference"] == 0
    rescored = again("score --predictions done --data mine.jsonl --json").json["sets"]["Mine"]
    stored = load_run("done").sets["Mine"]
    assert (rescored["f1"], rescored["questions_per_s"]) == (stored.f1, stored.questions_per_s)


def test_the_same_command_takes_up_the_answers_of_a_run(again, release):
    """Release 0.1 recorded no no-answer scores, so its answers are computed again."""
    whole = [json.loads(line) for line in Path("half run.jsonl").read_bytes().splitlines()]
    for command, folder, kept, records in (
        ("half run", "half", KEPT_RECORDS, whole),
        ("run", "done", COUNT, read_records(Path("done"))),
    ):
        (entry,) = again(command, "--json").json["sets"].values()
        assert entry["computed"] == COUNT - kept * (release != FIRST)
        assert said(read_records(Path(folder))) == said(records)


def test_a_run_in_the_workspace_is_found(again):
    (folder,) = Path("workspace/runs").glob("tuned-*")
    versions = json.loads((folder / "job.json").read_text())["versions"]
    again("half run in the workspace")
    same_libraries = installed(*versions.keys() - {"qaeval"}).items() <= versions.items()
    assert (Workspace().run_folder("latest").name == folder.name) == same_libraries


@loads_a_checkpoint
def test_trainings_are_found_and_a_half_finished_one_ends_with_the_releases_weights(again):
    assert "is finished" in again("training").err
    assert "after update 3" in again("half training").err
    tuned, stopped = (
        load_file(next(Path().glob(f"workspace/trainings/{name}-*/model.safetensors"))) for name in ("tuned", "stopped")
    )
    assert max(np.abs(tuned[name] - stopped[name]).max() for name in tuned if "key.bias" not in name) < 5e-5
    assert "tuned" in again("readers").out
    continued = again("train --from tuned --name more --data train.jsonl --epochs 1 --precision fp32")
    assert "more: 9 questions" in continued.out


def test_a_new_run_passes_the_releases_baseline(again):
    again(COMMANDS["run"].replace("done", "new"))
    for baseline in ("baseline.json", "done", "scored"):
        assert "Passed all" in again("check new --max-f1-drop 0 --max-changed 0 --baseline", baseline).out
    again("run --reader span-int8 --precision int8 --data mine.jsonl --out other")
    assert "answers changed" in again("check other --baseline baseline.json --max-changed 0", code=1).out
    again("check done --save-baseline again.json")
    assert holds(*(json.loads(Path(name).read_text()) for name in ("again.json", "baseline.json")))


@pytest.mark.parametrize("release", [FIRST])
def test_a_threshold_is_not_guessed_from_records_with_no_scores(again):
    assert "Make the run anew" in again("threshold done", code=2).err


def test_graphs_for_a_gpu_give_the_stored_results(again, release):
    stored = ReaderFolder.open(Path("for-gpu"))
    backend = emulated_backend(graph_files(stored), stored.card, stored.graphs.geometry, one_position=release == FIRST)
    assert check_probes(backend, stored.card, stored.path, "fp32", "").max_error < 2e-3


@loads_a_checkpoint
def test_exports_get_the_segment_ids_of_their_tokenizers_or_are_refused(again, release):
    questions = pairs(mixed_questions())
    for folder, source in (("segments", "bert-xlmr"), ("two-segments", "roberta-2")):
        found = Reader.load(folder).answer_batch(questions)
        assert [answer.text for answer in found] == PlainSpanReader(source).answer(questions)
    again("run with segments")  # release 0.1's answers were wrong, and are not taken up
    assert [r["prediction"] for r in read_records(Path("segmented"))] == PlainSpanReader("bert-xlmr").answer(questions)
    outcome = again("run --reader no-segments --data mine.jsonl", code=2 * (release == FIRST))
    assert ("qaeval export --checkpoint" in outcome.err) == (release == FIRST)


@loads_a_checkpoint
def test_a_plan_is_carried_out_again(again):
    assert "Report: " in again("study").out
    assert "Every step has been done" in again("study", "--dry-run").out
