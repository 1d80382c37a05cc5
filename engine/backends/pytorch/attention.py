"""Attention on padded rows with their lengths, in forms that PyTorch's fused kernels take."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ...families.architecture import Attention

HIDDEN = -2e4  # a score that softmax ignores, and that fp16 holds
_EXTRA_CHANNELS = 8  # the kernels want a head's size to be a multiple of this


def has_varlen(device: torch.device, dtype: torch.dtype, head_size: int) -> bool:
    """Whether flash attention takes rows of different lengths here."""
    fits = dtype != torch.float32 and head_size % 8 == 0 and head_size <= 256 and torch.__version__ >= "2.11"
    return fits and device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


class Attender:
    """One kind of attention for all layers of a batch. It takes and gives [rows, length, heads * size]."""

    def __init__(self, attention: Attention, bias: Tensor | None = None, causal: bool = False) -> None:
        self._attention, self._bias, self._causal = attention, bias, causal

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        shape = self._attention.heads, self._attention.head_size
        return self._attend(*(x.unflatten(-1, shape) for x in (query, key, value))).reshape(query.shape)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = (x.transpose(1, 2) for x in (query, key, value))
        return scaled_dot_product_attention(
            query, key, value, self._bias, is_causal=self._causal, scale=self._attention.scale
        ).transpose(1, 2)


class _VarlenAttender(Attender):
    """Flash attention. Each row is given as two sequences, its tokens and its padding, so nothing is repacked."""

    def __init__(self, attention: Attention, lengths: Tensor, queries: int, keys: int) -> None:
        super().__init__(attention)
        self._starts = _sequence_starts(lengths.clamp(max=queries), queries), _sequence_starts(lengths, keys)
        self._longest = queries, keys

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        from torch.nn.attention import varlen

        query, key, value = (x.flatten(0, 1) for x in (query, key, value))
        out = varlen.varlen_attn(query, key, value, *self._starts, *self._longest, scale=self._attention.scale)
        assert isinstance(out, Tensor)
        return out


def _sequence_starts(lengths: Tensor, width: int) -> Tensor:
    rows = torch.arange(len(lengths) + 1, dtype=torch.int32, device=lengths.device) * width
    return torch.cat((torch.stack((rows[:-1], rows[:-1] + lengths), dim=1).flatten(), rows[-1:]))


class _ChannelAttender(Attender):
    """With a bias that all rows share. Padding is hidden through one more channel of the product of query and key,
    since a mask for both would be [rows, heads, length, length]."""

    def __init__(self, attention: Attention, padding: Tensor, bias: Tensor) -> None:
        super().__init__(attention, bias)
        self._key_channels = padding.new_zeros(*padding.shape, attention.heads, _EXTRA_CHANNELS)
        self._key_channels[..., 0] = padding[..., None]
        self._query_channels = torch.ones_like(self._key_channels)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key = torch.cat((query, self._query_channels), dim=-1), torch.cat((key, self._key_channels), dim=-1)
        return super()._attend(query, key, value)


def up_to_lengths(
    attention: Attention, lengths: Tensor, queries: int, keys: int, dtype: torch.dtype, bias: Tensor | None = None
) -> Attender:
    """Each row sees its first `lengths` keys. A `bias` is [1, heads, keys, keys]."""
    if bias is None and has_varlen(lengths.device, dtype, attention.head_size):
        return _VarlenAttender(attention, lengths, queries, keys)
    padding = (torch.arange(keys, device=lengths.device) >= lengths[:, None]).to(dtype) * HIDDEN
    return Attender(attention, padding[:, None, None]) if bias is None else _ChannelAttender(attention, padding, bias)
