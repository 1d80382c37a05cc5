"""A reader of any kind as one PyTorch module over transformers' layers, with the engine's inputs."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from ...artifacts.card import Card
from ...artifacts.checkpoint import SEQ2SEQ_FAMILIES
from ..protocol import FIRST_SEGMENT, LENGTH


def attention_mask(bounds: Tensor, width: int) -> Tensor:
    return (torch.arange(width, device=bounds.device) < bounds[:, LENGTH, None]).long()


class ReaderModule(nn.Module):
    """`ids` is [rows, width], and `bounds` is [rows, 4] as in `Batch`."""

    def __init__(self, model: Any, card: Card) -> None:
        super().__init__()
        self.model = model
        self.card = card
        # transformers renamed this argument in the course of version 5.
        self._cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    @property
    def heads(self) -> int:
        return self.model.config.num_attention_heads

    @property
    def takes_segments(self) -> bool:
        return getattr(self.model.config, "type_vocab_size", 0) > 1 and not self.card.family.endswith("roberta")

    def encode(self, ids: Tensor, bounds: Tensor) -> Tensor:
        """T5's or BART's encoder states [rows, width, hidden]."""
        encoder = self.model.base_model.encoder
        return encoder(input_ids=ids, attention_mask=attention_mask(bounds, ids.shape[1]))[0]

    def span_logits(self, ids: Tensor, bounds: Tensor) -> Tensor:
        """Start and end logits [rows, width, 2]."""
        if self.card.kind == "e_ext" and self.card.family in SEQ2SEQ_FAMILIES:
            return self.model.qa_outputs(self.encode(ids, bounds))
        inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": attention_mask(bounds, ids.shape[1])}
        if self.card.kind == "ed_ext":
            start = torch.full_like(ids[:, :1], self.card.decoder_prefix[0])
            inputs |= {"decoder_input_ids": torch.cat((start, ids[:, :-1]), dim=1), "use_cache": False}
        elif self.takes_segments:
            positions = torch.arange(ids.shape[1], device=ids.device)
            inputs["token_type_ids"] = (positions >= bounds[:, FIRST_SEGMENT, None]).long()
        output = self.model(**inputs)
        return torch.stack((output.start_logits, output.end_logits), dim=-1)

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
