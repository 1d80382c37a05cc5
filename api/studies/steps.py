"""Carries a study out, step by step. A step that fails takes only those with it that need its result."""

import errno
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...engine.artifacts.folder import ReaderFolder
from ...engine.data.fetch import explain
from ...engine.kinds.checkpoints import find_checkpoint
from ...engine.runs.finished import FinishedRun
from ...engine.runs.folder import end_attempt
from ...engine.utils.errors import QaevalError, RunError, chain_of, message_parts, message_text
from ...engine.utils.progress import log
from ...engine.utils.spelling import spelled
from ...engine.utils.storage import fingerprint, lock_folder
from ...engine.utils.workspace import Workspace
from ...train.reader import run_training
from ..evaluation import run_readers
from ..exporting import export_for_run
from ..readers import Model, find_reader
from ..run import Run
from .estimate import Cost, Estimator
from .ledger import Ledger, step_key
from .outline import EndpointRun, ModelSpec, Outline, RunSpec
from .plan import PLAN_SPELLING, Plan, at

_FULL_BELOW = 10_000_000  # bytes


@dataclass(frozen=True)
class Step:
    action: str
    reader: str
    key: str
    cost: Cost | None  # None where an earlier call has done it
    do: Callable[[Path | None], Path]  # from the folder of the reader's step before it, to its own

    def __str__(self) -> str:
        return f"{self.action} {self.reader}"


class Schedule:
    def __init__(self, plan: Plan, workspace: Workspace, out: Path | None) -> None:
        self.plan, self._workspace = plan, workspace
        self.folder = out or workspace.studies / plan.name
        self._ledger = Ledger(self.folder)
        self.outline = Outline(plan, workspace)
        self.estimator = Estimator(workspace, self.outline)
        self.json_runs: list[Run] = []  # those whose results the plan wants printed
        self.failures: list[str] = []
        with at(plan.place):
            self._chains = [[self._endpoint_step(run)] for run in self.outline.endpoints]
            self._chains += [list(self._steps(model)) for model in self.outline.models.values()]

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
            for folder in runs if not self.failures else ():  # else the same command resumes an endpoint's answers
                end_attempt(folder)
        return list(runs.values())

    def _attempt(self, step: Step, made: Path | None) -> Path | None:
        log.info("Step %d of %d: %s.", self.steps.index(step) + 1, len(self.steps), step)
        try:
            with spelled(PLAN_SPELLING):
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
        self._ledger.add(step.key, folder)
        return folder

    def _steps(self, model: ModelSpec) -> Iterator[Step]:
        name, estimator = model.card.name, self.estimator
        retrained = bool(model.train and model.train.fresh)

        def step(
            action: str, cost: Callable[[], Cost], do: Callable[[Path | None], Path], spec: RunSpec | None = None
        ) -> Step:
            key = step_key(action, model, spec)
            done = self._ledger.has(key) and not retrained and not (spec and spec.options.fresh)
            return Step(action, f"{name} at {spec.label}" if spec else name, key, None if done else cost(), do)

        if model.train:
            yield step("train", partial(estimator.training, model), partial(self._train, model))
        yield step("export", partial(estimator.export, model), partial(self._export, model))
        for spec in model.runs:
            yield step("run", partial(estimator.run, model, spec), partial(self._run, spec), spec)

    def _endpoint_step(self, spec: EndpointRun) -> Step:
        def ask(_: Path | None) -> Path:
            (run,) = run_readers([spec.endpoint], [spec.options], self.outline.load_data, spec.name, ends=False)
            return self._finished(run, spec.label, spec.json)

        key = fingerprint(spec.label, spec.endpoint.identity, repr(spec.options.changed()))
        done = spec.options.version is not None and self._ledger.has(key) and not spec.options.fresh
        return Step("run", spec.label, key, None if done else Cost(0, 0), ask)

    def _train(self, model: ModelSpec, _: Path | None) -> Path:
        assert model.train
        return run_training(model.reader, model.train, self.outline.training_data)

    def _export(self, model: ModelSpec, trained: Path | None) -> Path:
        if source := trained or model.checkpoint:
            return export_for_run(self._workspace, find_checkpoint(source, model.card.name)).path
        return find_reader(self._workspace, model.reader or "").export().path

    def _run(self, spec: RunSpec, reader: Path | None) -> Path:
        assert reader
        (run,) = run_readers([Model.of(ReaderFolder.open(reader))], [spec.options], self.outline.load_data)
        return self._finished(run, f"{run._finished.results.reader} at {spec.label}", spec.json)

    def _finished(self, run: Run, label: str, json: bool) -> Path:
        self.json_runs += [run] * json
        results = run._finished.results
        if results.missing_sets:
            why = message_text(message_parts(explain(results.missing_sets)), PLAN_SPELLING)
            self.failures.append(f"run {label} is incomplete: {why}")
        return run.path


def _says_full(error: BaseException) -> bool:
    """Libraries in Rust and C++ pass on the system's message, and not its number."""
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left on device" in str(error)
