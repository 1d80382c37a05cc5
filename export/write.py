"""Writes one target's graphs from a reader's source weights, and checks them. Only tracing needs torch."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ..engine.artifacts.card import Card
from ..engine.artifacts.checkpoint import OWN_FAMILIES
from ..engine.artifacts.folder import (
    DECODER_GRAPH,
    GRAPH_VERSION,
    GRAPHS_FILE,
    WEIGHTS_FILE,
    Calibration,
    Graphs,
    MemoryProfile,
    Parity,
    Precision,
    Target,
    encoder_graph_name,
    stored_config,
)
from ..engine.backends.gpu.cpu_emulation import emulated_backend
from ..engine.backends.onnx_cpu import OnnxCpuBackend
from ..engine.backends.protocol import Backend
from ..engine.families.architecture import read_architecture
from ..engine.kinds.probes import check_probes
from ..engine.runtime.environment import installed
from ..engine.utils.errors import InputError
from ..engine.utils.storage import file_hash, write_document
from .layers.network import Weights
from .quantization.calibration import write_int8_graphs
from .targets import cpu
from .targets.gpu import GpuGraphs, attention_form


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
        from .targets.traced import write_traced_graph

        write_traced_graph(source, card, out / encoder_graph_name(card))
        return _describe(out, target, precision, check(OnnxCpuBackend(out, card, streams=1)))
    model = read_architecture(stored_config(source))
    weights = Weights(source / WEIGHTS_FILE)

    def write_for_gpu(written: Precision, folder: Path) -> MemoryProfile:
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
        parity = check(emulated_backend(out, card, geometry))
    else:
        # A CPU cannot judge half precision, so it checks an fp32 twin. The GPU checks these when it loads them.
        with TemporaryDirectory(dir=out) as twin:
            parity = check(emulated_backend(Path(twin), card, write_for_gpu("fp32", Path(twin))))
        geometry = write_for_gpu(precision, out)
    return _describe(out, target, precision, parity, geometry, calibration)


def _describe(
    out: Path,
    target: Target,
    precision: Precision,
    parity: Parity,
    geometry: MemoryProfile | None = None,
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
