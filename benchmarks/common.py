"""What the benchmarks share: their readers, their clock and the line that names the hardware."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

from qaeval.api.exporting import cached_export
from qaeval.engine import QaevalError
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.engine.runtime.environment import describe_hardware, installed
from qaeval.engine.utils.workspace import Workspace

T = TypeVar("T")


def exported(checkpoint: str) -> ReaderFolder:
    return cached_export(Workspace(), find_checkpoint(checkpoint), "cpu", "fp32")


def timed(work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    began = time.perf_counter()
    result = work(*arguments)
    return result, time.perf_counter() - began


def launch(main: Callable[[], None]) -> None:
    versions = installed("onnxruntime", "onnxruntime-gpu", "tokenizers", "torch", "transformers")
    print(", ".join(f"{name} {value}" for name, value in (describe_hardware("cpu") | versions).items()), flush=True)
    try:
        main()
    except QaevalError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
