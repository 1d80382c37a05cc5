"""Gives a run the graphs that it needs. Those that the reader's folder lacks are derived once, into the cache."""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from ..engine.artifacts.folder import GRAPH_VERSIONS, GRAPHS_FILE, WEIGHTS_FILE, Graphs, ReaderFolder, verify
from ..engine.backends.choice import Runtime
from ..engine.backends.kernels import KERNEL_VERSION, Kernels, find_kernels
from ..engine.families import get_family
from ..engine.runtime.loading import Loader, own_loader, require_current
from ..engine.types import Precision, Target, quantized
from ..engine.utils.progress import log
from ..engine.utils.storage import cache_lock, is_intact
from ..engine.utils.threads import meanwhile
from ..engine.utils.workspace import Workspace
from ..export.support import new_folder, require_room, stock_precisions


def loader_for(workspace: Workspace, reader: ReaderFolder, runtime: Runtime) -> Loader:
    require_current(reader)
    if reader.slim:
        return own_loader(reader, runtime, workspace.cache)
    target, precision = runtime.spec.target, runtime.precision
    builds = get_family(reader.card.family).builds(reader.card.kind)
    if quantized(precision) and builds and isinstance(find_kernels(), Kernels):
        return Loader(
            reader, None, runtime, workspace.cache, kernel_folders=_kernel_folders(workspace, reader, runtime)
        )
    folder = _stock_folder(workspace, reader, target, precision) if target else None
    return Loader(reader, folder, runtime, workspace.cache, folder != reader.path)


def _stock_folder(workspace: Workspace, reader: ReaderFolder, target: Target, precision: Precision) -> Path:
    own = reader.graphs
    if (own.target, own.version) == (target, GRAPH_VERSIONS[target]) and precision in own.precisions:
        return reader.path
    return _derived(
        workspace,
        reader,
        f"{target} {precision}",
        GRAPH_VERSIONS[target],
        stock_precisions(precision),
        lambda write, out: write.write_graphs(reader.path, reader.card, target, precision, out),
    )


def _kernel_folders(workspace: Workspace, reader: ReaderFolder, runtime: Runtime) -> tuple[Path, ...]:
    """The graphs in the run's precision first, and then those that settle their close calls."""

    def derived(precision: Precision, int16: Path | None = None) -> Path:
        exact = precision == "fp32"  # its weights are as large as the checkpoint's, and int16 is written meanwhile
        return _derived(
            workspace,
            reader,
            f"kernel {precision}",
            KERNEL_VERSION,
            ("int16" if exact else precision,),
            lambda write, out: write.write_kernel_graphs(reader.path, reader.card, precision, out, int16),
            streamed=exact,
        )

    with meanwhile(lambda: (derived("fp32"),) if runtime.recheck else ()) as exact:
        int16 = derived("int16")
    quick = (derived("int8", int16), int16) if runtime.precision == "int8" else (int16,)
    return (*quick, *exact.result()) if runtime.recheck else quick[:1]


def _derived(
    workspace: Workspace,
    reader: ReaderFolder,
    what: str,
    version: int,
    precisions: tuple[Precision, ...],
    make: Callable[[ModuleType, Path], object],
    streamed: bool = False,
) -> Path:
    path = workspace.cache / "graphs" / f"{reader.manifest.weights}-{what.replace(' ', '-')}-v{version}"
    with cache_lock(path):
        if not is_intact(path, GRAPHS_FILE, Graphs):
            from ..export import write

            verify(reader.path, reader.manifest.files, WEIGHTS_FILE)
            size = (reader.path / WEIGHTS_FILE).stat().st_size
            require_room(reader.card, reader.manifest.parameters, precisions, path, streamed=size * streamed)
            log.info("Deriving %s graphs of %s, once.", what, reader.card.name)
            with new_folder(path) as scratch:
                make(write, scratch)
    return path
