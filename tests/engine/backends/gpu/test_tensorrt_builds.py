"""The product's builder on TensorRT-RTX, a sibling of TensorRT 11 that parses and builds without a GPU."""

import onnx
import pytest

from benchmarks.tensorrt_build import build_on_rtx
from qaeval.engine import RunError
from qaeval.engine.backends.gpu.causal import CausalBudget
from qaeval.engine.backends.gpu.plans import EngineBuilder
from qaeval.engine.backends.gpu.shapes import Budget, tensorrt_fuses
from qaeval.engine.families import get_family
from support import tiny
from support.every_family import CHAT_MODELS
from support.readers import QUICK_SHAPES, slow_except

pytestmark = [pytest.mark.usefixtures("nvidia_wheels"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.mark.parametrize("name", QUICK_SHAPES)
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_graphs_build_with_every_attention_fused(graphs, name, precision):
    for path in graphs(name, "tensorrt", precision)[0].glob("*.onnx"):
        nodes = onnx.load(path, load_external_data=False).graph.node
        attention = sum(node.op_type in ("Attention", "Softmax") for node in nodes)
        built = build_on_rtx(path, Budget({512: 8}, 512))
        assert built.fused == attention >= 2
        assert built.with_lengths == sum(node.op_type == "Attention" for node in nodes)
        causal = 2 * (path.name == "decoder.onnx" or name.endswith("span"))  # a decoder's own two see no padding
        assert (built.with_padding_row >= attention - causal, built.with_square_mask) == (True, 0)


@pytest.mark.parametrize("name", slow_except(["bert", "t5-span", "t5-gen", "bart-gen"], "bert"))
def test_fp32_graphs_build_with_a_profile_for_every_bucket(reader, graphs, name):
    folder, described = graphs(name, "tensorrt", "fp32")
    budget = Budget.fit(described.geometry, reader(name).card.max_length, 40 << 30)
    assert max(budget.rows) == reader(name).card.max_length
    for path in folder.glob("*.onnx"):
        built = build_on_rtx(path, budget)
        assert (built.size > 0, built.fused) == (True, 0)


def test_a_plan_that_would_ignore_the_lengths_is_refused(graphs, monkeypatch):
    monkeypatch.setattr(EngineBuilder, "_give_lengths", lambda builder, network: None)
    with pytest.raises(RunError, match="lengths is unused"):
        build_on_rtx(graphs("bert", "tensorrt", "fp16")[0] / "reader.onnx", Budget({512: 8}, 512))


@pytest.mark.parametrize("name", slow_except(["deberta-v3", "deberta-v2", "modernbert"], "modernbert"))
def test_rotary_and_disentangled_graphs_build(graphs, name):
    assert build_on_rtx(graphs(name, "tensorrt", "bf16")[0] / "reader.onnx", Budget({512: 8}, 512)).size > 0


@pytest.mark.parametrize("name", slow_except(["qwen3", "gemma3", "one head of keys", "no shared keys"], "qwen3"))
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_chat_models_attention_is_fused_and_its_scores_stay_in_the_kernel(graphs, monkeypatch, name, precision):
    """TensorRT-RTX lays a layer's keys and its values out anew, in one pass each. No more may touch the cache."""
    for other, heads in (("one head of keys", 1), ("no shared keys", 4)):
        monkeypatch.setitem(
            tiny.MODELS, other, ("qwen3", tiny.MODELS["qwen3"][1] | {"num_key_value_heads": heads}, True)
        )
    built = build_on_rtx(graphs(name, "tensorrt", precision)[0] / "causal.onnx", CausalBudget(1024, 20_000))
    layers = 2 * 2  # in two profiles
    assert (built.fused, built.with_scores) == (layers, 0)
    assert built.over_the_cache <= 2 * layers


@pytest.mark.parametrize("name", slow_except(CHAT_MODELS, "gemma2"))
def test_every_chat_family_builds_and_only_what_has_no_kernel_is_unfused(reader, graphs, name):
    attention = get_family(reader(name).card.family).architecture(reader(name).config).encoder.attention
    built = build_on_rtx(graphs(name, "tensorrt", "bf16")[0] / "causal.onnx", CausalBudget(1024, 4096))
    assert (built.fused, built.with_scores > 0) == ((2, False) if tensorrt_fuses(attention) else (0, True))
