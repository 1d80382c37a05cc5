"""`transformers.exporters`, for spans: its ONNX export in fp32, with its fusions for ONNX Runtime on the CPU."""

from functools import partial
from pathlib import Path

import onnxruntime
import torch
from transformers.exporters import ExportedModel, OnnxConfig, OnnxExporter

from ..plain import PlainSpanReader
from . import Answerer, Job, atomic_conversion


def convert(job: Job) -> None:
    folder = Path(job.folder, job.variant)
    if not folder.exists():
        with atomic_conversion(folder) as scratch:
            source = PlainSpanReader(job.checkpoint)
            example = source.tokenizer(["Who?", "Who else?"], ["Me.", "You."], padding=True, return_tensors="pt")
            config = OnnxConfig(dynamic=True, ort_fusions="cpu")
            OnnxExporter().export(source.model, dict(example), config).save_pretrained(scratch)


def load(job: Job) -> Answerer:
    torch.set_num_threads(1)  # its idle threads would spin on the runtime's cores
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    model = ExportedModel.from_pretrained(Path(job.folder, job.variant), device="cpu", session_options=options)
    return partial(PlainSpanReader(job.checkpoint, job.length, model).answer, streams=job.streams)
