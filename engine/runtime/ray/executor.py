"""One evaluation's crew on Ray: what its workers are sent, and how long they live."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...artifacts.card import CARD_FILE
from ...artifacts.folder import GRAPHS_FILE, MANIFEST_FILE, WEIGHTS_FILE, Graphs
from ...runs.evaluate import Evaluation, Executor
from ...utils.storage import read_document
from .pool import Pool
from .worker import WorkerConfig


@contextmanager
def on_ray(task: Evaluation, graphs: Path | None, cache: Path, shared_disk: bool) -> Iterator[Executor]:
    """`graphs` is the folder of the runtime's graphs. PyTorch has none, and alone needs the source weights."""
    reader, files = task.reader, {}
    described = read_document(graphs / GRAPHS_FILE, Graphs) if graphs else None
    if shared_disk:
        places = reader.path.resolve(), graphs and graphs.resolve(), cache.resolve()
    else:
        places = Path("reader"), graphs and Path("graphs"), Path("cache")
        names = {MANIFEST_FILE, GRAPHS_FILE, CARD_FILE, *reader.manifest.files} - ({WEIGHTS_FILE} if graphs else set())
        files = {f"reader/{name}": reader.path / name for name in sorted(names)}
        if graphs and described:
            files |= {f"graphs/{name}": graphs / name for name in (GRAPHS_FILE, *described.files)}
    config = WorkerConfig(
        *places, task.runtime, task.settings, task.batch_size, task.job.versions, reader.manifest.weights
    )
    calibration = described.calibration if described and task.runtime.recheck else None
    with closing(Pool(config, files)) as pool:
        pool.load()
        yield Executor(pool, calibration.threshold if calibration else None, pool.hardware)
