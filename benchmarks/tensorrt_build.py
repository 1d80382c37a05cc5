"""Builds a reader's plans on TensorRT-RTX, which needs no GPU: the time, the size and the fused attention layers."""

import argparse
import re
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from qaeval.engine import RunError
from qaeval.engine.artifacts.folder import GRAPH_VERSIONS, ReaderFolder
from qaeval.engine.backends.gpu.assembly import AnyBudget, fit_budget
from qaeval.engine.backends.gpu.backend import GpuReader
from qaeval.engine.backends.gpu.plans import EngineBuilder, profiles_for

from .common import launch, timed


@cache
def _builder() -> EngineBuilder:
    import tensorrt_rtx

    return EngineBuilder(tensorrt_rtx, keep_all=True)


class Built(NamedTuple):
    size: int  # in bytes
    fused: int  # attention kernels, over all profiles
    with_lengths: int  # those of them that read the rows' lengths,
    with_padding_row: int  # those that read one row of a mask for each input,
    with_square_mask: int  # and those that read a mask by row, query and key
    over_the_cache: int  # other kernels that read a chat model's cached keys or values
    with_scores: int  # and those that write or read scores by head, query and key


def build_on_rtx(graph: Path, budget: AnyBudget, version: int = GRAPH_VERSIONS["tensorrt"]) -> Built:
    builder = _builder()
    builder.messages.clear()
    with TemporaryDirectory() as scratch:
        plan = builder.build(graph, profiles_for(budget, version), Path(scratch) / "timings")
    if faults := [message for message in builder.messages if "not self-consistent" in message]:
        raise RunError(faults[0])  # TensorRT itself only warns
    final_layers = "\n".join(message for message in builder.messages if message.startswith("Layers:"))
    fused = re.findall(r"(?m)^Name: _gem[mv]_mha.*", final_layers)  # only the log tells of them
    inputs = "Name: lengths", r"Dimensions: \[-1,1,1,", r"Dimensions: \[-1,\d+,-1,-1\]"
    others = re.findall(r"(?m)^Name: (?!_gem[mv]_mha).*", final_layers)
    tensors = r"Name: (key|value)_\d+,", r"Dimensions: \[(\d+|1,([2-9]|\d\d+)),-1,-1\]"
    counts = [sum(bool(re.search(kind, line)) for line in fused) for kind in inputs]
    counts += [sum(bool(re.search(kind, line)) for line in others) for kind in tensors]
    return Built(plan.nbytes, len(fused), *counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a reader folder that was exported with --target tensorrt")
    parser.add_argument("--memory-gb", type=int, default=56, help="the working memory to plan for")
    options = parser.parse_args()
    reader = ReaderFolder.open(options.folder)
    if reader.graphs.target != "tensorrt" or not reader.graphs.geometry:
        parser.error(f"{options.folder} was not exported with --target tensorrt")
    budget = fit_budget(
        GpuReader(reader.card, reader.graphs.geometry, reader.graphs.precision), options.memory_gb << 30
    )
    for graph in sorted(reader.path.glob("*.onnx")):
        built, seconds = timed(build_on_rtx, graph, budget, reader.graphs.version)
        print(f"{graph.name}: {seconds:.1f} s, {budget}, {built}")


if __name__ == "__main__":
    launch(main)
