"""The options of a training."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from ..engine.artifacts.presets import BATCH_SIZE, EPOCHS, LEARNING_RATE, SEED
from ..engine.data.request import DataRequest, data_option
from ..engine.text.settings import template_option
from ..engine.text.template import Template
from ..engine.types import FloatPrecision
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import OutputOptions, as_text, option
from .recipe import Keep, Recipe

_MAX_RANK = 1024


def backbone_option() -> Any:
    return option(
        None,
        "The pretrained model to start from. With a preset, one of its family.",
        "ID_OR_DIR",
        parse=as_text,
        location="model",
    )


@dataclass(frozen=True)
class TrainOptions(OutputOptions, DataRequest):
    backbone: str | None = backbone_option()
    start_from: str | None = option(
        None,
        "Continue from a checkpoint, or a trained reader.",
        "CHECKPOINT",
        flag="from",
        parse=as_text,
        location="model",
    )
    name: str | None = option(None, "The trained reader's name. Default: the preset's.", "NAME")
    dev: Sequence[Any] = data_option("Data for an F1 after each epoch.")
    epochs: int = option(EPOCHS, "Passes over the data.", "N")
    lr: float = option(LEARNING_RATE, "The peak learning rate.", "X")
    batch_size: int = option(
        BATCH_SIZE, "Inputs in one update, over all devices. It needs no more memory when larger.", "N"
    )
    lora: int | None = option(None, "Train only a LoRA adapter of this rank, and save it as PEFT does.", "RANK")
    seed: int = option(SEED, "Fixes the new head, the order and dropout.", "N")
    template: str | None = template_option()
    keep: Keep = option("best", "The epoch with the best dev F1, or the last.")
    device: str | None = option(None, "Default: the GPU, where there is one.", "cpu|cuda")
    precision: FloatPrecision | None = option(None, "Default: mixed, where the hardware has it.")
    gradient_checkpointing: bool = option(False, "Recompute activations. Default: only where memory is short.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in (("epochs", self.epochs), ("batch-size", self.batch_size), ("lr", self.lr)):
            if not 0 < value < math.inf:
                raise InputError(f"{flag(name, value)} trains nothing. Give a number above 0.")
        if self.lora is not None and not 1 <= self.lora <= _MAX_RANK:
            raise InputError(
                f"{flag('lora', self.lora)} is out of range. Give a rank from 1 to {_MAX_RANK}, such as 16."
            )
        if not 0 <= self.seed < 2**32:
            raise InputError(f"{flag('seed', self.seed)} is out of range. Give a number from 0 to {2**32 - 1}.")
        if self.backbone and self.start_from:
            raise InputError(f"{flag('backbone')} and {flag('from')} exclude each other. Give one of them.")
        if self.template is not None:
            Template.parse(self.template)

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.epochs, self.lr, self.batch_size, self.seed, self.keep, self.lora or msgspec.UNSET)

    @property
    def dev_request(self) -> DataRequest:
        """The options that narrow the training data leave the dev data whole."""
        return dataclasses.replace(self.request, data=self.dev, sets=(), limit=None, sample=None)
