"""Builds a reader's plans on TensorRT-RTX, which needs no GPU: the time, the size and the fused attention layers."""

import argparse
import re
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from qaeval.engine import RunError
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.gpu.plans import EngineBuilder, profiles_for
from qaeval.engine.backends.gpu.shapes import Budget
from qaeval.engine.types import Precision

from .common import launch, timed


@cache
def _builder() -> EngineBuilder:
    import tensorrt_rtx

    return EngineBuilder(tensorrt_rtx, keep_all=True)


def build_on_rtx(graph: Path, budget: Budget, precision: Precision) -> tuple[int, int]:
    """The plan's bytes, and its fused attention kernels over all profiles. Only the log tells of those."""
    builder = _builder()
    builder.messages.clear()
    with TemporaryDirectory() as scratch:
        plan = builder.build(graph, profiles_for(budget), precision, Path(scratch) / "timings")
    if faults := [message for message in builder.messages if "not self-consistent" in message]:
        raise RunError(faults[0])  # TensorRT itself only warns
    final_layers = "\n".join(message for message in builder.messages if message.startswith("Layers:"))
    return plan.nbytes, len(re.findall(r"(?m)^Name: _gem[mv]_mha", final_layers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a reader folder that was exported with --target tensorrt")
    parser.add_argument("--memory-gb", type=int, default=56, help="the working memory to plan for")
    options = parser.parse_args()
    reader = ReaderFolder.open(options.folder)
    if reader.graphs.target != "tensorrt" or not reader.graphs.geometry:
        parser.error(f"{options.folder} was not exported with --target tensorrt")
    budget = Budget.fit(reader.graphs.geometry, reader.card.max_length, options.memory_gb << 30)
    for graph in sorted(reader.path.glob("*.onnx")):
        (size, fused), seconds = timed(build_on_rtx, graph, budget, reader.graphs.precision)
        print(f"{graph.name}: {seconds:.1f} s, {size / 1e6:.0f} MB, {fused} fused attentions, rows {budget.rows}")


if __name__ == "__main__":
    launch(main)
