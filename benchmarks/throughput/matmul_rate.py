"""The machine's rate at large matrix products, and how many of them a reader's encoder needs."""

import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx_ir as ir

from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.onnx_cpu import open_session
from qaeval.engine.data.question import Question
from qaeval.engine.kinds import kind_of
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.text.windows import WindowCutter
from qaeval.engine.utils import hardware
from qaeval.export.layers.builder import GraphBuilder

from ..common import timed

_SIZE, _REPEATS = 1536, 10


def product_rate(int8: bool) -> float:
    """Operations per second in ONNX Runtime, with one stream on each core: the best of three."""
    g, shape, cores = GraphBuilder({"": 23}), [_SIZE, _SIZE], hardware.cores()
    operator, given, weight, made = (
        ("MatMulInteger", np.uint8, np.int8, np.int32) if int8 else ("MatMul", np.float32, np.float32, np.float32)
    )
    values = np.random.default_rng(0).integers(0, 60, shape)
    g.output("y", g.op(operator, g.input("x", given, shape), g.constant(values, weight)), made, shape)
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(cores) as pool:
        g.save(Path(scratch, "product.onnx"))
        session, feeds = open_session(Path(scratch, "product.onnx"), 1), {"x": values.astype(given)}

        def multiply(_: int) -> None:
            session.run(None, feeds)

        seconds = min(timed(lambda: list(pool.map(multiply, range(cores * _REPEATS))))[1] for _ in range(3))
    return 2 * _SIZE**3 * cores * _REPEATS / seconds


def encoder_operations(reader: ReaderFolder, length: int, questions: list[Question]) -> float:
    """For the mean question, in dense products with weights. Attention, sparse ones and a decoder come on top."""
    nodes = ir.load(kind_of(reader.card).graph_files(reader.path)[0]).graph
    matrices = [node.inputs[1] for node in nodes if node.op_type == "MatMul"]
    weights = sum(math.prod(m.const_value.shape.numpy()) for m in matrices if m and m.const_value)
    prepared = WindowCutter(
        stored_tokenizer(reader.path), kind_of(reader.card).resolve(AnswerOptions(length), reader.card)
    ).prepare(questions)
    return 2 * weights * sum(len(window.ids) for entry in prepared for window in entry.windows) / len(questions)
