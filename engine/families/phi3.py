"""Phi-3 and Phi-4: Llama with joined matrices, and rotary positions that may cover only part of a head."""

from dataclasses import replace

from .architecture import Architecture, Config, RotaryPositions, parts_of
from .family import refuse
from .llama import LAYER, Llama, same_windows
from .rotary import Parameters, rope_type, rotary_positions

_TRAINED, _PART = "original_max_position_embeddings", "partial_rotary_factor"
_LEAST_SHORT = 2048  # an export checks its graphs as short sequences, so its probes must be such


class Phi3(Llama):
    default_positions = 4096
    default_end_token = 32000

    def short_length(self, config: Config) -> int | None:
        parameters = self.rope_parameters(config)
        return parameters[_TRAINED] if rope_type(parameters) == "longrope" else None

    def rope_parameters(self, config: Config) -> Parameters:
        parameters = super().rope_parameters(config)
        if rope_type(parameters) not in ("longrope", "su", "yarn"):  # the last two are its earlier names
            return parameters
        return parameters | {"rope_type": "longrope", _TRAINED: config.get(_TRAINED, self.default_positions)}

    def portable_config(self, config: Config) -> Config:
        """transformers 4 takes only three keys in `rope_scaling`, and looks for the others beside it."""
        if not config.get("rope_parameters"):
            return config
        config = super().portable_config(config) | {_PART: self.rope_parameters(config).get(_PART, 1.0)}
        if scaling := config["rope_scaling"]:
            kept = {key: value for key, value in scaling.items() if key not in ("rope_type", _TRAINED, _PART)}
            config["rope_scaling"] = kept | {"type": rope_type(scaling)}
        return config

    def windows(self, config: Config) -> tuple[int | None, ...]:
        """Most set a window that is wider than any input."""
        return same_windows(config) if (config["sliding_window"] or 0) < self.max_length(config) else ()

    def rotary(self, config: Config, head_size: int) -> tuple[RotaryPositions | None, ...]:
        parameters = self.rope_parameters(config)
        turned = int(head_size * parameters.pop(_PART, 1))
        rotary = rotary_positions(parameters, turned, self.max_length(config), long_rope=True)
        if 0 < rotary.short_length < _LEAST_SHORT:
            refuse(_TRAINED, rotary.short_length)
        return (replace(rotary, still_pairs=(head_size - turned) // 2),) * config["num_hidden_layers"]

    def architecture(self, config: Config) -> Architecture:
        model = super().architecture(config)
        names = {role: name for role, name in model.encoder.names.items() if role not in ("self_key", "self_value")}
        names |= {"self_query": LAYER + "self_attn.qkv_proj"} | parts_of(LAYER + "mlp.gate_up_proj", "gate", "up")
        return replace(model, encoder=replace(model.encoder, names=names))
