"""Writes one target's graphs from a reader's source weights, and checks them. Only tracing needs torch."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ..engine.backends.contract import Backend
from ..engine.backends.gpu.rehearsal import rehearsal_backend
from ..engine.backends.onnx_cpu import OnnxCpuBackend
from ..engine.backends.probes import check_probes
from ..engine.errors import InputError
from ..engine.readers.card import Card
from ..engine.readers.checkpoint import OWN_FAMILIES
from ..engine.readers.folder import (
    DECODER_GRAPH,
    GRAPH_VERSION,
    GRAPHS_FILE,
    WEIGHTS_FILE,
    Calibration,
    Geometry,
    Graphs,
    Parity,
    Precision,
    Target,
    encoder_graph_name,
    stored_config,
)
from ..engine.runs.environment import installed
from ..engine.storage import file_hash, write_document
from . import cpu
from .architecture import read_architecture
from .calibration import write_int8_graphs
from .gpu import GpuGraphs, attention_form
from .network import Weights


def require_exportable(card: Card, target: Target, precision: Precision) -> None:
    if card.family in OWN_FAMILIES:
        return
    traced = f"{card.source} is a {card.family} model, which qaeval exports through Optimum"
    if (target, precision) != ("cpu", "fp32"):
        raise InputError(f"{traced}, for the CPU in fp32 only. On a GPU, run it with --backend torch.")
    if not installed("optimum-onnx"):
        raise InputError(f"{traced}. Install the optimum extra: pip install '.[optimum]' in qaeval's folder.")


def write_graphs(source: Path, card: Card, target: Target, precision: Precision, out: Path) -> Graphs:
    """Put the graphs of the reader in `source` into `out`. A mismatch with transformers raises `RunError`."""
    require_exportable(card, target, precision)

    def check(backend: Backend) -> Parity:
        return check_probes(backend, card, source, "fp32", "The export")

    if card.family not in OWN_FAMILIES:
        from .traced import write_traced_graph

        write_traced_graph(source, card, out / encoder_graph_name(card))
        return _describe(out, target, precision, check(OnnxCpuBackend(out, card, streams=1)))
    model = read_architecture(stored_config(source))
    weights = Weights(source / WEIGHTS_FILE)

    def write_for_gpu(written: Precision, folder: Path) -> Geometry:
        builder = GpuGraphs(card, model, weights, written, attention_form(target, precision))
        builder.encoder().save(folder / encoder_graph_name(card))
        if card.generative:
            builder.decoder().save(folder / DECODER_GRAPH)
        return builder.geometry()

    geometry = calibration = None
    if target == "cpu":
        cpu.encoder_graph(card, model, weights).save(out / encoder_graph_name(card))
        if card.generative:
            cpu.decoder_graph(card, model, weights).save(out / DECODER_GRAPH)
        parity = check(OnnxCpuBackend(out, card, streams=1))
        if precision == "int8":
            calibration = write_int8_graphs(source, card, model, weights, out)
    elif precision == "fp32":
        geometry = write_for_gpu(precision, out)
        parity = check(rehearsal_backend(out, card, geometry))
    else:
        # A CPU cannot judge half precision, so it checks an fp32 twin. The GPU checks these when it loads them.
        with TemporaryDirectory(dir=out) as twin:
            parity = check(rehearsal_backend(Path(twin), card, write_for_gpu("fp32", Path(twin))))
        geometry = write_for_gpu(precision, out)
    return _describe(out, target, precision, parity, geometry, calibration)


def _describe(
    out: Path,
    target: Target,
    precision: Precision,
    parity: Parity,
    geometry: Geometry | None = None,
    calibration: Calibration | None = None,
) -> Graphs:
    files = {file.name: file_hash(file) for file in sorted(out.glob("*.onnx*"))}
    graphs = Graphs(
        target=target,
        precision=precision,
        version=GRAPH_VERSION,
        files=files,
        parity=parity,
        geometry=geometry,
        calibration=calibration,
    )
    write_document(out / GRAPHS_FILE, graphs)
    return graphs
