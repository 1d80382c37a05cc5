"""The product's builder on TensorRT-RTX, a sibling of TensorRT 11 that parses and builds without a GPU."""

import onnx
import pytest

from benchmarks.tensorrt_build import build_on_rtx
from qaeval.engine.backends.gpu.shapes import Budget
from support.readers import QUICK_SHAPES, slow_except

pytestmark = [pytest.mark.usefixtures("nvidia_wheels"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]


@pytest.mark.parametrize("name", QUICK_SHAPES)
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_graphs_build_with_every_attention_fused(graphs, name, precision):
    for path in graphs(name, "tensorrt", precision)[0].glob("*.onnx"):
        nodes = onnx.load(path, load_external_data=False).graph.node
        attention = sum(node.op_type in ("Attention", "Softmax") for node in nodes)
        _, fused = build_on_rtx(path, Budget({512: 8}, 512), precision)
        assert fused == attention >= 2


@pytest.mark.parametrize("name", slow_except(["bert", "t5-span", "t5-gen", "bart-gen"], "bert"))
def test_fp32_graphs_build_with_a_profile_for_every_bucket(reader, graphs, name):
    folder, described = graphs(name, "tensorrt", "fp32")
    budget = Budget.fit(described.geometry, reader(name).card.max_length, 40 << 30)
    assert max(budget.rows) == reader(name).card.max_length
    for path in folder.glob("*.onnx"):
        size, fused = build_on_rtx(path, budget, "fp32")
        assert (size > 0, fused) == (True, 0)
