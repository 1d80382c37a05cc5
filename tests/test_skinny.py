"""The small install, which has neither PyTorch nor transformers."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from support.data import ROOT

ABSENT = "torch transformers accelerate peft pyarrow pooch requests openai sentencepiece matplotlib pandas scipy"
HIDING = f"import sys; sys.modules.update(dict.fromkeys('{ABSENT}'.split())); from qaeval.cli import main; main()"


def does_its_job(command, folder, checkpoint, cwd):
    def run(line, code=0):
        done = subprocess.run([*command, *line.split()], cwd=cwd, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        return done.stdout + done.stderr * bool(code)

    results = json.loads(run(f"run --reader {folder} --data sample --sets SampleShort --out a --json"))
    run("score --data sample --sets SampleShort --predictions a/predictions/SampleShort.json --out b")
    assert "Significant" in run("compare a b")
    assert "Passed all" in run("check a --baseline b")
    assert "Report: " in run("report a b")
    assert "torch on cpu: " in run("doctor")
    assert "pip install ." in run(f"run --checkpoint {checkpoint} --data sample", code=2)
    return results


def test_an_export_answers_and_is_judged_without_the_large_packages(reader, checkpoint, tmp_path):
    results = does_its_job([sys.executable, "-c", HIDING], reader("bert").path, checkpoint("bert"), tmp_path)
    assert results["precision"] == "int16"


def test_its_bounds_are_those_of_the_whole():
    whole, small = (
        {Requirement(line).name: Requirement(line).specifier for line in project["dependencies"]}
        for path in (ROOT, ROOT / "skinny")
        for project in [tomllib.loads((path / "pyproject.toml").read_text())["project"]]
    )
    assert small.items() < whole.items()


@pytest.mark.slow
def test_it_installs_in_under_350_mb_and_answers(public, checkpoint, tmp_path, monkeypatch, record_property):
    folder = public("distilbert/distilbert-base-cased-distilled-squad")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "new"], check=True)
    install = "-m", "pip", "--python", tmp_path / "new/bin/python", "install", "--quiet", tmp_path / "clone/skinny"
    subprocess.run([sys.executable, *install], check=True)
    size = sum(file.lstat().st_size for file in (tmp_path / "new/lib").rglob("*") if not file.is_dir()) / 1e6
    record_property("size", f"{size:.0f} MB")
    assert size < 350
    results = does_its_job([tmp_path / "new/bin/qaeval"], folder, checkpoint("bert"), tmp_path)
    assert (results["precision"], results["sets"]["SampleShort"]["f1"] > 80) == ("int16", True)
    shutil.rmtree(tmp_path / "new")
