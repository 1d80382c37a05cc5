"""The benchmark's command line, and the question counts that follow from it."""

import argparse
from pathlib import Path

from qaeval.engine.backends.choice import find_gpu
from qaeval.engine.utils.workspace import Workspace

from .case import Counts
from .peers import peers_for

CHECKPOINTS = ["deepset/roberta-base-squad2", "google-t5/t5-base"]
LARGE_CHECKPOINTS = ["deepset/roberta-large-squad2", "google-t5/t5-large"]
_EXTRA_SHARE, _EXTRA_PASSES = 4, 2


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="qaeval beside its peers, on the same questions and cores.")
    add = parser.add_argument
    add("checkpoints", nargs="*", default=CHECKPOINTS)
    add("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    add("--set", default="SQuAD")
    add("--compared", type=int, help="questions for F1 and agreement; default: all timed ones, 100 or on a GPU 10000")
    add("--timed", type=int, help="questions in a timed pass; default: the compared ones, split among the passes")
    add("--passes", type=int, default=2)
    add("--single", type=int, default=12, help="questions that are asked one at a time, for latency; default: 12")
    add("--tools", help="only these, as in qaeval,optimum; fp32 transformers always runs")
    add("--device", help="default: the GPU, where there is one")
    add("--full", action="store_true", help="add transformers' example defaults, long contexts, large shapes, growth")
    add("--skip-plain", action="store_true", help="with --full, run only what it adds, and write bench-extra.json")
    add("--large", action="append", metavar="CHECKPOINT", help=f"for --full; default: {' '.join(LARGE_CHECKPOINTS)}")
    add("--out", type=Path, default=Workspace().home / "bench")
    options = parser.parse_args()
    gpu = find_gpu(options.device)
    options.device = f"cuda:{gpu.index}" if gpu else "cpu"
    options.large = options.large or LARGE_CHECKPOINTS
    if any(count is not None and count < 1 for count in (options.compared, options.timed, options.passes)):
        parser.error("--compared, --timed and --passes take a number above 0")
    if options.single < 0:
        parser.error("--single takes a number of 0 or more")
    if options.skip_plain and not options.full:
        parser.error("--skip-plain leaves nothing to run without --full")
    tools = {who.tool for generative in (False, True) for who in peers_for(generative, bool(gpu))}
    if options.tools and not tools.issuperset(options.tools.split(",")):
        parser.error(f"--tools takes some of {','.join(sorted(tools))}")
    options.tools = set(options.tools.split(",")) if options.tools else tools
    return options


def plain_counts(options: argparse.Namespace) -> Counts:
    usual, trial = (100, 16) if options.device == "cpu" else (10_000, 1024)
    timed = options.timed * options.passes if options.timed else options.compared or usual
    return Counts(timed, options.compared or timed, options.passes, options.single, trial)


def extra_counts(plain: Counts) -> Counts:
    """For the cases of `--full`, in which each question is several times the work. They measure no latency."""
    timed = -(-plain.timed // _EXTRA_SHARE)
    return Counts(timed, timed, min(plain.passes, _EXTRA_PASSES), 0, plain.trial // 4)
