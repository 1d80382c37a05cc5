"""Writes one target's graphs from a reader's source weights, and checks them. Only tracing needs torch."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from ..engine.artifacts.card import Card
from ..engine.artifacts.folder import (
    GRAPH_VERSIONS,
    GRAPHS_FILE,
    SPAN_GRAPH,
    WEIGHTS_FILE,
    Calibration,
    Graphs,
    MemoryProfile,
    Parity,
    stored_config,
)
from ..engine.backends.gpu.cpu_emulation import emulated_backend
from ..engine.backends.kernels import KERNEL_VERSION, require_kernels
from ..engine.backends.onnx_cpu import cpu_backend
from ..engine.backends.protocol import Backend
from ..engine.backends.sessions import open_session
from ..engine.families import get_family
from ..engine.kinds.probes import QUICK_PROBES, check_probes
from ..engine.types import Precision, Target
from ..engine.utils import hardware
from ..engine.utils.storage import file_hash, folder_hashes, read_document, write_document
from ..engine.utils.threads import meanwhile
from .layers.streamed import StreamedLinears
from .layers.weights import Weights
from .quantization.calibration import write_int8_graphs, write_int8_kernel_graphs
from .quantization.linear import Int16Linears
from .quantization.thresholds import int16_thresholds
from .support import require_exportable
from .targets import save_graphs
from .targets.cpu import CpuGraphs
from .targets.gpu import GpuGraphs
from .targets.gpu_attention import attention_form
from .targets.kernels import KernelGraphs


def write_graphs(source: Path, card: Card, target: Target, precision: Precision, out: Path) -> Graphs:
    """Put the graphs of the reader in `source` into `out`. A mismatch with transformers raises `RunError`."""
    require_exportable(card, target, precision)

    def check(backend: Backend) -> Parity:
        return check_probes(backend, card, source, "fp32", "The export")

    family = get_family(card.family)
    if not family.builds(card.kind):
        from .targets.traced import write_traced_graph

        write_traced_graph(source, card, out / SPAN_GRAPH)
        return describe_graphs(out, target, precision, check(cpu_backend([out / SPAN_GRAPH], card, streams=1)))
    model, weights = family.architecture(stored_config(source)), Weights(source / WEIGHTS_FILE)

    def write_for_gpu(written: Precision, folder: Path) -> tuple[list[Path], MemoryProfile]:
        writer = GpuGraphs(card, model, weights, written, attention_form(target, precision))
        return save_graphs(writer, card, folder), writer.memory_profile()

    geometry = calibration = None
    if target == "cpu":
        files = save_graphs(CpuGraphs(card, model, weights), card, out)
        # Packing the weights would copy them, and pay off only after many more inputs.
        parity = check(cpu_backend(files, card, streams=1, session=partial(open_session, seldom=True)))
        if precision == "int8":
            calibration = write_int8_graphs(source, card, model, weights, out)
    elif precision == "fp32":
        files, geometry = write_for_gpu(precision, out)
        parity = check(emulated_backend(files, card, geometry, packed=False))
    else:
        # A CPU cannot judge half precision, so it checks an fp32 twin. The GPU checks these when it loads them.
        with TemporaryDirectory(dir=out) as twin:
            files, geometry = write_for_gpu("fp32", Path(twin))
            parity = check(emulated_backend(files, card, geometry, packed=False))
        geometry = write_for_gpu(precision, out)[1]
    return describe_graphs(out, target, precision, parity, geometry, calibration)


def write_kernel_graphs(source: Path, card: Card, precision: Precision, out: Path, int16: Path | None = None) -> Graphs:
    """The graphs in qaeval's own operators. Those in int8 are held against the folder of those in `int16`."""
    model, weights = get_family(card.family).architecture(stored_config(source)), Weights(source / WEIGHTS_FILE)
    library = require_kernels(precision).library
    describe = partial(describe_graphs, out, "cpu", precision, kernels=KERNEL_VERSION)
    if precision == "int8":
        assert int16
        calibration = write_int8_kernel_graphs(source, card, model, weights, int16, out, library)
        return describe(read_document(int16 / GRAPHS_FILE, Graphs).parity, calibration=calibration)
    exact = precision == "fp32"
    writer = KernelGraphs(card, model, weights, lambda name: StreamedLinears() if exact else Int16Linears())
    files = save_graphs(writer, card, out)
    with meanwhile(partial(_hashes, out)) as hashes:
        backend = cpu_backend(files, card, hardware.cores(), session=partial(open_session, library=library))
        most = QUICK_PROBES if exact else None  # the int16 graphs have the same nodes, and replay all probes
        parity = check_probes(backend, card, source, precision, f"The {precision} form", most=most)
    return describe(parity, calibration=None if exact else int16_thresholds(parity), files=hashes.result())


def slim_stages(precision: Precision) -> tuple[Precision, ...]:
    return precision, "int16" if precision == "int8" else "fp32"


def write_slim_stages(source: Path, card: Card, precision: Precision) -> Graphs:
    """Into subfolders of `source`: the graphs in int16 or int8, and those that settle their close calls."""
    stages = slim_stages(precision)
    for name in stages:
        (source / name).mkdir()
    written = {name: write_kernel_graphs(source, card, name, source / name, source / "int16") for name in stages[::-1]}
    files = {f"{name}/{file}": digest for name in stages for file, digest in folder_hashes(source / name).items()}
    graphs = msgspec.structs.replace(written[precision], files=files, stages=stages)
    write_document(source / GRAPHS_FILE, graphs)
    return graphs


def _hashes(folder: Path) -> dict[str, str]:
    return {file.name: file_hash(file) for file in sorted(folder.glob("*.onnx*"))}


def describe_graphs(
    out: Path,
    target: Target,
    precision: Precision,
    parity: Parity,
    geometry: MemoryProfile | None = None,
    calibration: Calibration | None = None,
    kernels: int = 0,
    files: dict[str, str] | None = None,
) -> Graphs:
    graphs = Graphs(
        target=target,
        precision=precision,
        version=GRAPH_VERSIONS[target],
        files=files or _hashes(out),
        parity=parity,
        geometry=geometry,
        calibration=calibration,
        kernels=kernels,
    )
    write_document(out / GRAPHS_FILE, graphs)
    return graphs
