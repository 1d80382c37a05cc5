"""Which model transformers builds for a checkpoint, and how large it is. No weight is read or allocated."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
import transformers
from transformers.modeling_utils import load_state_dict

from ...artifacts.checkpoint import Checkpoint
from ...artifacts.folder import CONFIG_FILE
from ...families import get_family
from ...families.family import EncoderDecoderFamily, Family
from ...utils.errors import InputError, QaevalError, chain_of, first_line
from .modules import CausalModule, ReaderModule

_DEQUANTIZED = ("fp8", "mxfp4")  # transformers turns these into plain weights by itself
_SMALL = 10_000_000  # parameters. Within this, the load's own report names the tensors that differ.


class Blueprint(NamedTuple):
    auto: Any  # the class of transformers that loads it
    config: Any
    parameters: int
    stored_dtype: torch.dtype  # the narrowest that holds every weight of the export exactly


@contextmanager
def loading(source: str, fix: str = "") -> Iterator[None]:
    """Quiet transformers, whose load report qaeval replaces, and turn its many error types into one."""
    logs = transformers.utils.logging
    verbosity, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity(logs.CRITICAL)
    logs.disable_progress_bar()
    try:
        yield
    except QaevalError:
        raise
    except Exception as error:
        if any(isinstance(cause, UnpicklingError) for cause in chain_of(error)):
            raise InputError(
                f"The weights of {source} are damaged or hold pickled code, which qaeval never runs. Use safetensors."
            ) from error
        fix = fix or f"Check that transformers {transformers.__version__} itself loads it."
        raise InputError(f"Cannot load {source}: {first_line(error) or type(error).__name__}. {fix}") from error
    finally:
        logs.set_verbosity(verbosity)
        if bars:
            logs.enable_progress_bar()


def auto_config(source: str, values: dict[str, Any]) -> Any:
    """Through `AutoConfig`, which may choose another class than `model_type` names."""
    if values["model_type"] not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{source} is a '{values['model_type']}' model, which transformers {transformers.__version__} lacks. "
            "qaeval never runs a checkpoint's own code. Upgrade transformers, or give another model."
        )
    with TemporaryDirectory() as folder:
        Path(folder, CONFIG_FILE).write_text(json.dumps(values))
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def dropped_decoder(family: Family, module_class: type[ReaderModule]) -> str | None:
    """The config's key for the decoder's depth, where the family has a decoder that the reader leaves out."""
    if isinstance(family, EncoderDecoderFamily) and not module_class.keeps_decoder:
        return family.decoder_layers_key
    return None


def blueprint_of(checkpoint: Checkpoint, module_class: type[ReaderModule]) -> Blueprint:
    """Refuses a config that describes a far larger model than its weights are of."""
    card, family = checkpoint.card, get_family(checkpoint.card.family)
    depth_key = dropped_decoder(family, module_class)
    # A decoder that is dropped is built with one layer, since transformers 4 cannot build T5's with none.
    values = family.portable_config(checkpoint.config) | ({depth_key: 1} if depth_key else {})
    if quantization := checkpoint.config.get("quantization_config"):
        values["quantization_config"] = _dequantizing(card.source, quantization)
    with loading(card.source, "Its weights may be damaged: copy or download them again."):
        stored = [
            t for file in checkpoint.weight_files for t in load_state_dict(str(file), map_location="meta").values()
        ]
    with loading(card.source), torch.random.fork_rng(devices=[]):
        config = auto_config(card.source, values)
        if checkpoint.new_head:
            config.num_labels = 2
        auto = _auto_class(card.source, config, module_class)
        with torch.device("meta"):
            shapes = auto.from_config(auto_config(card.source, values), trust_remote_code=False).named_parameters()
    parameters = sum(tensor.numel() for name, tensor in shapes if not (depth_key and "decoder." in name))
    held = sum(tensor.numel() for tensor in stored) * (2 if quantization else 1)  # mxfp4 packs two into a byte
    if parameters > 2 * held + _SMALL:
        raise InputError(
            f"The config of {card.source} describes a model of {parameters:,} parameters, and its weights hold "
            f"{held:,}. Give the {CONFIG_FILE} and all weight files of one model."
        )
    dtypes = {tensor.dtype for tensor in stored if tensor.is_floating_point()}
    # A new head and a merged adapter are computed in fp32. So are the tables of some other models, such as Marian.
    as_stored = family.builds(card.kind) or issubclass(module_class, CausalModule)
    half = dtypes in ({torch.bfloat16}, {torch.float16}) and not (
        checkpoint.new_head or checkpoint.bases or quantization
    )
    return Blueprint(auto, config, parameters, dtypes.pop() if half and as_stored else torch.float32)


def _dequantizing(source: str, quantization: dict[str, Any]) -> dict[str, Any]:
    method = quantization.get("quant_method", "bitsandbytes" if "load_in_8bit" in quantization else "another library")
    if method not in _DEQUANTIZED:
        raise InputError(
            f"{source} is quantized with {method}, whose weights qaeval cannot read. Give the model that it was made "
            "from."
        )
    return quantization | {"dequantize": True}


def _auto_class(source: str, config: Any, module_class: type[ReaderModule]) -> Any:
    """Some models that also read images have no class for their text alone."""
    names = [module_class.auto_class] + ["AutoModelForImageTextToText"] * issubclass(module_class, CausalModule)
    for auto in (getattr(transformers, name) for name in names):
        if type(config) in auto._model_mapping:
            return auto
    raise InputError(
        f"{source} is a '{config.model_type}' model, which the {names[0]} of transformers {transformers.__version__} "
        "cannot load. Upgrade transformers, or give another model."
    )
