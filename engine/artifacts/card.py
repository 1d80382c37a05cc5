"""The reader card: what a checkpoint's config does not say about how to use it."""

from typing import Any

import msgspec

from ..utils.storage import Document

CARD_FILE = "reader.json"


class Training(msgspec.Struct, frozen=True, kw_only=True):
    """What a reader was trained on, and how."""

    sets: dict[str, int]  # questions of each
    data_fingerprint: str
    dev_sets: dict[str, int]
    length: int
    epochs: int
    lr: float
    batch_size: int
    seed: int
    keep: str
    precision: str
    official: bool = False  # its sets are official training files, whole
    lora: int | msgspec.UnsetType = msgspec.UNSET  # the rank of its adapter. Unset, it stays out of fingerprints.
    updates: int = 0  # these three are of this checkpoint
    kept_epoch: int = 0
    dev_f1: float | None = None
    earlier: "Training | None" = None  # the training that this one continued


class Card(Document, frozen=True, kw_only=True):
    name: str
    kind: str  # a name in the registry of kinds
    family: str  # transformers' model_type
    source: str  # the checkpoint or backbone that the weights came from
    template: str
    max_length: int
    pad_token: int
    decoder_prefix: tuple[int, ...] = ()  # the decoder's input before the first answer token
    end_tokens: tuple[int, ...] = ()
    untrained: bool = False
    training: Training | None = None
    revision: str | msgspec.UnsetType = msgspec.UNSET  # the commit on the Hub that `source` was at
    defaults: dict[str, Any] | msgspec.UnsetType = msgspec.UNSET  # options of a run, which its export was given
