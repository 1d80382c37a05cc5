"""The reader card: what a checkpoint's config does not say about how to use it."""

from typing import Literal

import msgspec

from ..utils.storage import Document

Kind = Literal["e_ext", "ed_ext", "ed_gen"]

CARD_FILE = "reader.json"
T5_FULL_LENGTH = 8192  # T5 has no limit of its own

SPAN_TEMPLATE = "{question} [SEP] {context}"
TRAINED_TEMPLATE = "question: {question} [SEP] context: {context}"  # the paper's
PUBLIC_TEMPLATE = "question: {question} context: {context}"  # what public T5 checkpoints learned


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
    updates: int = 0  # these three are of this checkpoint
    kept_epoch: int = 0
    dev_f1: float | None = None
    earlier: "Training | None" = None  # the training that this one continued


class Card(Document, frozen=True, kw_only=True):
    name: str
    kind: Kind
    family: str  # transformers' model_type
    source: str  # the checkpoint or backbone that the weights came from
    template: str
    max_length: int
    pad_token: int
    decoder_prefix: tuple[int, ...] = ()  # the decoder's input before the first answer token
    end_tokens: tuple[int, ...] = ()
    untrained: bool = False
    training: Training | None = None

    @property
    def generative(self) -> bool:
        return self.kind == "ed_gen"
