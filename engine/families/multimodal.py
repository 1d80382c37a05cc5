"""A model that also reads images. Its graphs are those of its language model."""

from collections.abc import Callable
from dataclasses import replace

from .architecture import Architecture, Config
from .family import Family, refuse


class Multimodal(Family):
    """`family_of` finds a model type's family. `text_type` is the language model's, where the config names none."""

    overflows_in_fp16 = True

    def __init__(self, name: str, text_type: str, family_of: Callable[[str], Family]) -> None:
        super().__init__(name)
        self._text_type, self._family_of = text_type, family_of

    def _text(self, config: Config) -> tuple[Family, Config]:
        """A reader folder may hold the language model alone."""
        text = (config.get("text_config") or {}) if config["model_type"] == self.name else config
        return self._family_of(text.get("model_type", self._text_type)), text

    def builds(self, kind: str) -> bool:
        return kind == "d_gen"

    def max_length(self, config: Config) -> int:
        family, text = self._text(config)
        return family.max_length(text)

    def end_tokens(self, config: Config) -> tuple[int, ...]:
        family, text = self._text(config)
        return super().end_tokens(config) or family.end_tokens(text)

    def portable_config(self, config: Config) -> Config:
        family, text = self._text(config)
        portable = family.portable_config(text)
        return portable if text is config else config | {"text_config": portable}

    def architecture(self, config: Config) -> Architecture:
        family, text = self._text(config)
        if not family.builds("d_gen"):
            refuse("text_config.model_type", family.name)
        model = family.architecture(text)
        if text is config:
            return model
        names = {role: _inside(name) for role, name in model.encoder.names.items()}
        # The whole model has a head of its own, which transformers does not cap.
        return replace(model, encoder=replace(model.encoder, names=names), shared_embedding=names["words"], logit_cap=0)


def _inside(name: str) -> str:
    return name.replace("model.", "model.language_model.", 1)
