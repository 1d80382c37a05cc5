"""Writes one target's graphs from a reader's source weights, and checks them. Needs neither torch nor a network."""

import json
from pathlib import Path

from ..engine.backends.onnx_cpu import OnnxCpuBackend
from ..engine.backends.probes import Probes, check_probes
from ..engine.readers.card import Card
from ..engine.readers.folder import (
    CONFIG_FILE,
    GRAPH_VERSION,
    GRAPHS_FILE,
    PROBES_FILE,
    WEIGHTS_FILE,
    Graphs,
    Precision,
    Target,
)
from ..engine.storage import file_hash, read_document, write_document
from . import cpu
from .architecture import read_architecture
from .network import Weights


def write_graphs(source: Path, card: Card, target: Target, precision: Precision, out: Path) -> Graphs:
    """Put the graphs of the reader in `source` into `out`. A mismatch with transformers raises `RunError`."""
    model = read_architecture(json.loads((source / CONFIG_FILE).read_text()))
    weights = Weights(source / WEIGHTS_FILE)
    cpu.encoder_graph(card, model, weights).save(out / ("encoder.onnx" if card.generative else "reader.onnx"))
    if card.generative:
        cpu.decoder_graph(card, model, weights).save(out / "decoder.onnx")
    probes = read_document(source / PROBES_FILE, Probes).probes
    parity = check_probes(OnnxCpuBackend(out, card, streams=1), card, probes, "fp32", "The export")
    files = {file.name: file_hash(file) for file in sorted(out.glob("*.onnx*"))}
    graphs = Graphs(target=target, precision=precision, version=GRAPH_VERSION, files=files, parity=parity)
    write_document(out / GRAPHS_FILE, graphs)
    return graphs
