"""`make bench`: its ratios, its search for settings, its workers, and a whole run on a tiny reader."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from benchmarks.peers import Job
from benchmarks.throughput import __main__ as benchmark
from benchmarks.throughput import options, peers, pool, ratios, report, tuning, worker
from benchmarks.throughput.case import Counts, split
from benchmarks.throughput.results import BenchmarkResult, BenchmarkRun, Entry, Setting
from qaeval.engine import InputError
from qaeval.engine.utils.storage import to_json

# tool, variant, percent of fp32's answers, questions a second, milliseconds for one question
TABLE = [
    ("transformers", "fp32", 100, 2, 400),
    ("transformers", "bf16", 99, 6, 300),
    ("optimum", "fp32", 100, 4, 200),
    ("optimum", "int8", 98.5, 12, 50),
    ("qaeval", "fp32", 100, 5, 220),
    ("qaeval", "int16", 100, 8, 250),
    ("qaeval", "int8", 99.5, 9, 100),
    ("qaeval", "int8-alone", 98, 10, 90),
]


@pytest.fixture
def result():
    entries = [
        Entry(tool, variant, Setting(), 0, same, rate, [rate, rate * (2 if tool == "qaeval" else 1)], [latency])
        for tool, variant, same, rate, latency in TABLE
    ]
    return BenchmarkResult("plain", "reader", False, "SQuAD", 512, 200, 200, entries, {})


def test_qaeval_is_held_against_the_fastest_peer_of_each_group(result):
    assert [(ratio.ours.variant, str(ratio.peer)) for ratio in ratios.throughput_ratios(result)] == [
        ("int16", "transformers bf16"),
        ("int8", "transformers bf16"),
        ("fp32", "optimum fp32"),
        ("int8-alone", "optimum int8"),
        ("int16", "transformers fp32"),
    ]
    (latency,) = ratios.latency_ratios(result)
    assert (latency.ours.variant, str(latency.peer), latency.speedup) == ("int16", "optimum fp32", pytest.approx(0.8))


def test_the_report_says_where_a_peer_wins(result, capsys):
    report.print_result(result)
    assert [line for line in capsys.readouterr().out.splitlines() if "wins" in line] == [
        "qaeval int8-alone: 0.83 times (0.83 to 1.67 by pass) the fastest int8 peer: optimum int8, which wins",
        "qaeval int16, one question at a time: 0.80 times the fastest peer that keeps 99% of fp32's answers: "
        "optimum fp32, which wins",
    ]


@pytest.mark.parametrize(("count", "parts", "sizes"), [(200, 3, [66, 67, 67]), (2, 3, [1, 1]), (0, 3, [])])
def test_the_passes_take_each_question_once(count, parts, sizes):
    slices = split(range(count), parts)
    assert [len(one) for one in slices] == sizes
    assert [number for one in slices for number in one] == list(range(count))


@pytest.mark.parametrize("fastest", [Setting(2, 1), Setting(2, 4), Setting(2, 16), Setting(1, 8)])
def test_the_search_reaches_the_fastest_setting(fastest):
    def seconds(setting, count):
        assert 16 <= count <= 64
        assert count >= setting.streams * setting.batch_size
        rows, best_rows = setting.streams * setting.batch_size, fastest.streams * fastest.batch_size
        return count * max(rows / best_rows, best_rows / rows) * (1 if setting.streams == fastest.streams else 1.5)

    assert tuning.climb(Setting(2, 4), seconds, 16, 64, vary_streams=True)[-1] == fastest


def test_the_search_tries_no_batch_that_a_pass_cannot_fill():
    found = tuning.climb(Setting(2, 4), lambda setting, _: 1 / setting.batch_size, 16, 40, vary_streams=False)[-1]
    assert found == Setting(2, 16)


@pytest.mark.parametrize(
    ("flags", "timed", "compared"),
    [("", 100, 100), ("--compared 90", 90, 90), ("--timed 10", 20, 20), ("--timed 10 --compared 1000", 20, 1000)],
)
def test_the_question_counts_follow_from_either_flag(flags, timed, compared, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["benchmark", *flags.split()])
    assert options.plain_counts(options.parse()) == Counts(timed, compared, 2, 12, 16)


def test_qaeval_s_identity_follows_its_kernels(monkeypatch, tmp_path):
    monkeypatch.setattr(peers, "ROOT", tmp_path)
    (tmp_path / "kernels").mkdir()
    identities = {peers.identity.__wrapped__("qaeval")}
    for name in ("matmul.c", "matmul.h"):
        (tmp_path / "kernels" / name).write_text(name)
        identities.add(peers.identity.__wrapped__("qaeval"))
    assert len(identities) == 3


def test_a_worker_s_error_becomes_the_reason_and_ends_its_process(monkeypatch, tmp_path):
    monkeypatch.setattr(worker, "python_of", lambda _: Path(sys.executable))
    failing = worker.Worker("missing", tmp_path / "missing.log", [])
    with pytest.raises(peers.CannotRunError, match=r"ModuleNotFoundError.*on_missing.*missing\.log"):
        failing.convert(Job("missing", "fp32", "", False, 512, "cpu", str(tmp_path), 1, 1))
    assert not failing.running
    assert "Traceback" in (tmp_path / "missing.log").read_text()


@pytest.mark.parametrize(("device", "passes"), [("cpu", 1), ("cuda", 2)])
def test_on_a_gpu_a_timed_pass_repeats_an_untimed_one(monkeypatch, tmp_path, device, passes):
    asked, tool = [], worker.Worker("tool", tmp_path / "tool.log", [])
    monkeypatch.setattr(tool, "_request", lambda action, calls=None, **_: asked.append(calls) or len(asked))
    job = Job("tool", "fp32", "", False, 512, device, str(tmp_path), 1, 1)
    assert tool.answer(job, [SimpleNamespace(text="Who?", context="Me.")], 8) == len(asked)
    assert asked.count([[("Who?", "Me.")]]) == passes


@pytest.mark.parametrize(("script", "reason"), [("exec sleep 60", "computed nothing"), ("exit 3", "exit code 3")])
def test_a_worker_that_stalls_or_dies_does_not_hold_up_the_run(script, reason, monkeypatch, tmp_path):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    monkeypatch.setattr(worker, "python_of", lambda _: python)
    if "sleep" in script:
        monkeypatch.setattr(worker, "_STALLED_SECONDS", 0.05)
    silent = worker.Worker("silent", tmp_path / "silent.log", [])
    with pytest.raises(peers.CannotRunError, match=reason):
        silent.convert(Job("silent", "fp32", "", False, 512, "cpu", str(tmp_path), 1, 1))
    assert not silent.running


@pytest.mark.parametrize(("free_gb", "kept"), [(20, 4), (9, 2), (4, 0)])
def test_workers_stay_loaded_only_while_another_model_fits(free_gb, kept, monkeypatch, tmp_path):
    class Loaded(SimpleNamespace):
        def close(self):
            self.running = False

    monkeypatch.setattr(pool.hardware, "free_memory", lambda: free_gb * 10**9)
    monkeypatch.setattr(pool, "Worker", lambda *_: Loaded(running=True, memory=2 * 10**9))
    workers = pool.WorkerPool(SimpleNamespace(device="cpu", weight_bytes=10**9, home=tmp_path, warm_up=[]))
    four = peers.peers_for(generative=True, on_gpu=False)[:4]
    for who in four:
        with workers.turn(who):
            pass
    assert sum(workers.worker(who).running for who in four) == kept


def test_skipping_the_plain_cases_needs_their_results(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["benchmark", "--full", "--skip-plain", "--out", str(tmp_path)])
    with pytest.raises(InputError, match="needs the results of make bench"):
        benchmark.main()


def test_the_cases_of_full_build_on_a_stored_plain_run(result, checkpoint, monkeypatch, capsys, tmp_path):
    result.entries.append(Entry("openvino", "fp32", Setting(2, 1), 0, 100, 3, [3, 3], [250]))
    stored = to_json(BenchmarkRun({}, results=[result]))
    (tmp_path / "bench.json").write_bytes(stored)
    measured = {}

    def measure(case, entrants, known):
        measured[case.name] = set(map(str, entrants))
        assert known[peers.Peer("openvino", "fp32")] == Setting(2, 1)
        return BenchmarkResult(case.name, case.source, False, case.set, case.length, 3, 3, result.entries, {})

    monkeypatch.setattr(benchmark, "measure", measure)
    monkeypatch.setattr(benchmark, "_LONG_SET", "SampleLong")
    monkeypatch.setattr(benchmark.whole_runs, "growth", lambda *_: [])
    tiny, missing = str(checkpoint("bert")), str(tmp_path / "missing")
    flags = ["--full", "--skip-plain", "--data", "sample", "--set", "SampleShort", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["benchmark", tiny, "--large", missing, "--large", tiny, *flags])
    benchmark.main()
    assert list(measured) == ["examples", "long", "large"]
    assert measured["examples"] == {"transformers fp32", "transformers examples", "qaeval int16"}
    assert measured["long"] - measured["large"] == {"openvino fp32"}
    assert "openvino fp32 did not run: it is not the fastest of any group" in capsys.readouterr().out
    assert list(json.loads((tmp_path / "bench-extra.json").read_text())["absent"]) == [missing]
    assert (tmp_path / "bench.json").read_bytes() == stored


@pytest.mark.slow
def test_a_run_lists_who_cannot_run_and_a_second_repeats_only_the_timing(checkpoint, monkeypatch, capsys, tmp_path):
    def python(tool):
        if tool == "optimum":
            raise peers.CannotRunError("it is not installed")
        return Path(sys.executable)

    for module in (peers, worker):
        monkeypatch.setattr(module, "python_of", python)
    missing = str(tmp_path / "missing")
    flags = "--data sample --set SampleShort --compared 12 --timed 4 --passes 2 --single 2 --tools qaeval,optimum --out"
    monkeypatch.setattr(sys, "argv", ["benchmark", missing, str(checkpoint("bert")), *flags.split(), str(tmp_path)])
    benchmark.main()
    first = capsys.readouterr()
    assert "optimum int8 did not run: it is not installed" in first.out
    assert f"{missing} did not run: {missing} is not a folder" in first.out
    run = json.loads((tmp_path / "bench.json").read_text())
    (result,) = run["results"]
    assert f"{run['minutes']:.1f} minutes in all" in first.out
    assert (result["timed"], result["compared"]) == (8, 12)
    same = {(entry["tool"], entry["variant"]): entry["same"] for entry in result["entries"]}
    assert same.keys() >= {("qaeval", "int8"), ("qaeval", "int8-alone")}
    assert same["qaeval", "fp32"] == same["transformers", "fp32"] == 100
    assert all(len(entry["rates"]) == len(entry["latencies_ms"]) == 2 for entry in result["entries"])
    assert ElementTree.parse(tmp_path / "bench.svg").getroot().tag.endswith("svg")
    benchmark.main()
    assert "is fastest with" in first.err
    assert "is fastest with" not in capsys.readouterr().err
    print(first.out)
