"""qaeval's own regression gate: public readers on the bundled sample, against baselines of their fp32 runs.

Another CPU model rounds differently, which can flip a near tie. So one answer of each set may change, which in the
smallest, of 26 questions, is 3.85% and as many points of F1. To renew a baseline:

    qaeval run --checkpoint ID --data sample && qaeval check latest --save-baseline tests/baselines/NAME.json
"""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from qaeval.export import export_reader
from support.data import ROOT

ALLOWANCE = "--max-changed", 3.9, "--max-f1-drop", 3.9


@pytest.fixture(scope="module", params=["distilbert/distilbert-base-cased-distilled-squad", "google-t5/t5-small"])
def guarded(request, tmp_path_factory):
    """A reader folder that holds both precisions, and its baseline."""
    folder = export_reader(request.param, tmp_path_factory.mktemp("guarded"), precision="int8")
    return folder, ROOT / "tests/baselines" / f"{request.param.partition('/')[2]}.json"


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_real_readers_keep_their_answers(guarded, qaeval, precision):
    folder, baseline = guarded
    results = qaeval("run", "--reader", folder, "--data", "sample", "--precision", precision, "--json").json
    assert "Passed all 12 checks" in qaeval("check", "latest", "--baseline", baseline, *ALLOWANCE).out
    assert (results["rechecked_share"] or 0) < 0.25


def test_damaged_weights_fail_the_gate(guarded, qaeval, tmp_path):
    folder, baseline = guarded
    damaged = shutil.copytree(folder, tmp_path / "damaged", ignore=shutil.ignore_patterns("*.onnx*", "export.json"))
    weights = load_file(damaged / "model.safetensors")
    for name in weights:
        if name.endswith(("SelfAttention.k.weight", "k_lin.weight")):
            weights[name] = np.ascontiguousarray(weights[name][::-1])
    save_file(weights, damaged / "model.safetensors", {"format": "pt"})
    qaeval("run", "--checkpoint", damaged, "--data", "sample", "--sets", "SampleShort", "--sample", 12)
    out = qaeval("check", "latest", "--baseline", baseline, "--common-questions", *ALLOWANCE, code=1).out
    assert "FAILED SampleShort, f1" in out
