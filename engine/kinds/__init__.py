"""Reader kinds: how each builds inputs, runs a backend and reads answers. A new kind is a file, and a line here."""

from ..artifacts.card import Card
from ..utils.errors import InputError
from . import decoder_only, extractive, generative
from .kind import Kind

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        extractive.EncoderExtractive(),
        extractive.DecoderExtractive(),
        generative.Generative(),
        decoder_only.DecoderOnly(),
    )
}


def kind_of(card: Card) -> Kind:
    if card.kind not in KINDS:
        raise InputError(f"{card.name} is of the kind '{card.kind}', which this qaeval lacks. Upgrade qaeval.")
    return KINDS[card.kind]
