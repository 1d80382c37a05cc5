"""Optimum on ONNX Runtime: `fp32` is optimised at O2, `fp16` at O4, and `int8` is dynamic, by channel."""

import platform
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from optimum.onnxruntime import ORTModelForQuestionAnswering, ORTModelForSeq2SeqLM, ORTOptimizer
from optimum.onnxruntime.configuration import AutoOptimizationConfig

from ..plain import plain_reader
from . import Answerer, Job, atomic_conversion


def _quantize(graph: Path, out: Path) -> None:
    """As Optimum's quantizer does, which itself fails on the fused operators of an optimised graph."""
    saturates = platform.machine() == "x86_64" and "vnni" not in Path("/proc/cpuinfo").read_text()
    quantize_dynamic(
        graph,
        out,
        per_channel=True,
        reduce_range=saturates,  # 7 bits, as ONNX Runtime advises there
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )


def _model_class(job: Job) -> Any:
    return ORTModelForSeq2SeqLM if job.generative else ORTModelForQuestionAnswering


def convert(job: Job) -> None:
    level = "fp16" if job.variant == "fp16" else "fp32"
    optimised, wanted = Path(job.folder, level), Path(job.folder, job.variant)
    if not optimised.exists():
        with atomic_conversion(optimised) as scratch:
            exported = _model_class(job).from_pretrained(job.checkpoint, export=True)
            config = AutoOptimizationConfig.O4() if level == "fp16" else AutoOptimizationConfig.O2()
            ORTOptimizer.from_pretrained(exported).optimize(config, scratch, file_suffix=None)
    if not wanted.exists():
        with atomic_conversion(wanted) as scratch:
            shutil.copytree(optimised, scratch, ignore=shutil.ignore_patterns("*.onnx*"), dirs_exist_ok=True)
            for graph in optimised.glob("*.onnx"):
                _quantize(graph, scratch / graph.name)


def load(job: Job) -> Answerer:
    torch.set_num_threads(1)  # its idle threads would spin on the runtime's cores
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    if job.generative:  # the encoder's threads would spin while a decoder's work
        options.add_session_config_entry("session.force_spinning_stop", "1")
    provider = "CPUExecutionProvider" if job.device == "cpu" else "CUDAExecutionProvider"
    model = _model_class(job).from_pretrained(Path(job.folder, job.variant), session_options=options, provider=provider)
    reader = plain_reader(job.checkpoint, job.generative, length=job.length, model=model)
    return partial(reader.answer, streams=job.streams)
