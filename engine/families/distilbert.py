"""DistilBERT."""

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


class DistilBert(Family):
    def architecture(self, config: Config) -> Architecture:
        layer = "distilbert.transformer.layer.{}."
        names = (
            embedding_names("distilbert")
            | attention_names("self", layer + "attention.", "q_lin", "k_lin", "v_lin", "out_lin")
            | under(layer, self_norm="sa_layer_norm", up="ffn.lin1", down="ffn.lin2", feed_norm="output_layer_norm")
        )
        return Architecture(
            config["dim"],
            config["activation"],
            Norm("layer", 1e-12),
            Stack(config["n_layers"], Attention.standard(config["dim"], config["n_heads"]), names),
            learned_positions=LearnedPositions(),
        )
