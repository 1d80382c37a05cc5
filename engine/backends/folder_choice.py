"""What a reader folder itself decides about its runtime."""

import dataclasses
from typing import TypeVar

from ..artifacts.folder import GRAPH_VERSIONS, OLDEST_GRAPH_VERSION, Graphs, ReaderFolder
from ..families import get_family
from ..types import QUANTIZED
from ..utils.errors import InputError
from .choice import Runtime, RuntimeOptions, choose_runtime
from .registry import BACKENDS, BackendName

Wishes = TypeVar("Wishes", bound=RuntimeOptions)


def backend_of(graphs: Graphs) -> BackendName:
    return "tensorrt" if graphs.target == "tensorrt" else "onnx"


def wishes_for(reader: ReaderFolder, wishes: Wishes) -> tuple[Wishes, str | None]:
    """With the choices that the folder leaves no alternative to, and the reason for them."""
    own, card = reader.graphs, reader.card
    if reader.slim:
        device = "cpu" if own.target == "cpu" else "cuda"
        held = {"backend": backend_of(own), "device": device, "precision": own.precision}
        for name, value in held.items():
            if (asked := getattr(wishes, name)) and asked.partition(":")[0] != value:
                raise InputError(
                    f"{reader.path} is a slim export for {own.target} in {own.precision}, so --{name} {asked} cannot "
                    f"run. For that, make a full export: qaeval export --checkpoint {card.source} --out DIR."
                )
        chosen = dataclasses.replace(wishes, backend=backend_of(own), precision=own.precision)
        return dataclasses.replace(chosen, device=wishes.device or device), "its slim export holds nothing else"
    if own.files or wishes.backend or wishes.precision in QUANTIZED or get_family(card.family).builds(card.kind):
        return wishes, None
    reason = f"qaeval has no graph of this {card.family} model, so it runs in transformers' own layers, which is slower"
    return dataclasses.replace(wishes, backend="torch"), reason


def runtime_for_folder(reader: ReaderFolder, wishes: RuntimeOptions | None = None) -> Runtime:
    """The runtime of the folder's own graphs, or PyTorch on its source weights."""
    own = reader.graphs
    backend, device, precision, recheck = wishes_for(reader, wishes or RuntimeOptions())[0].wishes
    device = device or ("cpu" if own.target == "cpu" else "cuda")
    if backend == "torch":
        return choose_runtime(reader.card, backend, device, precision, recheck)[0]
    if not own.files:
        raise InputError(
            f"{reader.path} holds no graphs, since qaeval cannot write this model's. Give --backend torch."
        )
    if not OLDEST_GRAPH_VERSION <= own.version <= GRAPH_VERSIONS[own.target]:
        again = f"Run qaeval export --checkpoint {reader.path} --out DIR, and load that."
        raise InputError(
            f"{reader.path} has graphs of version {own.version}, which this qaeval does not run. "
            + ("Upgrade qaeval." if reader.slim else again)
        )
    backend = backend or backend_of(own)
    spec = BACKENDS.get((backend, "cpu" if device == "cpu" else "cuda"))
    if spec and (wanted := spec.target) != own.target:
        raise InputError(
            f"{reader.path} was exported for {own.target}. Run qaeval export --checkpoint {reader.path} --target "
            f"{wanted} --out DIR, and load that."
        )
    if precision == "int16" and not reader.slim:
        raise InputError(f"{reader.path} holds no int16 graphs, which qaeval derives. Load it with qaeval.Reader.")
    if precision and precision not in own.precisions:
        raise InputError(
            f"{reader.path} was exported in {own.precision}. Run qaeval export --checkpoint {reader.path} --target "
            f"{own.target} --precision {precision} --out DIR, and load that."
        )
    return choose_runtime(reader.card, backend, device, precision or own.precision, recheck)[0]
