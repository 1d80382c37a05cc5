"""What qaeval asks of a model family. A family's file overrides only what differs."""

from typing import NoReturn

from ..utils.errors import InputError, flag
from .architecture import Architecture, Config

ENCODER_ONLY = "EncoderForQuestionAnswering"  # ends the architecture name of an encoder-decoder without its decoder
SPAN_HEAD = "ForQuestionAnswering"
_GENERATING = ("ForConditionalGeneration", "ForCausalLM", "LMHeadModel")
_UNLIMITED = 8192  # the length of a language model that has no limit of its own
# Model types with no file of their own, whose positions start after the padding token's number.
_AFTER_PAD = ("camembert", "data2vec-text", "longformer", "mpnet", "xlm-roberta-xl")
_ACTIVATION_FORMS = {"relu": "relu", "gelu": "gelu", "gelu_python": "gelu", "silu": "silu", "swish": "silu"}
_ACTIVATION_FORMS |= dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu_tanh")


def architecture_name(config: Config) -> str:
    return str((config.get("architectures") or [""])[0])


def _text_config(config: Config) -> Config:
    """A model that also reads images keeps its language model's settings apart."""
    return config.get("text_config") or config


def listed(tokens: int | list[int] | None) -> tuple[int, ...]:
    """A config gives none, one or several."""
    return tuple(tokens) if isinstance(tokens, list) else () if tokens is None else (tokens,)


class UnsupportedError(InputError):
    """qaeval cannot write a graph of this model, which transformers can still run."""

    option = ""  # the one of its config that is the cause, with its value


def refuse(option: str, value: object) -> NoReturn:
    error = UnsupportedError(
        f"qaeval's graphs do not implement {option} = {value!r}, which this model's config sets. Run it with "
        f"{flag('backend', 'torch')}."
    )
    error.option = f"{option} = {value!r}"
    raise error


def activation_form(name: str) -> str:
    """Which function an activation of transformers is."""
    if name not in _ACTIVATION_FORMS:
        refuse("the activation", name)
    return _ACTIVATION_FORMS[name]


class Family:
    """As it stands, this is any model of transformers, which runs in its own layers.

    Where a config is silent, the defaults are those of transformers' config classes.
    """

    default_pad_token = 0
    span_head = "qa_outputs"  # the last layer's name
    head_modules: tuple[str, ...] = ("qa_outputs",)  # what a backbone may lack
    own_torch_layers = True  # a GPU runs qaeval's layers under PyTorch, and not transformers'
    overflows_in_fp16 = False
    ignored_segments_once = False  # the first release gave it no segment ids, whatever its tokenizer gave

    def __init__(self, name: str) -> None:
        self.name = name  # transformers' model_type

    def builds(self, kind: str) -> bool:
        """Whether qaeval builds the graphs of this kind of reader itself."""
        return type(self).architecture is not Family.architecture and kind != "d_gen"

    def graph_problem(self, kind: str, config: Config) -> str | None:
        """Why qaeval has no graphs of the reader with this stored config, if it has none."""
        if not self.builds(kind):
            return f"qaeval has no graph of this {self.name} model"
        try:
            activation_form(self.architecture(config).activation)
        except UnsupportedError as error:
            return f"qaeval's graphs do not implement {error.option}"
        return None

    @property
    def preset_family(self) -> str:
        """The family whose presets it can be a backbone for."""
        return self.name

    def architecture(self, config: Config) -> Architecture:
        """`config` is a reader folder's, in which every value is spelled out."""
        raise UnsupportedError(
            f"qaeval has no graph of its own for a {self.name} model. Give {flag('backend', 'torch')}."
        )

    def kind(self, config: Config) -> str:
        """The kind of a checkpoint that has no card."""
        name = architecture_name(config)
        if name.endswith(_GENERATING):
            return "ed_gen" if config.get("is_encoder_decoder") else "d_gen"
        return "e_ext"

    def span_kind(self) -> str:
        """The kind of the model that transformers builds for question answering."""
        return "e_ext"

    def can_read(self, config: Config) -> bool:
        """Whether a checkpoint of it may be a reader, or become one."""
        known = type(self) is not Family
        return known or architecture_name(config).endswith((SPAN_HEAD, *_GENERATING))

    def pad_token(self, config: Config) -> int:
        return self.default_pad_token if config.get("pad_token_id") is None else config["pad_token_id"]

    def first_position(self, config: Config) -> int:
        return self.pad_token(config) + 1 if self.name in _AFTER_PAD else 0

    def max_length(self, config: Config) -> int:
        keys = "max_position_embeddings", "n_positions", "max_seq_len"
        text, unstated = _text_config(config), _UNLIMITED if self.kind(config) == "d_gen" else 512
        return next((text[key] for key in keys if text.get(key)), unstated) - self.first_position(config)

    def short_length(self, config: Config) -> int | None:
        """With LongRoPE, the length past which all of a sequence's positions get other angles."""
        return None

    def takes_segments(self, config: Config) -> bool:
        return config.get("type_vocab_size", 0) > 1

    def decoder_prefix(self, config: Config) -> tuple[int, ...]:
        """The decoder's input before the first answer token."""
        start = config.get("decoder_start_token_id")
        return self.pad_token(config) if start is None else start, *listed(config.get("forced_bos_token_id"))

    def end_tokens(self, config: Config) -> tuple[int, ...]:
        return listed(_text_config(config).get("eos_token_id")) or listed(config.get("eos_token_id"))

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

    def span_kind(self) -> str:
        return "ed_ext"

    def end_tokens(self, config: Config) -> tuple[int, ...]:
        return listed(config.get("eos_token_id", self.default_end_token))


def count_parameters(config: Config, with_decoder: bool) -> tuple[float, float]:
    """Roughly, from the config alone: those of the layers, and of the embeddings."""
    hidden = next((config[key] for key in ("hidden_size", "d_model", "dim", "n_embd") if key in config), 768)
    names = "encoder_layers", "num_hidden_layers", "num_layers", "n_layers", "n_layer"
    layers = next((config[key] for key in names if key in config), 12)
    return hidden**2 * layers * (12 + 16 * with_decoder), hidden * config.get("vocab_size", 0)
