"""What a family declares about its layers. The export builds every graph from this alone."""

from dataclasses import dataclass
from typing import Any, Literal

Config = dict[str, Any]  # a checkpoint's config.json


@dataclass(frozen=True)
class Norm:
    form: Literal["layer", "rms"]
    epsilon: float
    first: bool = False  # it comes before each sublayer (pre-norm), and not after the residual sum


@dataclass(frozen=True)
class LearnedPositions:
    """A table of position embeddings."""

    first: int = 0  # the row of position 0


@dataclass(frozen=True)
class RelativePositions:
    """A bias on the attention scores, by bucket of distance, which all layers share."""

    buckets: int
    max_distance: int


@dataclass(frozen=True)
class Attention:
    heads: int
    kv_heads: int
    head_size: int
    scale: float

    @classmethod
    def standard(cls, hidden: int, heads: int) -> "Attention":
        """Scaled dot-product attention whose heads divide the hidden size."""
        return cls(heads, heads, hidden // heads, (hidden // heads) ** -0.5)


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder. `names` maps a role to its module; `{}` in a name is the layer's number.

    These roles are optional, and their layer is built where they are named: segments, embedding_norm,
    embedding_projection, gate and final_norm.
    """

    layers: int
    attention: Attention
    names: dict[str, str]


@dataclass(frozen=True)
class Architecture:
    hidden: int
    activation: str
    norm: Norm
    encoder: Stack
    decoder: Stack | None = None
    learned_positions: LearnedPositions | None = None
    relative_positions: RelativePositions | None = None
    segments: bool = False  # the second segment has an embedding of its own
    shared_embedding: str = ""  # stands in for an embedding or output layer that is tied to it
    embedding_scale: float = 1.0
    output_scale: float = 1.0
    fp32_residual: bool = False  # the residual stream outgrows half precision
    sparse_activations: bool = False  # nearly all feed-forward activations are zero


def under(prefix: str, **names: str) -> dict[str, str]:
    return {role: prefix + name for role, name in names.items()}


def attention_names(which: str, prefix: str, query: str, key: str, value: str, out: str) -> dict[str, str]:
    """`which` is self or cross."""
    names = under(prefix, query=query, key=key, value=value, out=out)
    return {f"{which}_{role}": name for role, name in names.items()}


def embedding_names(root: str) -> dict[str, str]:
    """As BERT and its descendants have them."""
    return under(
        f"{root}.embeddings.", words="word_embeddings", positions="position_embeddings", embedding_norm="LayerNorm"
    )
