"""Llama, which covers SmolLM2, and the decoder-only families that differ from it in a detail."""

from .architecture import Architecture, Attention, Config, Norm, RotaryPositions, Stack, attention_names, under
from .family import SPAN_HEAD, Family, architecture_name, listed, refuse
from .rotary import Parameters, rope_type, rotary_positions

LAYER = "model.layers.{}."
GLOBAL, LOCAL = "full_attention", "sliding_attention"
HEAD_NORMS = ("query_norm", "self_attn.q_norm"), ("key_norm", "self_attn.k_norm")


class Llama(Family):
    overflows_in_fp16 = True
    default_positions = 2048
    default_theta = 1e4
    default_end_token: int | None = 2
    activation_key = "hidden_act"
    more_names: tuple[tuple[str, str], ...] = ()

    def builds(self, kind: str) -> bool:
        return kind == "d_gen"

    def kind(self, config: Config) -> str:
        return "e_ext" if architecture_name(config).endswith(SPAN_HEAD) else "d_gen"

    def max_length(self, config: Config) -> int:
        return config.get("max_position_embeddings", self.default_positions)

    def end_tokens(self, config: Config) -> tuple[int, ...]:
        return listed(config.get("eos_token_id", self.default_end_token))

    def rope_parameters(self, config: Config) -> Parameters:
        shared = {"rope_theta": config.get("rope_theta", self.default_theta)}
        shared |= {
            key: config[key] for key in ("partial_rotary_factor", "original_max_position_embeddings") if key in config
        }
        return shared | (config.get("rope_scaling") or config.get("rope_parameters") or {})

    def portable_config(self, config: Config) -> Config:
        """transformers 4 would pass over `rope_parameters`, and take its default."""
        if not config.get("rope_parameters"):
            return config
        scaling = self.rope_parameters(config)
        theta = scaling.pop("rope_theta")
        old = {"rope_theta": theta, "rope_scaling": None if rope_type(scaling) == "default" else scaling}
        return {key: value for key, value in config.items() if key != "rope_parameters"} | old

    def windows(self, config: Config) -> tuple[int | None, ...]:
        return ()

    def rotary(self, config: Config, head_size: int) -> tuple[RotaryPositions | None, ...]:
        rotary = rotary_positions(self.rope_parameters(config), head_size, self.max_length(config))
        return (rotary,) * config["num_hidden_layers"]

    def architecture(self, config: Config) -> Architecture:
        hidden, heads, layers = config["hidden_size"], config["num_attention_heads"], config["num_hidden_layers"]
        size = config.get("head_dim") or hidden // heads
        if config.get("is_causal") is False:
            refuse("is_causal", False)
        names = (
            under("model.", words="embed_tokens", final_norm="norm")
            | attention_names("self", LAYER + "self_attn.", "q_proj", "k_proj", "v_proj", "o_proj")
            | under(LAYER, self_norm="input_layernorm", feed_norm="post_attention_layernorm")
            | under(LAYER + "mlp.", gate="gate_proj", up="up_proj", down="down_proj")
            | under(LAYER, **dict(self.more_names))
        )
        attention = Attention(heads, config.get("num_key_value_heads") or heads, size, size**-0.5)
        windows = self.windows(config)  # it refuses the layers of unknown types
        return Architecture(
            hidden,
            config[self.activation_key],
            Norm("rms", config["rms_norm_eps"], first=True),
            Stack(layers, attention, names, self.rotary(config, size), windows),
            decoder_only=True,
            shared_embedding="model.embed_tokens",
            fp32_residual=True,
        )


class Mistral(Llama):
    default_positions = 131072

    def windows(self, config: Config) -> tuple[int | None, ...]:
        """transformers loads a checkpoint that has `layer_types` as a Ministral, and only that class reads them."""
        if config["model_type"] == "ministral":
            return windows_by_type(config)
        if config.get("layer_types"):
            refuse("layer_types", sorted(set(config["layer_types"])))
        return same_windows(config)


class Qwen2(Llama):
    default_positions = 32768
    default_end_token = None

    def windows(self, config: Config) -> tuple[int | None, ...]:
        return windows_by_type(config)


class Qwen3(Qwen2):
    more_names = HEAD_NORMS


def same_windows(config: Config) -> tuple[int | None, ...]:
    return (config["sliding_window"] - 1,) * config["num_hidden_layers"] if config["sliding_window"] else ()


def windows_by_type(config: Config) -> tuple[int | None, ...]:
    for other in set(config["layer_types"]) - {GLOBAL, LOCAL}:
        refuse("layer_types", other)
    return tuple(None if kind == GLOBAL else config["sliding_window"] - 1 for kind in config["layer_types"])
