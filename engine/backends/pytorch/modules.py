"""Each kind of reader as a PyTorch module over transformers' layers, with the engine's inputs and the paper's loss."""

import inspect
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from ...artifacts.card import Card
from ...families import get_family
from ...families.family import EncoderDecoderFamily
from ...types import FINISHED, FIRST_SEGMENT, LENGTH
from ..gpu.shapes import CACHE_LENGTH

IGNORED = -100  # pads a row of labels


def attention_mask(bounds: Tensor, width: int) -> Tensor:
    return (torch.arange(width, device=bounds.device) < bounds[:, LENGTH, None]).long()


class ReaderModule(nn.Module, ABC):
    """`ids` is [rows, width], and `bounds` is [rows, 4] as in `Batch`."""

    auto_class: str  # the name of transformers' class that loads it
    keeps_decoder = True  # where its family has one

    def __init__(self, model: Any, card: Card) -> None:
        super().__init__()
        self.model = model
        self.card = card
        self.family = get_family(card.family)
        # transformers renamed this argument in the course of version 5.
        self._cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    @property
    def heads(self) -> int:
        return getattr(self.model.config, "num_attention_heads", 0)

    @abstractmethod
    def read(self, ids: Tensor, bounds: Tensor) -> Tensor:
        """One pass over the input: start and end logits [rows, width, 2], or the states that a decoder attends to."""

    @abstractmethod
    def forward(self, ids: Tensor, bounds: Tensor, labels: Tensor) -> Tensor:
        """The loss, summed over the rows."""

    def _encode(self, ids: Tensor, bounds: Tensor) -> Tensor:
        encoder = self.model.base_model.encoder
        return encoder(input_ids=ids, attention_mask=attention_mask(bounds, ids.shape[1]))[0]


class _SpanModule(ReaderModule):
    auto_class = "AutoModelForQuestionAnswering"

    def forward(self, ids: Tensor, bounds: Tensor, labels: Tensor) -> Tensor:
        """The paper's equation 1: cross-entropy over positions, for the start and for the end."""
        padding = attention_mask(bounds, ids.shape[1])[..., None] == 0
        return cross_entropy(self.read(ids, bounds).float().masked_fill(padding, -torch.inf), labels, reduction="sum")

    def _logits(self, ids: Tensor, bounds: Tensor, **inputs: Any) -> Tensor:
        output = self.model(input_ids=ids, attention_mask=attention_mask(bounds, ids.shape[1]), **inputs)
        return torch.stack((output.start_logits, output.end_logits), dim=-1)


class EncoderSpanModule(_SpanModule):
    keeps_decoder = False

    def __init__(self, model: Any, card: Card) -> None:
        super().__init__(model, card)
        self._takes_segments = self.family.takes_segments(model.config.to_dict())

    def read(self, ids: Tensor, bounds: Tensor) -> Tensor:
        if isinstance(self.family, EncoderDecoderFamily):
            return self.model.qa_outputs(self._encode(ids, bounds))
        if not self._takes_segments:
            return self._logits(ids, bounds)
        second = torch.arange(ids.shape[1], device=ids.device) >= bounds[:, FIRST_SEGMENT, None]
        return self._logits(ids, bounds, token_type_ids=second.long())


class DecoderSpanModule(_SpanModule):
    def read(self, ids: Tensor, bounds: Tensor) -> Tensor:
        shifted = torch.cat((torch.full_like(ids[:, :1], self.card.decoder_prefix[0]), ids[:, :-1]), dim=1)
        return self._logits(ids, bounds, decoder_input_ids=shifted, use_cache=False)


class GenerativeModule(ReaderModule):
    auto_class = "AutoModelForSeq2SeqLM"

    def read(self, ids: Tensor, bounds: Tensor) -> Tensor:
        return self._encode(ids, bounds)

    def decode(self, tokens: Tensor, memory: Tensor, bounds: Tensor, cache: Any = None) -> tuple[Tensor, Any]:
        """Logits [rows, steps, vocabulary] for the decoder's `tokens` [rows, steps], and the cache to go on from."""
        output = self.model(
            encoder_outputs=(memory,),
            attention_mask=attention_mask(bounds, memory.shape[1]),
            decoder_input_ids=tokens,
            use_cache=not self.training,
            **{self._cache_name: cache},
        )
        return output.logits, getattr(output, self._cache_name)

    def forward(self, ids: Tensor, bounds: Tensor, labels: Tensor) -> Tensor:
        """The paper's equation 4: the teacher-forced likelihood of the answer."""
        prefix = labels.new_tensor(self.card.decoder_prefix).expand(len(labels), -1)
        forced = torch.cat((prefix, labels[:, :-1].masked_fill(labels[:, :-1] == IGNORED, self.card.pad_token)), dim=1)
        logits, _ = self.decode(forced, self.read(ids, bounds), bounds)
        logits = logits[:, prefix.shape[1] - 1 :].float()  # the prefix is given, never predicted
        return cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=IGNORED, reduction="sum")


class CausalModule(ReaderModule):
    auto_class = "AutoModelForCausalLM"

    def __init__(self, model: Any, card: Card) -> None:
        super().__init__(model, card)
        self._picks_logits = "logits_to_keep" in inspect.signature(model.forward).parameters

    def read(self, ids: Tensor, bounds: Tensor) -> Tensor:
        """The logits [rows, width, vocabulary]."""
        return self.logits_at(ids, torch.arange(ids.shape[1], device=ids.device), use_cache=False)[0]

    def logits_at(self, ids: Tensor, places: Tensor, cache: Any = None, **inputs: Any) -> tuple[Tensor, Any]:
        """[rows, places, vocabulary], and the cache to go on from, where the model gives one."""
        inputs |= {} if cache is None else {self._cache_name: cache}
        output = self.model(input_ids=ids, **inputs, **{"logits_to_keep": places} if self._picks_logits else {})
        logits = output.logits if self._picks_logits else output.logits[:, places]
        return logits.float(), getattr(output, self._cache_name, None)

    def forward(self, ids: Tensor, bounds: Tensor, labels: Tensor) -> Tensor:
        """The likelihood of the answer after the prompt. Padding comes last, where no real token sees it."""
        places = bounds[:, LENGTH, None].long() + torch.arange(labels.shape[1], device=ids.device)
        whole = pad(ids, (0, labels.shape[1]), value=self.card.pad_token).scatter(1, places, labels.clamp(min=0))
        kept, index = torch.unique(places - 1, return_inverse=True)
        logits = self.logits_at(whole[:, :-1], kept, use_cache=False)[0]
        logits = logits[torch.arange(len(ids), device=ids.device)[:, None], index]
        return cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=IGNORED, reduction="sum")


class Generation:
    """The decoding of one batch. transformers' cache serves while all rows advance together."""

    def __init__(self, module: ReaderModule, memory: Tensor, bounds: Tensor) -> None:
        assert isinstance(module, GenerativeModule)
        self._module, self._memory, self._bounds = module, memory, bounds
        self._history = np.zeros((len(memory), CACHE_LENGTH), np.int64)
        self._cache, self._cached = None, 0

    def logits(self, tokens: np.ndarray, positions: np.ndarray) -> Tensor:
        """[live rows, vocabulary]"""
        live = np.flatnonzero(tokens != FINISHED)
        at = positions[live]
        self._history[live, at] = tokens[live]
        start, stop = (self._cached if (at == self._cached).all() else 0), int(at.max()) + 1
        fed = torch.tensor(self._history[:, start:stop], device=self._memory.device)
        logits, self._cache = self._module.decode(fed, self._memory, self._bounds, self._cache if start else None)
        self._cached = stop
        return logits[live, at - start]
