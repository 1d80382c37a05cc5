"""PyTorch's memory, stream and CUDA graphs in the role of a device. On the CPU it checks the GPU's code path."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch

from ...utils.errors import OutOfMemoryError
from ..gpu.device import Launch, Tensor, replaying

Tensors = Mapping[str, torch.Tensor]


def free_gpu_memory(device: str) -> int:
    """With what PyTorch's allocator holds and does not use."""
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]


def avoid_attention_plans() -> None:
    """cuDNN's attention, the default on an H100, builds a plan for each new shape, and nearly every batch has one."""
    torch.backends.cuda.enable_cudnn_sdp(False)


@contextmanager
def memory_errors() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise OutOfMemoryError("The GPU is out of memory.") from error


class TorchDevice:
    """Only the backend's own threads call `activate`, so the caller's current stream and device stay as they were."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._on_gpu = device, device.type == "cuda"
        self._blocks: list[torch.Tensor] = []  # by address
        if self._on_gpu:
            self._stream, self._graph_memory = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def activate(self) -> None:
        if self._on_gpu:
            torch.cuda.set_device(self._stream.device)
            torch.cuda.set_stream(self._stream)

    def allocate(self, size: int) -> int:
        with memory_errors():
            block = torch.zeros(size, dtype=torch.uint8, device=self._device)
        if self._on_gpu:
            torch.cuda.synchronize(self._device)  # it and the weights were written on the caller's stream
        self._blocks = sorted([*self._blocks, block], key=torch.Tensor.data_ptr)
        return block.data_ptr()

    def staging(self, size: int) -> np.ndarray:
        return torch.zeros(size, dtype=torch.uint8, pin_memory=self._on_gpu).numpy()

    def _bytes(self, address: int, size: int, count: int = 1, pitch: int = 0) -> torch.Tensor:
        block = self._blocks[bisect_right(self._blocks, address, key=torch.Tensor.data_ptr) - 1]
        return block.as_strided((count, size), (pitch or size, 1), address - block.data_ptr())

    def view(self, tensor: Tensor) -> torch.Tensor:
        size = int(np.prod(tensor.shape)) * tensor.dtype.itemsize
        return self._bytes(tensor.address, size)[0].view(getattr(torch, tensor.dtype.name)).view(tensor.shape)

    def upload(self, address: int, host: np.ndarray) -> None:
        self._bytes(address, host.nbytes).copy_(torch.from_numpy(host.view(np.uint8)[None]), non_blocking=True)

    def download(self, host: np.ndarray, address: int) -> None:
        torch.from_numpy(host.view(np.uint8)[None]).copy_(self._bytes(address, host.nbytes), non_blocking=True)

    def copy(self, target: int, source: int, size: int, count: int = 1, pitch: int = 0) -> None:
        unit = torch.int32 if size % 4 == 0 else torch.uint8  # a strided copy moves one element with each thread
        self._bytes(target, size, count, pitch).view(unit).copy_(self._bytes(source, size, count, pitch).view(unit))

    def record(self) -> Callable[[], None]:
        return self._stream.record_event().synchronize if self._on_gpu else lambda: None

    def capture(self, launch: Launch) -> Launch:
        """The graphs share their working memory, since they never run at once and leave no result in it."""
        if not self._on_gpu:
            return launch
        graph = torch.cuda.CUDAGraph()
        with memory_errors(), torch.cuda.graph(graph, self._graph_memory, self._stream, "thread_local"):
            launch()
        return graph.replay

    def release(self) -> None:
        self._blocks = []
        if self._on_gpu:
            torch.cuda.empty_cache()


class TorchProgram:
    """A function of named tensors, in the role of a graph. It writes its results into the outputs that it is given."""

    def __init__(self, device: TorchDevice, compute: Callable[[Tensors], None], capture: bool = False) -> None:
        self._device, self._compute, self._capture = device, compute, capture

    def has_output(self, name: str) -> bool:
        return True

    def bind(self, inputs: dict[str, Tensor], outputs: dict[str, Tensor], bucket: int) -> Launch:
        tensors = {name: self._device.view(tensor) for name, tensor in (inputs | outputs).items()}

        def launch() -> None:
            with memory_errors(), torch.no_grad():
                self._compute(tensors)

        return replaying(launch, self._device.capture) if self._capture else launch
