"""Gives a checkpoint its card: its own, or one made from its config, its family and its kind."""

from pathlib import Path
from typing import Any

import msgspec

from ..artifacts.card import CARD_FILE, Card
from ..artifacts.checkpoint import GENERATION_CONFIG_FILE, Checkpoint, Located, locate_checkpoint
from ..artifacts.hub import short_revision, split_revision
from ..artifacts.presets import get_preset
from ..data.json_text import read_json
from ..families import get_family
from ..families.family import listed
from ..utils.errors import InputError, flag
from ..utils.storage import read_document, safe_name
from . import KINDS
from .kind import Kind

_SPAN_TASK, _GENERATION_TASKS = "QUESTION_ANS", {"CAUSAL_LM": "d_gen", "SEQ_2_SEQ_LM": "ed_gen"}  # PEFT's names


def find_checkpoint(source: str | Path, name: str | None = None, weights: bool = True) -> Checkpoint:
    """A trained reader. Without `weights`, a model on the Hub can be described and not loaded."""
    found = locate_checkpoint(source, weights)
    if (found.folder / CARD_FILE).exists():
        card = read_document(found.folder / CARD_FILE, Card)
        if not Path(source).expanduser().is_dir():  # a reader that was trained here, and then put on the Hub
            card = msgspec.structs.replace(card, source=str(source), revision=found.commit or msgspec.UNSET)
    else:
        kind = _kind(found, source)
        card = _card(found, kind, str(source), kind.public_template)
        if below := next((base / CARD_FILE for base in found.bases if (base / CARD_FILE).exists()), None):
            card = _on_base(card, read_document(below, Card), found.task)
    card = msgspec.structs.replace(card, name=name or card.name)
    return Checkpoint(found.folder, found.config, card, bases=found.bases)


def _on_base(card: Card, base: Card, task: str | None) -> Card:
    """An adapter reads its input as its base does, unless it is for another task."""
    same = not task or (task == _SPAN_TASK) == (KINDS[base.kind].output == "span")
    own = {"name": card.name, "source": card.source, "revision": card.revision}
    return msgspec.structs.replace(base, **own, training=None) if same else card


def _kind(found: Located, source: str | Path) -> Kind:
    family = get_family(found.config["model_type"])
    own = KINDS[family.kind(found.config)]
    if found.task in (None, "FEATURE_EXTRACTION"):
        return own
    if found.task == _SPAN_TASK:
        return own if own.output == "span" else KINDS[family.span_kind()]
    if found.task not in _GENERATION_TASKS:
        raise InputError(f"{source} is an adapter for {found.task}. Give one for question answering or generation.")
    return KINDS[_GENERATION_TASKS[found.task]]


def find_backbone(preset_name: str | None, source: str | Path | None = None, weights: bool = True) -> Checkpoint:
    """The pretrained model that a reader starts from, marked untrained.

    With no preset, a model that generates stays one, and any other gets a span head.
    """
    preset = get_preset(preset_name) if preset_name else None
    source = source or (preset.backbone if preset else "")
    found = locate_checkpoint(source, weights, backbone=True)
    if preset and get_family(found.config["model_type"]).preset_family != preset.family:
        raise InputError(
            f"{source} is a {found.config['model_type']} model, and {preset_name} needs a {preset.family} one, such "
            f"as {preset.backbone}. For any other model, leave out {flag('reader')} and give {flag('name')}."
        )
    kind = KINDS[preset.kind] if preset else _kind(found, source)
    card = _card(found, kind, str(source), kind.trained_template)
    card = msgspec.structs.replace(card, name=preset_name or card.name, untrained=True)
    return Checkpoint(found.folder, found.config, card, new_head=True, bases=found.bases)


def _name(source: str) -> str:
    """A pinned model has its revision in its name, so that two revisions can be told apart."""
    name, revision = (source, None) if Path(source).expanduser().is_dir() else split_revision(source)
    return safe_name(Path(name).resolve().name + (f"-{short_revision(revision)}" if revision else ""))


def _card(found: Located, kind: Kind, source: str, template: str) -> Card:
    family = get_family(found.config["model_type"])
    prefix, end_tokens = kind.decoder_tokens(family, found.config)
    card = Card(
        name=_name(source),
        kind=kind.name,
        family=family.name,
        source=source,
        revision=found.commit or msgspec.UNSET,
        template=template,
        max_length=family.max_length(found.config),
        pad_token=family.pad_token(found.config),
        decoder_prefix=prefix,
        end_tokens=end_tokens,
    )
    path = (found.folder, *found.bases)[-1] / GENERATION_CONFIG_FILE
    if kind.takes_chat and path.exists():  # a chat model may name the end of its turn only there
        more = listed(read_json(path, dict[str, Any], "Save the model again with save_pretrained.").get("eos_token_id"))
        return msgspec.structs.replace(card, end_tokens=tuple(dict.fromkeys(end_tokens + more)))
    return card
