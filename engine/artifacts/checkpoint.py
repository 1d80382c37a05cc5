"""Finds a transformers checkpoint in a folder or on the Hub, and gives it a card. Loads no weights."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

from ..data.json_text import read_json
from ..utils.errors import InputError, first_line
from ..utils.progress import log
from ..utils.storage import file_hash, fingerprint, read_document, safe_name
from .card import CARD_FILE, PUBLIC_TEMPLATE, SPAN_TEMPLATE, T5_FULL_LENGTH, TRAINED_TEMPLATE, Card, Kind
from .presets import get_preset
from .seen import SEEN_FILE

ENCODER_FAMILIES = ("bert", "distilbert", "electra", "roberta", "xlm-roberta")
SEQ2SEQ_FAMILIES = ("bart", "t5")
OWN_FAMILIES = ENCODER_FAMILIES + SEQ2SEQ_FAMILIES  # any other span model is traced by Optimum
ENCODER_ONLY = "EncoderForQuestionAnswering"  # ends the architecture name of a T5 or BART without its decoder

# Families whose positions start after the padding token's number.
_AFTER_PAD = ("roberta", "xlm-roberta", "camembert", "data2vec-text", "longformer", "mpnet", "xlm-roberta-xl")
_SPAN_HEAD = "ForQuestionAnswering"
_TRAINER_STATE = "trainer_state.json"
_SMALL_FILES = ("*config.json", "*.index.json", CARD_FILE, SEEN_FILE, "*tokens*.json", "vocab.*", "merges.txt")
_TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")  # in order of preference


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: dict[str, Any]
    card: Card
    new_head: bool = False  # a backbone, whose span head may be made anew

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything here that shapes answers."""
        files = [*_weights(self.folder), *_matching(self.folder, _SMALL_FILES + _TOKENIZER_FILES)]
        return fingerprint(self.card, {file.name: file_hash(file) for file in files})


def find_checkpoint(source: str | Path, name: str | None = None, weights: bool = True) -> Checkpoint:
    """A trained reader. Without a card of its own it gets one from its config.

    Without `weights`, those of a model on the Hub are not fetched, so it can be described and not loaded.
    """
    folder, config = _open(source, weights)
    if (folder / CARD_FILE).exists():
        card = read_document(folder / CARD_FILE, Card)
    else:
        card = _card(config, _kind(config), str(source), PUBLIC_TEMPLATE)
    return Checkpoint(folder, config, msgspec.structs.replace(card, name=name or card.name))


def find_backbone(preset_name: str, source: str | Path | None = None, weights: bool = True) -> Checkpoint:
    """The pretrained model that a preset starts from, marked untrained."""
    preset = get_preset(preset_name)
    source = source or preset.backbone
    folder, config = _open(source, weights)
    if config["model_type"].removeprefix("xlm-") != preset.family:
        raise InputError(
            f"{source} is a {config['model_type']} model, and {preset_name} needs a {preset.family} one, such as "
            f"{preset.backbone}."
        )
    card = _card(config, preset.kind, str(source), TRAINED_TEMPLATE)
    return Checkpoint(folder, config, msgspec.structs.replace(card, name=preset_name, untrained=True), new_head=True)


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def _weights(folder: Path) -> list[Path]:
    return _matching(folder, _WEIGHT_FILES[:1]) or _matching(folder, _WEIGHT_FILES[1:])


def _open(source: str | Path, weights: bool) -> tuple[Path, dict[str, Any]]:
    folder = Path(source).expanduser()
    if folder.is_dir():
        folder, weights = _in_trainer_folder(folder), True
    else:
        if folder.exists() or folder.is_absolute() or str(source).startswith(".") or str(source).count("/") > 1:
            raise InputError(f"{source} is not a folder. Give a checkpoint's folder, or its name on the Hub.")
        folder = _download(str(source), weights)
    for what, found in (
        ("config.json", (folder / "config.json").exists()),
        ("model.safetensors or pytorch_model.bin", _weights(folder) or not weights),
        ("tokenizer", _matching(folder, _TOKENIZER_FILES)),
    ):
        if not found:
            raise InputError(f"{source} has no {what}. Save both the model and its tokenizer with save_pretrained.")
    path = folder / "config.json"
    config = read_json(path, dict[str, Any], "Save the model again with save_pretrained.")
    family = config.get("model_type")
    if not isinstance(family, str) or (family not in OWN_FAMILIES and not _architecture(config).endswith(_SPAN_HEAD)):
        raise InputError(
            f"{source} is a '{family}' model with no span head. Give one that was trained for question answering, or "
            f"one of these families: {', '.join(OWN_FAMILIES)}."
        )
    return folder, config


def _architecture(config: dict[str, Any]) -> str:
    return str((config.get("architectures") or [""])[0])


def _in_trainer_folder(folder: Path) -> Path:
    """Where a Trainer saved no final model: its best checkpoint if it recorded one, and else its last."""
    steps = {
        int(step): path for path in folder.glob("checkpoint-*") if (step := path.name.partition("-")[2]).isdecimal()
    }
    saved = [steps[step] for step in sorted(steps) if (steps[step] / _TRAINER_STATE).is_file()]  # it is written last
    if _weights(folder) or not saved:
        return folder
    state = read_json(saved[-1] / _TRAINER_STATE, dict[str, Any], "Give one of the checkpoint folders itself.")
    best = folder / PureWindowsPath(str(state.get("best_model_checkpoint"))).name  # which splits at both slashes
    chosen = best if best in saved else saved[-1]
    log.info(
        "%s holds no final model, so its %s is taken: %s.", folder, "best" if chosen == best else "last", chosen.name
    )
    return chosen


def _download(name: str, weights: bool) -> Path:
    from huggingface_hub import snapshot_download

    try:
        for files in [[pattern] for pattern in _WEIGHT_FILES] if weights else [[]]:
            patterns = [*_SMALL_FILES, *_TOKENIZER_FILES, *files]
            folder = Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))
            if _weights(folder):
                break
    except Exception as error:  # the Hub client raises its HTTP library's errors, which change between versions
        raise InputError(
            f"{name} is not a folder here, and cannot be had from the Hub or its cache ({first_line(error)}). Check "
            "the name and the network."
        ) from error
    return folder


def _kind(config: dict[str, Any]) -> Kind:
    architecture = _architecture(config)
    if config["model_type"] not in SEQ2SEQ_FAMILIES or architecture.endswith((ENCODER_ONLY, "EncoderModel")):
        return "e_ext"
    return "ed_gen" if architecture.endswith(("ConditionalGeneration", "LMHeadModel")) else "ed_ext"


def _card(config: dict[str, Any], kind: Kind, source: str, generative_template: str) -> Card:
    """Where a config is silent, the defaults are those of transformers' config classes."""
    family = config["model_type"]
    pad = config.get("pad_token_id")
    if pad is None:
        pad = int(family in ("bart", "roberta", "xlm-roberta"))
    if family == "t5":
        max_length, prefix = T5_FULL_LENGTH, [config.get("decoder_start_token_id") or pad]
    elif family == "bart":
        max_length = config.get("max_position_embeddings", 1024)
        prefix = [config.get("decoder_start_token_id", 2), config.get("bos_token_id", 0)]
    else:
        unused = pad + 1 if family in _AFTER_PAD else 0
        max_length, prefix = config.get("max_position_embeddings", 512) - unused, []
    end = config.get("eos_token_id", 1 if family == "t5" else 2)
    return Card(
        name=safe_name(Path(source).resolve().name),
        kind=kind,
        family=family,
        source=source,
        template=generative_template if kind == "ed_gen" else SPAN_TEMPLATE,
        max_length=max_length,
        pad_token=pad,
        decoder_prefix=tuple({"e_ext": [], "ed_ext": prefix[:1], "ed_gen": prefix}[kind]),
        end_tokens=() if kind != "ed_gen" else tuple(end) if isinstance(end, list) else (end,),
    )
