"""What qaeval asks of a model family. A family's file overrides only what differs."""

from ..utils.errors import InputError
from .architecture import Architecture, Config

ENCODER_ONLY = "EncoderForQuestionAnswering"  # ends the architecture name of an encoder-decoder without its decoder
# Model types with no file of their own, whose positions start after the padding token's number.
_AFTER_PAD = ("camembert", "data2vec-text", "longformer", "mpnet", "xlm-roberta-xl")


def architecture_name(config: Config) -> str:
    return str((config.get("architectures") or [""])[0])


class Family:
    """As it stands, this is any encoder with a span head, which Optimum traces.

    Where a config is silent, the defaults are those of transformers' config classes.
    """

    default_pad_token = 0
    overflows_in_fp16 = False
    ignored_segments_once = False  # the first release gave it no segment ids, whatever its tokenizer gave

    def __init__(self, name: str) -> None:
        self.name = name  # transformers' model_type

    @property
    def native(self) -> bool:
        """Whether qaeval builds its graphs itself."""
        return type(self).architecture is not Family.architecture

    @property
    def preset_family(self) -> str:
        """The family whose presets it can be a backbone for."""
        return self.name

    def architecture(self, config: Config) -> Architecture:
        """`config` is a reader folder's, in which every value is spelled out."""
        raise InputError(f"qaeval has no graph of its own for a {self.name} model. Give --backend torch.")

    def kind(self, config: Config) -> str:
        """The kind of a checkpoint that has no card."""
        return "e_ext"

    def pad_token(self, config: Config) -> int:
        return self.default_pad_token if config.get("pad_token_id") is None else config["pad_token_id"]

    def first_position(self, config: Config) -> int:
        return self.pad_token(config) + 1 if self.name in _AFTER_PAD else 0

    def max_length(self, config: Config) -> int:
        return config.get("max_position_embeddings", 512) - self.first_position(config)

    def takes_segments(self, config: Config) -> bool:
        return config.get("type_vocab_size", 0) > 1

    def decoder_prefix(self, config: Config) -> tuple[int, ...]:
        """The decoder's input before the first answer token."""
        return ()

    def end_tokens(self, config: Config) -> tuple[int, ...]:
        return ()

    def portable_config(self, config: Config) -> Config:
        """In the spelling that transformers 4 and 5 both understand."""
        return config


class EncoderDecoderFamily(Family):
    decoder_layers_key: str  # in the config
    default_end_token: int

    def kind(self, config: Config) -> str:
        name = architecture_name(config)
        if name.endswith((ENCODER_ONLY, "EncoderModel")):
            return "e_ext"
        return "ed_gen" if name.endswith(("ConditionalGeneration", "LMHeadModel")) else "ed_ext"

    def end_tokens(self, config: Config) -> tuple[int, ...]:
        end = config.get("eos_token_id", self.default_end_token)
        return tuple(end) if isinstance(end, list) else (end,)


def count_parameters(config: Config, with_decoder: bool) -> tuple[float, float]:
    """Roughly, from the config alone: those of the layers, and of the embeddings."""
    hidden = next((config[key] for key in ("hidden_size", "d_model", "dim", "n_embd") if key in config), 768)
    names = "encoder_layers", "num_hidden_layers", "num_layers", "n_layers", "n_layer"
    layers = next((config[key] for key in names if key in config), 12)
    return hidden**2 * layers * (12 + 16 * with_decoder), hidden * config.get("vocab_size", 0)
