"""qaeval beside its peers, on the same questions and cores, in one run with interleaved passes."""

import argparse
import os
import sys
import time
from pathlib import Path

import msgspec

from qaeval.engine import InputError, RunError
from qaeval.engine.artifacts.checkpoint import Checkpoint
from qaeval.engine.data.question import sample_rank
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.engine.runtime.environment import describe_hardware
from qaeval.engine.utils.storage import atomic_write, to_json

from ..common import launch
from . import report, whole_runs
from .case import BenchmarkCase, Counts, warm_up_count
from .measure import measure
from .options import extra_counts, parse, plain_counts
from .peers import DEFAULT, EXAMPLES, REFERENCE, CannotRunError, peers_for
from .ratios import leaders
from .results import BenchmarkResult, BenchmarkRun

_LENGTH, _LONG_SET, _LONG_LENGTH = 512, "NewsQA", 1024


def download(sources: list[str], absent: dict[str, str]) -> dict[str, Checkpoint]:
    """Those that can be had. The others go into `absent`, with the reason."""
    found = {}
    for source in sources:
        try:
            found[source] = find_checkpoint(source)
        except InputError as error:
            absent[source] = str(error)
            print(f"{source} will not run: {error}", file=sys.stderr)
    return found


def plan(options: argparse.Namespace, found: dict[str, Checkpoint]) -> list[BenchmarkCase]:
    def cases(name: str, sources: list[str], set_name: str, length: int, counts: Counts) -> list[BenchmarkCase]:
        wanted = max(counts.timed, counts.compared, counts.single) + warm_up_count()
        (data,) = load_data(DataRequest(options.data, [set_name], sample=wanted)).sets
        questions = sorted(data.questions(), key=sample_rank)
        return [
            BenchmarkCase(
                *(name, source, found[source], min(length, found[source].card.max_length), options.device),
                *(data.name, questions, counts, options.out),
            )
            for source in sources
            if source in found
        ]

    plain = plain_counts(options)
    planned = [] if options.skip_plain else cases("plain", options.checkpoints, options.set, _LENGTH, plain)
    if options.full:
        extra = extra_counts(plain)
        if options.device == "cpu" and {"qaeval", "transformers"} <= options.tools:
            planned += cases("examples", options.checkpoints, options.set, _LENGTH, extra)
        planned += cases("long", options.checkpoints, _LONG_SET, _LONG_LENGTH, extra)
        planned += cases("large", options.large, options.set, _LENGTH, extra)
    return planned


def benchmark(case: BenchmarkCase, tools: set[str], earlier: list[BenchmarkResult]) -> BenchmarkResult:
    """A case of `--full` starts from the settings of the plain case with the same kind of reader.

    A large shape takes minutes to convert, so only the peers that lead in that plain case run it.
    """
    print(f"{case.source} on {case.set} ({case.name})", file=sys.stderr)
    peers = [who for who in peers_for(case.generative, case.device != "cpu") if who == REFERENCE or who.tool in tools]
    plain = [r for r in earlier if r.case == "plain" and case.name != "plain" and r.generative == case.generative]
    plain = [result for result in plain if result.checkpoint == case.source] or plain
    left_out = []
    if case.name == "examples":
        peers = [REFERENCE, EXAMPLES, DEFAULT]
    elif case.name == "large" and plain:
        slower = {entry.peer for entry in plain[0].entries} - {entry.peer for entry in leaders(plain[0])}
        left_out = [who for who in peers if who in slower and who.tool != "qaeval" and who != REFERENCE]
    known = {entry.peer: entry.setting for entry in plain[0].entries} if plain else {}
    try:
        result = measure(case, [who for who in peers if who not in left_out], known)
    except CannotRunError as error:
        raise RunError(f"{error}. The logs are in {case.home / 'logs'}.") from error
    result.absent |= {str(who): f"it is not the fastest of any group on {plain[0].checkpoint}" for who in left_out}
    report.print_result(result)
    return result


def stored_results(path: Path) -> list[BenchmarkResult]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=BenchmarkRun).results
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(
            f"--skip-plain needs the results of make bench in {path} ({error}). Run that first."
        ) from error


def main() -> None:
    options = parse()
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    earlier = stored_results(options.out / "bench.json") if options.skip_plain else []
    path = options.out / ("bench-extra.json" if options.skip_plain else "bench.json")
    run = BenchmarkRun(describe_hardware(options.device))
    found = download(options.checkpoints + (options.large if options.full else []), run.absent)
    if not found:
        raise InputError("None of the checkpoints can be had, so there is nothing to measure.")
    cases, began = plan(options, found), time.perf_counter()
    print(f"Conversions and each peer's best setting are remembered in {options.out}.", file=sys.stderr)

    def save() -> None:
        run.minutes = (time.perf_counter() - began) / 60
        with atomic_write(path) as file:
            file.write(to_json(run))

    def tables(*names: str) -> list[str]:
        return [str(data.source.table) for data in load_data(DataRequest(options.data, names)).sets]

    for case in cases:
        run.results.append(benchmark(case, options.tools, earlier + run.results))
        report.plot(run.results, path.with_suffix(".svg"))
        save()
    print()
    if options.device != "cpu" and not options.skip_plain:
        run.runs += whole_runs.cold_and_warm(tables(), options.device)
    for case in cases:
        if case.name == "long" and "qaeval" in options.tools:
            run.runs += whole_runs.growth(case, tables(_LONG_SET))
    save()
    for source, reason in run.absent.items():
        print(f"{source} did not run: {reason}")
    print(f"{run.minutes:.1f} minutes in all. Results: {path} and {path.with_suffix('.svg')}")


if __name__ == "__main__":
    launch(main)
