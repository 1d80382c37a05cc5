"""A reader's source weights, by name."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np

_PART = re.compile(r"\[(\d+)/(\d+)\]")  # as `parts_of` names them
_TYPES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}  # those that an export stores weights in


class Weights:
    """A safetensors file. Each tensor is mapped while it is used, so it is not copied and its pages do not pile up."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self._path, self._start = path, file.tell()

    def __contains__(self, name: str) -> bool:
        return _PART.sub("", name) in self._tensors

    def __getitem__(self, name: str) -> np.ndarray:
        """In fp32, and read-only."""
        entry = self._tensors[_PART.sub("", name)]
        offset, shape = self._start + entry["data_offsets"][0], tuple(entry["shape"])
        tensor = np.asarray(np.memmap(self._path, _TYPES[entry["dtype"]], "r", offset, shape), np.float32)
        return np.split(tensor, int(part[2]))[int(part[1])] if (part := _PART.search(name)) else tensor
