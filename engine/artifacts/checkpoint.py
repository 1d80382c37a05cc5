"""Finds a transformers checkpoint in a folder or on the Hub, and reads its config. Loads no weights."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import msgspec

from ..data.json_text import read_json
from ..families import FAMILIES, get_family
from ..families.architecture import Config
from ..utils.errors import InputError
from ..utils.progress import log
from ..utils.storage import file_hash, fingerprint
from .card import CARD_FILE, Card
from .hub import Snapshot, split_revision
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
        """A hash of everything here that shapes answers. Two commits with the same files have the same one."""
        patterns = (*_SMALL_FILES, *_TOKENIZER_FILES, _CHAT_FILE)
        files = ([*_weights(folder), *_matching(folder, patterns)] for folder in self.folders)
        card = msgspec.structs.replace(self.card, revision=msgspec.UNSET)
        return fingerprint(card, *({file.name: file_hash(file) for file in some} for some in files))

    @property
    def folders(self) -> tuple[Path, ...]:
        """Its adapters, the outermost first, and last the whole model."""
        return self.folder, *self.bases

    @property
    def weight_files(self) -> list[Path]:
        """Of the whole model."""
        return _weights(self.folders[-1])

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
    commit: str | None = None  # on the Hub. An adapter in a folder has its base's.


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def _weights(folder: Path) -> list[Path]:
    return next(filter(None, (_matching(folder, (pattern,)) for pattern in _WEIGHT_FILES + _ADAPTER_FILES)), [])


def locate_checkpoint(source: str | Path, weights: bool, backbone: bool = False) -> Located:
    """Without `weights`, those of a model on the Hub are not fetched. A `backbone` needs no head."""
    if "://" in str(source):  # it may hold a password, so it is not quoted
        raise InputError("A URL is no checkpoint. Give a folder or a Hub id. An endpoint can only be run, or judge.")
    found = _locate(source, weights, None, _MAX_ADAPTERS)
    family = found.config.get("model_type")
    if not isinstance(family, str) or not (backbone or found.task or get_family(family).can_read(found.config)):
        raise InputError(
            f"{source} is a '{family}' model with no head for answers. Give one that was trained for question "
            f"answering or generation, or one of these families: {', '.join(FAMILIES)}."
        )
    return found


def _locate(source: str | Path, weights: bool, revision: str | None, adapters: int) -> Located:
    folder, commit = Path(source).expanduser(), None
    if folder.is_dir():
        folder, has_weights = _in_trainer_folder(folder), True
    else:
        name, pinned = split_revision(str(source))
        if pinned and Path(name).expanduser().is_dir():
            raise InputError(f"{name} is a folder, and only a model on the Hub has revisions. Leave @{pinned} out.")
        if folder.exists() or folder.is_absolute() or name.startswith(".") or name.count("/") > 1:
            raise InputError(f"{source} is not a folder. Give a checkpoint's folder, or its name on the Hub.")
        (folder, commit), has_weights = _download(name, weights, pinned or revision), weights
    if (folder / ADAPTER_CONFIG_FILE).exists():
        if has_weights and not _matching(folder, _ADAPTER_FILES):
            raise InputError(f"{source} has no {_ADAPTER_FILES[0]}. Save the adapter again with save_pretrained.")
        adapter = _locate_base(source, folder, weights, adapters)
        return adapter._replace(commit=commit or adapter.commit)
    if not _weights(folder) and (folder / "export.json").exists():
        raise InputError(f"{source} is an export that holds no checkpoint, as a slim one is. Give the model itself.")
    for what, there in (
        ("config.json", (folder / "config.json").exists()),
        ("model.safetensors or pytorch_model.bin", _weights(folder) or not has_weights),
        ("tokenizer", _matching(folder, _TOKENIZER_FILES)),
    ):
        if not there:
            raise InputError(f"{source} has no {what}. Save both the model and its tokenizer with save_pretrained.")
    config = read_json(folder / "config.json", dict[str, Any], "Save the model again with save_pretrained.")
    return Located(folder, config, commit=commit)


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
    return Located(folder, base.config, (base.folder, *base.bases), adapter.get("task_type") or base.task, base.commit)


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


def _download(name: str, weights: bool, revision: str | None) -> tuple[Path, str]:
    """Its folder in the Hub's cache, and its commit."""
    snapshot = Snapshot(name, revision, ("config.json", ADAPTER_CONFIG_FILE))
    formats = _ADAPTER_FILES if snapshot.config == ADAPTER_CONFIG_FILE else _WEIGHT_FILES + _ADAPTER_FILES
    for files in [[pattern] for pattern in formats] if weights else [[]]:
        folder = snapshot.fetch([*_NEEDED_FILES, *files], [*_SMALL_FILES, *_TOKENIZER_FILES])
        if _weights(folder):
            break
    if weights and not _weights(folder):
        raise InputError(
            f"The weights of {name} cannot be had from the Hub or its cache. Check the network, and that the model has "
            f"{' or '.join(formats[:2])}."
        )
    snapshot.complete(has_weights=weights)
    return folder, snapshot.commit
