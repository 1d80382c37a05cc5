"""Gemma 3: Gemma 2 with normed queries and keys for its cap on scores, and two kinds of rotary positions."""

from .architecture import Config, RotaryPositions
from .gemma2 import Gemma2
from .llama import GLOBAL, HEAD_NORMS, LOCAL
from .rotary import Parameters, rope_type, rotary_positions

_THETAS = {GLOBAL: ("rope_theta", 1e6), LOCAL: ("rope_local_base_freq", 1e4)}


class Gemma3(Gemma2):
    default_positions = 131072
    more_names = (*Gemma2.more_names, *HEAD_NORMS)

    def portable_config(self, config: Config) -> Config:
        """transformers 4 would pass over `rope_parameters`, and take its defaults."""
        if not config.get("rope_parameters"):
            return config
        scaling = {key: value for key, value in _rope_parameters(config, GLOBAL).items() if key != "rope_theta"}
        thetas = {key: _rope_parameters(config, kind)["rope_theta"] for kind, (key, _) in _THETAS.items()}
        return config | thetas | {"rope_scaling": None if rope_type(scaling) == "default" else scaling}

    def score_cap(self, config: Config) -> float:
        """Its config has the option, but transformers never applies it."""
        return 0.0

    def rotary(self, config: Config, head_size: int) -> tuple[RotaryPositions | None, ...]:
        length = self.max_length(config)
        return tuple(
            rotary_positions(_rope_parameters(config, kind), head_size, length) for kind in config["layer_types"]
        )


def _rope_parameters(config: Config, kind: str) -> Parameters:
    own = (config.get("rope_parameters") or {}).get(kind) or {}
    scaling = config.get("rope_scaling") if kind == GLOBAL else None
    return {"rope_theta": config.get(*_THETAS[kind])} | own | (scaling or {})
