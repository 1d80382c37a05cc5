"""BART."""

from .architecture import Architecture, Attention, Config, LearnedPositions, Norm, Stack, attention_names, under
from .family import EncoderDecoderFamily


class Bart(EncoderDecoderFamily):
    default_pad_token = 1
    default_end_token = 2
    decoder_layers_key = "decoder_layers"

    def max_length(self, config: Config) -> int:
        return config.get("max_position_embeddings", 1024)

    def decoder_prefix(self, config: Config) -> tuple[int, ...]:
        return config.get("decoder_start_token_id", 2), config.get("bos_token_id", 0)

    def architecture(self, config: Config) -> Architecture:
        hidden = config["d_model"]

        def stack(side: str) -> Stack:
            root = f"model.{side}."
            layer = root + "layers.{}."
            names = (
                under(root, words="embed_tokens", positions="embed_positions", embedding_norm="layernorm_embedding")
                | attention_names("self", layer + "self_attn.", "q_proj", "k_proj", "v_proj", "out_proj")
                | attention_names("cross", layer + "encoder_attn.", "q_proj", "k_proj", "v_proj", "out_proj")
                | under(layer, self_norm="self_attn_layer_norm", cross_norm="encoder_attn_layer_norm")
                | under(layer, up="fc1", down="fc2", feed_norm="final_layer_norm")
            )
            return Stack(config[f"{side}_layers"], Attention.standard(hidden, config[f"{side}_attention_heads"]), names)

        return Architecture(
            hidden,
            config["activation_function"],
            Norm("layer", 1e-5),
            stack("encoder"),
            stack("decoder"),
            learned_positions=LearnedPositions(2),
            shared_embedding="model.shared",
            embedding_scale=hidden**0.5 if config["scale_embedding"] else 1.0,
        )
