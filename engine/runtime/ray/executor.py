"""One evaluation's executor on Ray: what its workers are sent, and how long they live."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...artifacts.card import CARD_FILE
from ...artifacts.folder import GRAPHS_FILE, MANIFEST_FILE, WEIGHTS_FILE
from ...text.settings import Settings
from ..environment import answer_versions
from ..loading import Loader, Started
from .pool import Pool
from .worker import WorkerConfig


@contextmanager
def on_ray(loader: Loader, settings: Settings, batch_size: int | None, shared_disk: bool) -> Iterator[Started]:
    """PyTorch has no graphs, and alone needs the source weights."""
    reader, graphs, files = loader.reader, loader.graphs_folder, {}
    if shared_disk:
        places = reader.path.resolve(), graphs and graphs.resolve(), loader.cache.resolve()
        kernels = tuple(folder.resolve() for folder in loader.kernel_folders)
    else:
        places = Path("reader"), graphs and Path("graphs"), Path("cache")
        kernels = tuple(dict.fromkeys(Path(stage.precision) for stage in loader.stages if stage.kernels))
        unneeded = {WEIGHTS_FILE} if loader.runtime.spec.target else set()
        names = {MANIFEST_FILE, GRAPHS_FILE, CARD_FILE, *reader.manifest.files} - unneeded
        files = {f"reader/{name}": reader.path / name for name in sorted(names)}
        for stage in loader.stages:
            if stage.folder and stage.graphs:
                place = stage.precision if stage.kernels else "graphs"
                files |= {f"{place}/{name}": stage.folder / name for name in (GRAPHS_FILE, *stage.graphs.files)}
    versions = answer_versions(loader.runtime)
    config = WorkerConfig(*places, loader.runtime, settings, batch_size, versions, reader.manifest.weights, kernels)
    with closing(Pool(config, files)) as pool:
        pool.load()
        yield loader.started(pool, pool.hardware)
