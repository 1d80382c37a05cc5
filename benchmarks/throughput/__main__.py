"""qaeval beside its peers, on the same questions and cores, in one run with interleaved passes."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from qaeval.engine.backends.choice import find_gpu
from qaeval.engine.data.question import sample_rank
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import QuestionSet, load_data
from qaeval.engine.kinds import kind_of
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.engine.runtime.environment import describe_hardware
from qaeval.engine.utils.storage import to_json
from qaeval.engine.utils.workspace import Workspace

from ..common import exported, launch
from . import report, whole_runs
from .matmul_rate import encoder_operations, product_rate
from .measure import BenchmarkResult, measure
from .peers import REFERENCE, BenchmarkCase, peers_for

CHECKPOINTS = ["deepset/roberta-base-squad2", "google-t5/t5-base"]
LARGE_CHECKPOINTS = ["deepset/roberta-large-squad2", "google-t5/t5-large"]
_LONG_SET, _LONG_LENGTH = "NewsQA", 1024


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="*", default=CHECKPOINTS)
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    parser.add_argument("--set", default="SQuAD")
    parser.add_argument("--compared", type=int, help="questions for F1 and agreement; default: 1000, on a GPU 10000")
    parser.add_argument("--timed", type=int, help="questions in a timed pass; default: 64, on a GPU 4000")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--tools", help="only these, as in qaeval,optimum; fp32 transformers always runs")
    parser.add_argument("--device", help="default: the GPU, where there is one")
    parser.add_argument("--full", action="store_true", help="add long contexts, the large shapes, and growth")
    parser.add_argument("--out", type=Path, default=Workspace().home / "bench")
    options = parser.parse_args()
    gpu = find_gpu(options.device)
    options.device = f"cuda:{gpu.index}" if gpu else "cpu"
    options.compared = options.compared or (10_000 if gpu else 1000)
    options.timed = options.timed or (4000 if gpu else 64)
    if min(options.compared, options.timed, options.passes) < 1:
        parser.error("--compared, --timed and --passes take a number above 0")
    tools = {who.tool for generative in (False, True) for who in peers_for(generative, bool(gpu))}
    if options.tools and not tools.issuperset(options.tools.split(",")):
        parser.error(f"--tools takes some of {','.join(sorted(tools))}")
    return options


def benchmark(checkpoint: str, source: QuestionSet, length: int, options: argparse.Namespace) -> BenchmarkResult:
    print(f"{checkpoint} on {source.name}", file=sys.stderr)
    card, on_cpu = find_checkpoint(checkpoint).card, options.device == "cpu"
    case = BenchmarkCase(
        checkpoint, kind_of(card).output == "text", min(length, card.max_length), options.device, options.out
    )
    peers = [
        who
        for who in peers_for(kind_of(card).output == "text", not on_cpu)
        if who == REFERENCE or not options.tools or who.tool in options.tools.split(",")
    ]
    questions = list(source.questions())
    timed = sorted(questions, key=sample_rank)[: options.timed]
    result = measure(case, peers, source.name, questions, timed, options.passes)
    rates = {entry.variant: entry.rate for entry in result.entries if entry.tool == "qaeval"}
    for variant, precision in (("fp32", "fp32"), ("int8-alone", "int8")):
        if variant in rates:
            operations = encoder_operations(exported(checkpoint), case.length, timed)
            result.product_shares[precision] = rates[variant] * operations / product_rate(precision == "int8")
    report.print_result(result)
    return result


def main() -> None:
    options = parse()
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    def sets(count: int | None, *names: str) -> list[QuestionSet]:
        return load_data(DataRequest(options.data, names, sample=count)).sets

    (main_set,) = sets(options.compared, options.set)
    plan = [(checkpoint, main_set, 512) for checkpoint in options.checkpoints]
    if options.full:  # a fifth of the questions, since each is several times the work
        (long,), (short,) = (sets(-(-options.compared // 5), name) for name in (_LONG_SET, options.set))
        plan += [(checkpoint, long, _LONG_LENGTH) for checkpoint in options.checkpoints]
        plan += [(checkpoint, short, 512) for checkpoint in LARGE_CHECKPOINTS]
    print(
        "A first run also converts the models, finds each peer's best settings and measures agreement, which takes "
        f"hours on two cores. Each step is remembered in {options.out}, so the same command resumes.",
        file=sys.stderr,
    )
    results: list[BenchmarkResult] = []
    runs: list[dict[str, Any]] = []

    def save() -> None:
        document = {"hardware": describe_hardware(options.device), "results": results, "runs": runs}
        (options.out / "bench.json").write_bytes(to_json(document))
        report.plot(results, options.out / "bench.svg")

    for checkpoint, source, length in plan:
        results.append(benchmark(checkpoint, source, length, options))
        save()
    if options.device != "cpu":
        runs += whole_runs.cold_and_warm([str(source.source.table) for source in sets(None)], options.device)
    for checkpoint in options.checkpoints if options.full else ():
        runs += whole_runs.growth(checkpoint, str(long.source.table), options.timed, options.device)
    save()
    print(f"\nResults: {options.out / 'bench.json'} and {options.out / 'bench.svg'}")


if __name__ == "__main__":
    launch(main)
