"""Gives a checkpoint its card: its own, or one made from its config, its family and its kind."""

from pathlib import Path

import msgspec

from ..artifacts.card import CARD_FILE, Card
from ..artifacts.checkpoint import Checkpoint, locate_checkpoint
from ..artifacts.presets import get_preset
from ..families import get_family
from ..families.architecture import Config
from ..utils.errors import InputError
from ..utils.storage import read_document, safe_name
from . import KINDS
from .kind import Kind


def find_checkpoint(source: str | Path, name: str | None = None, weights: bool = True) -> Checkpoint:
    """A trained reader. Without `weights`, a model on the Hub can be described and not loaded."""
    folder, config = locate_checkpoint(source, weights)
    if (folder / CARD_FILE).exists():
        card = read_document(folder / CARD_FILE, Card)
    else:
        kind = KINDS[get_family(config["model_type"]).kind(config)]
        card = _card(config, kind, str(source), kind.public_template)
    return Checkpoint(folder, config, msgspec.structs.replace(card, name=name or card.name))


def find_backbone(preset_name: str, source: str | Path | None = None, weights: bool = True) -> Checkpoint:
    """The pretrained model that a preset starts from, marked untrained."""
    preset = get_preset(preset_name)
    source, kind = source or preset.backbone, KINDS[preset.kind]
    folder, config = locate_checkpoint(source, weights)
    if get_family(config["model_type"]).preset_family != preset.family:
        raise InputError(
            f"{source} is a {config['model_type']} model, and {preset_name} needs a {preset.family} one, such as "
            f"{preset.backbone}."
        )
    card = _card(config, kind, str(source), kind.trained_template)
    return Checkpoint(folder, config, msgspec.structs.replace(card, name=preset_name, untrained=True), new_head=True)


def _card(config: Config, kind: Kind, source: str, template: str) -> Card:
    family = get_family(config["model_type"])
    prefix, end_tokens = kind.decoder_tokens(family, config)
    return Card(
        name=safe_name(Path(source).resolve().name),
        kind=kind.name,
        family=family.name,
        source=source,
        template=template,
        max_length=family.max_length(config),
        pad_token=family.pad_token(config),
        decoder_prefix=prefix,
        end_tokens=end_tokens,
    )
