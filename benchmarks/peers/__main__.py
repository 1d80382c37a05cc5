"""A worker process: `python -m benchmarks.peers`. It reads one JSON request a line, and replies with one line.

It ends when its input closes, or at its first error, which is its last reply.
"""

import gc
import json
import os
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from . import Answerer, Job


def peak_memory() -> int | None:
    """In bytes. Linux's own counter starts anew at exec, which getrusage's does not."""
    status = Path("/proc/self/status")
    return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0]) if status.exists() else None


def _module(job: Job) -> ModuleType:
    return import_module(f".on_{job.tool}", __package__)


class Server:
    """Each method is a request. At most one model is loaded."""

    def __init__(self) -> None:
        self._answer: Answerer | None = None

    def convert(self, job: dict[str, Any]) -> dict[str, Any]:
        _module(Job(**job)).convert(Job(**job))
        gc.collect()
        return {}

    def load(self, job: dict[str, Any]) -> dict[str, Any]:
        self._answer = None
        gc.collect()
        self._answer = _module(Job(**job)).load(Job(**job))
        return {}

    def answer(self, calls: list[list[list[str]]], batch_size: int) -> dict[str, Any]:
        """Each call is a list of (question, context) pairs, and is timed from their text to the answers' text."""
        assert self._answer
        seconds, answers = [], []
        for pairs in calls:
            began = time.perf_counter()
            answers += self._answer(pairs, batch_size)
            seconds.append(time.perf_counter() - began)
        return {"seconds": seconds, "answers": answers}


def main() -> None:
    replies, server = os.fdopen(os.dup(1), "w"), Server()
    os.dup2(2, 1)  # what a tool prints goes to the log
    for line in sys.stdin:
        action, arguments = json.loads(line)
        try:
            reply = getattr(server, action)(**arguments)
        except Exception as error:
            traceback.print_exc()
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=replies, flush=True)
            sys.exit(1)
        print(json.dumps(reply | {"memory": peak_memory()}), file=replies, flush=True)


if __name__ == "__main__":
    main()
