"""Kills, Ctrl-C and a full disk, against the real process."""

import os
import random
import resource
import shutil
import signal
import time

import pytest

from qaeval.engine.utils.storage import cache_lock
from qaeval.engine.utils.workspace import Workspace
from support.data import read_records, write_mrqa
from support.processes import many_questions, start, wait_for_records


@pytest.fixture
def job(qaeval, reader, tmp_path):
    """The arguments of a run of that many questions, and an unbroken run's records."""

    def make(count):
        questions = list(many_questions(count))
        for name, held in (("One", questions[: count // 2]), ("Two", questions[count // 2 :])):
            write_mrqa(tmp_path / "data" / f"{name}.jsonl", held, name)
        arguments = "run", "--reader", reader("bert").path, "--data", tmp_path / "data", "--out"
        qaeval(*arguments, tmp_path / "unbroken")
        shutil.rmtree(Workspace().answers)
        return (*arguments, tmp_path / "run"), read_records(tmp_path / "unbroken")

    return make


def test_ctrl_c_a_kill_and_a_full_disk_lose_nothing(qaeval, job):
    arguments, expected = job(4000)
    run, size = arguments[-1], 0
    for sent, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        with start(*arguments) as process:
            wait_for_records(process, run, size)
            process.send_signal(sent)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode == code
        size = (run / "records.jsonl").stat().st_size
    most = size + 70_001  # a write past this fails as on a full disk, after writing what fits
    with start(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))) as process:
        said = process.stderr.read()
    assert (process.returncode, "Traceback" in said, "room" in said) == (1, False, True), said
    assert "Resuming" in qaeval(*arguments).err
    assert read_records(run) == expected


@pytest.mark.slow
def test_twenty_kills_at_random_moments(qaeval, job, record_property):
    arguments, expected = job(2400)
    began = time.perf_counter()
    start(*arguments).communicate()
    whole, chance, held = time.perf_counter() - began, random.Random(0), []
    while len(held) < 20:
        run = arguments[-1].with_name(f"killed-{chance.random()}")
        shutil.rmtree(Workspace().answers)
        with start(*arguments[:-1], run) as process:
            time.sleep(chance.uniform(0, whole))
            process.kill()
        if process.returncode == -9:
            held.append((run / "records.jsonl").read_bytes().count(b"\n") if (run / "records.jsonl").exists() else 0)
            qaeval(*arguments[:-1], run)
            assert read_records(run) == expected
    record_property("records at each kill", sorted(held))
    assert len(set(held)) > 3


def test_a_second_export_waits_for_the_first(qaeval, checkpoint):
    qaeval("export", "--checkpoint", checkpoint("bert"))
    (export,) = Workspace().readers().values()
    with cache_lock(export):
        process = start("export", "--checkpoint", checkpoint("bert"))
        assert "Waiting for another process" in process.stderr.readline()
        assert process.poll() is None
    assert "Exporting" not in process.communicate()[1]
    assert process.returncode == 0


@pytest.mark.slow
def test_ten_times_the_questions_need_little_more_memory(reader, tmp_path, record_property):
    peaks, seconds = [], []
    for count in (22_000, 220_000):
        data = write_mrqa(tmp_path / f"{count}.jsonl", many_questions(count))
        began = time.perf_counter()
        with start("run", "--reader", reader("bert").path, "--data", data, "--out", tmp_path / str(count)) as process:
            peak = 0
            while process.poll() is None:  # rusage would count this process's memory too, from before the exec
                with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
                    peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
                time.sleep(0.05)
        assert process.returncode == os.EX_OK
        peaks.append(peak // 1000)
        seconds.append(round(time.perf_counter() - began, 1))
    record_property("growth", f"{seconds} s, {peaks} MB")
    assert peaks[1] <= 1.5 * peaks[0]
