"""SmolLM3: Llama with some layers that have no positions."""

from .architecture import Config, RotaryPositions
from .llama import Llama, windows_by_type


class SmolLM3(Llama):
    default_positions = 32768
    default_theta = 2e6
    default_end_token = 128001

    def windows(self, config: Config) -> tuple[int | None, ...]:
        return windows_by_type(config)

    def rotary(self, config: Config, head_size: int) -> tuple[RotaryPositions | None, ...]:
        """In spite of its name, `no_rope_layers` has a 1 for each layer that does have them."""
        layers = enumerate(super().rotary(config, head_size))
        return tuple(rotary if config["no_rope_layers"][layer] else None for layer, rotary in layers)
