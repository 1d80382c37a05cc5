"""Puts a device, its programs and a budget together as the backend that a reader needs."""

from collections.abc import Sequence

from ..causal.scheduler import Scheduler
from .backend import GpuBackend, GpuReader
from .causal import CausalBudget, GpuModelRunner
from .device import Device, Program
from .shapes import DTYPES, Budget

AnyBudget = Budget | CausalBudget
DeviceBackend = GpuBackend | Scheduler


def fit_budget(reader: GpuReader, memory: int, halvings: int = 0) -> AnyBudget:
    if reader.profile.layers and not reader.card.decoder_prefix:  # a KV cache, and no encoder that comes before it
        item = DTYPES[reader.precision].itemsize
        return CausalBudget.fit(reader.profile, item, reader.card.max_length, memory, halvings)
    return Budget.fit(reader.profile, reader.card.max_length, memory, halvings)


def device_backend(
    device: Device,
    programs: Sequence[Program],
    reader: GpuReader,
    budget: AnyBudget,
    streams: int = 1,
    warm_up_length: int | None = None,
) -> DeviceBackend:
    model: GpuBackend | GpuModelRunner
    backend: DeviceBackend
    if isinstance(budget, CausalBudget):
        model = GpuModelRunner(device, programs[0], reader.profile, DTYPES[reader.precision], budget)
        backend = Scheduler(model)
    else:
        backend = model = GpuBackend(device, programs, reader, budget, streams)
    if warm_up_length:
        backend.threads.submit(model.warm_up, warm_up_length).result()
    return backend
