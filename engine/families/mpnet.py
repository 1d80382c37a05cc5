"""MPNet: RoBERTa's learned positions, and a relative position bias as well."""

from .architecture import (
    Architecture,
    Attention,
    Config,
    LearnedPositions,
    Norm,
    RelativePositions,
    Stack,
    attention_names,
    embedding_names,
    under,
)
from .family import Family


class MPNet(Family):
    default_pad_token = 1

    def first_position(self, config: Config) -> int:
        return 2  # whatever the config's padding token is

    def architecture(self, config: Config) -> Architecture:
        hidden, layer = config["hidden_size"], "mpnet.encoder.layer.{}."
        names = (
            embedding_names("mpnet")
            | {"position_bias": "mpnet.encoder.relative_attention_bias"}
            | attention_names("self", layer + "attention.attn.", "q", "k", "v", "o")
            | under(layer, self_norm="attention.LayerNorm", up="intermediate.dense")
            | under(layer, down="output.dense", feed_norm="output.LayerNorm")
        )
        return Architecture(
            hidden,
            config["hidden_act"],
            Norm("layer", config["layer_norm_eps"]),
            Stack(config["num_hidden_layers"], Attention.standard(hidden, config["num_attention_heads"]), names),
            learned_positions=LearnedPositions(self.first_position(config)),
            relative_positions=RelativePositions(buckets=32, max_distance=128),  # transformers fixes both
        )
