"""A reader's source weights, by name."""

import re
from pathlib import Path

import ml_dtypes  # noqa: F401  (it gives NumPy bfloat16)
import numpy as np
from safetensors import safe_open

_PART = re.compile(r"\[(\d+)/(\d+)\]")  # as `parts_of` names them


class Weights:
    """A safetensors file, mapped for each read so that its pages do not pile up in memory. It gives fp32."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with safe_open(path, "numpy") as file:
            self._names = set(file.keys())

    def __contains__(self, name: str) -> bool:
        return _PART.sub("", name) in self._names

    def __getitem__(self, name: str) -> np.ndarray:
        with safe_open(self._path, "numpy") as file:
            tensor = file.get_tensor(_PART.sub("", name)).astype(np.float32, copy=False)
        return np.split(tensor, int(part[2]))[int(part[1])] if (part := _PART.search(name)) else tensor
