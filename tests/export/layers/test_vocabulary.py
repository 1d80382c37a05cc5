"""A decoder-only model's embedding and head: what they store, and what half precision keeps of the logits."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import save_file

from qaeval.engine.families import get_family
from qaeval.export.layers.builder import GraphBuilder
from qaeval.export.layers.vocabulary import Vocabulary
from qaeval.export.layers.weights import Weights
from support import tiny
from support.readers import graph_files

WORDS = "model.embed_tokens"
TABLE = np.random.default_rng(0).normal(size=(500, 64)).astype(np.float32)


@pytest.fixture
def run(reader, tmp_path):
    """Builds a graph over a tied table. Gives its output for one input, and the types of its copies of the table."""
    model = get_family("qwen3").architecture(reader("qwen3").config)

    def run(table, dtype, given, build):
        save_file({f"{WORDS}.weight": table}, tmp_path / "weights")
        g = GraphBuilder({"": 23})
        vocabulary = Vocabulary(g, Weights(tmp_path / "weights"), model, np.dtype(dtype))
        g.output("y", build(vocabulary, g.input("x", given.dtype, given.shape)), np.float32, [None, None])
        g.save(tmp_path / "graph.onnx")
        graph = onnx.load(tmp_path / "graph.onnx")
        tables = [onnx.numpy_helper.to_array(tensor) for tensor in graph.graph.initializer]
        return ReferenceEvaluator(graph).run(None, {"x": given})[0], [t.dtype for t in tables if t.shape == table.shape]

    return run


@pytest.mark.parametrize(("name", "copies"), [("qwen3", 1), ("llama", 2)])
def test_a_tied_table_is_stored_once(reader, name, copies):
    tensors = onnx.load(graph_files(reader(name))[0], load_external_data=False).graph.initializer
    assert sum(tiny.VOCABULARY in tensor.dims for tensor in tensors) == copies


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float32])
def test_an_embedding_of_its_own_has_the_smallest_type_that_loses_nothing(run, dtype):
    table, ids = TABLE.astype(dtype).astype(np.float32), np.array([499, 0, 7], np.int32)
    found, stored = run(table, np.float32, ids, lambda vocabulary, x: vocabulary.embed(WORDS, x, shared=False))
    assert stored == [dtype]
    np.testing.assert_array_equal(found, table[ids])


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_the_best_logits_are_not_rounded_to_half_precision(run, dtype):
    table, states = TABLE.astype(dtype).astype(np.float32), (TABLE[:40] + TABLE[40:80]).astype(dtype)
    found, stored = run(table, dtype, states, lambda vocabulary, x: vocabulary.logits(x))
    expected = states.astype(np.float64) @ table.T
    assert stored == [dtype]
    np.testing.assert_allclose(np.sort(found)[:, -8:], np.sort(expected)[:, -8:], atol=1e-4)
    np.testing.assert_allclose(found, expected, atol=0.5)
    assert np.abs(found - expected).max() > 1e-3  # the others were rounded, so this test can tell
