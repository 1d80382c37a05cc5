"""The paper's losses (its equations 1 and 4), summed over a batch's rows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..engine.artifacts.card import Card
from ..engine.backends.protocol import Batch
from ..engine.backends.pytorch.modules import ReaderModule, attention_mask
from ..engine.text.windows import Window

_IGNORED = -100


def collate(windows: Sequence[Window], labels: Sequence[np.ndarray], card: Card) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of `Objective`."""
    batch = Batch.of(windows, max(len(window.ids) for window in windows), card.pad_token)
    padded = np.full((len(labels), max(map(len, labels))), _IGNORED)
    for row, values in zip(padded, labels, strict=True):
        row[: len(values)] = values
    return torch.from_numpy(batch.ids).long(), torch.from_numpy(batch.bounds), torch.from_numpy(padded).long()


class Objective(nn.Module):
    def __init__(self, reader: ReaderModule) -> None:
        super().__init__()
        self.reader = reader

    def forward(self, ids: Tensor, bounds: Tensor, labels: Tensor) -> Tensor:
        card = self.reader.card
        if not card.generative:
            padding = attention_mask(bounds, ids.shape[1])[..., None] == 0
            logits = self.reader.span_logits(ids, bounds).float().masked_fill(padding, -torch.inf)
            return cross_entropy(logits, labels, reduction="sum")  # over positions, for the start and for the end
        prefix = labels.new_tensor(card.decoder_prefix).expand(len(labels), -1)
        forced = torch.cat((prefix, labels[:, :-1].masked_fill(labels[:, :-1] == _IGNORED, card.pad_token)), dim=1)
        logits, _ = self.reader.decode(forced, self.reader.encode(ids, bounds), bounds)
        logits = logits[:, prefix.shape[1] - 1 :].float()  # the prefix is given, never predicted
        return cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=_IGNORED, reduction="sum")
