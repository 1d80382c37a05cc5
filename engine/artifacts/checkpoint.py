"""Finds a transformers checkpoint in a folder or on the Hub, and reads its config. Loads no weights."""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from ..data.json_text import read_json
from ..families import FAMILIES, get_family
from ..families.architecture import Config
from ..utils.errors import InputError, first_line
from ..utils.progress import log, shows_progress
from ..utils.storage import file_hash, fingerprint
from .card import CARD_FILE, Card
from .seen import SEEN_FILE

ADAPTER_CONFIG_FILE = "adapter_config.json"
GENERATION_CONFIG_FILE = "generation_config.json"
_TRAINER_STATE = "trainer_state.json"
_SMALL_FILES = ("*config.json", "*.index.json", CARD_FILE, SEEN_FILE, "*tokens*.json", "vocab.*", "merges.txt")
_CHAT_FILE = "chat_template.jinja"
# Where the checkpoint has them:
_NEEDED_FILES = ("config.json", "tokenizer_config.json", CARD_FILE, SEEN_FILE, ADAPTER_CONFIG_FILE, _CHAT_FILE)
_TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_WEIGHT_FILES: tuple[str, ...] = ("model*.safetensors", "pytorch_model*.bin")  # in order of preference
_ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
_MAX_ADAPTERS = 16  # each on top of the next


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: dict[str, Any]
    card: Card
    new_head: bool = False  # a backbone, whose span head may be made anew
    bases: tuple[Path, ...] = ()  # where `folder` holds a PEFT adapter

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything here that shapes answers."""
        patterns = (*_SMALL_FILES, *_TOKENIZER_FILES, _CHAT_FILE)
        files = ([*_weights(folder), *_matching(folder, patterns)] for folder in self.folders)
        return fingerprint(self.card, *({file.name: file_hash(file) for file in some} for some in files))

    @property
    def folders(self) -> tuple[Path, ...]:
        """Its adapters, the outermost first, and last the whole model."""
        return self.folder, *self.bases

    def folder_with(self, *patterns: str) -> Path:
        """An adapter takes from its base what it lacks."""
        return next((folder for folder in self.folders if _matching(folder, patterns)), self.folder)

    @property
    def tokenizer_folder(self) -> Path:
        return self.folder_with(*_TOKENIZER_FILES)


class Located(NamedTuple):
    folder: Path
    config: Config
    bases: tuple[Path, ...] = ()
    task: str | None = None  # an adapter's, as PEFT names it


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def _weights(folder: Path) -> list[Path]:
    return next(filter(None, (_matching(folder, (pattern,)) for pattern in _WEIGHT_FILES + _ADAPTER_FILES)), [])


def locate_checkpoint(source: str | Path, weights: bool, backbone: bool = False) -> Located:
    """Without `weights`, those of a model on the Hub are not fetched. A `backbone` needs no head."""
    found = _locate(source, weights, None, _MAX_ADAPTERS)
    family = found.config.get("model_type")
    if not isinstance(family, str) or not (backbone or found.task or get_family(family).can_read(found.config)):
        raise InputError(
            f"{source} is a '{family}' model with no head for answers. Give one that was trained for question "
            f"answering or generation, or one of these families: {', '.join(FAMILIES)}."
        )
    return found


def _locate(source: str | Path, weights: bool, revision: str | None, adapters: int) -> Located:
    folder = Path(source).expanduser()
    if folder.is_dir():
        folder, has_weights = _in_trainer_folder(folder), True
    else:
        if folder.exists() or folder.is_absolute() or str(source).startswith(".") or str(source).count("/") > 1:
            raise InputError(f"{source} is not a folder. Give a checkpoint's folder, or its name on the Hub.")
        folder, has_weights = _download(str(source), weights, revision), weights
    if (folder / ADAPTER_CONFIG_FILE).exists():
        if has_weights and not _matching(folder, _ADAPTER_FILES):
            raise InputError(f"{source} has no {_ADAPTER_FILES[0]}. Save the adapter again with save_pretrained.")
        return _locate_base(source, folder, weights, adapters)
    if not _weights(folder) and (folder / "export.json").exists():
        raise InputError(f"{source} is an export that holds no checkpoint, as a slim one is. Give the model itself.")
    for what, found in (
        ("config.json", (folder / "config.json").exists()),
        ("model.safetensors or pytorch_model.bin", _weights(folder) or not has_weights),
        ("tokenizer", _matching(folder, _TOKENIZER_FILES)),
    ):
        if not found:
            raise InputError(f"{source} has no {what}. Save both the model and its tokenizer with save_pretrained.")
    return Located(
        folder, read_json(folder / "config.json", dict[str, Any], "Save the model again with save_pretrained.")
    )


def _locate_base(source: str | Path, folder: Path, weights: bool, adapters: int) -> Located:
    path = folder / ADAPTER_CONFIG_FILE
    adapter = read_json(path, dict[str, Any], "Save the adapter again with save_pretrained.")
    name, fix = (
        adapter.get("base_model_name_or_path"),
        f"Set base_model_name_or_path in {path} to its folder or Hub id.",
    )
    if _matching(folder, _WEIGHT_FILES):
        raise InputError(
            f"{source} holds both a model and an adapter. Move the adapter's files into a folder of their own."
        )
    if not name or not isinstance(name, str) or not adapters:
        raise InputError(f"The adapter {source} names no whole model as its base. {fix}")
    try:
        base = _locate(name, weights, adapter.get("revision"), adapters - 1)
    except InputError as error:
        if str(error).startswith("The adapter"):
            raise
        raise InputError(f"The adapter {source} needs its base. {error.quoted} {fix}") from error
    return Located(folder, base.config, (base.folder, *base.bases), adapter.get("task_type") or base.task)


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


def _download(name: str, weights: bool, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download, snapshot_download, utils

    quieted = not shows_progress() and not utils.are_progress_bars_disabled()
    if quieted:
        with warnings.catch_warnings(action="ignore"):  # that a variable overrules this
            utils.disable_progress_bars()
    try:
        # The config tells a model from an adapter, and fixes the commit as transformers does.
        try:
            config, formats = hf_hub_download(name, "config.json", revision=revision), _WEIGHT_FILES + _ADAPTER_FILES
        except errors.EntryNotFoundError:
            config, formats = hf_hub_download(name, ADAPTER_CONFIG_FILE, revision=revision), _ADAPTER_FILES
        fetch = partial(snapshot_download, name, revision=Path(config).parent.name, ignore_patterns=["*/*"])
        for files in [[pattern] for pattern in formats] if weights else [[]]:
            try:
                folder = Path(fetch(allow_patterns=[*_SMALL_FILES, _CHAT_FILE, *_TOKENIZER_FILES, *files]))
            except errors.LocalEntryNotFoundError:
                # Offline. transformers leaves out of the cache what it does not read, such as a second vocabulary.
                folder = Path(fetch(allow_patterns=[*_NEEDED_FILES, *files], local_files_only=True))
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
