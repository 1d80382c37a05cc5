"""A CUDA device for PyTorch's CPU build. The numbers are real, and what CUDA would refuse is an error.

Each storage is on the host or on the device. The rules: an operator takes no tensors of both, NumPy reads only the
host's, nothing waits or crosses over while a graph is captured, a replay runs the captured operators and no Python, and
memory ends. It knows nothing of streams or kernels.
"""

import threading
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import torch
import torch.utils.checkpoint
from accelerate.state import AcceleratorState, PartialState
from torch.nn.attention import varlen
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from qaeval.engine.utils.gpus import Gpu

CUDA = torch.device("cuda", 0)
_WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "masked_select", "equal"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # these upload indices that are on the host
_plainly = torch._C.DisableTorchFunction


class CudaRuleError(RuntimeError):
    pass


class _Thread(threading.local):
    target = None  # whether new tensors go to the device. None: where the operator's inputs are.
    graph = None  # the operators that have been captured


class PretendCuda:
    def __init__(self, capability=(9, 0), memory=1 << 30):
        self.capability, self.memory = capability, memory
        self.used = self.peak = self.replays = 0
        self.thread, self._storages = _Thread(), set()

    def holds(self, tensor):
        while isinstance(tensor, torch.Tensor) and torch._C._functorch.is_batchedtensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)  # transformers 4 builds its masks with vmap
        with _plainly():
            return isinstance(tensor, torch.Tensor) and tensor.untyped_storage()._cdata in self._storages

    def allocate(self, storage):
        if self.used + storage.nbytes() > self.memory:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        self._storages.add(storage._cdata)
        self.used += storage.nbytes()
        self.peak = max(self.peak, self.used)
        weakref.finalize(storage, self._free, storage._cdata, storage.nbytes())

    def _free(self, key, size):
        self._storages.discard(key)
        self.used -= size

    def wait(self, what):
        if self.thread.graph is not None:
            raise CudaRuleError(f"{what} makes the host wait while a graph is captured")

    @contextmanager
    def _setting(self, name, value):
        setattr(self.thread, name, value)
        try:
            yield
        finally:
            setattr(self.thread, name, None)

    def made_on(self, device):
        return self._setting("target", device)

    def moved(self, tensor, to_device):
        if self.holds(tensor) == to_device:
            return tensor
        self.wait("a transfer")
        return _Transfer.apply(self, tensor, to_device)

    def _replay(self, graph):
        self.replays += 1
        with _plainly(), torch.utils._python_dispatch._disable_current_modes(), torch.no_grad():
            for operator, arguments, keywords, results in graph:
                for kept, new in zip(_tensors(results), _tensors(operator(*arguments, **keywords)), strict=True):
                    if kept.data_ptr() != new.data_ptr():
                        kept.copy_(new)

    def _new_graph(self):
        operators = []
        return SimpleNamespace(operators=operators, replay=lambda: self._replay(operators))

    @contextmanager
    def in_this_thread(self):
        with _Placement(self), _Rules(self):
            yield

    @contextmanager
    def installed(self, patch):
        """`patch` is pytest's monkeypatch."""
        stream = SimpleNamespace(device=CUDA, record_event=lambda: SimpleNamespace(synchronize=lambda: None))
        answers = {"is_available": True, "device_count": 1, "current_device": 0, "Stream": stream}
        answers |= {"get_device_capability": self.capability, "get_arch_list": ["sm_70", "sm_80", "sm_90"]}
        answers |= {"is_bf16_supported": self.capability >= (8, 0), "is_current_stream_capturing": False}
        answers |= {"get_device_name": "Pretend", "get_rng_state": torch.get_rng_state()}
        answers |= dict.fromkeys(("_lazy_init", "set_device", "set_stream", "synchronize", "empty_cache"))
        answers |= dict.fromkeys(("graph_pool_handle", "manual_seed_all", "set_rng_state"))
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.cuda, "mem_get_info", lambda device: (self.memory - self.used, self.memory))
        patch.setattr(torch.cuda, "CUDAGraph", self._new_graph)
        patch.setattr(torch.cuda, "graph", lambda graph, *_: self._setting("graph", graph.operators))
        patch.setattr(torch.version, "cuda", "12.6")
        patch.setattr(varlen, "varlen_attn", self._flash_attention)
        checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns  # it asks from where no mode answers
        patch.setitem(checks, "default", lambda tensor: (tensor.shape, tensor.dtype, self.holds(tensor)))
        patch.setattr(PartialState, "default_device", CUDA)
        for kind in (torch.autocast, torch.amp.GradScaler):  # the CPU's do the same to these tensors
            patch.setattr(kind, "__init__", _on_the_cpu(kind.__init__))
        run, gpu = threading.Thread.run, Gpu(0, "Pretend", self.capability, self.memory, 12060)
        patch.setattr(threading.Thread, "run", lambda thread: self.in_this_thread()(run)(thread))
        patch.setattr("qaeval.engine.backends.choice.find_gpus", lambda: [gpu])
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        AcceleratorState._reset_state(reset_partial_state=True)
        try:
            with self.in_this_thread():
                yield self
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)

    def _flash_attention(self, query, key, value, query_starts, key_starts, most_queries, most_keys, scale):
        if not all(map(self.holds, (query, key, value, query_starts, key_starts))) or self.capability < (8, 0):
            raise CudaRuleError("flash attention runs only on a device of compute capability 8.0 or later")
        if query.dtype == torch.float32 or {query_starts.dtype, key_starts.dtype} != {torch.int32}:
            raise CudaRuleError("flash attention takes half precision, and its starts in int32")
        queries, keys = (
            torch.searchsorted(starts, torch.arange(len(x), device=CUDA, dtype=torch.int32), right=True)
            for x, starts in ((query, query_starts), (key, key_starts))
        )
        heads = (x.transpose(0, 1) for x in (query, key, value))
        out = torch.nn.functional.scaled_dot_product_attention(*heads, queries[:, None] == keys, scale=scale)
        return out.transpose(0, 1)


def _on_the_cpu(init):
    return lambda self, device_type=None, *rest, device=None, **more: init(self, "cpu", *rest, **more)


def _tensors(values):
    if isinstance(values, list | tuple):
        return [tensor for value in values for tensor in _tensors(value)]
    return [values] if isinstance(values, torch.Tensor) and not values.is_meta else []


def _names_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class _Transfer(torch.autograd.Function):
    @staticmethod
    def forward(context, cuda, tensor, to_device):
        context.back = cuda, not to_device
        with cuda.made_on(to_device):
            return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        cuda, to_device = context.back
        with cuda.made_on(to_device):
            return None, gradient.clone(), None


class _Placement(TorchFunctionMode):
    """What Python sees of devices."""

    def __init__(self, cuda):
        super().__init__()
        self._cuda = cuda

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        cuda, name, keywords = self._cuda, getattr(function, "__name__", ""), dict(keywords or {})
        on_device = bool(arguments) and cuda.holds(arguments[0])
        if name == "__get__" and on_device:
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            return answers.get(getattr(function.__self__, "__name__", ""), function(*arguments))
        if name in ("numpy", "__array__") and on_device:
            raise CudaRuleError("NumPy cannot read a tensor on the device")
        if name == "tolist" and on_device:
            cuda.wait(name)
        if name in ("cpu", "cuda"):
            return cuda.moved(arguments[0], name == "cuda")
        if name == "to":
            return self._to(*arguments, **keywords)
        if name == "__deepcopy__" and on_device:  # which copies the storage past every operator
            copied = function(*arguments)
            if not cuda.holds(copied):
                cuda.allocate(copied.untyped_storage())
            return copied
        if name == "backward":  # in which checkpointing runs Python again
            with self, torch._C.DisableTorchFunctionSubclass():
                return _backward(*arguments, **keywords)
        keywords.pop("pin_memory", None)
        if name == "_parse_to" or not (_names_cuda(keywords.get("device")) or (name == "new_tensor" and on_device)):
            return function(*arguments, **keywords)
        keywords["device"] = "cpu"
        if name in ("tensor", "as_tensor", "new_tensor"):
            return cuda.moved(function(*arguments, **keywords), True)
        with cuda.made_on(True):
            return function(*arguments, **keywords)

    def _to(self, tensor, *arguments, copy=False, **keywords):
        device, dtype, *_ = torch._C._nn._parse_to(*arguments, **keywords)
        if device is not None and device.type == "meta":
            return tensor.to(device, dtype)
        like = arguments[0] if arguments and isinstance(arguments[0], torch.Tensor) else None
        converted = tensor.to(dtype or tensor.dtype, copy=copy)
        if device is None:
            return converted
        return self._cuda.moved(converted, device.type == "cuda" if like is None else self._cuda.holds(like))


def _backward(loss, **_):
    torch.autograd.graph._engine_run_backward(
        (loss,), (torch.ones_like(loss),), False, False, (), allow_unreachable=True, accumulate_grad=True
    )


class _Rules(TorchDispatchMode):
    """Each operator, as autograd and autocast call it."""

    def __init__(self, cuda):
        super().__init__()
        self._cuda = cuda

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        cuda, name, keywords = self._cuda, operator.overloadpacket.__name__, keywords or {}
        with _plainly():
            inputs = _tensors((arguments, *keywords.values()))
            on_host = [tensor for tensor in inputs if not cuda.holds(tensor)]
            on_device = len(on_host) < len(inputs)
            if on_device and any(tensor.ndim and tensor.numel() for tensor in on_host):
                if name != "copy_" and not (name in _INDEXING and cuda.holds(arguments[0])):
                    raise CudaRuleError(f"{operator} has tensors on the host and on the device")
                cuda.wait("a transfer")
            if on_device and name in _WAITING:
                cuda.wait(name)
            results = operator(*arguments, **keywords)
            if on_device if cuda.thread.target is None else cuda.thread.target:
                given = {tensor.untyped_storage()._cdata for tensor in inputs}
                for tensor in _tensors(results):
                    if tensor.untyped_storage()._cdata not in given and not cuda.holds(tensor):
                        cuda.allocate(tensor.untyped_storage())
                if cuda.thread.graph is not None:
                    cuda.thread.graph.append((operator, arguments, keywords, results))
            return results
