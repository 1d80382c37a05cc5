"""T5 and Flan-T5."""

from .architecture import Architecture, Attention, Config, Norm, RelativePositions, Stack, attention_names, under
from .family import EncoderDecoderFamily

T5_FULL_LENGTH = 8192  # T5 has no limit of its own


class T5(EncoderDecoderFamily):
    default_end_token = 1
    decoder_layers_key = "num_decoder_layers"
    overflows_in_fp16 = True

    def max_length(self, config: Config) -> int:
        return T5_FULL_LENGTH

    def decoder_prefix(self, config: Config) -> tuple[int, ...]:
        return (config.get("decoder_start_token_id") or self.pad_token(config),)

    def portable_config(self, config: Config) -> Config:
        """transformers 5 always calls the output layer tied, and marks a separate one by its lack of scaling."""
        return config | {"tie_word_embeddings": False} if config.get("scale_decoder_outputs") is False else config

    def architecture(self, config: Config) -> Architecture:
        attention = Attention(config["num_heads"], config["num_heads"], config["d_kv"], scale=1.0)

        def stack(side: str, layers: int, feed_index: int) -> Stack:
            layer = side + ".block.{}.layer."
            feed = f"{layer}{feed_index}."
            inner = {"gate": "wi_0", "up": "wi_1"} if config["is_gated_act"] else {"up": "wi"}
            names = (
                under(f"{side}.", words="embed_tokens", final_norm="final_layer_norm")
                | {"position_bias": layer.format(0) + "0.SelfAttention.relative_attention_bias"}
                | attention_names("self", layer + "0.SelfAttention.", "q", "k", "v", "o")
                | attention_names("cross", layer + "1.EncDecAttention.", "q", "k", "v", "o")
                | under(layer, self_norm="0.layer_norm", cross_norm="1.layer_norm")
                | under(feed + "DenseReluDense.", down="wo", **inner)
                | {"feed_norm": feed + "layer_norm"}
            )
            return Stack(layers, attention, names)

        return Architecture(
            config["d_model"],
            config["dense_act_fn"],
            Norm("rms", config["layer_norm_epsilon"], first=True),
            stack("encoder", config["num_layers"], 1),
            stack("decoder", config["num_decoder_layers"], 2),
            relative_positions=RelativePositions(
                config["relative_attention_num_buckets"], config["relative_attention_max_distance"]
            ),
            shared_embedding="shared",
            output_scale=config["d_model"] ** -0.5 if config.get("tie_word_embeddings", True) else 1.0,
            fp32_residual=True,
            sparse_activations=config["dense_act_fn"] == "relu" and not config["is_gated_act"],
        )
