"""BERT, and ELECTRA, which may project its embeddings up to the hidden size."""

from ..utils.errors import InputError
from .architecture import (
    Architecture,
    Attention,
    Config,
    LearnedPositions,
    Norm,
    Stack,
    attention_names,
    embedding_names,
    under,
)
from .family import Family


class Bert(Family):
    def architecture(self, config: Config) -> Architecture:
        if config.get("position_embedding_type") not in (None, "absolute"):
            raise InputError(
                f"Cannot export a {self.name} model with relative positions. Use one with absolute positions."
            )
        root, hidden = self.preset_family, config["hidden_size"]
        layer = root + ".encoder.layer.{}."
        names = (
            embedding_names(root)
            | attention_names("self", layer + "attention.", "self.query", "self.key", "self.value", "output.dense")
            | under(layer, self_norm="attention.output.LayerNorm", up="intermediate.dense")
            | under(layer, down="output.dense", feed_norm="output.LayerNorm")
            | {"segments": f"{root}.embeddings.token_type_embeddings"}
        )
        if config.get("embedding_size", hidden) != hidden:
            names["embedding_projection"] = f"{root}.embeddings_project"
        return Architecture(
            hidden,
            config["hidden_act"],
            Norm("layer", config["layer_norm_eps"]),
            Stack(config["num_hidden_layers"], Attention.standard(hidden, config["num_attention_heads"]), names),
            learned_positions=LearnedPositions(self.first_position(config)),
            segments=self.takes_segments(config),
        )
