"""qaeval's own regression gate: public readers on the bundled sample, against baselines of their fp32 runs.

Another CPU model rounds differently, which can flip a near tie. So one answer of each set may change, which in the
smallest, of 26 questions, is 3.85% and as many points of F1. To renew a baseline:

    qaeval run --checkpoint ID --data sample && qaeval check latest --save-baseline tests/baselines/NAME.json
"""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.data import ROOT
from support.readers import slow_except

ALLOWANCE = "--max-changed", 3.9, "--max-f1-drop", 3.9
DISTILBERT, T5 = "distilbert/distilbert-base-cased-distilled-squad", "google-t5/t5-small"


def baseline_of(name):
    return ROOT / "tests/baselines" / f"{name.partition('/')[2]}.json"


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "int16", "int8"])
@pytest.mark.parametrize("name", [DISTILBERT, T5])
def test_real_readers_keep_their_answers(public, qaeval, name, precision):
    results = qaeval("run", "--reader", public(name), "--data", "sample", "--precision", precision, "--json").json
    assert "Passed all 12 checks" in qaeval("check", "latest", "--baseline", baseline_of(name), *ALLOWANCE).out
    assert (results["rechecked_share"] or 0) < 0.25


@pytest.mark.parametrize("name", [DISTILBERT, T5])
def test_by_default_real_readers_keep_their_answers_to_the_short_questions(public, qaeval, name, tmp_path):
    qaeval("run", "--reader", public(name), "--data", "sample", "--sets", "SampleShort")
    whole = json.loads(baseline_of(name).read_text())
    (tmp_path / "short.json").write_text(json.dumps(whole | {"sets": {"SampleShort": whole["sets"]["SampleShort"]}}))
    out = qaeval("check", "latest", "--baseline", tmp_path / "short.json", *ALLOWANCE).out
    assert "Passed all" in out


@pytest.mark.parametrize("name", slow_except([DISTILBERT, T5], DISTILBERT))
def test_damaged_weights_fail_the_gate(public, qaeval, tmp_path, name):
    damaged = shutil.copytree(
        public(name), tmp_path / "damaged", ignore=shutil.ignore_patterns("*.onnx*", "export.json")
    )
    weights = load_file(damaged / "model.safetensors")
    for key in weights:
        if key.endswith(("SelfAttention.k.weight", "k_lin.weight")):
            weights[key] = np.ascontiguousarray(weights[key][::-1])
    save_file(weights, damaged / "model.safetensors", {"format": "pt"})
    questions = "--data", "sample", "--sets", "SampleShort", "--sample", 12
    qaeval("run", "--checkpoint", damaged, "--backend", "torch", *questions)
    out = qaeval("check", "latest", "--baseline", baseline_of(name), "--common-questions", *ALLOWANCE, code=1).out
    assert "FAILED SampleShort, f1" in out
