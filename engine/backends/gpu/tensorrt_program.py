"""Runs a TensorRT plan on the device's stream."""

from pathlib import Path
from typing import Any

from .cuda import CudaDevice
from .device import Launch, Tensor
from .plans import EngineBuilder


class TensorRtProgram:
    """One context for each profile, since switching profiles is slow. They never run at once, so they share scratch."""

    def __init__(self, builder: EngineBuilder, plan: Path, buckets: list[int], device: CudaDevice) -> None:
        trt, require = builder.trt, builder.require
        self._builder, self._device = builder, device
        self._runtime = require(trt.Runtime(builder.logger), "make a runtime")
        engine = self._runtime.deserialize_cuda_engine(plan.read_bytes())
        self._engine = require(engine, f"load {plan}, which is built anew if deleted")
        size = max(engine.device_memory_size_v2, 1)
        scratch = device.allocate(size)
        self._contexts: dict[int, Any] = {}
        for profile, bucket in enumerate(buckets):
            context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
            self._contexts[bucket] = require(context, "make an execution context")
            require(context.set_optimization_profile_async(profile, device.stream), f"select profile {profile}")
            context.set_device_memory(scratch, size)
        device.synchronize()
        self._bound: dict[int, object] = {}  # for each bucket, the binding that its context holds now

    def bind(self, inputs: dict[str, Tensor], outputs: dict[str, Tensor], bucket: int) -> Launch:
        context, require = self._contexts[bucket], self._builder.require

        def launch() -> None:
            if self._bound.get(bucket) is not inputs:
                self._bound[bucket] = None
                for name, tensor in inputs.items():
                    require(context.set_input_shape(name, tensor.shape), f"give {name} the shape {tensor.shape}")
                for name, tensor in (inputs | outputs).items():
                    require(tuple(context.get_tensor_shape(name)) == tensor.shape, f"agree on the shape of {name}")
                    require(context.set_tensor_address(name, tensor.address), f"set the address of {name}")
                self._bound[bucket] = inputs
            require(context.execute_async_v3(self._device.stream), "run the plan")

        return launch
