"""Span search and argmax on the device, so that the host never searches. All in fp32."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...types import CONTEXT_END, CONTEXT_START, MAX_MARGIN
from .device import Tensors


def search_spans(logits: Tensor, tensors: Tensors) -> None:
    """`logits` is [rows, width, 2]. Only the band of spans that are short enough is scored."""
    tensors["logits"].copy_(logits)
    bounds, cap = tensors["bounds"], len(tensors["band"])
    positions = torch.arange(logits.shape[1], device=logits.device)
    outside = (positions < bounds[:, CONTEXT_START, None]) | (positions >= bounds[:, CONTEXT_END, None])
    logits = logits.masked_fill(outside[..., None], -torch.inf)
    reachable = pad(logits[..., 1], (0, cap - 1), value=-torch.inf).unfold(1, cap, 1)  # [rows, start, band]
    top, places = (logits[..., :1] + reachable).flatten(1).topk(2)
    start, score = places[:, 0] // cap, top[:, 0]
    tensors["indices"].copy_(torch.stack((start, start + places[:, 0] % cap), dim=1))
    log_probability = score - logits.logsumexp(dim=1).sum(dim=1)
    tensors["values"].copy_(torch.stack((score, _margin(top), log_probability), dim=1))


def choose_tokens(logits: Tensor, tensors: Tensors) -> None:
    """`logits` is [rows, vocabulary]."""
    top, tokens = logits.log_softmax(dim=-1).topk(2)
    tensors["indices"].copy_(tokens[:, :1])
    tensors["values"].copy_(torch.stack((_margin(top), top[:, 0]), dim=1))


def _margin(top: Tensor) -> Tensor:
    return (top[:, 0] - top[:, 1]).clamp(max=MAX_MARGIN)
