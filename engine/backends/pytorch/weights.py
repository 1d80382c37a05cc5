"""Loads and saves readers in transformers' layout. No pickled or remote code is executed."""

import json
import re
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
from ...families.family import ENCODER_ONLY
from ...text.chat import CHAT_KEY, chat_frame
from ...utils.errors import InputError
from ...utils.room import require_memory
from ...utils.storage import write_document
from .blueprint import Blueprint, auto_config, blueprint_of, dropped_decoder, loading
from .modules import ReaderModule


def load_tokenizer(checkpoint: Checkpoint, chat: bool) -> Any:
    with loading(checkpoint.card.source):
        # An adapter has no config, which a tokenizer may need to find its class.
        config = {"config": auto_config(checkpoint.card.source, checkpoint.config)} if checkpoint.bases else {}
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


def load_module(checkpoint: Checkpoint, module_class: type[ReaderModule], seed: int = 0) -> ReaderModule:
    """The reader in fp32. `seed` fixes a backbone's new span head; any other missing tensor is refused."""
    return load_as(checkpoint, module_class, blueprint_of(checkpoint, module_class), torch.float32, seed)


def load_as(
    checkpoint: Checkpoint, module_class: type[ReaderModule], blueprint: Blueprint, dtype: torch.dtype, seed: int = 0
) -> ReaderModule:
    card, family = checkpoint.card, get_family(checkpoint.card.family)
    require_memory(f"{card.source}, with {blueprint.parameters:,} parameters,", blueprint.parameters * dtype.itemsize)
    with loading(card.source), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model, report = blueprint.auto.from_pretrained(
            checkpoint.folders[-1],
            config=blueprint.config,
            dtype=dtype,
            weights_only=True,
            trust_remote_code=False,
            use_kernels=False,  # else training on CUDA fetches kernels from the Hub, and runs their code
            ignore_mismatched_sizes=True,  # they are refused below, by name
            output_loading_info=True,
        )
    if checkpoint.config.get("quantization_config"):
        model.float()  # some layers are dequantized to bf16, whatever was asked for
    missing, depth_key = sorted(report["missing_keys"]), dropped_decoder(family, module_class)
    if depth_key:
        del model.base_model.decoder
        setattr(model.config, depth_key, 0)
        missing = [name for name in missing if "decoder." not in name]
    _require_fit(card, model, report)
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


def _require_fit(card: Card, model: Any, report: dict[str, Any]) -> None:
    """transformers would draw a tensor of another shape at random, and leave out layers beyond the config's count."""
    layers = {name for name, _ in model.base_model.named_modules()}

    def is_beyond(name: str) -> bool:
        match = re.match(r"((.+?)\.\d+)\.", name.removeprefix(f"{model.base_model_prefix}."))
        return bool(match and match[2] in layers and match[1] not in layers)

    reshaped = [entry if isinstance(entry, str) else entry[0] for entry in report["mismatched_keys"]]
    beyond = list(filter(is_beyond, report["unexpected_keys"]))
    for names, fault in ((reshaped, "another shape"), (beyond, "no place")):
        if names:
            raise InputError(
                f"The config of {card.source} has {fault} for {_some(sorted(names))}. Give the {CONFIG_FILE} that was "
                "saved with these weights."
            )


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + f" and {len(names) - 4} more tensors" * (len(names) > 4)


def _merged(model: Any, checkpoint: Checkpoint, missing: list[str]) -> Any:
    """`missing` are the tensors that the base lacks."""
    from .adapters import adapter_weights, merge_adapter, whole_tensors

    with loading(checkpoint.card.source):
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
    if dropped_decoder(module.family, type(module)):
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
