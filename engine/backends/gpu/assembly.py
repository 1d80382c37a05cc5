"""Puts a device, its programs and a budget together as the backend that a reader needs."""

from collections.abc import Sequence

from ...artifacts.folder import CACHE_ATTENTION_VERSION
from ...utils.progress import log
from ..causal.scheduler import Scheduler
from .backend import GpuBackend, GpuReader
from .causal import CausalBudget, GpuModelRunner
from .causal_v4 import GatheringRunner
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
    model: GpuBackend | GpuModelRunner | GatheringRunner
    backend: DeviceBackend
    if isinstance(budget, CausalBudget):
        runner = GatheringRunner if reader.version < CACHE_ATTENTION_VERSION else GpuModelRunner
        if runner is GatheringRunner:
            log.warning(
                "%s has an earlier qaeval's graphs, which are slower and less exact. Export it again.", reader.card.name
            )
        model = runner(device, programs[0], reader.profile, DTYPES[reader.precision], budget)
        backend = Scheduler(model)
    else:
        backend = model = GpuBackend(device, programs, reader, budget, streams)
    if warm_up_length:
        backend.threads.submit(model.warm_up, warm_up_length).result()
    return backend
