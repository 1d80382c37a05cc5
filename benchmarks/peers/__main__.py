"""Does one job, in a process of its own: `python -m benchmarks.peers JOB_FILE RESULT_FILE`."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

from . import Job


def peak_memory() -> int | None:
    """In bytes. Linux's own counter starts anew at exec, which getrusage's does not."""
    status = Path("/proc/self/status")
    return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0]) if status.exists() else None


def main(job_file: str, result_file: str) -> None:
    job = Job(**json.loads(Path(job_file).read_text()))
    answer = import_module(f".on_{job.tool}", __package__).load(job)
    answer(job.pairs[: 2 * job.streams], job.batch_sizes[0])
    calls = [[pair] for pair in job.pairs] if job.one_by_one else [job.pairs]
    seconds: list[float] = []
    answers: list[str] = []
    for size in job.batch_sizes:
        answers = []
        for pairs in calls:
            began = time.perf_counter()
            answers += answer(pairs, size)
            seconds.append(time.perf_counter() - began)
    Path(result_file).write_text(json.dumps({"seconds": seconds, "answers": answers, "memory": peak_memory()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
