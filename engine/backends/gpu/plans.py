"""Builds TensorRT plans from ONNX graphs, and caches them. `trt` is the module, so TensorRT-RTX can stand in."""

import importlib
import re
import time
from functools import cache
from pathlib import Path
from typing import Any

from ...artifacts.folder import CACHE_ATTENTION_VERSION, Graphs
from ...text.settings import SPAN_TOKENS
from ...utils.errors import OutOfMemoryError, RunError, flag
from ...utils.gpus import Gpu
from ...utils.progress import log
from ...utils.storage import atomic_write, cache_lock, fingerprint
from ..causal.cache import BLOCK_TOKENS
from .assembly import AnyBudget
from .causal import STEP_ALIGNMENT, STEP_ROWS, CausalBudget
from .shapes import memory_slots

Profile = dict[str, tuple[int, int, int]]  # a named axis, and its least, usual and greatest size
# TensorRT only warns where it drops an input, such as the lengths of attention.
_UNUSED = re.compile(r"Unused Input|Input Tensor \S+ is unused")
# A build that is short of memory warns of that, and then fails with an error that does not name it.
_NO_MEMORY = re.compile(r"out ?of ?memory|memory is insufficient|insufficient (device )?memory", re.IGNORECASE)


def profiles_for(budget: AnyBudget, version: int) -> list[Profile]:
    """One for each bucket. They never depend on the data. `version` is the graph's."""
    profiles: list[Profile] = []
    if isinstance(budget, CausalBudget):
        for tokens, past in budget.shapes:
            new, old = ((STEP_ALIGNMENT, most // 2, most) for most in (tokens, past))
            keys = (2 * STEP_ALIGNMENT, (tokens + past) // 2, tokens + past)
            profiles.append({"tokens": new, "past": old, "keys": keys, "rows": (1, STEP_ROWS // 2, STEP_ROWS)})
            if version < CACHE_ATTENTION_VERSION:
                width = STEP_ALIGNMENT, STEP_ALIGNMENT, BLOCK_TOKENS
                profiles[-1] = {"rows": (1, 1, 1), "width": width, "past": old, "capacity": old}
        return profiles
    for bucket, rows in budget.rows.items():
        low = budget.least_width(bucket)
        usual = max(low, bucket * 3 // 4)
        profiles.append(
            {
                "rows": (1, budget.batch_rows(usual), rows),
                "width": (low, usual, bucket),
                "band": (1, min(SPAN_TOKENS, usual), bucket),
                "slots": (memory_slots(bucket),) * 3,
            }
        )
    return profiles


class EngineBuilder:
    """TensorRT with its logger. It reports failure as False or None, and gives the reason only in the log."""

    def __init__(self, trt: Any, keep_all: bool = False) -> None:
        messages: list[str] = []

        class Logger(trt.ILogger):
            def log(self, severity: Any, message: str) -> None:
                telling = _UNUSED.search(message) or _NO_MEMORY.search(message)
                if keep_all or telling or int(severity) <= int(trt.ILogger.Severity.ERROR):
                    messages.append(message)

        self.trt, self.logger, self.messages, self._detailed = trt, Logger(), messages, keep_all

    def require(self, result: Any, action: str) -> Any:
        if result is not None and result is not False:
            return result
        cause = " ".join(" ".join(self.messages[:2]).split())[:500] or "it gave no reason"
        memory = any(map(_NO_MEMORY.search, self.messages))
        self.messages.clear()
        if memory:
            raise OutOfMemoryError(f"The GPU is out of memory: TensorRT could not {action}.")
        raise RunError(f"TensorRT could not {action} ({cause}). Run qaeval doctor, or give {flag('backend', 'onnx')}.")

    def build(self, graph: Path, profiles: list[Profile], timings: Path) -> memoryview:
        trt, require = self.trt, self.require
        builder = require(trt.Builder(self.logger), "make a builder")
        network = require(builder.create_network(0), "make a network")  # strongly typed: the graph sets precision
        parser = trt.OnnxParser(network, self.logger)
        parsed = parser.parse_from_file(str(graph))
        self.messages[:0] = [parser.get_error(i).desc() for i in range(parser.num_errors)]
        require(parsed, f"parse {graph}")
        self._give_lengths(network)
        config = require(builder.create_builder_config(), "make a builder configuration")
        config.clear_flag(trt.BuilderFlag.TF32)  # what is fp32 in a graph, such as the output layer, needs all its bits
        if self._detailed:
            config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        for profile in profiles:
            ranges = require(builder.create_optimization_profile(), "make a profile")
            for tensor in map(network.get_input, range(network.num_inputs)):
                if -1 in tuple(tensor.shape):
                    ranges.set_shape(tensor.name, *_shape_range(tensor, profile))
            require(config.add_optimization_profile(ranges) >= 0, f"add the profile {profile}")
        stored = timings.read_bytes() if timings.exists() else b""
        timed = require(config.create_timing_cache(stored), f"read the timing cache {timings}, which can be deleted")
        require(config.set_timing_cache(timed, False), f"use the timing cache {timings}, which can be deleted")
        plan = require(builder.build_serialized_network(network, config), f"build {graph}")
        if unused := list(filter(_UNUSED.search, self.messages)):
            self.messages[:] = unused
            require(False, f"use every input of {graph}")
        with atomic_write(timings) as file:
            file.write(memoryview(require(timed.serialize(), "save the timing cache")))
        if not self._detailed:
            self.messages.clear()  # a good build may still have logged errors about tactics that it passed over
        return memoryview(plan)

    def _give_lengths(self, network: Any) -> None:
        """The parser drops the lengths of ONNX's Attention. In a graph that has them, every attention takes them."""
        inputs = {tensor.name: tensor for tensor in map(network.get_input, range(network.num_inputs))}
        for layer in map(network.get_layer, range(network.num_layers)):
            if "lengths" in inputs and layer.type == self.trt.LayerType.ATTENTION_INPUT:
                layer.__class__ = self.trt.IAttentionInputLayer  # the bindings' way to cast a layer
                layer.attention.key_value_lengths = inputs["lengths"]


@cache
def engine_builder() -> EngineBuilder:
    """One for the process: TensorRT keeps the first logger that it is given."""
    return EngineBuilder(importlib.import_module("tensorrt"))


def _shape_range(tensor: Any, profile: Profile) -> list[tuple[int, ...]]:
    """The least, usual and greatest shape. TensorRT takes a range that is out of order without a word."""
    axes = [profile[tensor.get_dimension_name(i)] if size < 0 else (size,) * 3 for i, size in enumerate(tensor.shape)]
    if any(not 1 <= low <= usual <= high for low, usual, high in axes):
        raise ValueError(f"The profile of {tensor.name} is out of order: {axes}")
    return list(zip(*axes, strict=True))


def cached_plan(builder: EngineBuilder, graph: Path, graphs: Graphs, budget: AnyBudget, gpu: Gpu, folder: Path) -> Path:
    """The plan of one graph, keyed by its content, the profiles, TensorRT's version and the GPU."""
    machine = fingerprint(builder.trt.__version__, gpu.name, gpu.capability)
    profiles = profiles_for(budget, graphs.version)
    content = [graphs.files[name] for name in sorted(graphs.files) if name.startswith(graph.name)]
    path = folder / "plans" / f"{graph.stem}-{fingerprint(content, profiles, machine)}.plan"
    with cache_lock(path):
        if not path.exists():
            log.info("Building the TensorRT plan of %s for %s. It is built once, and not timed.", graph.name, gpu.name)
            began = time.perf_counter()
            plan = builder.build(graph, profiles, path.with_name(f"{machine}.timings"))
            with atomic_write(path) as file:
                file.write(plan)
            log.info("Built %s in %.0f s.", path, time.perf_counter() - began)
    return path
