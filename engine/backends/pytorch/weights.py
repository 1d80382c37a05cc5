"""Loads and saves readers in transformers' layout. No pickled or remote code is executed."""

import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import torch
import transformers
from safetensors.torch import save_file

from ...artifacts.card import CARD_FILE, Card
from ...artifacts.checkpoint import Checkpoint
from ...artifacts.folder import CONFIG_FILE, TOKENIZER_CONFIG_FILE, WEIGHTS_FILE
from ...families import get_family
from ...families.family import ENCODER_ONLY, EncoderDecoderFamily, Family
from ...text.chat import CHAT_KEY, chat_frame
from ...utils.errors import InputError, chain_of, first_line
from ...utils.storage import write_document
from .modules import ReaderModule


@contextmanager
def _loading(source: str) -> Iterator[None]:
    """Quiet transformers, whose load report qaeval replaces, and turn its many error types into one."""
    logs = transformers.utils.logging
    verbosity, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity(logs.CRITICAL)
    logs.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if any(isinstance(cause, pickle.UnpicklingError) for cause in chain_of(error)):
            raise InputError(
                f"The weights of {source} are damaged or hold pickled code, which qaeval never runs. Use safetensors."
            ) from error
        raise InputError(f"Cannot load {source}: {first_line(error)}. Save or download it again.") from error
    finally:
        logs.set_verbosity(verbosity)
        if bars:
            logs.enable_progress_bar()


def load_tokenizer(checkpoint: Checkpoint, chat: bool) -> Any:
    with _loading(checkpoint.card.source):
        # An adapter has no config, which a tokenizer may need to find its class.
        config = {"config": _config(checkpoint, checkpoint.config)} if checkpoint.bases else {}
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            checkpoint.tokenizer_folder, **config, trust_remote_code=False
        )
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"{checkpoint.card.source} has a {type(tokenizer).__name__}, which gives no character offsets. Use a "
            "checkpoint with a fast tokenizer."
        )
    tokenizer.init_kwargs.pop(CHAT_KEY, None)
    if chat and tokenizer.chat_template:
        tokenizer.init_kwargs[CHAT_KEY] = msgspec.to_builtins(chat_frame(tokenizer, checkpoint.card.source))
    return tokenizer


def _config(checkpoint: Checkpoint, values: dict[str, Any]) -> Any:
    card = checkpoint.card
    if card.family not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{card.source} is a '{card.family}' model, which transformers {transformers.__version__} lacks. qaeval "
            "never runs a checkpoint's own code. Upgrade transformers, or give another model."
        )
    return transformers.CONFIG_MAPPING[card.family].from_dict(values)


def _dropped_decoder(family: Family, module_class: type[ReaderModule]) -> str | None:
    """The config's key for the decoder's depth, where the family has a decoder that the reader leaves out."""
    if isinstance(family, EncoderDecoderFamily) and not module_class.keeps_decoder:
        return family.decoder_layers_key
    return None


def load_module(checkpoint: Checkpoint, module_class: type[ReaderModule], seed: int = 0) -> ReaderModule:
    """The reader in fp32. `seed` fixes a backbone's new span head; any other missing tensor is refused."""
    card, family = checkpoint.card, get_family(checkpoint.card.family)
    depth_key = _dropped_decoder(family, module_class)
    # A decoder that is dropped is built with one layer, since transformers 4 cannot build T5's with none.
    values = family.portable_config(checkpoint.config) | ({depth_key: 1} if depth_key else {})
    auto = getattr(transformers, module_class.auto_class)
    with _loading(card.source), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        config = _config(checkpoint, values)
        if checkpoint.new_head:
            config.num_labels = 2
        model, report = auto.from_pretrained(
            checkpoint.folders[-1],
            config=config,
            dtype=torch.float32,
            weights_only=True,
            trust_remote_code=False,
            use_kernels=False,  # else training on CUDA fetches kernels from the Hub, and runs their code
            output_loading_info=True,
        )
    missing = sorted(report["missing_keys"])
    if depth_key:
        del model.base_model.decoder
        setattr(model.config, depth_key, 0)
        missing = [name for name in missing if "decoder." not in name]
    if checkpoint.new_head:
        missing = [name for name in missing if name.partition(".")[0] not in family.head_modules]
    if checkpoint.bases:
        model = _merged(model, checkpoint, missing)
    elif missing:
        raise InputError(
            f"{card.source} is not a trained {card.kind} reader: it lacks {_some(missing)}. Give a checkpoint that was "
            "trained for question answering, or train this one with qaeval train --backbone."
        )
    return module_class(model, card).eval()


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + f" and {len(names) - 4} more tensors" * (len(names) > 4)


def _merged(model: Any, checkpoint: Checkpoint, missing: list[str]) -> Any:
    """`missing` are the tensors that the base lacks."""
    from .adapters import adapter_weights, merge_adapter, whole_tensors

    with _loading(checkpoint.card.source):
        adapters = {folder: adapter_weights(folder) for folder in reversed(checkpoint.folders[:-1])}
        if missing := sorted(set(missing).difference(*map(whole_tensors, adapters.values()))):
            raise InputError(
                f"Neither the adapter {checkpoint.card.source} nor its base has a trained head: they lack "
                f"{_some(missing)}. Train the adapter with that layer in modules_to_save."
            )
        for folder, weights in adapters.items():
            model = merge_adapter(model, folder, weights)
    return model.requires_grad_(True)


def saved_config(module: ReaderModule) -> dict[str, Any]:
    """With every value spelled out."""
    model = module.model
    config = json.loads(model.config.to_json_string(use_diff=False))
    config.pop("_name_or_path", None)
    config["architectures"] = [type(model).__name__]
    if _dropped_decoder(module.family, type(module)):
        config["architectures"] = [type(model).__name__.replace("ForQuestionAnswering", ENCODER_ONLY)]
    return module.family.portable_config(config)


def save_module(module: ReaderModule, tokenizer: Any, folder: Path) -> None:
    """Write weights, config, tokenizer and card, in a form that transformers 4 and 5 read alike."""
    model, config = module.model, saved_config(module)
    tensors, stored = {}, set()
    for name, tensor in model.state_dict().items():
        if tensor.data_ptr() not in stored:
            tensors[name] = tensor.contiguous()
        elif name == "lm_head.weight" and not config.get("tie_word_embeddings", True):
            tensors[name] = tensor.clone()
        stored.add(tensor.data_ptr())
    save_file(tensors, folder / WEIGHTS_FILE, metadata={"format": "pt"})
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
    save_card_and_tokenizer(module.card, tokenizer, folder)


def save_card_and_tokenizer(card: Card, tokenizer: Any, folder: Path) -> None:
    """Beside the weights."""
    tokenizer.init_kwargs["model_input_names"] = list(tokenizer.model_input_names)  # else only its class knows them
    tokenizer.save_pretrained(folder)
    _spell_for_both_versions(folder / TOKENIZER_CONFIG_FILE)
    write_document(folder / CARD_FILE, card)
    for path in folder.glob("*.safetensors"):
        path.chmod((folder / CARD_FILE).stat().st_mode)  # safetensors writes for the owner alone


def _spell_for_both_versions(path: Path) -> None:
    """transformers 4 cannot load a tokenizer's config with these two spellings of version 5."""
    config = json.loads(path.read_bytes())
    if config.get("tokenizer_class") == "TokenizersBackend":
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    path.write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
