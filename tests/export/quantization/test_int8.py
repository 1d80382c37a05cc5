"""int8 in stock operators: its arithmetic, its re-check of close calls, and its canary."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeval.engine import Reader, RunError
from qaeval.engine.artifacts.probes import Probe
from qaeval.engine.backends.ort import ort
from qaeval.engine.backends.sessions import open_session
from qaeval.export import export_reader
from qaeval.export.layers.builder import GraphBuilder
from qaeval.export.quantization import int8, thresholds
from support import tiny
from support.data import mixed_questions, pairs, read_records, sample_questions, write_mrqa
from support.readers import EVERY_SHAPE, slow_except


@pytest.fixture(scope="module")
def quantized(reader, tmp_path_factory):
    return cache(lambda name: export_reader(reader(name).path, tmp_path_factory.mktemp("int8"), precision="int8"))


def unseen_pairs():
    """Other inputs than calibration has: the words of each context are reversed."""
    questions = sample_questions("short") + sample_questions("accents") + sample_questions("long")[::7]
    return [(q.text, " ".join(q.context.split()[::-1])) for q in questions]


@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 5))
def test_rounded_weights_are_near_and_cannot_saturate_16_bits(seed, rows, columns):
    random = np.random.default_rng(seed)
    matrix = (random.standard_t(2, (rows, columns)) * random.integers(0, 2, columns)).astype(np.float32)
    weights, scale = int8.quantize_weights(matrix)
    assert (np.abs(weights * scale - matrix) <= 0.501 * scale).all()
    for row in range(0, rows - 1, 2):
        for a, b in ((255, 255), (255, 0), (0, 255)):
            assert np.abs(a * weights[row].astype(int) + b * weights[row + 1].astype(int)).max() < 2**15


@pytest.mark.parametrize(("channels", "token_axis"), [(256, 1), (256, 0), (24, 1), (7, 0)])
def test_a_product_is_near_fp32_whatever_outliers_its_input_has(tmp_path, channels, token_axis):
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, channels)).astype(np.float32)
    rows[5] *= 1e4  # a token that is large in every channel
    rows[:, 3] += 80  # a channel that is large in every token
    matrix, bias = random.normal(size=(channels, 40)).astype(np.float32), random.normal(size=40).astype(np.float32)
    matrix[3] /= 80
    moments, g = int8.Moments(), GraphBuilder({"": 23, "com.microsoft": 1})
    moments.add(rows)
    x = g.input("x", np.float32, ["a", "b", channels])
    g.output(
        "y", int8.Int8MatMulBuilder(iter([moments]), token_axis).dense(g, x, matrix, bias), np.float32, ["a", "b", 40]
    )
    g.save(tmp_path / "product.onnx")
    session = open_session(tmp_path / "product.onnx", 1)

    def multiply(inputs):
        return session.run(None, {"x": np.expand_dims(inputs, 1 - token_axis)})[0].reshape(-1, 40)

    found, expected = multiply(rows), rows @ matrix + bias
    assert (np.linalg.norm(found - expected, axis=1) < 0.03 * np.linalg.norm(expected, axis=1)).all()
    assert (multiply(rows[10:11]) == found[10]).all()
    centre, _ = moments.centre_and_scale(matrix)  # it leaves a row of zeros to be scaled
    assert multiply(centre[None])[0] == pytest.approx(centre @ matrix + bias, abs=1e-4)


def test_the_threshold_lets_through_the_share_of_changes_that_it_is_set_for():
    random = np.random.default_rng(0)
    threshold = thresholds.safe_margin(random.laplace(0, 0.1, 20_000), density=0.5)
    leads = random.uniform(0, 2, 400_000) + random.laplace(0, 0.1, 400_000)
    assert (leads < -threshold).mean() == pytest.approx(0.004, rel=0.15)


def test_a_generative_readers_threshold_holds_where_its_errors_outgrow_the_samples(reader):
    random, card = np.random.default_rng(0), reader("t5-gen").card
    exact, rough = (
        [Probe([], (0, 0, 0), [[9]], [[5 + error, 0]]) for error in random.laplace(0, size, 5000)] for size in (0, 0.06)
    )
    threshold = thresholds.set_thresholds(card, exact, rough).threshold
    leads = random.uniform(0, 1, 400_000) + random.laplace(0, 0.15, 400_000)
    assert (leads < -threshold).mean() == pytest.approx(0.004, rel=0.25)


@pytest.mark.parametrize("name", slow_except(EVERY_SHAPE, "bert", "t5-gen"))
def test_int8_keeps_the_answers_of_fp32(reader, quantized, name):
    questions, folders = unseen_pairs(), (reader(name).path, quantized(name))
    cap = 3 if name == "flan-gen" else 16  # more random steps always have a close call, and int8 would go untested
    exact, found = (Reader.load(folder, max_answer_tokens=cap).answer_batch(questions) for folder in folders)
    assert sum(a.text != b.text for a, b in zip(found, exact, strict=True)) <= 1
    assert any(not a.rechecked and a.confidence != b.confidence for a, b in zip(found, exact, strict=True))
    for a, b in zip(found, exact, strict=True):
        if a.rechecked and a.windows == 1:
            assert (a.text, a.confidence, a.margin) == (b.text, b.confidence, b.margin)


@pytest.mark.parametrize("name", slow_except(["bert", "bart-span", "t5-gen", "bart-gen"], "bert", "t5-gen"))
def test_answers_do_not_depend_on_batch_size_order_or_neighbours(quantized, name):
    questions = pairs(mixed_questions())
    together = Reader.load(quantized(name)).answer_batch(questions)
    assert Reader.load(quantized(name), batch_size=1).answer_batch(questions) == together
    assert Reader.load(quantized(name), batch_size=3).answer_batch(questions[::-1]) == together[::-1]


@pytest.mark.parametrize(("name", "rule"), [("bert", "logit"), ("bert", "prob"), ("t5-gen", None)])
def test_with_every_call_close_the_answers_are_fp32s_own(reader, name, rule, tmp_path):
    folder = export_reader(reader(name).path, tmp_path / "int8", precision="int8")
    calibration = json.loads((folder / "graphs.json").read_text())["calibration"]
    tiny.edit_json(folder / "graphs.json", calibration=calibration | {"threshold": 1e9, "reach": 1e9})
    questions, options = pairs(mixed_questions()), {"length": 200, "span_score": rule}
    found, exact = (Reader.load(path, **options).answer_batch(questions) for path in (folder, reader(name).path))
    assert [(a.text, a.confidence, a.rechecked) for a in found] == [(a.text, a.confidence, True) for a in exact]


def test_run_derives_int8_and_gives_the_share_that_it_checked_again(qaeval, reader, quantized, tmp_path, monkeypatch):
    monkeypatch.setenv("QAEVAL_KERNELS", "none")
    data = write_mrqa(tmp_path / "mine.jsonl", sample_questions("short"))

    def run(out, *options, folder=None, code=0):
        folder = folder or reader("t5-gen").path
        options += "--max-answer-tokens", 16
        return qaeval("run", "--reader", folder, "--data", data, "--out", tmp_path / out, *options, code=code)

    checked, alone = (
        run(out, "--precision", "int8", "--json", *more).json for out, *more in (["a"], ["b", "--no-recheck"])
    )
    close = [record["margin"] < checked["recheck_threshold"] for record in read_records(tmp_path / "b")]
    assert [record["rechecked"] for record in read_records(tmp_path / "a")] == close
    assert 0 < checked["sets"]["Mine"]["rechecked"] == sum(close) < len(close)
    assert (checked["precision"], checked["rechecked_share"]) == ("int8", sum(close) / len(close))
    assert (alone["recheck"], alone["rechecked_share"], alone["sets"]["Mine"]["rechecked"]) == (False, None, 0)
    assert "Nothing was checked again" in run("b", "--precision", "int8", "--no-recheck").out
    assert "another job" in run("a", "--precision", "int8", "--no-recheck", code=2).err
    assert "goes with --precision int16 or int8" in run("c", "--precision", "fp32", "--no-recheck", code=2).err
    assert "only with --backend onnx" in run("c", "--precision", "int8", "--backend", "torch", code=2).err
    assert "Deriving" not in run("c", folder=quantized("t5-gen")).err  # an int8 export holds its fp32 graphs
    assert (
        "is for the CPU"
        in qaeval("export", "--checkpoint", reader("bert").path, "--target", "cuda", "--precision", "int8", code=2).err
    )


@pytest.mark.parametrize("name", ["bert", "t5-gen"])
def test_a_cpu_whose_int8_goes_wrong_is_refused(quantized, qaeval, monkeypatch, tmp_path, name):
    """Its outputs saturate, as they do where 16-bit sums overflow."""
    folder, run = quantized(name), ort.InferenceSession.run

    def saturating(session, *arguments):
        first, *rest = run(session, *arguments)
        return [np.tanh(first) if "int8" in session._model_path else first, *rest]

    monkeypatch.setattr(ort.InferenceSession, "run", saturating)
    with pytest.raises(RunError, match="int8 form"):
        Reader.load(folder, recheck=False)
    options = "--reader", folder, "--data", "sample", "--limit", 1, "--out", tmp_path / "run"
    assert "Give --precision fp32" in qaeval("run", *options, "--precision", "int8", code=1).err
    assert not (tmp_path / "run/results.json").exists()
