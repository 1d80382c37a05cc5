"""The command as a process of its own, for tests that kill it or measure it."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

from qaeval.engine.data.question import Question
from support.data import sample_questions


def start(*arguments, **options):
    command = [sys.executable, "-m", "qaeval.cli", *map(str, arguments)]
    defaults = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "preexec_fn": _heed_ctrl_c}
    return subprocess.Popen(command, **defaults | options)


def run_without_network(*command):
    """In a namespace with no interface. Where the system allows none, every proxy leads to a closed port."""
    isolated = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--net"]
    allowed = shutil.which("unshare") and not subprocess.run([*isolated, "true"], capture_output=True).returncode
    proxies = dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:0") | {"no_proxy": ""}
    return subprocess.run(
        [*isolated * bool(allowed), *command], env=os.environ | proxies, capture_output=True, text=True
    )


def _heed_ctrl_c():
    """A shell's background job ignores it, and so would that job's children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_for_records(process, run, more_than=0):
    """Until the run folder's records have grown past that many bytes, or the process has ended."""
    path = run / "records.jsonl"
    while process.poll() is None:
        with suppress(FileNotFoundError):
            if path.stat().st_size > more_than:
                return
        time.sleep(0.005)


def many_questions(count):
    """All different, with five to a context."""
    base = sample_questions("short")
    for n in range(count):
        yield Question(
            f"question-{n:07d}",
            f"{base[n % 48].text} {n}",
            f"{base[n // 5 % 48].context} {n // 5}",
            base[n % 48].answers,
        )
