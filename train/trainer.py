"""The epochs of one training: updates, dev F1, checkpoints and resume."""

import csv
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import torch

from ..engine.artifacts.card import CARD_FILE, Card, Training
from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.seen import Seen
from ..engine.data.sets import QuestionSet
from ..engine.text.tokenizer import Tokenizer
from ..engine.utils.errors import NotFiniteError, RunError, flag
from ..engine.utils.progress import Bar, log, progress_bar
from ..engine.utils.storage import folder_hashes, read_document, write_document
from .batches import epoch_batches
from .dev import dev_f1
from .device import TrainDevice
from .features import Features
from .folder import METRICS_FILE, POSITION_FILE, Position, TrainingFolder
from .recipe import Recipe
from .step import OPTIMISER_FILE, TrainStep
from .weights import FullWeights, LoraWeights

SECONDS_BETWEEN_CHECKPOINTS = 600
_FEW_UPDATES = 100


@dataclass(frozen=True)
class TrainingSetup:
    start: Checkpoint  # its card is the new reader's
    tokenizer: Any
    features: Features
    dev: list[QuestionSet]
    recipe: Recipe
    record: Training
    seen: Seen
    checkpointing: bool


class _DevError(RunError):
    """The dev data could not be scored, though the weights are sound."""


class Trainer:
    def __init__(self, plan: TrainingSetup, folder: TrainingFolder, device: TrainDevice) -> None:
        self._plan, self._folder, self._device = plan, folder, device
        self._writes = device.accelerator.is_main_process
        self._per_epoch = math.ceil(len(plan.features.lengths) / plan.recipe.batch_size)
        self._total = self._per_epoch * plan.recipe.epochs
        saved = folder.last_saved()
        self._position = folder.position_in(saved) if saved else Position()
        self._weights = (LoraWeights if plan.recipe.lora else FullWeights)(plan.start, saved, plan.recipe)
        self._step = TrainStep(self._weights.module, plan.features, device, plan.checkpointing)
        if saved:
            self._step.load_optimiser(saved)
            log.info("Resuming %s after update %d.", folder.path, self._position.updates)
        record = read_document(saved / CARD_FILE, Card).training if saved and plan.dev else None
        self._unscored = bool(record and record.dev_f1 is None and self._position.updates % self._per_epoch == 0)
        self._saved_at = time.monotonic()

    def run(self) -> None:
        plan, device = self._plan, self._device
        log.info(
            "Training %s on %d questions, as %d inputs: %d updates, on %d %s in %s%s.",
            *(plan.start.card.name, sum(plan.record.sets.values()), len(plan.features.lengths), self._total),
            *(device.accelerator.num_processes, device.accelerator.device.type, device.precision),
            ", with gradient checkpointing" * self._step.checkpointing,
        )
        if self._total < _FEW_UPDATES:
            log.warning(f"%d updates are very few. Lower {flag('batch-size')}, or raise {flag('epochs')}.", self._total)
        if self._writes:
            self._folder.rewind_metrics(self._position.updates)
        if self._unscored:
            self._score_saved_epoch()
        with progress_bar("Training", self._total, self._position.updates) as bar:
            while self._position.updates < self._total:
                self._epoch(bar)
        device.accelerator.wait_for_everyone()
        if self._writes:
            kept = self._folder.saved_at(self._position.best_updates or self._total)
            self._folder.finish(kept, leaving_out=(OPTIMISER_FILE, POSITION_FILE))
        device.accelerator.wait_for_everyone()

    def _epoch(self, bar: Bar) -> None:
        plan, recipe = self._plan, self._plan.recipe
        epoch, done = divmod(self._position.updates, self._per_epoch)
        recent = None
        for rows in epoch_batches(plan.features.lengths, recipe.batch_size, recipe.seed, epoch)[done:]:
            number, began = self._position.updates, time.perf_counter()
            rate = recipe.rate_at(number, self._total)
            try:
                loss, norm = self._step.update(rows, rate, (recipe.seed, number))
            except NotFiniteError as error:
                raise self._diverged(str(error)) from error
            self._update_position(updates=number + 1, seconds=self._position.seconds + time.perf_counter() - began)
            recent = loss if recent is None else 0.9 * recent + 0.1 * loss
            bar.label(f"Epoch {epoch + 1} of {recipe.epochs}, loss {recent:.3f}")
            bar.advance(1)
            ends_epoch = (number + 1) % self._per_epoch == 0
            row = number + 1, epoch + 1, loss, rate, norm, self._position.seconds
            try:
                f1 = self._score_dev(epoch + 1) if ends_epoch and plan.dev else None
            except (_DevError, KeyboardInterrupt):
                self._record(row, None, save=True)
                raise
            self._record(row, f1, ends_epoch or time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS)

    def _record(self, row: Sequence[Any], f1: float | None, save: bool) -> None:
        if self._writes:
            self._folder.log(*row, f1)
            if save:
                self._save(f1)

    def _score_saved_epoch(self) -> None:
        """The training stopped while it scored this epoch, whose row of the metrics now gets the score."""
        updates = self._position.updates
        f1 = self._score_dev(updates // self._per_epoch)
        if self._writes:
            with (self._folder.path / METRICS_FILE).open(newline="") as file:
                rows = [row[:-1] for row in csv.reader(file) if row[0] == str(updates)]
            self._folder.rewind_metrics(updates - len(rows))
            for row in rows:
                self._folder.log(int(row[0]), int(row[1]), *map(float, row[2:]), f1)
            self._save(f1)

    def _update_position(self, **changes: float) -> None:
        self._position = msgspec.structs.replace(self._position, **changes)

    def _score_dev(self, epoch: int) -> float:
        text = Tokenizer.of(self._plan.tokenizer)
        try:
            f1 = dev_f1(self._weights.plain(), text, self._plan.dev, self._device)
        except NotFiniteError as error:
            raise self._diverged("the scores on the dev data are not finite") from error
        except (RunError, torch.OutOfMemoryError) as error:
            cause = error.quoted if isinstance(error, RunError) else "The GPU is out of memory."
            raise _DevError(
                f"Epoch {epoch} is saved, but its dev F1 could not be taken. {cause} The same command then resumes."
            ) from error
        log.info("Epoch %d: dev F1 %.2f", epoch, f1)
        best = self._position.best_f1
        if self._plan.recipe.keep == "best" and (best is None or f1 >= best):
            self._update_position(best_updates=self._position.updates, best_f1=f1)
        return f1

    def _save(self, f1: float | None) -> None:
        """A checkpoint like any other, with the optimiser's state beside it."""
        module, updates = self._step.module, self._position.updates
        if not all(torch.isfinite(parameter).all() for parameter in module.parameters()):
            raise self._diverged("the weights are not finite")
        record = msgspec.structs.replace(
            self._plan.record, updates=updates, kept_epoch=math.ceil(updates / self._per_epoch), dev_f1=f1
        )
        module.card = msgspec.structs.replace(self._plan.start.card, training=record)
        with self._folder.saving(updates) as scratch:
            self._weights.save(self._plan.tokenizer, scratch)
            self._plan.seen.save(scratch)
            self._step.save_optimiser(scratch)
            write_document(
                scratch / POSITION_FILE, msgspec.structs.replace(self._position, files=folder_hashes(scratch))
            )
        self._folder.prune(self._position)
        self._saved_at = time.monotonic()

    def _diverged(self, symptom: str) -> RunError:
        saved: Path | None = self._folder.last_saved()
        kept = f"The last good checkpoint is {saved}." if saved else "No checkpoint had been written yet."
        return RunError(
            f"Training stopped after update {self._position.updates}: {symptom}. {kept} Lower {flag('lr')}, or give "
            f"{flag('precision', 'fp32')}."
        )
