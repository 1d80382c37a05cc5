"""The product's builder on TensorRT-RTX, a sibling of TensorRT 11 that parses and builds without a GPU."""

import onnx
import pytest

from benchmarks.tensorrt_build import build_on_rtx
from qaeval.engine import RunError
from qaeval.engine.backends.gpu.causal import CausalBudget, StepShape
from qaeval.engine.backends.gpu.plans import EngineBuilder
from qaeval.engine.backends.gpu.shapes import Budget
from support.readers import NEWER_SHAPES, QUICK_SHAPES, slow_except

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


@pytest.mark.parametrize("name", slow_except(NEWER_SHAPES, "qwen3", "modernbert"))
def test_rotary_disentangled_and_decoder_only_graphs_build(reader, graphs, name):
    (folder, described), card = graphs(name, "tensorrt", "bf16"), reader(name).card
    causal = CausalBudget((StepShape(8, 1, 1024), StepShape(2, 256, 1024)), 4096)
    (path,) = folder.glob("*.onnx")
    assert build_on_rtx(path, causal if card.kind == "d_gen" else Budget({512: 8}, 512)).size > 0
    assert described.geometry.layers == 2 * card.kind == "d_gen"
