"""A small chat model on qaeval and on LLM runtimes, each with its prefix cache on: the same questions and cores.

A prefix cache would remember a pass, so each trial and each pass starts the tool anew.
"""

import argparse
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from qaeval.engine import InputError, RunError
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.kinds import kind_of
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.engine.runtime.environment import describe_hardware
from qaeval.engine.scoring.official import score_answer
from qaeval.engine.text.settings import CHAT_TOKENS
from qaeval.engine.utils import hardware
from qaeval.engine.utils.storage import atomic_write, to_json
from qaeval.engine.utils.workspace import Workspace

from .common import launch
from .peers import Job
from .throughput.case import BenchmarkCase, Counts, remembered
from .throughput.peers import REFERENCE, CannotRunError, Peer, require_runnable
from .throughput.report import print_result
from .throughput.results import BenchmarkResult, BenchmarkRun, Entry, Setting
from .throughput.worker import Reply, Worker

_CORES = hardware.cores()
# Each tool's variants, and the settings that it is tried at.
TOOLS = {
    "transformers": ("fp32 bf16", [Setting(1, 8), Setting(1, 32)]),
    "qaeval": ("int16 int8", [Setting()]),
    "ctranslate2": ("fp32 int8", [Setting(1, 64), Setting(_CORES, 8)]),
    "genai": ("fp32 bf16", [Setting(1, 64)]),
    "llamacpp": ("f16 q8_0", [Setting(1, 3), Setting(1, 8)]),
}
_TRIAL, _UNSHARED, _SPARE = 32, 24, 2000


@dataclass(frozen=True)
class ChatCase:
    case: BenchmarkCase  # its questions are the set's first, in their order
    unshared: list[Question]  # each on a context of its own

    def job(self, who: Peer, setting: Setting) -> Job:
        job = self.case.job(who, setting.streams)
        return replace(job, template=self.case.checkpoint.card.template, slots=setting.batch_size)

    def ask(self, who: Peer, setting: Setting, *passes: Sequence[Question]) -> Generator[Reply, None, None]:
        """In a new process, after a warm-up on other contexts."""
        with closing(Worker(who.tool, self.case.home / "logs" / f"{who.tool}.log", self.case.warm_up)) as worker:
            yield from (worker.answer(self.job(who, setting), questions, setting.batch_size) for questions in passes)

    def prepare(self, who: Peer) -> Setting:
        """Converts the model, and finds the fastest setting."""
        require_runnable(who, True, "cpu")
        settings, trial = TOOLS[who.tool][1], self.case.questions[: min(_TRIAL, self.case.counts.timed)]
        with closing(Worker(who.tool, self.case.home / "logs" / f"{who.tool}.log", ())) as worker:
            worker.convert(self.job(who, settings[0]))

        def fastest() -> Setting:
            return min(settings, key=lambda setting: [reply.seconds for reply in self.ask(who, setting, trial)])

        return remembered(self.case.record(who, "setting", trial), Setting, fastest) if settings[1:] else settings[0]


def measure(chat: ChatCase, peers: list[Peer]) -> list[BenchmarkResult]:
    case, counts, absent = chat.case, chat.case.counts, dict[str, str]()
    timed, rest = case.questions[: counts.timed], case.questions[counts.timed : counts.compared]
    settings, replies = dict[Peer, Setting](), {who: list[Reply]() for who in peers}
    minutes, began = {}, time.perf_counter()
    for who in peers:
        print(f"  preparing {who}", file=sys.stderr)
        try:
            settings[who] = chat.prepare(who)
        except CannotRunError as error:
            absent[str(who)] = str(error)
    if REFERENCE not in settings:
        raise RunError(f"{REFERENCE}, the reference for agreement, cannot run: {absent[str(REFERENCE)]}.")
    minutes["conversion and tuning"], began = (time.perf_counter() - began) / 60, time.perf_counter()
    answers, alone = dict[Peer, list[str]](), dict[Peer, list[Reply]]()

    def run_pass(who: Peer) -> None:
        with closing(chat.ask(who, settings[who], timed, chat.unshared, rest)) as asked:
            replies[who].append(first := next(asked))
            if who in answers:
                return
            changed = sum(a != b for a, b in zip(first.answers, answers.get(REFERENCE, first.answers), strict=False))
            if changed > counts.compared / 100 and who.tool != "qaeval":
                raise CannotRunError(
                    f"it was stopped, since it changed {changed} of the first {len(timed)} answers, at "
                    f"{len(timed) / first.seconds[0]:.2f} questions a second, and so cannot keep 99%"
                )
            alone[who] = [next(asked)]
            answers[who] = first.answers + next(asked).answers

    for number in range(counts.passes):  # the order alternates, to cancel the machine's drift
        for who in list(settings)[:: -1 if number % 2 else 1]:
            print(f"  pass {number + 1} of {counts.passes}: {who}", file=sys.stderr)
            try:
                run_pass(who)
            except CannotRunError as error:
                if who == REFERENCE:
                    raise RunError(f"{who}, the reference for agreement, cannot run: {error}.") from error
                absent[str(who)] = str(error)
                del settings[who]
    minutes["passes"] = (time.perf_counter() - began) / 60

    def entry(who: Peer, count: int, passes: list[Reply]) -> Entry:
        texts, seconds = answers[who], [reply.seconds[0] for reply in passes]
        return Entry(
            *(who.tool, who.variant, settings[who]),
            f1=fmean(score_answer(text, q.answers)[1] for text, q in zip(texts, case.questions, strict=False)),
            same=100 * fmean(text == other for text, other in zip(texts, answers[REFERENCE], strict=True)),
            rate=count * len(seconds) / sum(seconds),
            rates=[count / taken for taken in seconds],
            memory=None if who.tool == "llamacpp" else passes[-1].memory,  # its server is another process
        )

    return [
        BenchmarkResult(
            *(name, case.source, True, f"{case.set}, {name}", case.length, len(questions), len(timed) + len(rest)),
            *([entry(who, len(questions), passes[who]) for who in settings], absent, minutes),
        )
        for name, questions, passes in (
            ("shared contexts", timed, replies),
            ("no shared contexts", chat.unshared, alone),
        )
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    parser.add_argument("--set", default="SQuAD")
    parser.add_argument("--timed", type=int, default=64, help="the set's first questions; default: 64")
    parser.add_argument("--compared", type=int, default=200, help="for F1 and agreement; default: 200")
    parser.add_argument("--passes", type=int, default=1)
    parser.add_argument("--tool", action="append", choices=TOOLS, help="only these; fp32 transformers always runs")
    parser.add_argument("--out", type=Path, default=Workspace().home / "bench")
    options = parser.parse_args()
    if not (0 < options.timed < options.compared and options.passes > 0):
        parser.error("--timed and --passes take a number above 0, and --compared one above --timed")
    checkpoint, began = find_checkpoint(options.checkpoint), time.perf_counter()
    if not kind_of(checkpoint.card).takes_chat:
        raise InputError(f"{options.checkpoint} is not a decoder-only model. make bench times the other kinds.")
    (data,) = load_data(DataRequest(options.data, [options.set], limit=options.compared + _SPARE)).sets
    questions = list(data.questions())
    taken = {question.context for question in (*questions[: options.compared], *questions[-_CORES - 2 :])}
    unshared = list({q.context: q for q in questions if q.context not in taken}.values())[
        : min(_UNSHARED, options.timed)
    ]
    if not unshared:
        raise InputError(f"{data.name} has too few contexts. Lower --compared, or give a larger set.")
    counts = Counts(options.timed, options.compared, options.passes, 0, _TRIAL)
    length = checkpoint.card.max_length - CHAT_TOKENS
    case = BenchmarkCase(
        "chat", options.checkpoint, checkpoint, length, "cpu", data.name, questions, counts, options.out
    )
    peers = [Peer(tool, variant) for tool, (variants, _) in TOOLS.items() for variant in variants.split()]
    peers = [who for who in peers if who == REFERENCE or who.tool in (options.tool or TOOLS)]
    results = measure(ChatCase(case, unshared), peers)
    for result in results:
        print_result(result)
    run = BenchmarkRun(describe_hardware("cpu"), (time.perf_counter() - began) / 60, results)
    with atomic_write(path := options.out / "bench-llm.json") as file:
        file.write(to_json(run))
    print(f"{run.minutes:.1f} minutes in all. Results: {path}")


if __name__ == "__main__":
    launch(main)
