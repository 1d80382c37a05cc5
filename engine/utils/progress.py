"""How long jobs speak to the user: notices through `logging`, and a progress bar on standard error."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("qaeval")
stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

_SECONDS_BETWEEN_LINES = 30


class Bar:
    """One job's progress, safe to advance from any thread. Without a terminal it logs a line now and then."""

    def __init__(self, progress: Progress, label: str, total: float, done: float) -> None:
        self._progress, self._label = progress, label
        self._id = progress.add_task(label, total=total, completed=int(done))
        self._lock = threading.Lock()
        self._last_line = time.monotonic()

    def label(self, text: str) -> None:
        self._label = text
        self.note("")

    def note(self, text: str) -> None:
        """It stands after the label."""
        self._progress.update(self._id, description=f"{self._label}, {text}" if text else self._label)

    def restart(self) -> None:
        self._progress.reset(self._id)

    def advance(self, amount: float) -> None:
        self._progress.advance(self._id, amount)
        with self._lock:
            if stderr.is_terminal or time.monotonic() - self._last_line < _SECONDS_BETWEEN_LINES:
                return
            self._last_line = time.monotonic()
        task = self._progress.tasks[0]
        left = "" if task.time_remaining is None else f", {timedelta(seconds=task.time_remaining)} left"
        log.info("%s: %.0f%%%s", task.description, task.percentage, left)


def shows_progress() -> bool:
    """Only on a terminal, and where the `qaeval` logger takes INFO, as it does in the CLI."""
    return stderr.is_terminal and log.isEnabledFor(logging.INFO)


@contextmanager
def progress_bar(label: str, total: float, done: float = 0) -> Iterator[Bar]:
    """A bar with the time left."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=600,
        redirect_stdout=False,
        disable=not shows_progress(),
    ) as progress:
        yield Bar(progress, label, total, done)
