"""The nine readers of Luo et al. (2022)."""

from dataclasses import dataclass

from ..families import get_family
from ..families.t5 import T5_FULL_LENGTH
from ..utils.errors import InputError, flag
from .card import Card

# How the paper trained each of them:
EPOCHS = 4
LEARNING_RATE = 1e-4
BATCH_SIZE = 128
SEED = 1234
ANSWER_TOKENS = 16  # that its generative readers wrote at most


@dataclass(frozen=True)
class Preset:
    backbone: str
    family: str
    kind: str
    million_parameters: int
    max_length: int

    def describes(self, card: Card) -> bool:
        return (self.kind, self.family) == (card.kind, get_family(card.family).preset_family)


PRESETS = {
    "t5_e_ext": Preset("google-t5/t5-base", "t5", "e_ext", 110, T5_FULL_LENGTH),
    "t5_large_e_ext": Preset("google-t5/t5-large", "t5", "e_ext", 335, T5_FULL_LENGTH),
    "t5_ed_ext": Preset("google-t5/t5-base", "t5", "ed_ext", 223, T5_FULL_LENGTH),
    "t5_ed_gen": Preset("google-t5/t5-base", "t5", "ed_gen", 223, T5_FULL_LENGTH),
    "bart_e_ext": Preset("facebook/bart-large", "bart", "e_ext", 204, 1024),
    "bart_ed_ext": Preset("facebook/bart-large", "bart", "ed_ext", 406, 1024),
    "bart_ed_gen": Preset("facebook/bart-large", "bart", "ed_gen", 406, 1024),
    "roberta": Preset("FacebookAI/roberta-large", "roberta", "e_ext", 354, 512),
    "electra": Preset("google/electra-large-discriminator", "electra", "e_ext", 334, 512),
}


def is_paper_reader(card: Card) -> bool:
    """A preset as it starts, or one trained here from its own backbone. That backbone as a checkpoint is neither."""
    known = {(preset.kind, preset.backbone) for preset in PRESETS.values()}
    return card.untrained or bool(card.training and (card.kind, card.source) in known)


def get_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"{flag('reader', name)}: no such preset. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]
