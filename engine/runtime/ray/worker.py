"""What runs in a Ray actor: one device's reader, loaded once."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...artifacts.folder import ReaderFolder
from ...backends.choice import Runtime
from ...backends.kernels import find_kernels
from ...data.query import Query
from ...text.settings import Settings
from ...utils import hardware
from ...utils.errors import RunError, flag
from ..environment import answer_versions
from ..loading import Loader
from ..pending_shard import AnsweredShard
from ..pipeline import Pipeline


@dataclass(frozen=True)
class WorkerConfig:
    """What each worker loads. A relative path is of files that it has been sent."""

    reader: Path
    graphs: Path | None
    cache: Path
    runtime: Runtime
    settings: Settings
    batch_size: int | None
    versions: dict[str, str]
    weights: str  # their fingerprint
    kernel_folders: tuple[Path, ...] = ()  # the same graphs serve every instruction set


class Worker:
    def __init__(self, cores: int) -> None:
        os.environ[hardware.CORES_VARIABLE] = str(cores)
        self._scratch: TemporaryDirectory[str] | None = None
        self._pipeline: Pipeline | None = None

    def _at(self, path: Path) -> Path:
        if path.is_absolute():
            return path
        self._scratch = self._scratch or TemporaryDirectory(prefix="qaeval-worker-")
        return Path(self._scratch.name, path)

    def receive(self, name: str, offset: int, content: bytes) -> None:
        path = self._at(Path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(content)

    def load(self, config: WorkerConfig) -> dict[str, Any]:
        """Gives the hardware that it runs on."""
        if (own := answer_versions(config.runtime)) != config.versions:
            raise RunError(
                f"A Ray worker has {own}, and this machine {config.versions}. Install the same on every node."
            )
        reader, graphs = ReaderFolder.open(self._at(config.reader)), config.graphs and self._at(config.graphs)
        if reader.manifest.weights != config.weights:
            raise RunError(f"{config.reader} was exported anew during the run. Run the command again.")
        if config.kernel_folders and isinstance(problem := find_kernels(), str):
            raise RunError(
                f"A Ray worker cannot run {config.runtime.precision}: {problem}. Or give {flag('precision', 'fp32')}."
            )
        kernels = tuple(map(self._at, config.kernel_folders))
        loader = Loader(reader, graphs, config.runtime, self._at(config.cache), kernel_folders=kernels)
        self._pipeline = loader.pipeline(config.settings, config.batch_size)
        self._pipeline.warm_up()
        return loader.hardware

    def answer(self, queries: list[Query], threshold: float | None) -> AnsweredShard:
        """The queries are not sent back."""
        assert self._pipeline
        (shard,) = self._pipeline.answer([queries], threshold=threshold)
        return replace(shard, queries=[])

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()
