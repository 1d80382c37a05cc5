"""OpenVINO, for spans. The variant is `fp32` or `bf16`."""

import inspect
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace

import openvino
import torch

from ..plain import PlainSpanReader
from . import Answerer, Job, atomic_conversion


class _Model:
    """Called as a transformers model is. Each stream has a request of its own."""

    device = "cpu"

    def __init__(self, graph: Path, job: Job) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": job.variant.replace("fp", "f"),
            "NUM_STREAMS": job.streams,
            "INFERENCE_NUM_THREADS": job.streams * job.threads,
        }
        self._compiled = openvino.Core().compile_model(graph, "CPU", settings)
        self._idle: SimpleQueue[openvino.InferRequest] = SimpleQueue()
        for _ in range(job.streams):
            self._idle.put(self._compiled.create_infer_request())

    def __call__(self, **inputs: torch.Tensor) -> SimpleNamespace:
        request = self._idle.get()
        try:
            request.start_async([inputs[port.any_name].numpy() for port in self._compiled.inputs])
            request.wait()
            start, end = (torch.tensor(tensor.data) for tensor in request.output_tensors)
        finally:
            self._idle.put(request)
        return SimpleNamespace(start_logits=start, end_logits=end)


def convert(job: Job) -> None:
    folder = Path(job.folder, "converted")
    if not folder.exists():
        with atomic_conversion(folder) as scratch:
            source = PlainSpanReader(job.checkpoint)
            example = source.tokenizer(["Who?", "Who else?"], ["Me.", "You."], padding=True, return_tensors="pt")
            names = [name for name in inspect.signature(source.model.forward).parameters if name in example]
            converted = openvino.convert_model(source.model, example_input={name: example[name] for name in names})
            for port, name in zip(converted.inputs, names, strict=True):
                port.get_tensor().set_names({name})
            openvino.save_model(converted, scratch / "model.xml", compress_to_fp16=False)


def load(job: Job) -> Answerer:
    torch.set_num_threads(1)  # its idle threads would spin on the runtime's cores
    reader = PlainSpanReader(job.checkpoint, job.length, _Model(Path(job.folder, "converted", "model.xml"), job))
    reader.answer([("Who?", "Me.")])  # OpenVINO's bindings can deadlock if two threads make the first call
    return partial(reader.answer, streams=job.streams)
