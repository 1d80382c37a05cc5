"""One update of the weights, by gradient accumulation, on one process or several."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..engine.artifacts.card import Card
from ..engine.backends.protocol import MAX_HALVINGS
from ..engine.backends.pytorch.modules import IGNORED, ReaderModule
from ..engine.types import Batch, Window
from ..engine.utils.errors import InputError, NotFiniteError, RunError, first_line, flag
from ..engine.utils.progress import log
from .batches import micro_batches
from .device import TrainDevice
from .features import Features
from .recipe import MAX_GRADIENT_NORM, WEIGHT_DECAY

OPTIMISER_FILE = "optimiser.pt"


class TrainStep:
    def __init__(self, module: ReaderModule, features: Features, device: TrainDevice, checkpointing: bool) -> None:
        self.module, self._features, self._accelerator = module, features, device.accelerator
        self.tokens, self.checkpointing = device.fit(module, checkpointing)
        self._halvings = 0
        if self.checkpointing:
            module.model.gradient_checkpointing_enable({"use_reentrant": False})
        parameters = [p for p in module.to(self._accelerator.device).parameters() if p.requires_grad]
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": WEIGHT_DECAY},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},  # biases and norms
        ]
        self._objective, self._optimiser = self._accelerator.prepare(module, torch.optim.AdamW(groups, fused=True))

    def update(self, rows: np.ndarray, rate: float, seed: tuple[int, int]) -> tuple[float, float]:
        """Learn from the windows `rows`. Gives their mean loss, and the gradient's norm before clipping."""
        loss = self.gradient(rows, seed)
        norm = float(self._accelerator.clip_grad_norm_(self.module.parameters(), MAX_GRADIENT_NORM))
        # In fp16 an infinite gradient is how the loss scale is found, and the scaler skips that step.
        if not math.isfinite(loss) or not (math.isfinite(norm) or self._accelerator.scaler):
            raise NotFiniteError(f"the loss is {loss:.4g} and the gradient's norm is {norm:.4g}")
        for group in self._optimiser.param_groups:
            group["lr"] = rate
        self._optimiser.step()
        return loss, norm

    def gradient(self, rows: np.ndarray, seed: tuple[int, int]) -> float:
        """Leave the gradient of the mean loss in the weights. Running out of memory halves the micro-batch."""
        while True:
            try:
                return self._accumulate(rows, seed)
            except torch.OutOfMemoryError as error:
                if self._halvings == MAX_HALVINGS or self._accelerator.num_processes > 1:
                    helps = self.module.model.supports_gradient_checkpointing and not self.checkpointing
                    or_give = f", or give {flag('gradient-checkpointing')}" * helps
                    raise RunError(
                        f"The GPU is out of memory. Free some{or_give}; the same command then resumes."
                    ) from error
            self._halvings += 1
            self.tokens //= 2
            log.warning(
                "Out of memory, so micro-batches are halved to %d tokens. Updates keep their size.", self.tokens
            )

    def _accumulate(self, rows: np.ndarray, seed: tuple[int, int]) -> float:
        accelerator = self._accelerator
        rank, processes = accelerator.process_index, accelerator.num_processes
        # Dropout follows from the update's number, so a resumed training needs no stored random state.
        torch.manual_seed(int(np.random.SeedSequence((*seed, rank)).generate_state(1)[0]))
        self._objective.train()
        self._optimiser.zero_grad()
        own = rows[rank::processes].tolist()
        # A process with no rows must still join the exchange of gradients, so it runs one at no weight.
        share = 1 / len(rows) if own else 0.0
        windows, labels = self._features.read(own or rows[:1].tolist())
        pieces = micro_batches([len(window.ids) for window in windows], self.tokens)
        total = torch.zeros((), device=accelerator.device)
        for piece in pieces:
            tensors = collate([windows[i] for i in piece], [labels[i] for i in piece], self.module.card)
            with nullcontext() if piece is pieces[-1] else accelerator.no_sync(self._objective):
                loss = share * self._objective(*(tensor.to(accelerator.device) for tensor in tensors))
                accelerator.backward(loss * processes)  # the exchange takes the mean
            total += loss.detach()
        return float(accelerator.reduce(total, "sum"))

    def save_optimiser(self, folder: Path) -> None:
        scaler = self._accelerator.scaler
        state = {"optimiser": self._optimiser.state_dict(), "scaler": scaler.state_dict() if scaler else None}
        with (folder / OPTIMISER_FILE).open("wb") as file:
            torch.save(state, file)

    def load_optimiser(self, folder: Path) -> None:
        try:
            state = torch.load(folder / OPTIMISER_FILE, map_location="cpu", weights_only=True)
            self._optimiser.load_state_dict(state["optimiser"])
        except Exception as error:  # PyTorch passes on whatever its unpickler or zip reader raises
            raise InputError(
                f"{folder / OPTIMISER_FILE} is damaged ({first_line(error)[:120]}). Restore it, or give "
                f"{flag('fresh')} to start over."
            ) from error
        if self._accelerator.scaler and state["scaler"]:
            self._accelerator.scaler.load_state_dict(state["scaler"])


def collate(windows: Sequence[Window], labels: Sequence[np.ndarray], card: Card) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of a reader module's loss."""
    batch = Batch.of(windows)
    padded = np.full((len(labels), max(map(len, labels))), IGNORED)
    for row, values in zip(padded, labels, strict=True):
        row[: len(values)] = values
    return (
        torch.from_numpy(batch.padded(batch.width, card.pad_token)).long(),
        torch.from_numpy(batch.bounds),
        torch.from_numpy(padded).long(),
    )
