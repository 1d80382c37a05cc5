"""What the stages share: the device, its backends, and the folder in which they leave models and data."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from qaeval.engine import InputError
from qaeval.engine.backends.choice import find_gpu
from qaeval.engine.backends.registry import BACKENDS, BackendName

Result = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    device: str
    quick: bool
    scratch: Path

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @cached_property
    def problems(self) -> dict[BackendName, str | None]:
        """Why each GPU backend cannot run, or None. The one that `qaeval run` prefers comes first."""
        gpu = find_gpu(self.device)
        return {
            name: spec.gpu_problem(gpu) if gpu else "--device cpu was given"
            for (name, device), spec in BACKENDS.items()
            if device == "cuda"
        }

    def backends(self) -> list[BackendName]:
        """Those that are timed."""
        if not self.on_gpu:
            return ["torch"]
        if usable := [name for name, problem in self.problems.items() if not problem]:
            return usable
        raise InputError("No backend can use this GPU. The stage environment gives the reasons.")


def attempted(case: Result, work: Callable[[], Result]) -> Result:
    """`case` with its figures or its error, so that one backend's failure does not hide the others' results."""
    try:
        return case | work()
    except Exception as error:
        traceback.print_exc()
        return case | {"error": f"{type(error).__name__}: {error}"}
