"""Which models an export can write graphs of."""

from ..engine.artifacts.card import Card
from ..engine.families import get_family
from ..engine.families.family import UnsupportedError
from ..engine.kinds import kind_of
from ..engine.runtime.environment import installed
from ..engine.types import Precision, Target
from ..engine.utils.errors import flag


def can_trace(card: Card) -> bool:
    """Whether it is a span model of another family, and Optimum is there to export it."""
    foreign = not get_family(card.family).builds(card.kind)
    return foreign and kind_of(card).output == "span" and bool(installed("optimum-onnx"))


def require_exportable(card: Card, target: Target, precision: Precision) -> None:
    if get_family(card.family).builds(card.kind):
        return
    what = f"{card.source} is a {card.family} model"
    if kind_of(card).output != "span":
        raise UnsupportedError(
            f"{what}, which qaeval has no graph of. It needs no export: run it with {flag('backend', 'torch')}."
        )
    traced = f"{what}, which qaeval exports through Optimum"
    if (target, precision) != ("cpu", "fp32"):
        raise UnsupportedError(f"{traced}, for the CPU in fp32 only. On a GPU, run it with {flag('backend', 'torch')}.")
    if not can_trace(card):
        raise UnsupportedError(
            f"{traced}. Install the optimum extra: pip install '.[optimum]' in qaeval's folder. Or run it with "
            f"{flag('backend', 'torch')}."
        )
