"""`make bench`, on a tiny reader and with the one peer that is installed beside qaeval."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks.throughput import __main__ as benchmark
from benchmarks.throughput import peers, report
from benchmarks.throughput.measure import BenchmarkResult, Entry


def test_qaeval_is_held_against_the_fastest_peer_of_each_group():
    table = [
        ("transformers", "fp32", 100, 2),
        ("transformers", "bf16", 99.5, 6),
        ("optimum", "fp32", 100, 4),
        ("optimum", "int8", 90, 12),
        ("qaeval", "fp32", 100, 5),
        ("qaeval", "int8", 99.6, 9),
        ("qaeval", "int8-alone", 98, 10),
    ]
    entries = [Entry(tool, variant, peers.Setting(), 0, same, [0, rate, 99]) for tool, variant, same, rate in table]
    assert [
        (ours.rate, peer.rate) for ours, _, peer in report.ratios(BenchmarkResult("", "", 0, 0, 0, entries, {}))
    ] == [
        (5, 4),
        (9, 6),
        (9, 2),
        (10, 12),
    ]


@pytest.mark.slow
def test_a_race_lists_who_cannot_run_and_a_second_repeats_only_the_timing(checkpoint, monkeypatch, capsys, tmp_path):
    def python(tool):
        if tool == "optimum":
            raise peers.CannotRunError("it is not installed")
        return Path(sys.executable)

    monkeypatch.setattr(peers, "_python", python)
    options = "--data sample --set SampleShort --compared 12 --timed 4 --passes 1 --tools qaeval,optimum --out"
    monkeypatch.setattr(sys, "argv", ["benchmark", str(checkpoint("bert")), *options.split(), str(tmp_path)])
    benchmark.main()
    first = capsys.readouterr()
    assert "optimum int8 did not run: it is not installed" in first.out
    (result,) = json.loads((tmp_path / "bench.json").read_text())["results"]
    same = {(entry["tool"], entry["variant"]): entry["same"] for entry in result["entries"]}
    assert len(same) == 4
    assert same["qaeval", "fp32"] == same["transformers", "fp32"] == 100
    assert result["product_shares"].keys() == {"fp32", "int8"}
    assert ElementTree.parse(tmp_path / "bench.svg").getroot().tag.endswith("svg")
    benchmark.main()
    assert "in batches of" in first.err
    assert "in batches of" not in capsys.readouterr().err
    print(first.out)
