"""Gemma 2: a norm after each sublayer too, a sliding window in every other layer, and capped scores and logits."""

from dataclasses import replace

from .architecture import Architecture, Config
from .family import refuse
from .llama import Llama, windows_by_type

_ATTENTION = "_attn_implementation"  # transformers passes over the key without the underscore in a config


class Gemma2(Llama):
    default_positions = 8192
    default_end_token = 1
    activation_key = "hidden_activation"
    more_names: tuple[tuple[str, str], ...] = (
        ("self_out_norm", "post_attention_layernorm"),
        ("feed_norm", "pre_feedforward_layernorm"),
        ("down_norm", "post_feedforward_layernorm"),
    )

    def portable_config(self, config: Config) -> Config:
        """By default, transformers 4 would take an attention that leaves the scores' cap out."""
        return super().portable_config(config) | {_ATTENTION: "eager"}

    def windows(self, config: Config) -> tuple[int | None, ...]:
        return windows_by_type(config)

    def score_cap(self, config: Config) -> float:
        if config.get("transformers_version", "").startswith("4.") and config.get(_ATTENTION) != "eager":
            refuse("attn_implementation", "sdpa")  # so the folder's probes were computed without the cap
        return config["attn_logit_softcapping"] or 0.0

    def architecture(self, config: Config) -> Architecture:
        if config.get("use_bidirectional_attention"):
            refuse("use_bidirectional_attention", True)
        model, scale = super().architecture(config), config["query_pre_attn_scalar"] ** -0.5
        attention = replace(model.encoder.attention, scale=scale, score_cap=self.score_cap(config))
        return replace(
            model,
            norm=replace(model.norm, offset=1.0),
            encoder=replace(model.encoder, attention=attention),
            embedding_scale=model.hidden**0.5,
            logit_cap=config["final_logit_softcapping"] or 0.0,
        )
