"""The GPU graphs' arithmetic, computed on the CPU through the GPU's batching and cache code."""

from functools import cache

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from onnx.reference import ReferenceEvaluator

from benchmarks.host_path import InstantBackend, run_host_path
from qaeval.engine import Reader, RunError
from qaeval.engine.artifacts.folder import MemoryProfile
from qaeval.engine.backends.gpu.cpu_emulation import emulated_backend
from qaeval.engine.backends.gpu.shapes import Budget
from qaeval.engine.backends.ort import ort
from qaeval.engine.backends.pytorch.padded import TorchGpuBackend
from qaeval.engine.data.request import DataRequest
from qaeval.engine.kinds.probes import check_probes
from qaeval.engine.types import Spans
from qaeval.export import export_reader
from qaeval.export.layers.builder import GraphBuilder
from qaeval.export.layers.selection import add_span_search
from support import tiny
from support.data import mixed_questions, pairs, real_file, sample_questions
from support.readers import QUICK_SHAPES, assert_same_answers, graph_files, module_of, reader_on
from support.spans import assert_equals_brute_force, span_cases

QUESTIONS = pairs(sample_questions("short")[:12] + mixed_questions())


@pytest.mark.parametrize("name", QUICK_SHAPES)
@pytest.mark.parametrize("target", ["cuda", "tensorrt"])
def test_fp32_gpu_graphs_give_the_cpu_paths_answers(reader, graphs, name, target):
    source, (folder, described) = reader(name), graphs(name, target, "fp32")
    options = {"length": 600, "max_answer_tokens": 64 if target == "cuda" else 5}
    found = reader_on(
        source, emulated_backend(graph_files(source, folder), source.card, described.geometry), **options
    ).answer_batch(QUESTIONS)
    expected = Reader.load(source.path, **options).answer_batch(QUESTIONS)
    assert [answer.text for answer in found] == [answer.text for answer in expected]
    assert assert_same_answers(found, expected, 2e-4) > len(QUESTIONS) / 2


@pytest.mark.parametrize("name", ["bert", "t5-span", "flan-gen", "bart-gen"])
def test_the_padded_torch_backend_gives_the_cpu_paths_answers(reader, name):
    source = reader(name)

    def backend(precision):
        return TorchGpuBackend(module_of(source.path), "cpu", precision, 1 << 30)

    found = reader_on(source, backend("fp32")).answer_batch(QUESTIONS)
    assert assert_same_answers(found, Reader.load(source.path).answer_batch(QUESTIONS), 2e-4) > len(QUESTIONS) / 2
    assert check_probes(backend("bf16"), source.card, source.path, "bf16", "", 512).max_error > 2e-4


@pytest.fixture(scope="module")
def span_search(tmp_path_factory):
    g, path = GraphBuilder({"": 23}), tmp_path_factory.mktemp("search") / "search.onnx"
    logits = g.input("logits", np.float32, ["rows", "width", 2])
    add_span_search(g, logits, g.positions(logits, 1), *(g.input(n, np.int64, ["rows", 1]) for n in ("first", "stop")))
    g.save(path)
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])

    def search(logits, bounds, cap):
        logits = np.pad(logits, ((0, 0), (0, 7), (0, 0)), constant_values=99)  # padding must never win
        first, stop = bounds[:, 1:2].astype(np.int64), bounds[:, 2:3].astype(np.int64)
        return Spans.unpack(
            *session.run(None, {"logits": logits, "first": first, "stop": stop, "cap": np.int32([cap])})
        )

    return search


@given(span_cases())
def test_the_span_search_in_the_graph_equals_brute_force(span_search, case):
    logits, batch, cap = case
    assert_equals_brute_force(span_search(logits, batch.bounds, cap), logits, batch, cap)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_logit_that_is_not_finite_shows_in_the_graphs_output(span_search, value):
    logits = np.zeros((1, 9, 2), np.float32)
    logits[0, 5, 1] = value
    assert not np.isfinite(span_search(logits, np.array([[9, 1, 8, 1]]), 30).log_probability[0])


@pytest.mark.parametrize("name", ["roberta", "flan-span", "t5-gen", "bart-gen"])
@pytest.mark.parametrize(("target", "precision"), [("cuda", "fp16"), ("tensorrt", "bf16"), ("tensorrt", "fp32")])
def test_graphs_hold_only_standard_operators_in_forms_that_tensorrt_honours(graphs, name, target, precision):
    for path in graphs(name, target, precision)[0].glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)  # with strict type inference
        model = onnx.load(path, load_external_data=False)
        assert [(opset.domain, opset.version <= 24) for opset in model.opset_import] == [("", True)]
        attention = [node for node in model.graph.node if node.op_type == "Attention"]
        assert bool(attention) == (target == "cuda" or (precision != "fp32" and path.name != "decoder.onnx"))
        for node in attention:  # no past, no lengths and no is_causal: TensorRT rejects or ignores them
            assert (len(node.input), len(node.output)) == (4, 1)
            assert {attribute.name for attribute in node.attribute} <= {"scale", "q_num_heads", "kv_num_heads"}
        if path.name != "encoder.onnx":
            assert {o.name for o in model.graph.output if not o.name.startswith("new_")} == {"indices", "values"}


@pytest.mark.parametrize("name", ["t5-span", "flan-span"])
def test_t5_survives_fp16_where_its_feed_forward_output_exceeds_that_range(tmp_path, name):
    """ONNX Runtime's CPU provider hides fp16 overflow, so onnx's reference computes this one."""
    model, ids = tiny.build(name), np.arange(5, 21, dtype=np.int32)[None]
    with torch.no_grad():
        model.encoder.block[0].layer[1].DenseReluDense.wo.weight *= 1e5
    source = tiny.save(model, tmp_path / "large")

    @cache
    def values(precision):
        folder = export_reader(source, tmp_path / precision, target="cuda", precision=precision)
        feeds = {"ids": ids, "bounds": np.int32([[16, 3, 15, 3]]), "cap": np.int32([30])}
        return ReferenceEvaluator(onnx.load(folder / "reader.onnx")).run(["values"], feeds)[0]

    with torch.no_grad():
        assert model.encoder(torch.tensor(ids), output_hidden_states=True).hidden_states[1].abs().max() > 65504
    np.testing.assert_allclose(values("fp16"), values("fp32"), atol=0.05)


def test_the_budget_follows_memory_and_attentions_square():
    geometry = MemoryProfile(0, 0, 0, 0, 50_000, 150)
    large, small = (Budget.fit(geometry, 8192, gigabytes << 30) for gigabytes in (56, 2))
    assert large.rows == {128: 256, 256: 128, 512: 64, 1024: 32, 2048: 16, 4096: 4, 8192: 1}
    assert small.rows == {128: 128, 256: 64, 512: 32, 1024: 8, 2048: 2}
    assert Budget.fit(geometry, 8192, 50 << 30) == large
    with pytest.raises(RunError, match="--length 2048 or less"):
        small.limits.rows(2056)


def test_a_gpus_batches_of_real_data_hold_little_padding(reader):
    backend = InstantBackend(1024)
    results = run_host_path(reader("bart-span"), DataRequest([real_file("DROP.jsonl*")]), backend)
    assert results.sets["DROP"].mean_batch_size > 16
    assert results.sets["DROP"].padding == pytest.approx(1 - backend.tokens / backend.padded, abs=1e-3)
    assert results.sets["DROP"].padding < 0.1
