"""Checkpoints with random weights and tokenizers of their own: tiny, or of the paper's sizes."""

import string
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.artifacts.presets import get_preset
from qaeval.engine.kinds.checkpoints import find_backbone, find_checkpoint
from qaeval.engine.utils.storage import atomic_folder
from qaeval.export.reader import write_reader

from .data import words
from .setup import Setup

_VOCABULARY = {"bart": 50_265, "t5": 32_128, "llama": 49_152}
TINY_VOCABULARY = 1_000


def _config(family: str, tiny: bool) -> Any:
    """Tiny heads have the real size, so that a GPU takes the same kernels for them."""
    vocabulary = TINY_VOCABULARY if tiny else _VOCABULARY[family]
    if family == "llama":  # SmolLM2-360M's sizes
        heads, groups, layers, feed = (4, 2, 2, 128) if tiny else (15, 5, 32, 2560)
        sizes = {"hidden_size": 64 * heads, "num_hidden_layers": layers, "intermediate_size": feed}
        sizes |= {"num_attention_heads": heads, "num_key_value_heads": groups, "tie_word_embeddings": not tiny}
        sizes["max_position_embeddings"] = 2048 if tiny else 131_072  # as Llama 3.2, so that the cache is as large
        return transformers.LlamaConfig(vocab_size=vocabulary, initializer_range=0.05 if tiny else 0.02, **sizes)
    if family == "t5":
        hidden, layers, feed = (128, 2, 128) if tiny else (768, 12, 3072)
        sizes = {"d_model": hidden, "num_layers": layers, "num_heads": hidden // 64, "d_ff": feed}
        return transformers.T5Config(vocab_size=vocabulary, decoder_start_token_id=0, **sizes)
    hidden, layers, feed = (128, 2, 128) if tiny else (1024, 12, 4096)
    sizes = {"d_model": hidden, "encoder_layers": layers, "decoder_layers": 2}  # the large one's decoder is not used
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_attention_heads": hidden // 64, f"{side}_ffn_dim": feed}
    return transformers.BartConfig(vocab_size=vocabulary, init_std=0.1 if tiny else 0.02, **sizes)


@cache
def _tokenizer(family: str, tiny: bool) -> Any:
    if family == "t5":
        special = ["<pad>", "</s>", "<unk>"]
        pieces = [*special, "▁", *string.ascii_letters, ":", *(f"▁{word}" for word in words(tiny))]
        tokenizer = Tokenizer(models.Unigram([(piece, -5.0) for piece in pieces], special.index("<unk>")))
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        )
        tokenizer.decoder = decoders.Metaspace()
        tokenizer.add_special_tokens(special)
        tokenizer.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", 1)])
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=_config(family, tiny).vocab_size,
            special_tokens=["<s>", "<pad>", "</s>", "<unk>"],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator([f" {word}" for word in words(tiny)], trainer)
        tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    names = ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", model_input_names=names)


def backbone(setup: Setup, family: str, tiny: bool) -> Path:
    folder = setup.scratch / f"{'tiny' if tiny else 'large'}-{family}"
    if not folder.exists():
        torch.manual_seed(0)
        auto = transformers.AutoModelForCausalLM if family == "llama" else transformers.AutoModelForSeq2SeqLM
        model = auto.from_config(_config(family, tiny))
        with torch.no_grad():
            if family == "t5":  # as it starts, a random T5 only repeats the token that it was given
                model.shared.weight *= 0.3
            for tensor in model.parameters() if tiny else ():
                if tensor.ndim == 1:  # biases of 0 and scales of 1 would hide mistakes
                    tensor += 0.1 * torch.randn_like(tensor)
        with atomic_folder(folder) as scratch:
            model.save_pretrained(scratch)
            _tokenizer(family, tiny).save_pretrained(scratch)
    return folder


def random_reader(setup: Setup, preset: str, tiny: bool) -> ReaderFolder:
    """`llama_d_gen` stands for a decoder-only reader, which has no preset."""
    folder = setup.scratch / ("tiny" if tiny else "large") / preset
    if folder.exists():
        return ReaderFolder.open(folder)
    if preset == "llama_d_gen":
        return write_reader(find_checkpoint(backbone(setup, "llama", tiny), preset), folder, "cpu", "fp32")
    return write_reader(find_backbone(preset, backbone(setup, get_preset(preset).family, tiny)), folder, "cpu", "fp32")
