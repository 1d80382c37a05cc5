"""Libraries of the kernels for every instruction set, whatever this CPU has, and single nodes run on them."""

import ctypes
import os
import runpy
import shlex
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from qaeval.engine.backends.ort import ort

ROOT = Path(__file__).parents[2]
SETUP = runpy.run_path(ROOT / "setup.py")
COMPILER = shlex.split(os.environ.get("CC", "cc"))


def installed(name):
    """The library that pip compiled, if this CPU can run it."""
    found = (path for path in (ROOT / "kernels").glob(f"lib{name}.*so"))
    return next((path for path in found if ctypes.CDLL(path).qaeval_cpu_is_supported()), None)


def build(name, out, *more):
    """For this CPU: with the instructions themselves, or else with SIMDe in their place."""
    flags = SETUP["INSTRUCTION_SETS"][name]
    if not installed(name):
        flags = [flag for flag in flags if flag.startswith("-D")] + ["-mavx2", "-mfma"] * bool(installed("avx2"))
        flags += ["-isystem", ROOT / "tests/kernels/emulation", "-Wno-psabi", "-O0"]
    sources = sorted((ROOT / "kernels").glob("*.c"))
    command = [*COMPILER, "-shared", "-fPIC", *SETUP["FLAGS"], "-Werror", *flags, *more, *sources, "-lm", "-o", out]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stderr[-3000:]}\nThe tests need SIMDe: apt-get install libsimde-dev"
    return out


@cache
def runnable(name, scratch):
    return installed(name) or build(name, scratch / f"lib{name}.so")


def run_node(library, operator, *inputs, threads=1, **attributes):
    """Each tensor is an allocation of its own, so that AddressSanitizer sees its ends."""
    feeds = {f"in{n}": np.array(value, order="C") for n, value in enumerate(inputs) if value is not None}
    names = [f"in{n}" * (value is not None) for n, value in enumerate(inputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["y"], domain="qaeval", **attributes)],
        "one node",
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), None) for n, v in feeds.items()],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("qaeval", 1)]
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena, options.log_severity_level = threads, False, 4
    options.register_custom_ops_library(str(library))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString()
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(None, feeds)[0]
