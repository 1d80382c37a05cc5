"""DeBERTa-v2 and -v3, which share one model type: BERT's layers, with disentangled attention."""

from .architecture import (
    Architecture,
    Attention,
    Config,
    DisentangledPositions,
    LearnedPositions,
    Norm,
    Stack,
    attention_names,
    embedding_names,
    under,
)
from .family import Family, refuse

_LAYER = "deberta.encoder.layer.{}."


class Deberta(Family):
    own_torch_layers = False

    def architecture(self, config: Config) -> Architecture:
        hidden, heads = config["hidden_size"], config["num_attention_heads"]
        for option, plain in (("embedding_size", hidden), ("conv_groups", 1)):
            if config.get(option, plain) != plain:
                refuse(option, config[option])
        terms = {"c2p", "p2c"}.intersection(config["pos_att_type"] or ())
        relative = config["relative_attention"] and bool(terms)
        names = (
            embedding_names("deberta")
            | attention_names("self", _LAYER + "attention.self.", "query_proj", "key_proj", "value_proj", "")
            | under(_LAYER, self_out="attention.output.dense", self_norm="attention.output.LayerNorm")
            | under(_LAYER, up="intermediate.dense", down="output.dense", feed_norm="output.LayerNorm")
            | (_distance_names(config, terms) if relative else {})
        )
        if config["type_vocab_size"]:
            names["segments"] = "deberta.embeddings.token_type_embeddings"
        if config.get("conv_kernel_size", 0) > 0:
            names |= under("deberta.encoder.conv.", convolution="conv", convolution_norm="LayerNorm")
        size, length = config.get("attention_head_size", hidden // heads), self.max_length(config)
        reach = config["max_relative_positions"] if config["max_relative_positions"] > 0 else length
        positions = DisentangledPositions(max(config.get("position_buckets", 0), 0), reach, length)
        return Architecture(
            hidden,
            config["hidden_act"],
            Norm("layer", config["layer_norm_eps"]),
            Stack(config["num_hidden_layers"], Attention(heads, heads, size, (size * (1 + len(terms))) ** -0.5), names),
            learned_positions=LearnedPositions() if config["position_biased_input"] else None,
            disentangled_positions=positions if relative else None,
            segments=self.takes_segments(config),
            convolution_activation=config.get("conv_act", "tanh"),
        )


def _distance_names(config: Config, terms: set[str]) -> dict[str, str]:
    names = {"distances": "deberta.encoder.rel_embeddings"}
    if "layer_norm" in config.get("norm_rel_ebd", "none").lower():
        names["distance_norm"] = "deberta.encoder.LayerNorm"
    prefix = _LAYER + "attention.self." + ("" if config.get("share_att_key") else "pos_")
    sides = {"c2p": "key", "p2c": "query"}
    return names | {f"distance_{sides[term]}": f"{prefix}{sides[term]}_proj" for term in terms}
