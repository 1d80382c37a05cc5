"""Finds a transformers checkpoint in a folder or on the Hub, and reads its config. Loads no weights."""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import Any

from ..data.json_text import read_json
from ..families import FAMILIES
from ..families.architecture import Config
from ..families.family import architecture_name
from ..utils.errors import InputError, first_line
from ..utils.progress import log, shows_progress
from ..utils.storage import file_hash, fingerprint
from .card import CARD_FILE, Card
from .seen import SEEN_FILE

_SPAN_HEAD = "ForQuestionAnswering"
_TRAINER_STATE = "trainer_state.json"
_SMALL_FILES = ("*config.json", "*.index.json", CARD_FILE, SEEN_FILE, "*tokens*.json", "vocab.*", "merges.txt")
_NEEDED_FILES = ("config.json", "tokenizer_config.json", CARD_FILE, SEEN_FILE)  # where the checkpoint has them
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


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def _weights(folder: Path) -> list[Path]:
    return _matching(folder, _WEIGHT_FILES[:1]) or _matching(folder, _WEIGHT_FILES[1:])


def locate_checkpoint(source: str | Path, weights: bool) -> tuple[Path, Config]:
    """Its folder and config. Without `weights`, those of a model on the Hub are not fetched."""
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
    if not isinstance(family, str) or (family not in FAMILIES and not architecture_name(config).endswith(_SPAN_HEAD)):
        raise InputError(
            f"{source} is a '{family}' model with no span head. Give one that was trained for question answering, or "
            f"one of these families: {', '.join(FAMILIES)}."
        )
    return folder, config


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
    from huggingface_hub import errors, snapshot_download, utils

    fetch = partial(snapshot_download, name, ignore_patterns=["*/*"])
    quieted = not shows_progress() and not utils.are_progress_bars_disabled()
    if quieted:
        with warnings.catch_warnings(action="ignore"):  # that a variable overrules this
            utils.disable_progress_bars()
    try:
        for files in [[pattern] for pattern in _WEIGHT_FILES] if weights else [[]]:
            try:
                folder = Path(fetch(allow_patterns=[*_SMALL_FILES, *_TOKENIZER_FILES, *files]))
            except getattr(errors, "IncompleteSnapshotError", ()):
                # Offline. transformers leaves out of the cache what it does not read, such as a second vocabulary.
                folder = Path(fetch(allow_patterns=[*_NEEDED_FILES, *files]))
            if _weights(folder):
                break
    except Exception as error:  # the Hub client raises its HTTP library's errors, which change between versions
        raise InputError(
            f"{name} is not a folder here, and cannot be had from the Hub or its cache ({first_line(error)}). Check "
            "the name and the network."
        ) from error
    finally:
        if quieted:
            utils.enable_progress_bars()
    return folder
