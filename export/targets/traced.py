"""The graph of a span model that qaeval does not build itself: Optimum traces it, and it is given qaeval's inputs."""

import contextlib
import io
import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx_ir as ir

from ...engine.artifacts.card import Card
from ...engine.families.family import UnsupportedError
from ...engine.kinds import kind_of
from ...engine.kinds.checkpoints import find_checkpoint
from ...engine.types import FIRST_SEGMENT
from ...engine.utils.errors import InputError, flag, one_line
from ..layers.builder import GraphBuilder


def write_traced_graph(source: Path, card: Card, path: Path) -> None:
    from optimum.exporters.onnx import onnx_export_from_model

    checkpoint = find_checkpoint(source)
    module = kind_of(card).load_module(checkpoint)
    with TemporaryDirectory(dir=path.parent) as scratch:
        logging.getLogger("optimum").setLevel(logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
                onnx_export_from_model(module.model, scratch, task="question-answering", do_validation=False)
        except Exception as error:  # an architecture that it does not know, or an operator that ONNX lacks
            cause = one_line(error)[:200]
            raise UnsupportedError(
                f"Optimum cannot export the {card.family} model {card.source}: {cause}. Run it with "
                f"{flag('backend', 'torch')}."
            ) from error
        traced = ir.load(Path(scratch, "model.onnx"))
        g = GraphBuilder(dict(traced.opset_imports))
        ids, bounds = g.input("ids", np.int32, [1, "length"]), g.input("bounds", np.int32, [1, 4])
        first_segment = g.cast(g.op("Gather", bounds, g.constant([FIRST_SEGMENT]), axis=1), np.int64)
        second = g.cast(g.op("Not", g.op("Less", g.positions(ids, 1), first_segment)), np.int64)
        zeros = g.op("Sub", second, second)
        given = {
            "input_ids": g.cast(ids, np.int64),
            "attention_mask": g.op("Add", zeros, g.constant(1)),
            "token_type_ids": second if module.family.takes_segments(checkpoint.config) else zeros,
        }
        if unknown := [value.name for value in traced.graph.inputs if value.name not in given]:
            raise InputError(
                f"{card.source} also takes {', '.join(map(str, unknown))}. Give a model that reads only text."
            )
        start, end = (g.op("Reshape", logits, g.constant([1, -1, 1])) for logits in g.inline(traced.graph, given))
        g.output("logits", g.op("Concat", start, end, axis=2), np.float32, [1, "length", 2])
        g.metadata["bytes_per_square"] = str(24 * module.heads)  # several copies of each head's scores
        g.save(path)
