"""A strict stand-in for TensorRT 11, whose engines compute real outputs with ONNX Runtime on the CPU.

Like the real one it reports a fault as False or None, with the reason in the log. Its classes have slots, so
they take no attribute that is not listed here; `test_tensorrt_names` holds that list against the real bindings.
"""

import enum
import json
import math
from types import SimpleNamespace

import numpy as np
import onnx

from qaeval.engine.backends.ort import ort

__version__ = "11.0.0"

# Set by the tests: the driver, what was built, and a name of a method that is to fail.
world = SimpleNamespace(driver=None, builds=[], failing=None, reason="made to fail", tamper=None)

BuilderFlag = enum.Enum("BuilderFlag", "TF32")
ProfilingVerbosity = enum.Enum("ProfilingVerbosity", "DETAILED")
ExecutionContextAllocationStrategy = enum.Enum("ExecutionContextAllocationStrategy", "USER_MANAGED")

LayerType = enum.Enum("LayerType", "ATTENTION_INPUT ELEMENTWISE")

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}


class ILogger:
    Severity = enum.IntEnum("Severity", {"ERROR": 1, "WARNING": 2})


def _refuse(logger, reason, result=False):
    logger.log(ILogger.Severity.ERROR, reason)
    return result


def _may_fail(result):
    def decorate(method):
        def checked(self, *arguments):
            if world.failing == method.__name__:
                return _refuse(self._logger, world.reason, result)
            return method(self, *arguments)

        checked.arguments = method.__code__.co_argcount - 1
        return checked

    return decorate


def _session(path):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class ITensor:
    __slots__ = ("_axes", "name", "shape")

    def __init__(self, value):
        self.name, self._axes = value.name, value.shape
        self.shape = tuple(-1 if isinstance(axis, str) else axis for axis in value.shape)

    def get_dimension_name(self, index):
        return self._axes[index] if self.shape[index] < 0 else None


class IAttention:
    __slots__ = ("key_value_lengths",)


class ILayer:
    __slots__ = ("_attention", "type")

    def __init__(self, node):
        self.type = LayerType.ATTENTION_INPUT if node.op_type == "Attention" else LayerType.ELEMENTWISE
        self._attention = IAttention()
        self._attention.key_value_lengths = None


class IAttentionInputLayer(ILayer):
    __slots__ = ()
    attention = property(lambda self: self._attention)


class INetworkDefinition:
    __slots__ = ("_inputs", "_layers", "_path", "num_inputs", "num_layers")

    def get_input(self, index):
        return self._inputs[index]

    def get_layer(self, index):
        return self._layers[index]


class OnnxParser:
    __slots__ = ("_logger", "_network", "num_errors")

    def __init__(self, network, logger):
        self._network, self._logger, self.num_errors = network, logger, 0

    @_may_fail(False)
    def parse_from_file(self, path):
        network = self._network
        network._path, network._inputs = path, [ITensor(value) for value in _session(path).get_inputs()]
        network._layers = list(map(ILayer, onnx.load(path, load_external_data=False).graph.node))
        network.num_inputs, network.num_layers = len(network._inputs), len(network._layers)
        return True


class IOptimizationProfile:
    __slots__ = ("_ranges",)

    def __init__(self):
        self._ranges = {}

    def set_shape(self, name, least, usual, greatest):
        self._ranges[name] = least, usual, greatest


class ITimingCache:
    __slots__ = ("_entries", "_logger")

    @_may_fail(None)
    def serialize(self):
        return self._entries + b"."


class IBuilderConfig:
    __slots__ = ("_flags", "_logger", "_profiles", "_timings", "profiling_verbosity")

    def __init__(self, logger):
        self._logger, self._flags, self._profiles = logger, {BuilderFlag.TF32}, []

    def clear_flag(self, flag):
        self._flags.discard(flag)

    @_may_fail(-1)
    def add_optimization_profile(self, profile):
        self._profiles.append(profile._ranges)
        return len(self._profiles) - 1

    @_may_fail(None)
    def create_timing_cache(self, stored):
        cache = ITimingCache()
        cache._entries, cache._logger = bytes(stored), self._logger
        return cache

    @_may_fail(False)
    def set_timing_cache(self, cache, ignore_mismatch):
        self._timings = cache._entries
        return True


class Builder:
    __slots__ = ("_logger",)

    def __init__(self, logger):
        self._logger = logger

    @_may_fail(None)
    def create_network(self, flags):
        return INetworkDefinition()

    @_may_fail(None)
    def create_builder_config(self):
        return IBuilderConfig(self._logger)

    @_may_fail(None)
    def create_optimization_profile(self):
        return IOptimizationProfile()

    @_may_fail(None)
    def build_serialized_network(self, network, config):
        dynamic = {tensor.name for tensor in network._inputs if -1 in tensor.shape}
        if not config._profiles or any(set(profile) != dynamic for profile in config._profiles):
            return _refuse(self._logger, "a profile does not cover every dynamic input", None)
        attentions = [layer._attention for layer in network._layers if layer.type == LayerType.ATTENTION_INPUT]
        if "lengths" in dynamic and not all(attention.key_value_lengths for attention in attentions):
            self._logger.log(ILogger.Severity.WARNING, "Input Tensor lengths is unused")
        world.builds.append(SimpleNamespace(tf32=BuilderFlag.TF32 in config._flags, timings=config._timings))
        return json.dumps([network._path, config._profiles]).encode()


class Runtime:
    __slots__ = ("_logger",)

    def __init__(self, logger):
        self._logger = logger

    @_may_fail(None)
    def deserialize_cuda_engine(self, plan):
        return ICudaEngine(self._logger, *json.loads(plan))


class ICudaEngine:
    __slots__ = ("_logger", "_names", "_profiles", "_session", "device_memory_size_v2", "num_io_tensors")

    def __init__(self, logger, path, profiles):
        self._logger, self._session, self._profiles = logger, _session(path), profiles
        self._names = [value.name for value in self._session.get_inputs() + self._session.get_outputs()]
        self.device_memory_size_v2, self.num_io_tensors = 4096, len(self._names)

    def get_tensor_name(self, index):
        return self._names[index]

    @_may_fail(None)
    def create_execution_context(self, strategy):
        return IExecutionContext(self)


class IExecutionContext:
    __slots__ = ("_addresses", "_engine", "_inputs", "_logger", "_outputs", "_profile", "_scratch", "_shapes")

    def __init__(self, engine):
        self._engine, self._logger, self._profile, self._scratch = engine, engine._logger, engine._profiles[0], None
        self._inputs = {value.name: value for value in engine._session.get_inputs()}
        self._outputs = {value.name: value for value in engine._session.get_outputs()}
        self._shapes, self._addresses = {}, {}

    @_may_fail(False)
    def set_optimization_profile_async(self, index, stream):
        self._profile = self._engine._profiles[index]
        world.driver.enqueue(stream, lambda: None)
        return True

    def set_device_memory(self, address, size):
        self._scratch = world.driver.view(address, max(size, self._engine.device_memory_size_v2))

    @_may_fail(False)
    def set_input_shape(self, name, shape):
        least, _, greatest = self._profile.get(name, [self._inputs[name].shape] * 3)
        if len(shape) != len(least) or not all(map(lambda a, b, c: a <= b <= c, least, shape, greatest)):
            return _refuse(self._logger, f"{name} {shape} is outside the profile")
        self._shapes[name] = tuple(shape)
        return True

    def get_tensor_shape(self, name):
        sizes = {}
        for known, shape in self._shapes.items():
            for axis, size in zip(self._inputs[known].shape, shape, strict=True):
                assert sizes.setdefault(axis, size) == size, f"the inputs disagree on {axis}"
        axes = (self._inputs | self._outputs)[name].shape
        return tuple(sizes.get(axis, -1) if isinstance(axis, str) else axis for axis in axes)

    @_may_fail(False)
    def set_tensor_address(self, name, address):
        if address % 256 or name not in self._inputs | self._outputs:
            return _refuse(self._logger, f"{name} is unknown or misaligned")
        self._addresses[name] = address
        return True

    @_may_fail(False)
    def execute_async_v3(self, stream):
        values = self._inputs | self._outputs
        if set(self._addresses) != set(values) or set(self._shapes) != set(self._inputs) or self._scratch is None:
            return _refuse(self._logger, "an address or a shape is not set")
        if any(self._addresses[n] != self._addresses[n[4:]] for n in self._outputs if n.startswith("new_")):
            return _refuse(self._logger, "a cache's output is not at its input's address")
        arrays = {}
        for name, value in values.items():
            shape, dtype = self.get_tensor_shape(name), np.dtype(_TYPES[value.type])
            raw = world.driver.view(self._addresses[name], math.prod(shape) * dtype.itemsize)
            arrays[name] = raw.view(dtype).reshape(shape)

        def compute():
            outputs = self._engine._session.run(None, {name: arrays[name] for name in self._inputs})
            for name, output in zip(self._outputs, outputs, strict=True):
                arrays[name][...] = world.tamper(output) if world.tamper and name == "values" else output

        world.driver.enqueue(stream, compute)
        return True
