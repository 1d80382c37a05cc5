"""Runs a TensorRT plan on the device's stream."""

from pathlib import Path
from typing import Any

from .cuda import CudaDevice
from .device import Launch, Tensor, replaying
from .plans import EngineBuilder


class TensorRtProgram:
    """Switching profiles is slow, so each has a context. Contexts never run at once, so they share scratch memory.

    With `capture`, each binding becomes a CUDA graph, which needs a context to itself.
    """

    def __init__(
        self, builder: EngineBuilder, plan: Path, buckets: list[int], device: CudaDevice, capture: bool
    ) -> None:
        self._builder, self._device, self._buckets, self._capture = builder, device, buckets, capture
        self._runtime = builder.require(builder.trt.Runtime(builder.logger), "make a runtime")
        engine = self._runtime.deserialize_cuda_engine(plan.read_bytes())
        self._engine = builder.require(engine, f"load {plan}, which is built anew if deleted")
        self._names = set(map(engine.get_tensor_name, range(engine.num_io_tensors)))
        size = max(engine.device_memory_size_v2, 1)
        self._scratch = device.allocate(size), size
        self._contexts = {} if capture else {bucket: self._new_context(bucket) for bucket in buckets}
        self._bound: dict[int, object] = {}  # for each context, by its id, the binding that it holds now

    def _new_context(self, bucket: int) -> Any:
        require, profile = self._builder.require, self._buckets.index(bucket)
        context = self._engine.create_execution_context(
            self._builder.trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        require(context, "make an execution context")
        require(context.set_optimization_profile_async(profile, self._device.stream), f"select profile {profile}")
        context.set_device_memory(*self._scratch)
        return context

    def has_output(self, name: str) -> bool:
        return name in self._names

    def bind(self, inputs: dict[str, Tensor], outputs: dict[str, Tensor], bucket: int) -> Launch:
        context, require = self._new_context(bucket) if self._capture else self._contexts[bucket], self._builder.require
        inputs = {name: tensor for name, tensor in inputs.items() if name in self._names}

        def launch() -> None:
            if self._bound.get(id(context)) is not inputs:
                self._bound[id(context)] = None
                for name, tensor in inputs.items():
                    require(context.set_input_shape(name, tensor.shape), f"give {name} the shape {tensor.shape}")
                for name, tensor in (inputs | outputs).items():
                    require(tuple(context.get_tensor_shape(name)) == tensor.shape, f"agree on the shape of {name}")
                    require(context.set_tensor_address(name, tensor.address), f"set the address of {name}")
                self._bound[id(context)] = inputs
            require(context.execute_async_v3(self._device.stream), "run the plan")

        return replaying(launch, self._device.capture) if self._capture else launch
