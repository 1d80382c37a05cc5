"""Carries a study out, step by step. A step that fails takes only those with it that need its result."""

import dataclasses
import errno
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import typer

from ...engine.data.fetch import explain
from ...engine.kinds.checkpoints import find_checkpoint
from ...engine.runs.finished import FinishedRun
from ...engine.utils.errors import QaevalError, RunError, chain_of
from ...engine.utils.progress import log
from ...engine.utils.storage import (
    Document,
    fingerprint,
    lock_folder,
    read_document,
    safe_name,
    to_json,
    write_document,
)
from ...engine.utils.workspace import Workspace
from ...train import train_reader
from ..exporting import cached_export
from ..running import find_reader, run
from .estimate import Cost, Estimator
from .plan import Plan, at
from .subjects import ModelSpec, Outline, RunSpec

_FULL_BELOW = 10_000_000  # bytes


class _Ledger(Document, frozen=True, kw_only=True):
    """Where finished steps left their work. It informs the estimate alone: what is reused, fingerprints decide."""

    folders: dict[str, str] = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    action: str
    subject: str
    key: str
    cost: Cost | None  # None where an earlier call has done it
    do: Callable[[Path | None], Path]  # from the folder of the reader's step before it, to its own

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"


class Study:
    def __init__(self, plan: Plan, workspace: Workspace, out: Path | None) -> None:
        self.plan, self._workspace = plan, workspace
        self.folder = out or workspace.studies / safe_name(plan.path.stem)
        self._ledger_file = self.folder / "study.json"
        self._ledger = read_document(self._ledger_file, _Ledger) if self._ledger_file.exists() else _Ledger()
        self.outline = Outline(plan, workspace)
        self.estimator = Estimator(workspace, self.outline.load_data)
        self.failures: list[str] = []
        with at(str(plan.path)):
            self._chains = [list(self._steps(subject)) for subject in self.outline.subjects.values()]

    @property
    def steps(self) -> list[Step]:
        return [step for chain in self._chains for step in chain]

    @property
    def cost(self) -> Cost:
        """Of what is still to do, with the most disk that it needs at any time."""
        costs = [step.cost for step in self.steps if step.cost]
        needed = sum(cost.bytes for cost in costs) + max((cost.passing_bytes for cost in costs), default=0)
        return Cost(sum(cost.seconds for cost in costs), needed + self.estimator.download_bytes)

    @property
    def free_bytes(self) -> int:
        home = self._workspace.home.resolve()
        return shutil.disk_usage(next(path for path in (home, *home.parents) if path.exists())).free

    def carry_out(self) -> list[FinishedRun]:
        needed, free = self.cost.bytes / 1e9, self.free_bytes / 1e9
        if needed > free:
            raise RunError(
                f"The study needs about {needed:,.1f} GB, and {self._workspace.home} has {free:,.1f} GB free. "
                "Run qaeval clean, set QAEVAL_HOME to a larger disk, or shorten the plan."
            )
        runs: dict[Path, FinishedRun] = {}
        with lock_folder(self.folder):
            for chain in self._chains:
                made = None
                for number, step in enumerate(chain):
                    folder = self._attempt(step, made)
                    if step.action == "run":
                        runs |= {folder: FinishedRun.open(folder)} if folder else {}
                    elif not (made := folder):
                        self.failures += [f"{later} was not tried: it needs {step}." for later in chain[number + 1 :]]
                        break
        return list(runs.values())

    def _attempt(self, step: Step, made: Path | None) -> Path | None:
        log.info("Step %d of %d: %s.", self.steps.index(step) + 1, len(self.steps), step)
        try:
            folder = step.do(made)
        except Exception as error:  # also those of PyTorch and the drivers, which must not end a study of days
            if any(map(_says_full, chain_of(error))) or self.free_bytes < _FULL_BELOW:
                raise RunError(
                    f"The disk is full, so the study stopped at {step}. Free some space, as with qaeval clean. The "
                    "same command then goes on."
                ) from error
            reason = str(error) if isinstance(error, QaevalError) else f"{type(error).__name__}: {error}"
            self.failures.append(f"{step} failed: {reason}")
            log.warning("%s", self.failures[-1])
            return None
        self._ledger.folders[step.key] = str(folder.resolve())
        write_document(self._ledger_file, self._ledger)
        return folder

    def _steps(self, subject: ModelSpec) -> Iterator[Step]:
        name, estimator = subject.card.name, self.estimator
        origin = name, subject.reader, subject.checkpoint, subject.train
        retrained = bool(subject.train and subject.train.fresh)

        def step(
            action: str,
            label: str,
            cost: Callable[[], Cost],
            do: Callable[[Path | None], Path],
            again: bool,
            *details: object,
        ) -> Step:
            key = fingerprint(action, origin, repr(details))
            done = not again and key in self._ledger.folders and Path(self._ledger.folders[key]).exists()
            return Step(action, label, key, None if done else cost(), do)

        if subject.train:
            yield step("train", name, partial(estimator.training, subject), partial(self._train, subject), retrained)
        yield step("export", name, partial(estimator.export, subject), partial(self._export, subject), retrained)
        for cell in subject.cells:
            details = cell.request, cell.request.data.evaluation_paths, cell.runtime
            cost = partial(estimator.run, subject, cell)
            yield step(
                "run",
                f"{name} at {cell.label}",
                cost,
                partial(self._run, cell),
                retrained or cell.request.fresh,
                *details,
            )

    def _train(self, subject: ModelSpec, _: Path | None) -> Path:
        assert subject.train
        return train_reader(subject.reader, name=subject.card.name, **msgspec.structs.asdict(subject.train))

    def _export(self, subject: ModelSpec, trained: Path | None) -> Path:
        if source := trained or subject.checkpoint:
            return cached_export(self._workspace, find_checkpoint(source, subject.card.name), "cpu", "fp32").path
        return find_reader(self._workspace, subject.reader or "").export().path

    def _run(self, cell: RunSpec, reader: Path | None) -> Path:
        """Each length on its own, so that each is timed on all questions."""
        request = dataclasses.replace(cell.request, readers=[str(reader)])
        ((folder, results),) = run(self._workspace, request, self.outline.load_data)
        if cell.json:
            typer.echo(to_json(results), nl=False)
        if results.missing_sets:
            self.failures.append(f"run {results.reader} at {cell.label} is incomplete: {explain(results.missing_sets)}")
        return folder


def _says_full(error: BaseException) -> bool:
    """Libraries in Rust and C++ pass on the system's message, and not its number."""
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left on device" in str(error)
