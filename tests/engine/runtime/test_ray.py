"""`--ray`. Ray is started only where nothing but loopback exists, and all of its processes end with that namespace."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from qaeval.engine.utils import hardware
from support.data import ROOT, read_records, write_mrqa
from support.processes import many_questions

ISOLATED = [
    "unshare",
    *["--map-root-user"] * bool(os.geteuid()),
    "--net",
    "--pid",
    "--fork",
    "--mount-proc",
    "--kill-child",
]


@pytest.fixture
def scene(qaeval, reader, tmp_path):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs unshare and ip, and the right to make a network namespace")
    data = write_mrqa(tmp_path / "mine.jsonl", many_questions(6000))
    arguments = "run", "--reader", reader("bert").path, "--data", data, "--json", "--out"
    qaeval(*arguments, tmp_path / "plain")
    shutil.rmtree(tmp_path / "workspace/answers")

    def play(name):
        command = [*ISOLATED, sys.executable, "-m", "support.ray_scenes", name, tmp_path, *arguments, tmp_path / "run"]
        done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) | {
            "said": (tmp_path / "said.txt").read_text(),
            "again": (*arguments, tmp_path / "run"),
        }

    return play


@pytest.mark.slow
@pytest.mark.parametrize("name", ["local", "cluster"])
def test_with_a_worker_killed_midway_it_equals_the_plain_run(scene, tmp_path, name):
    outcome = scene(name)
    assert (outcome["code"], outcome["unroutable"]) == (0, 0), outcome["said"]
    assert outcome["said"].count("A Ray worker was lost") == 1
    assert read_records(tmp_path / "run") == read_records(tmp_path / "plain")
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["hardware"]["workers"] == (2 if name == "cluster" else min(8, hardware.cores()))


@pytest.mark.slow
def test_a_shard_is_tried_three_times_and_the_run_resumes_without_ray(qaeval, scene, tmp_path):
    outcome = scene("doomed")
    assert (outcome["code"], "lost a worker 3 times" in outcome["said"]) == (1, True), outcome["said"]
    assert "Resuming" in qaeval(*outcome["again"]).err
    assert read_records(tmp_path / "run") == read_records(tmp_path / "plain")


def test_a_wrong_address_is_refused_before_ray_is_imported(qaeval, reader, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    options = "run", "--reader", reader("bert").path, "--data", "sample", "--ray"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "nothing answers" in qaeval(*options, f"127.0.0.1:{deaf.getsockname()[1]}", code=2).err
    assert "is no address" in qaeval(*options, "head", code=2).err
    assert "pip install '.[ray]'" in qaeval(*options, "local", code=2).err
