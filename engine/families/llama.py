"""Llama, which covers SmolLM2, and the decoder-only families that differ from it in a detail."""

from .architecture import Architecture, Attention, Config, Norm, Stack, attention_names, under
from .family import SPAN_HEAD, Family, architecture_name, listed, refuse
from .rotary import Parameters, rope_type, rotary_positions

_LAYER = "model.layers.{}."


class Llama(Family):
    overflows_in_fp16 = True
    default_positions = 2048
    default_end_token: int | None = 2
    more_names: tuple[tuple[str, str], ...] = ()

    def builds(self, kind: str) -> bool:
        return kind == "d_gen"

    def kind(self, config: Config) -> str:
        return "e_ext" if architecture_name(config).endswith(SPAN_HEAD) else "d_gen"

    def max_length(self, config: Config) -> int:
        return config.get("max_position_embeddings", self.default_positions)

    def end_tokens(self, config: Config) -> tuple[int, ...]:
        return listed(config.get("eos_token_id", self.default_end_token))

    def portable_config(self, config: Config) -> Config:
        """transformers 4 would pass over `rope_parameters`, and take its default."""
        if not config.get("rope_parameters"):
            return config
        scaling = _rope_parameters(config)
        theta = scaling.pop("rope_theta")
        old = {"rope_theta": theta, "rope_scaling": None if rope_type(scaling) == "default" else scaling}
        return {key: value for key, value in config.items() if key != "rope_parameters"} | old

    def windows(self, config: Config) -> tuple[int | None, ...]:
        return ()

    def architecture(self, config: Config) -> Architecture:
        hidden, heads, layers = config["hidden_size"], config["num_attention_heads"], config["num_hidden_layers"]
        size = config.get("head_dim") or hidden // heads
        if config.get("is_causal") is False:
            refuse("is_causal", False)
        names = (
            under("model.", words="embed_tokens", final_norm="norm")
            | attention_names("self", _LAYER + "self_attn.", "q_proj", "k_proj", "v_proj", "o_proj")
            | under(_LAYER, self_norm="input_layernorm", feed_norm="post_attention_layernorm", **dict(self.more_names))
            | under(_LAYER + "mlp.", gate="gate_proj", up="up_proj", down="down_proj")
        )
        rotary = rotary_positions(_rope_parameters(config), size, self.max_length(config))
        attention = Attention(heads, config.get("num_key_value_heads") or heads, size, size**-0.5)
        return Architecture(
            hidden,
            config["hidden_act"],
            Norm("rms", config["rms_norm_eps"], first=True),
            Stack(layers, attention, names, (rotary,) * layers, self.windows(config)),
            shared_embedding="model.embed_tokens",
            fp32_residual=True,
        )


class Mistral(Llama):
    default_positions = 131072

    def windows(self, config: Config) -> tuple[int | None, ...]:
        if config.get("layer_types"):
            refuse("layer_types", sorted(set(config["layer_types"])))
        return (config["sliding_window"] - 1,) * config["num_hidden_layers"] if config["sliding_window"] else ()


class Qwen2(Llama):
    default_positions = 32768
    default_end_token = None

    def windows(self, config: Config) -> tuple[int | None, ...]:
        for other in set(config["layer_types"]) - {"full_attention", "sliding_attention"}:
            refuse("layer_types", other)
        return tuple(
            None if kind == "full_attention" else config["sliding_window"] - 1 for kind in config["layer_types"]
        )


class Qwen3(Qwen2):
    more_names = ("query_norm", "self_attn.q_norm"), ("key_norm", "self_attn.k_norm")


def _rope_parameters(config: Config) -> Parameters:
    shared = {"rope_theta": config.get("rope_theta", 1e4)}
    shared |= {
        key: config[key] for key in ("partial_rotary_factor", "original_max_position_embeddings") if key in config
    }
    return shared | (config.get("rope_scaling") or config.get("rope_parameters") or {})
