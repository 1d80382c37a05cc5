"""The GPU report at its tiny size on the CPU, and the faults that its check must catch."""

import json
import multiprocessing
import os
import sys
import time

import numpy as np
import pytest
import torch

from benchmarks import gpu_report
from benchmarks.gpu import environment, families, parity
from benchmarks.gpu.models import random_reader
from benchmarks.gpu.profile import busy_time
from benchmarks.gpu.setup import Setup
from qaeval.engine.backends.gpu.decoder import Decoder
from qaeval.engine.backends.pytorch import passes
from support.data import ROOT
from support.every_family import EVERY_FAMILY
from support.processes import run_without_network


def test_every_stage_passes_with_no_network_and_no_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-models"))
    options = ["--out", tmp_path / "out", "--device", "cpu", "--quick"]
    done = run_without_network(sys.executable, ROOT / "benchmarks/gpu_report.py", *options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    stages = {stage["name"]: stage for stage in json.loads((tmp_path / "out/report.json").read_text())["stages"]}
    assert [(name, stage["status"]) for name, stage in stages.items()] == [(n, "passed") for n in gpu_report.STAGES]
    assert stages["environment"]["results"][2]["missing_backends"]["tensorrt"] == "--device cpu was given"
    assert sum("relative_error" in result for result in stages["parity"]["results"]) == 20
    assert [[*result][-1] for result in stages["families"]["results"]] == ["losses"] * 2 + ["tolerance"] * 2
    assert stages["llama_d_gen"]["results"].pop()["relative_error"] > 0
    for name in ("bart_e_ext", "t5_ed_gen", "llama_d_gen"):
        ours, *_, theirs, ratio = stages[name]["results"]
        assert (ours["questions"], ours["precision"]) == (theirs["questions"], theirs["precision"])
        assert ratio["times_transformers"]["torch"] == pytest.approx(theirs["seconds"] / ours["seconds"])
    assert all(0 <= result["idle_share"] < 1 and result["top_kernels"] for result in stages["profile"]["results"])
    assert not (tmp_path / "workspace").exists()


@pytest.mark.slow
def test_every_family_trains_and_is_within_the_tolerance_of_its_half_precision(tmp_path, record_property):
    results = list(families.every_family(Setup("cpu", False, tmp_path)))
    assert [result for result in results if "error" in result] == []
    errors = {result["reader"]: round(result["relative_error"], 3) for result in results if "tolerance" in result}
    record_property("measured", errors)
    assert list(errors) == EVERY_FAMILY


def test_without_a_gpu_it_says_so_with_no_traceback(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    script = ROOT / "benchmarks/gpu_report.py"
    done = run_without_network(sys.executable, script, "--out", tmp_path, "--stage", "environment")
    assert (done.returncode, "no NVIDIA GPU is visible" in done.stdout, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("fault", "error"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(9), "code 9"), (lambda: time.sleep(600), "was stopped")],
)
def test_a_stage_that_fails_keeps_its_results_and_the_next_one_runs(tmp_path, monkeypatch, fault, error):
    def failing(setup):
        yield {"found": 1}
        fault()

    fork = multiprocessing.get_context("fork")
    monkeypatch.setattr(environment, "failing", failing, raising=False)
    monkeypatch.setattr(environment, "next_one", lambda setup: [{"found": 2}], raising=False)
    monkeypatch.setattr(gpu_report, "STAGES", {"a": ("environment.failing", 0), "b": ("environment.next_one", 0.9)})
    monkeypatch.setattr(gpu_report, "SECONDS", 50)
    monkeypatch.setattr(gpu_report, "prepare", lambda scratch: None)
    monkeypatch.setattr(multiprocessing, "get_context", lambda method: fork)
    monkeypatch.setattr(sys, "argv", ["gpu_report.py", "--out", str(tmp_path)])
    assert gpu_report.main() == 1
    first, second = json.loads((tmp_path / "report.json").read_text())["stages"]
    assert (first["status"], error in first["error"], first["results"][0]) == ("failed", True, {"found": 1})
    assert (second["status"], second["results"]) == ("passed", [{"found": 2}])


def drop_the_mask(monkeypatch):
    attend = passes.up_to_lengths
    monkeypatch.setattr(
        passes,
        "up_to_lengths",
        lambda attention, lengths, queries, keys, *rest: attend(attention, 0 * lengths + keys, queries, keys, *rest),
    )


def shift_the_position(monkeypatch):
    run = Decoder.run
    monkeypatch.setattr(
        Decoder,
        "run",
        lambda self, bucket, lengths, at, *rest, **more: run(self, bucket, lengths, at + 1, *rest, **more),
    )


def write_no_cache(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "scatter_", lambda cache, *_: cache)


def move_no_cache(monkeypatch):
    monkeypatch.setattr(Decoder, "move", lambda *_: None)


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    return Setup("cpu", True, tmp_path_factory.mktemp("report"))


@pytest.mark.parametrize(
    ("preset", "fault"),
    [("bart_e_ext", drop_the_mask), ("t5_ed_ext", drop_the_mask)]
    + [
        (preset, fault)
        for preset in ("t5_ed_gen", "bart_ed_gen")
        for fault in (drop_the_mask, shift_the_position, write_no_cache, move_no_cache)
    ],
)
def test_a_fault_is_outside_the_widest_tolerance(setup, monkeypatch, record_property, preset, fault):
    reader = random_reader(setup, preset, tiny=True)
    expected = parity.expected_results(reader)
    fault(monkeypatch)
    error = parity.relative_error(parity.open_backend(setup, reader, "torch", "fp32"), reader, expected)
    record_property("measured", f"off by {error:.2f} of the spread")
    assert error > max(parity.TOLERANCES.values())


def test_busy_time_counts_overlaps_once():
    starts, lengths = np.random.default_rng(0).integers(0, (100, 9), (30, 2)).T
    covered = {moment for start, length in zip(starts, lengths, strict=True) for moment in range(start, start + length)}
    assert busy_time(list(zip(starts, starts + lengths, strict=True))) == len(covered)
