"""The graphs of each target: the CPU, and the GPU runtimes."""

from pathlib import Path

from ...engine.artifacts.card import Card
from ...engine.kinds import kind_of
from ...engine.kinds.kind import GraphWriter
from ...engine.types import Precision
from ..layers.builder import GraphBuilder, building


def save_graphs(
    writer: GraphWriter[GraphBuilder], card: Card, folder: Path, precision: Precision = "fp32"
) -> list[Path]:
    """Write the graphs that the card's kind needs."""
    kind = kind_of(card)
    files = kind.graph_files(folder, precision)
    for path, build in zip(files, kind.graphs(writer), strict=True):
        with building(path):
            build().save(path)
    return files
