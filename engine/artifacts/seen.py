"""Hashes of the questions that shaped a checkpoint. They travel with it, so that a run can flag a spoiled set."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from ..utils.errors import InputError

SEEN_FILE = "seen-questions.safetensors"


@dataclass(frozen=True)
class Seen:
    trained: np.ndarray
    chose: np.ndarray  # the dev questions by which the checkpoint was chosen

    @classmethod
    def load(cls, folder: Path) -> "Seen":
        """Empty for a checkpoint that was not trained here."""
        if not (folder / SEEN_FILE).exists():
            return cls(np.empty(0, np.uint64), np.empty(0, np.uint64))
        try:
            return cls(**load_file(folder / SEEN_FILE))
        except (SafetensorError, TypeError) as error:
            raise InputError(f"{folder / SEEN_FILE} is damaged ({error}). Copy the folder again.") from error

    def adding(self, trained: list[np.ndarray], chose: list[np.ndarray]) -> "Seen":
        return Seen(
            np.unique(np.concatenate([self.trained, *trained])), np.unique(np.concatenate([self.chose, *chose]))
        )

    def save(self, folder: Path) -> None:
        if len(self.trained):
            (folder / SEEN_FILE).write_bytes(save({"trained": self.trained, "chose": self.chose}))

    def count(self, inputs: np.ndarray) -> tuple[int, int]:
        """How many of `inputs` were trained on, and how many chose the checkpoint."""
        return _count_in(self.trained, inputs), _count_in(self.chose, inputs)


def _count_in(ordered: np.ndarray, inputs: np.ndarray) -> int:
    return int((np.searchsorted(ordered, inputs, "right") > np.searchsorted(ordered, inputs)).sum())
