"""Each model family as sizes and a table of tensor names. A new family is one new entry here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..utils.errors import InputError

Config = dict[str, Any]


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder. `names` maps a role to its module; `{}` in a name is the layer's number."""

    layers: int
    heads: int
    head_size: int
    names: dict[str, str]


@dataclass(frozen=True)
class Architecture:
    hidden: int
    activation: str
    epsilon: float
    encoder: Stack
    decoder: Stack | None = None
    shared_embedding: str = ""  # stands in for an embedding or output layer that is tied to it
    first_position: int = 0
    embedding_scale: float = 1.0
    segments: bool = False
    output_scale: float = 1.0
    # T5 alone: pre-norm blocks with RMS norms, unscaled attention, and a bias by relative position.
    pre_norm: bool = False
    relative: dict[str, int] = field(default_factory=dict)


def _under(prefix: str, **names: str) -> dict[str, str]:
    return {role: prefix + name for role, name in names.items()}


def _attention(kind: str, prefix: str, query: str, key: str, value: str, out: str) -> dict[str, str]:
    names = _under(prefix, query=query, key=key, value=value, out=out)
    return {f"{kind}_{role}": name for role, name in names.items()}


def _embeddings(root: str) -> dict[str, str]:
    return _under(
        f"{root}.embeddings.", words="word_embeddings", positions="position_embeddings", embedding_norm="LayerNorm"
    )


def _bert(config: Config) -> Architecture:
    family = config["model_type"]
    root = family.removeprefix("xlm-")
    if config.get("position_embedding_type") not in (None, "absolute"):
        raise InputError(f"Cannot export a {family} model with relative positions. Use one with absolute positions.")
    layer = root + ".encoder.layer.{}."
    names = (
        _embeddings(root)
        | _attention("self", layer + "attention.", "self.query", "self.key", "self.value", "output.dense")
        | _under(layer, self_norm="attention.output.LayerNorm", up="intermediate.dense")
        | _under(layer, down="output.dense", feed_norm="output.LayerNorm")
        | {"segments": f"{root}.embeddings.token_type_embeddings"}
    )
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    if config.get("embedding_size", hidden) != hidden:
        names["embedding_projection"] = f"{root}.embeddings_project"
    return Architecture(
        hidden,
        config["hidden_act"],
        config["layer_norm_eps"],
        Stack(config["num_hidden_layers"], heads, hidden // heads, names),
        first_position=config["pad_token_id"] + 1 if root == "roberta" else 0,
        segments=root != "roberta" and config["type_vocab_size"] > 1,
    )


def _distilbert(config: Config) -> Architecture:
    layer = "distilbert.transformer.layer.{}."
    names = (
        _embeddings("distilbert")
        | _attention("self", layer + "attention.", "q_lin", "k_lin", "v_lin", "out_lin")
        | _under(layer, self_norm="sa_layer_norm", up="ffn.lin1", down="ffn.lin2", feed_norm="output_layer_norm")
    )
    hidden, heads = config["dim"], config["n_heads"]
    return Architecture(hidden, config["activation"], 1e-12, Stack(config["n_layers"], heads, hidden // heads, names))


def _bart(config: Config) -> Architecture:
    hidden = config["d_model"]

    def stack(side: str) -> Stack:
        root = f"model.{side}."
        layer = root + "layers.{}."
        names = (
            _under(root, words="embed_tokens", positions="embed_positions", embedding_norm="layernorm_embedding")
            | _attention("self", layer + "self_attn.", "q_proj", "k_proj", "v_proj", "out_proj")
            | _attention("cross", layer + "encoder_attn.", "q_proj", "k_proj", "v_proj", "out_proj")
            | _under(layer, self_norm="self_attn_layer_norm", cross_norm="encoder_attn_layer_norm")
            | _under(layer, up="fc1", down="fc2", feed_norm="final_layer_norm")
        )
        heads = config[f"{side}_attention_heads"]
        return Stack(config[f"{side}_layers"], heads, hidden // heads, names)

    return Architecture(
        hidden,
        config["activation_function"],
        1e-5,
        stack("encoder"),
        stack("decoder"),
        shared_embedding="model.shared",
        first_position=2,
        embedding_scale=hidden**0.5 if config["scale_embedding"] else 1.0,
    )


def _t5(config: Config) -> Architecture:
    def stack(side: str, layers: int, feed_index: int) -> Stack:
        layer = side + ".block.{}.layer."
        feed = f"{layer}{feed_index}."
        inner = {"gate": "wi_0", "up": "wi_1"} if config["is_gated_act"] else {"up": "wi"}
        names = (
            _under(f"{side}.", words="embed_tokens", final_norm="final_layer_norm")
            | {"position_bias": layer.format(0) + "0.SelfAttention.relative_attention_bias"}
            | _attention("self", layer + "0.SelfAttention.", "q", "k", "v", "o")
            | _attention("cross", layer + "1.EncDecAttention.", "q", "k", "v", "o")
            | _under(layer, self_norm="0.layer_norm", cross_norm="1.layer_norm")
            | _under(feed + "DenseReluDense.", down="wo", **inner)
            | {"feed_norm": feed + "layer_norm"}
        )
        return Stack(layers, config["num_heads"], config["d_kv"], names)

    return Architecture(
        config["d_model"],
        config["dense_act_fn"],
        config["layer_norm_epsilon"],
        stack("encoder", config["num_layers"], 1),
        stack("decoder", config["num_decoder_layers"], 2),
        shared_embedding="shared",
        output_scale=config["d_model"] ** -0.5 if config.get("tie_word_embeddings", True) else 1.0,
        pre_norm=True,
        relative={
            "buckets": config["relative_attention_num_buckets"],
            "max_distance": config["relative_attention_max_distance"],
        },
    )


_FAMILIES: dict[str, Callable[[Config], Architecture]] = {
    "bert": _bert,
    "electra": _bert,
    "roberta": _bert,
    "xlm-roberta": _bert,
    "distilbert": _distilbert,
    "bart": _bart,
    "t5": _t5,
}


def read_architecture(config: Config) -> Architecture:
    """`config` is a reader folder's, in which every value is spelled out."""
    return _FAMILIES[config["model_type"]](config)


def count_parameters(config: Config, with_decoder: bool) -> tuple[float, float]:
    """Roughly, from the config alone: those of the layers, and of the embeddings."""
    hidden = next((config[key] for key in ("hidden_size", "d_model", "dim", "n_embd") if key in config), 768)
    names = "encoder_layers", "num_hidden_layers", "num_layers", "n_layers", "n_layer"
    layers = next((config[key] for key in names if key in config), 12)
    return hidden**2 * layers * (12 + 16 * with_decoder), hidden * config.get("vocab_size", 0)
