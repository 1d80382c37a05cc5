"""qaeval, through its Python API. The variant is a CPU precision, `int8-alone` for no re-check, or a GPU backend."""

from typing import Any

from qaeval.cli.exporting import cached_export
from qaeval.engine import Reader
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.engine.utils.workspace import Workspace

from . import Answerer, Job

# variant: target, precision, and the options of `Reader.load`
_VARIANTS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "fp32": ("cpu", "fp32", {}),
    "int8": ("cpu", "int8", {}),
    "int8-alone": ("cpu", "int8", {"recheck": False}),
    "tensorrt": ("tensorrt", None, {}),
    "onnx": ("cuda", None, {}),
    "torch": ("cuda", None, {"backend": "torch"}),
}


def load(job: Job) -> Answerer:
    target, precision, options = _VARIANTS[job.variant]
    folder = cached_export(Workspace(), find_checkpoint(job.checkpoint), target, precision)
    reader = Reader.load(folder.path, length=job.length, batch_size=job.batch_sizes[0] or None, **options)
    return lambda pairs, _: [answer.text for answer in reader.answer_batch(pairs)]
