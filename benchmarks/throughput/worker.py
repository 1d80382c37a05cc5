"""A tool's process, which keeps its model loaded between requests."""

import json
import os
import select
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import psutil

from qaeval.engine.data.question import Question

from ..peers import Job
from .peers import ROOT, CannotRunError, python_of

_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
# A job sets its own threads. Without stored bytecode, each start would compile torch and transformers again.
_DROPPED = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")
_STALLED_SECONDS = 120.0


class Reply(msgspec.Struct, frozen=True):
    seconds: list[float] = []
    answers: list[str] = []
    memory: int | None = None  # the process's peak so far
    error: str | None = None


def environment(tool: str) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in _DROPPED} | _QUIET
    if tool != "qaeval":
        return variables | {"PYTHONPATH": str(ROOT), "HF_HUB_OFFLINE": "1"}
    return variables | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))}


def _read_reply(process: subprocess.Popen[bytes]) -> Reply:
    """A request may take any time while the process computes. One that has stopped computing is an error."""
    assert process.stdout
    watched = psutil.Process(process.pid)

    def cpu_seconds() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in (watched, *watched.children()))  # a tool may be a server

    used = cpu_seconds()
    while not select.select([process.stdout], [], [], _STALLED_SECONDS)[0]:
        before, used = used, cpu_seconds()
        if used - before < _STALLED_SECONDS / 100:
            return Reply(error=f"it computed nothing for {_STALLED_SECONDS:g} s")
    line = process.stdout.readline()
    return msgspec.json.decode(line, type=Reply) if line else Reply(error=f"exit code {process.wait()}")


class Worker:
    """The process starts at the first request, and again at the first after `close` or an error."""

    def __init__(self, tool: str, log: Path, warm_up: Sequence[Question]) -> None:
        self._tool, self._log, self._warm_up = tool, log, warm_up
        self._process: subprocess.Popen[bytes] | None = None
        self._job: Job | None = None
        self.memory = 0  # the peak of the running process

    @property
    def running(self) -> bool:
        return self._process is not None

    def convert(self, job: Job) -> None:
        self._request("convert", job=asdict(job))

    def load(self, job: Job, batch_size: int) -> None:
        """Load the job's model and warm it up, unless it is the loaded one."""
        if job != self._job:
            self._request("load", job=asdict(job))
            self._job = job
            self.answer(job, self._warm_up, batch_size)

    def answer(self, job: Job, questions: Sequence[Question], batch_size: int) -> Reply:
        self.load(job, batch_size)
        pairs = [(question.text, question.context) for question in questions]
        calls = [[pair] for pair in pairs] if job.one_by_one else [pairs]
        if job.device != "cpu":  # a tool may build a plan for each new shape, which a few questions do not all reach
            self._request("answer", calls=calls, batch_size=batch_size)
        return self._request("answer", calls=calls, batch_size=batch_size)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(BrokenPipeError), self._process:  # closes its pipes, and waits
                pass
        self._process, self._job, self.memory = None, None, 0

    def _start(self) -> subprocess.Popen[bytes]:
        command, pipe = [str(python_of(self._tool)), "-m", "benchmarks.peers"], subprocess.PIPE
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with self._log.open("ab") as log:
            return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=environment(self._tool))

    def _request(self, action: str, **arguments: Any) -> Reply:
        process = self._process = self._process or self._start()
        assert process.stdin
        with suppress(BrokenPipeError):  # a process that has ended gives no reply, which is reported below
            process.stdin.write(json.dumps([action, arguments]).encode() + b"\n")
            process.stdin.flush()
        reply = _read_reply(process)
        if reply.error:
            self.close()
            raise CannotRunError(f"{' '.join(reply.error.split())[:300]} (see {self._log.name})")
        self.memory = reply.memory or 0
        return reply
