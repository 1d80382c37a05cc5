"""One evaluation's executor on Ray: what its workers are sent, and how long they live."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...artifacts.card import CARD_FILE
from ...artifacts.folder import GRAPHS_FILE, MANIFEST_FILE, WEIGHTS_FILE
from ...text.settings import Settings
from ..environment import answer_versions
from ..executor import Started
from ..loading import Loader
from .pool import Pool
from .worker import WorkerConfig


@contextmanager
def on_ray(loader: Loader, settings: Settings, batch_size: int | None, shared_disk: bool) -> Iterator[Started]:
    """PyTorch has no graphs, and alone needs the source weights."""
    reader, graphs, files = loader.reader, loader.graphs_folder, {}
    if shared_disk:
        places = reader.path.resolve(), graphs and graphs.resolve(), loader.cache.resolve()
    else:
        places = Path("reader"), graphs and Path("graphs"), Path("cache")
        names = {MANIFEST_FILE, GRAPHS_FILE, CARD_FILE, *reader.manifest.files} - ({WEIGHTS_FILE} if graphs else set())
        files = {f"reader/{name}": reader.path / name for name in sorted(names)}
        if graphs and loader.graphs:
            files |= {f"graphs/{name}": graphs / name for name in (GRAPHS_FILE, *loader.graphs.files)}
    versions = answer_versions(loader.runtime)
    config = WorkerConfig(*places, loader.runtime, settings, batch_size, versions, reader.manifest.weights)
    with closing(Pool(config, files)) as pool:
        pool.load()
        yield Started(pool, pool.hardware, loader.recheck_threshold)
