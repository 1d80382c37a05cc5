"""PEFT adapters: merged into their base to run, and put on it to train."""

import warnings
from pathlib import Path
from typing import Any

import peft
import torch
from transformers.pytorch_utils import Conv1D

from ...artifacts.hub import split_revision
from ...utils.errors import InputError
from .modules import CausalModule, GenerativeModule, ReaderModule

_PREFIX = "base_model.model."  # of the names in an adapter's file
_ALPHA_PER_RANK, _DROPOUT = 2, 0.05


def adapter_weights(folder: Path) -> dict[str, torch.Tensor]:
    return peft.load_peft_weights(str(folder), device="cpu")


def whole_tensors(weights: dict[str, torch.Tensor]) -> set[str]:
    """The model's names for those that an adapter saves whole, such as its head."""
    return {name.removeprefix(_PREFIX) for name in weights}


def merge_adapter(model: Any, folder: Path, weights: dict[str, torch.Tensor]) -> Any:
    with warnings.catch_warnings(action="ignore"):
        config = peft.PeftConfig.from_pretrained(str(folder))
        if config.is_prompt_learning:
            raise InputError(
                f"{folder} is a {config.peft_type.value} adapter, which cannot be merged. Give a LoRA one."
            )
        _fit_embeddings(model, folder, weights, keep_tied=getattr(config, "ensure_weight_tying", False))
        wrapped = peft.PeftModel(model, config)
        load_adapter(wrapped, folder, weights)
        return wrapped.merge_and_unload(safe_merge=True)


def _fit_embeddings(model: Any, folder: Path, weights: dict[str, torch.Tensor], keep_tied: bool) -> None:
    """An adapter may have added tokens. And merging into one of two tied layers would change the other too."""
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    names = tuple(f"{_PREFIX}{name}." for name, layer in model.named_modules() if layer in ends)
    held = {name: tensor for name, tensor in weights.items() if name.startswith(names)}
    if rows := next((len(t) for name, t in held.items() if name.endswith(".weight") and "lora_" not in name), None):
        model.resize_token_embeddings(rows, mean_resizing=False)
    words, output = model.get_input_embeddings(), model.get_output_embeddings()
    if held and output is not None and output.weight is words.weight and not keep_tied:
        if model.config.is_encoder_decoder:
            raise InputError(
                f"The adapter in {folder} changes tied embeddings. Merge it with peft, and give that model."
            )
        output.weight, model.config.tie_word_embeddings = torch.nn.Parameter(words.weight.detach().clone()), False


def load_adapter(wrapped: Any, folder: Path, weights: dict[str, torch.Tensor]) -> None:
    """PEFT itself passes over tensors that the model has no place for, and leaves absent ones as they start."""
    expected = peft.get_peft_model_state_dict(wrapped, save_embedding_layers=False)
    unfit = sorted(expected.keys() - weights.keys()) or peft.set_peft_model_state_dict(wrapped, weights).unexpected_keys
    if unfit:
        raise InputError(
            f"The adapter in {folder} does not fit its base: only one of them has {unfit[0].removeprefix(_PREFIX)}. "
            "Check base_model_name_or_path in its adapter_config.json."
        )


def add_lora(module: ReaderModule, rank: int, base: str, seed: int) -> Any:
    """Changes `module`, so that only its span head and a LoRA on each linear layer learn. Gives PEFT's model."""
    model, generates = module.model, isinstance(module, CausalModule | GenerativeModule)
    head = [] if generates else [name for name in module.family.head_modules if hasattr(model, name)]
    linear = (name for name, layer in model.named_modules() if isinstance(layer, torch.nn.Linear | Conv1D))
    output = model.get_output_embeddings() if generates else None
    targets = [
        name for name in linear if name.partition(".")[0] not in head and model.get_submodule(name) is not output
    ]
    task = "CAUSAL_LM" if isinstance(module, CausalModule) else "SEQ_2_SEQ_LM" if generates else "QUESTION_ANS"
    on_hub = not Path(base).is_dir()
    config = peft.LoraConfig(
        task_type=task,
        r=rank,
        lora_alpha=_ALPHA_PER_RANK * rank,
        lora_dropout=_DROPOUT,
        target_modules=targets,
        modules_to_save=head or None,
        base_model_name_or_path=split_revision(base)[0] if on_hub else base,
        revision=(on_hub and module.card.revision) or None,
    )
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return peft.PeftModel(model, config)


def save_adapter(wrapped: Any, folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        wrapped.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # an empty form
