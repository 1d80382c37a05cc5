"""The GPU graphs' arithmetic, computed on the CPU through the GPU's batching and cache code."""

import inspect
from functools import cache

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from onnx.reference import ReferenceEvaluator

from benchmarks.host_path import InstantBackend, run_host_path
from qaeval.engine import RunError
from qaeval.engine.artifacts.folder import MemoryProfile
from qaeval.engine.backends.causal.long_rope import with_long_rope
from qaeval.engine.backends.gpu.cpu_emulation import emulated_backend
from qaeval.engine.backends.gpu.shapes import Budget
from qaeval.engine.backends.onnx_cpu import cpu_backend
from qaeval.engine.backends.ort import ort
from qaeval.engine.backends.pytorch.causal_pass import CausalPasses
from qaeval.engine.backends.pytorch.gpu import open_torch_backend
from qaeval.engine.backends.pytorch.selection import search_spans
from qaeval.engine.data.request import DataRequest
from qaeval.engine.families import get_family
from qaeval.engine.kinds.probes import check_probes
from qaeval.engine.types import Batch, Spans
from qaeval.export import export_reader
from qaeval.export.layers.builder import GraphBuilder
from qaeval.export.layers.selection import add_span_search
from support import tiny
from support.data import mixed_questions, pairs, real_file, sample_questions
from support.every_family import EVERY_FAMILY
from support.readers import (
    MORE_CHAT_SHAPES,
    NEWER_SHAPES,
    QUICK_SHAPES,
    assert_same_answers,
    graph_files,
    module_of,
    reader_on,
    slow_except,
)
from support.spans import assert_equals_brute_force, span_cases

QUESTIONS = pairs(sample_questions("short")[:12] + mixed_questions())
SHAPES = QUICK_SHAPES + NEWER_SHAPES
SHAPES += slow_except([name for name in EVERY_FAMILY if name in MORE_CHAT_SHAPES], "gemma2", "phi4")


def on_the_cpu(source, **options):
    short = get_family(source.card.family).short_length(source.config)
    backend = with_long_rope(cpu_backend(graph_files(source), source.card, 1), short, marks=True)
    return reader_on(source, backend, **options).answer_batch(QUESTIONS)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("target", ["cuda", "tensorrt"])
def test_fp32_gpu_graphs_give_the_cpu_paths_answers(reader, graphs, name, target):
    source, (folder, described) = reader(name), graphs(name, target, "fp32")
    options = {"length": 600, "max_answer_tokens": 64 if target == "cuda" else 5, "top_k": 2}
    found = reader_on(
        source, emulated_backend(graph_files(source, folder), source.card, described.geometry), **options
    ).answer_batch(QUESTIONS)
    expected = on_the_cpu(source, **options)
    assert [answer.text for answer in found] == [answer.text for answer in expected]
    assert assert_same_answers(found, expected, 2e-4) > len(QUESTIONS) / 2


@pytest.mark.parametrize("name", SHAPES)
def test_the_torch_backend_of_a_gpu_gives_the_cpu_paths_answers(reader, name):
    source = reader(name)
    backend, options = open_torch_backend(module_of(source.path), "cpu", "fp32", 512, 2), {"max_answer_tokens": 16}
    found = reader_on(source, backend, **options).answer_batch(QUESTIONS)
    assert assert_same_answers(found, on_the_cpu(source, **options), 2e-4) > len(QUESTIONS) / 2


def test_any_other_family_runs_in_transformers_layers(reader, monkeypatch):
    source = reader("bert")
    monkeypatch.setattr("qaeval.engine.families.bert.Bert.own_torch_layers", False)
    errors = [
        check_probes(open_torch_backend(module_of(source.path), "cpu", form, 512), source.card, source.path, form, "")
        for form in ("fp32", "bf16")
    ]
    assert errors[0].max_error < 2e-4 < errors[1].max_error


@pytest.mark.parametrize("name", ["bert", "bart-span", "t5-gen"])
def test_flash_attention_is_given_each_rows_own_tokens(reader, monkeypatch, name):
    """The kernel needs a GPU, so a loop over the sequences stands in for it."""
    varlen, calls = pytest.importorskip("torch.nn.attention.varlen"), []
    signature = inspect.signature(varlen.varlen_attn)

    def by_sequence(*arguments, **keywords):
        given = signature.bind(*arguments, **keywords).arguments
        calls.append(given)
        pieces = []
        for names, side in ((["query"], "q"), (["key", "value"], "k")):
            starts = given[f"cu_seq_{side}"]
            assert (starts.dtype, starts[0], starts.diff().max() <= given[f"max_{side}"]) == (torch.int32, 0, True)
            pieces += [given[name].transpose(0, 1).split(starts.diff().tolist(), dim=1) for name in names]
        outputs = [(q @ k.mT * given["scale"]).softmax(-1) @ v for q, k, v in zip(*pieces, strict=True)]
        return torch.cat(outputs, dim=1).transpose(0, 1)

    monkeypatch.setattr(varlen, "varlen_attn", by_sequence)
    monkeypatch.setattr("qaeval.engine.backends.pytorch.attention.has_varlen", lambda *_: True)
    source = reader(name)
    check_probes(open_torch_backend(module_of(source.path), "cpu", "fp32", 512), source.card, source.path, "fp32", "")
    assert calls


def search_in_a_graph(path):
    g = GraphBuilder({"": 24})
    logits = g.input("logits", np.float32, ["rows", "width", 2])
    add_span_search(g, logits, g.positions(logits, 1), *(g.input(n, np.int64, ["rows", 1]) for n in ("first", "stop")))
    g.save(path)
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])

    def search(logits, bounds, band):
        first, stop = bounds[:, 1:2].astype(np.int64), bounds[:, 2:3].astype(np.int64)
        return session.run(None, {"logits": logits, "first": first, "stop": stop, "band": band})

    return search


def search_in_torch(logits, bounds, band):
    outputs = {"indices": torch.empty(len(logits), 2, dtype=torch.int32), "values": torch.empty(len(logits), 3)}
    search_spans(
        torch.tensor(logits),
        {"bounds": torch.tensor(bounds), "band": band, "logits": torch.empty(logits.shape)} | outputs,
    )
    return [output.numpy() for output in outputs.values()]


@pytest.fixture(scope="module", params=["graph", "torch"])
def span_search(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("search") / "search.onnx"
    on_device = search_in_a_graph(path) if request.param == "graph" else search_in_torch

    def search(logits, bounds, cap):
        logits = np.pad(logits, ((0, 0), (0, 7), (0, 0)), constant_values=99)  # padding must never win
        return Spans.unpack(*on_device(logits, bounds, np.arange(min(cap, logits.shape[1]), dtype=np.int32)))

    return search


@given(span_cases())
def test_the_span_search_on_the_device_equals_brute_force(span_search, case):
    logits, batch, cap = case
    assert_equals_brute_force(span_search(logits, batch.bounds, cap), logits, batch, cap, first_of_ties=False)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_logit_that_is_not_finite_shows_in_the_graphs_output(span_search, value):
    logits = np.zeros((1, 9, 2), np.float32)
    logits[0, 5, 1] = value
    assert not np.isfinite(span_search(logits, np.array([[9, 1, 8, 1]]), 30).log_probability[0])


@pytest.mark.parametrize("name", ["roberta", "flan-span", "t5-gen", "bart-gen"])
@pytest.mark.parametrize(("target", "precision"), [("cuda", "fp16"), ("tensorrt", "bf16"), ("tensorrt", "fp32")])
def test_graphs_hold_attention_in_forms_that_their_runtime_honours(graphs, name, target, precision):
    for path in graphs(name, target, precision)[0].glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)  # with strict type inference
        model = onnx.load(path, load_external_data=False)
        domains = {opset.domain: opset.version for opset in model.opset_import}
        assert domains == {"": 24} | ({"com.microsoft": 1} if target == "cuda" else {})
        attention = [node for node in model.graph.node if node.op_type == "Attention"]
        biased = name.startswith(("t5", "flan")) and path.name == "encoder.onnx"
        plain = target == "tensorrt" and (precision == "fp32" or path.name == "decoder.onnx" or biased)
        assert bool(attention) != plain
        for node in attention if target == "tensorrt" else ():  # the same lengths, and no mask, past or is_causal
            assert (node.input[3:], len(node.output)) == (["", "", "", attention[0].input[6]], 1)
            assert [attribute.name for attribute in node.attribute] == ["scale"]
        if path.name != "encoder.onnx":
            assert {o.name for o in model.graph.output if not o.name.startswith("new_")} - {"logits"} == {
                "indices",
                "values",
            }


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
        feeds = {"ids": ids, "bounds": np.int32([[16, 3, 15, 3]]), "lengths": np.int32([16])}
        feeds["band"] = np.arange(16, dtype=np.int32)
        return ReferenceEvaluator(onnx.load(folder / "reader.onnx")).run(["values"], feeds)[0]

    with torch.no_grad():
        assert model.encoder(torch.tensor(ids), output_hidden_states=True).hidden_states[1].abs().max() > 65504
    np.testing.assert_allclose(values("fp16"), values("fp32"), atol=0.05)
    batch = Batch(ids[0], np.int32([[16, 3, 15, 3]]))
    under_torch = open_torch_backend(module_of(source), "cpu", "fp16", 16).spans(batch, 16)
    np.testing.assert_allclose(under_torch.score, values("fp32")[:, 0], atol=0.05)


@pytest.mark.parametrize("runtime", ["cuda", "tensorrt", "torch"])
def test_a_tied_embedding_and_head_are_one_tensor_in_half_precision(reader, graphs, runtime):
    if runtime == "torch":
        passes = CausalPasses(module_of(reader("qwen3").path), torch.device("cpu"), torch.bfloat16)
        sizes = [tensor.nbytes for tensor in {passes._head, passes._net.words}]
    else:
        model = onnx.load(graphs("qwen3", runtime, "bf16")[0] / "causal.onnx")
        sizes = [len(tensor.raw_data) for tensor in model.graph.initializer if tiny.VOCABULARY in tensor.dims]
    assert sizes == [2 * tiny.VOCABULARY * reader("qwen3").config["hidden_size"]]


def test_the_budget_follows_memory_and_attentions_square():
    geometry = MemoryProfile(0, 0, 0, 0, 50_000, 150)
    large, small = (Budget.fit(geometry, 8192, gigabytes << 30) for gigabytes in (56, 2))
    assert large.rows == {128: 512, 256: 256, 512: 128, 1024: 64, 2048: 16, 4096: 4, 8192: 1}
    assert small.rows == {128: 128, 256: 64, 512: 32, 1024: 8, 2048: 2}
    assert [large.batch_rows(width) for width in (40, 128, 264, 512, 4096)] == [512, 256, 124, 64, 4]
    assert Budget.fit(geometry, 8192, 50 << 30) == large
    with pytest.raises(RunError, match="--length 2048 or less"):
        small.batch_rows(2056)


def test_a_gpus_batches_of_real_data_are_full_and_hold_little_padding(reader):
    backend = InstantBackend(1024)
    entry = run_host_path(reader("bart-span"), DataRequest([real_file("DROP.jsonl*")]), backend).sets["DROP"]
    tokens, padded = np.mean(backend.batches, axis=0)
    assert 20_000 < tokens < padded <= 32_768
    assert entry.padding == pytest.approx(1 - tokens / padded, abs=1e-3)
    assert entry.padding < 0.06
