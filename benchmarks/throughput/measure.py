"""One case's benchmark. Speed, F1 and agreement come from the same answers, in passes that interleave the peers."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from statistics import fmean

from qaeval.engine.data.question import Question
from qaeval.engine.scoring.official import score_answer

from ..peers import Job
from . import prepare
from .case import BenchmarkCase, remembered, split
from .peers import REFERENCE, Peer
from .pool import WorkerPool
from .results import BenchmarkResult, Entry, Setting
from .worker import Reply

_PAUSE = 0.2  # seconds, in which the threads of the last peer stop spinning


def _passes(
    pool: WorkerPool, jobs: Mapping[Peer, tuple[Job, int]], slices: Sequence[Sequence[Question]]
) -> dict[Peer, list[Reply]]:
    """Each peer answers each slice with its job and batch size. The order alternates, to cancel the machine's drift."""
    replies = defaultdict(list)
    order = [who for who in jobs if who not in pool.absent] if slices else []
    pool.preload(order, lambda who, worker: worker.load(*jobs[who]))
    for number, questions in enumerate(slices, 1):
        print(f"    pass {number} of {len(slices)}, {len(questions):,} questions", file=sys.stderr)
        for who in order:
            if who not in pool.absent:
                with pool.turn(who) as worker:
                    job, batch_size = jobs[who]
                    if job.device != "cpu":  # a GPU's libraries build a plan at the first sight of each shape
                        worker.answer(job, questions, batch_size)
                    time.sleep(_PAUSE)
                    replies[who].append(worker.answer(job, questions, batch_size))
        order.reverse()
    return replies


def _untimed_answers(case: BenchmarkCase, pool: WorkerPool, who: Peer, job: Job, batch_size: int) -> list[str]:
    """To the questions that are compared and not timed."""
    if questions := case.questions[case.counts.timed : case.counts.compared]:
        with pool.turn(who) as worker:
            record = case.record(who, "answers", questions)
            return remembered(record, list[str], lambda: worker.answer(job, questions, batch_size).answers)
    return []


def measure(case: BenchmarkCase, peers: list[Peer], known: Mapping[Peer, Setting]) -> BenchmarkResult:
    """`peers` holds the reference. The timed processes neither convert nor tune, so their peak memory is a run's."""
    minutes: dict[str, float] = {}

    @contextmanager
    def phase(name: str) -> Iterator[None]:
        print(f"  {name}", file=sys.stderr)
        began = time.perf_counter()
        yield
        minutes[name] = (time.perf_counter() - began) / 60

    with closing(WorkerPool(case)) as pool:
        with phase("conversion"):
            prepare.convert(case, peers, pool)
        with phase("tuning"):
            settings = prepare.tune(case, peers, pool, known)
        with phase("throughput"):
            jobs = {who: (case.job(who, setting.streams), setting.batch_size) for who, setting in settings.items()}
            timed = _passes(pool, jobs, case.slices)
            answers = {
                who: [text for reply in timed[who] for text in reply.answers]
                + _untimed_answers(case, pool, who, *jobs[who])
                for who in jobs
                if who not in pool.absent
            }
        alone: dict[Peer, list[Reply]] = {}
        if case.counts.single:
            with phase("latency"):
                jobs = {who: (case.job(who, one_by_one=True), 1) for who in jobs}
                alone = _passes(pool, jobs, split(case.questions[: case.counts.single], case.counts.passes))

    compared, sizes = case.questions[: case.counts.compared], [len(questions) for questions in case.slices]

    def entry(who: Peer) -> Entry:
        texts, seconds = answers[who][: len(compared)], [reply.seconds[0] for reply in timed[who]]
        return Entry(
            who.tool,
            who.variant,
            settings[who],
            f1=fmean(score_answer(text, q.answers)[1] for text, q in zip(texts, compared, strict=True)),
            same=100 * sum(text == answers[REFERENCE][at] for at, text in enumerate(texts)) / len(texts),
            rate=sum(sizes) / sum(seconds),
            rates=[size / taken for size, taken in zip(sizes, seconds, strict=True)],
            latencies_ms=[1000 * taken for reply in alone.get(who, []) for taken in reply.seconds],
            memory=max(reply.memory or 0 for reply in timed[who]) or None,
        )

    entries = [entry(who) for who in peers if who not in pool.absent]
    absent = {str(who): pool.absent[who] for who in peers if who in pool.absent}
    return BenchmarkResult(
        *(case.name, case.source, case.generative, case.set, case.length),
        *(sum(sizes), len(compared), entries, absent, minutes),
    )
