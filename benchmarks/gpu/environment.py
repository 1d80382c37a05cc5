"""The machine, the packages, and the backends that are missing."""

import platform
from collections.abc import Iterator

import qaeval
from qaeval.engine.runtime.environment import describe_hardware, installed

from .setup import Result, Setup

_PACKAGES = ("torch", "transformers", "tokenizers", "onnx", "onnx-ir", "onnxruntime", "onnxruntime-gpu", "tensorrt")


def describe(setup: Setup) -> Iterator[Result]:
    yield {"versions": {"python": platform.python_version(), "qaeval": qaeval.__version__} | installed(*_PACKAGES)}
    yield {"hardware": describe_hardware(setup.device)}
    yield {"missing_backends": {name: problem for name, problem in setup.problems.items() if problem}}
    yield {"backends": setup.backends()}
