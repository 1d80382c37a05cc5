"""What a family declares about its layers. The export builds every graph from this alone."""

from dataclasses import dataclass
from typing import Any, Literal

Config = dict[str, Any]  # a checkpoint's config.json


@dataclass(frozen=True)
class Norm:
    form: Literal["layer", "rms"]
    epsilon: float
    first: bool = False  # it comes before each sublayer (pre-norm), and not after the residual sum
    offset: float = 0.0  # is added to its stored scale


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
class RotaryPositions:
    """Turns channel n of each head of the queries and keys together with channel n + size / 2.

    With `still_pairs`, that holds for a head's first channels alone, and the others stay as they are.
    """

    frequencies: tuple[float, ...]  # the angle of each pair, for one position
    positions: int
    gain: float = 1.0
    still_pairs: int = 0
    short_length: int = 0  # with LongRoPE, a sequence of at most this many tokens has `short_frequencies`
    short_frequencies: tuple[float, ...] = ()


@dataclass(frozen=True)
class QueryGrowth:
    """Each query is multiplied by 1 + rate * log(1 + position // period)."""

    rate: float
    period: int
    positions: int


@dataclass(frozen=True)
class DisentangledPositions:
    """DeBERTa's: queries and keys each meet an embedding of their distance. The roles are under `Stack`."""

    buckets: int  # 0 where distances are not bucketed
    max_distance: int
    positions: int


@dataclass(frozen=True)
class Attention:
    heads: int
    kv_heads: int
    head_size: int
    scale: float
    score_cap: float = 0.0  # unless 0, each scaled score becomes cap * tanh(score / cap), before any is masked

    @classmethod
    def standard(cls, hidden: int, heads: int) -> "Attention":
        """Scaled dot-product attention whose heads divide the hidden size."""
        return cls(heads, heads, hidden // heads, (hidden // heads) ** -0.5)

    @property
    def widths(self) -> list[int]:
        """The channels of the queries, the keys and the values."""
        return [self.head_size * count for count in (self.heads, self.kv_heads, self.kv_heads)]


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder. `names` maps a role to its module; `{}` in a name is the layer's number.

    These roles are optional, and their layer is built where they are named: segments, embedding_norm,
    embedding_projection, query_norm and key_norm (of each head), gate, self_out_norm and down_norm (before the
    residual sum), final_norm, head and head_norm (before the span head), and convolution and convolution_norm (beside
    the first layer). Disentangled positions have distances and distance_norm, and the projections distance_key and
    distance_query. Where self_key and self_value are not named, self_query gives all three, side by side.
    """

    layers: int
    attention: Attention
    names: dict[str, str]
    rotary: tuple[RotaryPositions | None, ...] = ()  # of each layer
    windows: tuple[int | None, ...] = ()  # of each layer: the greatest distance at which a key is seen
    first_norm: bool = True  # the first layer has its self_norm
    query_growth: QueryGrowth | None = None

    def rotary_of(self, layer: int) -> RotaryPositions | None:
        return self.rotary[layer] if self.rotary else None

    def window(self, layer: int) -> int | None:
        return self.windows[layer] if self.windows else None


@dataclass(frozen=True)
class Architecture:
    hidden: int
    activation: str
    norm: Norm
    encoder: Stack  # what reads the input, which in a decoder-only model also writes the answer
    decoder: Stack | None = None
    decoder_only: bool = False
    learned_positions: LearnedPositions | None = None
    relative_positions: RelativePositions | None = None
    disentangled_positions: DisentangledPositions | None = None
    segments: bool = False  # the second segment has an embedding of its own
    shared_embedding: str = ""  # stands in for an embedding or output layer that is tied to it
    embedding_scale: float = 1.0
    output_scale: float = 1.0
    logit_cap: float = 0.0  # as `Attention.score_cap`, for the tokens' logits
    fp32_residual: bool = False  # the residual stream outgrows half precision
    sparse_activations: bool = False  # nearly all feed-forward activations are zero
    span_head: str = "qa_outputs"
    head_activation: str = ""
    convolution_activation: str = ""


def under(prefix: str, **names: str) -> dict[str, str]:
    return {role: prefix + name for role, name in names.items()}


def parts_of(module: str, *roles: str) -> dict[str, str]:
    """For roles that are stored as one linear layer, each with an equal share of its outputs."""
    return {role: f"{module}[{number}/{len(roles)}]" for number, role in enumerate(roles)}


def attention_names(which: str, prefix: str, query: str, key: str, value: str, out: str) -> dict[str, str]:
    """`which` is self or cross."""
    names = under(prefix, query=query, key=key, value=value, out=out)
    return {f"{which}_{role}": name for role, name in names.items()}


def embedding_names(root: str) -> dict[str, str]:
    """As BERT and its descendants have them."""
    return under(
        f"{root}.embeddings.", words="word_embeddings", positions="position_embeddings", embedding_norm="LayerNorm"
    )
