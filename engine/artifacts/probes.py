"""`probes.json`: inputs with transformers' results, against which every form of a reader is checked."""

import msgspec

from ..types import Window
from ..utils.storage import Document


class Probe(msgspec.Struct, frozen=True):
    ids: list[int]
    bounds: tuple[int, int, int]  # context start, context end, first segment
    # One entry for a span, and one for each step of a generation:
    choices: list[list[int]] = []  # start and end, or the token
    values: list[list[float]] = []  # margin, log probability, and a span's score

    @classmethod
    def of(cls, window: Window) -> "Probe":
        return cls(window.ids.tolist(), (window.context_start, window.context_end, window.first_segment))


class Probes(Document, frozen=True, kw_only=True):
    probes: list[Probe]
