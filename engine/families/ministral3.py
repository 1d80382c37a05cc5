"""Ministral 3: Mistral whose queries grow with their position."""

from dataclasses import replace

from .architecture import Architecture, Config, QueryGrowth
from .llama import Mistral
from .rotary import Parameters, yarn_gain

_GROWTH = "llama_4_scaling_beta"


class Ministral3(Mistral):
    default_positions = 262144

    def portable_config(self, config: Config) -> Config:
        """Only transformers 5 has it."""
        return config

    def rope_parameters(self, config: Config) -> Parameters:
        parameters = super().rope_parameters(config)
        parameters.pop(_GROWTH, None)
        above, below = parameters.pop("mscale", None), parameters.pop("mscale_all_dim", None)
        if above and below and not parameters.get("attention_factor"):
            factor = parameters["factor"]
            parameters["attention_factor"] = yarn_gain(factor, above) / yarn_gain(factor, below)
        return parameters

    def architecture(self, config: Config) -> Architecture:
        model, given = super().architecture(config), super().rope_parameters(config)
        growth = QueryGrowth(given[_GROWTH], given["original_max_position_embeddings"], self.max_length(config))
        return replace(model, encoder=replace(model.encoder, query_growth=growth))
