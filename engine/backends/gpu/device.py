"""What the GPU backend needs of a device and of a runtime."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np


class Tensor(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Device(Protocol):
    """Memory and one stream. Copies and launches are queued, and run in order."""

    def activate(self) -> None:
        """Make this the calling thread's device."""

    def allocate(self, size: int) -> int:
        """The address of `size` zeroed bytes."""

    def staging(self, size: int) -> np.ndarray:
        """Host bytes that queued copies can use."""

    def upload(self, address: int, host: np.ndarray) -> None: ...

    def download(self, host: np.ndarray, address: int) -> None: ...

    def copy(self, target: int, source: int, size: int, count: int = 1, pitch: int = 0) -> None:
        """Within the device: `count` runs of `size` bytes, which lie `pitch` bytes apart."""

    def record(self) -> Callable[[], None]:
        """A call that waits for all that has been queued so far, and for nothing that is queued later."""

    def release(self) -> None:
        """Give all memory back now. No buffer of this device may be used afterwards."""


Launch = Callable[[], None]


class Program(Protocol):
    """One graph, loaded by a runtime."""

    def has_output(self, name: str) -> bool:
        """Of those that a current graph has. An older one may lack some."""

    def bind(self, inputs: dict[str, Tensor], outputs: dict[str, Tensor], bucket: int) -> Launch:
        """A call that queues the graph on these tensors. It may be made again and again.

        Inputs that the graph does not have are passed over.
        """


def replaying(launch: Launch, capture: Callable[[Launch], Launch]) -> Launch:
    """The first call runs `launch`, which lets its runtime set itself up, and then captures it. Later calls replay."""
    replay: Launch | None = None

    def call() -> None:
        nonlocal replay
        if replay:
            replay()
        else:
            launch()
            replay = capture(launch)

    return call
