"""Each stored file in turn is deleted, cut or overwritten. It is rebuilt, or an error names it and the way out."""

import os
import re
import shutil
from pathlib import Path

import pytest

from qaeval.engine.utils.workspace import Workspace
from qaeval.train import step
from support.data import sample_questions, write_mrqa
from support.runs import numbered, write_run, wrong_where


def cut_in_half(path):
    os.truncate(path, path.stat().st_size // 2)


def lose_the_last_line(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


def overwrite_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\0" * 8)


DAMAGES = [Path.unlink, cut_in_half, lose_the_last_line, overwrite_the_middle]


def each_damage(folder, damages=DAMAGES):
    """Yields with one file damaged, and puts the folder back afterwards."""
    whole = shutil.copytree(folder, folder.with_name(f".{folder.name}.whole"))
    for name in sorted(path.relative_to(whole) for path in whole.rglob("[!.]*") if path.is_file()):
        for damage in damages:
            damage(folder / name)
            yield name, damage
            shutil.rmtree(folder)
            shutil.copytree(whole, folder)


def contents(run):
    files = (run / "records.jsonl", run / "contexts.jsonl", *run.glob("predictions/*"))
    return {path.name: sorted(path.read_bytes().splitlines()) for path in files}


def test_a_finished_run(qaeval, reader, tmp_path):
    run = tmp_path / "run"
    command = "run", "--reader", reader("bert").path, "--data", "sample", "--limit", 3, "--json", "--out", run
    f1, whole, rebuilt = [s["f1"] for s in qaeval(*command).json["sets"].values()], contents(run), set()
    for name, damage in each_damage(run):
        outcome = qaeval(*command, code=(0, 2))
        if outcome.code:
            assert name.name in outcome.err
            assert re.search("--fresh|another --out", outcome.err)
            outcome = qaeval(*command, "--fresh") if (run / "job.json").exists() else None
        else:
            rebuilt.add((name.name, damage))
        if outcome:
            assert ([s["f1"] for s in outcome.json["sets"].values()], contents(run)) == (f1, whole), (name, damage)
    refused = {(name, damage) for name in ("job.json", "records.jsonl") for damage in DAMAGES} - rebuilt
    assert refused == {("job.json", damage) for damage in DAMAGES}
    assert len(rebuilt) == 7 * 4 - 4


def test_a_score_that_was_changed_in_the_records_is_noticed(qaeval, tmp_path):
    run = write_run(tmp_path / "run", {"Mine": numbered(3)}, wrong_where(lambda n: n == 0))
    (run / "records.jsonl").write_text((run / "records.jsonl").read_text().replace('"f1":0.0', '"f1":100.0'))
    assert "is not that of records.jsonl" in qaeval("check", run, "--min-f1", 1, code=2).err


@pytest.fixture
def training(checkpoint, tmp_path):
    data = write_mrqa(tmp_path / "train.jsonl", sample_questions("short")[:4], split="train")
    start = "train", "--reader", "roberta", "--backbone", checkpoint("roberta"), "--data", data
    return *start, "--epochs", 2, "--precision", "fp32", "--out"


@pytest.mark.parametrize("finished", [False, True])
def test_a_training(qaeval, training, tmp_path, monkeypatch, finished):
    out, update = tmp_path / "out", step.TrainStep.update

    def stopped_after_one_epoch(self, rows, rate, seed):
        if seed[1] and not finished:
            raise KeyboardInterrupt
        return update(self, rows, rate, seed)

    qaeval(*training, tmp_path / "unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(step.TrainStep, "update", stopped_after_one_epoch)
        qaeval(*training, out, code=0 if finished else 130)
    for name, _ in each_damage(out, [Path.unlink, cut_in_half, overwrite_the_middle]):
        outcome = qaeval(*training, out, code=0 if name.name == "metrics.csv" else 2)
        if outcome.code:
            assert name.name in outcome.err
            assert re.search("--fresh|a new folder", outcome.err)
        else:
            assert (out / "model.safetensors").read_bytes() == (tmp_path / "unbroken/model.safetensors").read_bytes()
    cut_in_half(out / "training.json")
    qaeval(*training, out, "--fresh")


def test_tokenized_training_data(qaeval, training, tmp_path):
    qaeval(*training, tmp_path / "out")
    (cached,), weights = Workspace().cache.glob("features/[!.]*"), (tmp_path / "out/model.safetensors").read_bytes()
    for name, _ in each_damage(cached, [Path.unlink, overwrite_the_middle]):
        assert f"damaged ({name}" in qaeval(*training, tmp_path / "out", "--fresh").err
        assert (tmp_path / "out/model.safetensors").read_bytes() == weights


@pytest.mark.slow
def test_derived_graphs_and_cached_exports(qaeval, checkpoint, tmp_path):
    command = "run", "--checkpoint", checkpoint("bert"), "--precision", "int8", "--data", "sample", "--limit", 1
    qaeval(*command, "--out", tmp_path / "run")
    whole, workspace = contents(tmp_path / "run"), Workspace()
    for folder in (*workspace.cache.glob("graphs/[!.]*"), *workspace.exports.glob("[!.]*")):
        for _ in each_damage(folder, [cut_in_half]):
            assert "made anew" in qaeval(*command, "--out", tmp_path / "run", "--fresh").err
            assert contents(tmp_path / "run") == whole
