"""Tiny random checkpoints of every family and kind, with tokenizers trained on the bundled sample.

They are saved by transformers itself, as users' checkpoints are, and need no network.
"""

import copy
import json
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from support.data import sample_questions

VOCABULARY = 900


def _wordpiece(texts):
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    # The WordPiece trainer breaks ties at random, so the vocabulary is counted here.
    words = [
        w for t in texts for w, _ in tokenizer.pre_tokenizer.pre_tokenize_str(tokenizer.normalizer.normalize_str(t))
    ]
    letters = sorted(set("".join(words)))
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    common = sorted(set(words), key=lambda word: (-words.count(word), word))
    pieces = list(dict.fromkeys([*special, *letters, *(f"##{c}" for c in letters), *common]))[:VOCABULARY]
    tokenizer.model = models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]")
    tokenizer.add_special_tokens(special)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer, "[PAD]"


def _byte_level(texts):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special, alphabet = ["<s>", "<pad>", "</s>", "<unk>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return tokenizer, "<pad>"


def _unigram(texts, special, single, pair):
    words = " ".join(texts).split()
    common = sorted(set(words), key=lambda word: (-words.count(word), word))
    pieces = list(dict.fromkeys(["▁", *sorted(set("".join(words))), *(f"▁{word}" for word in common)]))
    vocabulary = [(token, 0.0) for token in special] + [(piece, -5.0) for piece in pieces]
    tokenizer = Tokenizer(models.Unigram(vocabulary[:VOCABULARY], special.index("<unk>")))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.add_special_tokens(special)
    tokenizer.post_processor = processors.TemplateProcessing(single, pair, [(t, i) for i, t in enumerate(special)])
    return tokenizer, "<pad>"


CHAT_FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
# Each is tested in tests/engine/families/test_chat_families.py. Only transformers 5 has Ministral 3.
MORE_CHAT_FAMILIES = ("gemma2", "gemma3_text", "gemma3", "phi3", "smollm3", "ministral", "ministral3", "mistral3")
_TURNS = (
    "<s>system\nBe brief.</s>\n{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}<s>assistant\n"
    "{% if enable_thinking is defined and not enable_thinking %}No thoughts.\n{% endif %}"
)


def _chat_tokenizer(texts, family):
    """Mistral's has SentencePiece's word starts and trims its message. Qwen2's stands for a model with no template."""
    if family == "mistral":
        tokenizer, _ = _unigram([*texts, "[INST] [/INST]"], ["<unk>", "<s>", "</s>"], "<s> $A", "<s> $A $B")
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        template = "<s>[INST] {{ messages[0].content | trim }} [/INST]"
    else:
        tokenizer, _ = _byte_level(texts)
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A $B", [("<s>", 0)])
        template = None if family == "qwen2" else _TURNS
    names = {"eos_token": "</s>", "model_input_names": ["input_ids", "attention_mask"], "chat_template": template}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names)


@cache
def tokenizer_for(family):
    texts = list(dict.fromkeys(text for q in sample_questions() for text in (q.text, q.context)))
    texts.append("question: context: " * 20)
    if family in CHAT_FAMILIES + MORE_CHAT_FAMILIES:
        return _chat_tokenizer(texts, family)
    if family in ("roberta", "bart", "mpnet", "modernbert", "gpt2", "mamba", "marian"):
        tokenizer, pad = _byte_level(texts)
    elif family == "t5":
        tokenizer, pad = _unigram(texts, ["<pad>", "</s>", "<unk>"], "$A </s>", "$A </s> $B </s>")
    elif family == "xlm-roberta":
        tokenizer, pad = _unigram(texts, ["<s>", "<pad>", "</s>", "<unk>"], "<s> $A </s>", "<s> $A </s> </s> $B </s>")
    else:
        tokenizer, pad = _wordpiece(texts)
    names = ["input_ids", "attention_mask"] + ["token_type_ids"] * (family in ("bert", "electra"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token=pad, model_input_names=names)


_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
_BERT["initializer_range"] = 0.2
_ROBERTA = _BERT | {"max_position_embeddings": 514, "type_vocab_size": 1}
_T5 = {"d_model": 24, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0}
_FLAN = _T5 | {
    "feed_forward_proj": "gated-gelu",
    "tie_word_embeddings": False,
    "num_layers": 3,
    "num_decoder_layers": 2,
}
_BART = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 2, "encoder_ffn_dim": 48, "decoder_ffn_dim": 40}
_BART |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "init_std": 0.2}
_DEBERTA = _BERT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_biased_input": False}
_DEBERTA_V3 = _DEBERTA | {"position_buckets": 32, "norm_rel_ebd": "layer_norm", "share_att_key": True}
_DEBERTA_V2 = _DEBERTA | {"conv_kernel_size": 3, "conv_act": "gelu", "max_relative_positions": 40}
_MODERN = _BERT | {"num_hidden_layers": 4, "local_attention": 24, "max_position_embeddings": 700, "pad_token_id": 1}
_MODERN |= {"initializer_range": 0.3, "bos_token_id": 0, "cls_token_id": 0, "eos_token_id": 2, "sep_token_id": 2}
_LLAMA = _BERT | {
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "eos_token_id": 2,
}
_LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
_ALTERNATING = {"sliding_window": 40, "layer_types": ["sliding_attention", "full_attention"]}
_GEMMA = _LLAMA | _ALTERNATING | {"head_dim": 16, "query_pre_attn_scalar": 10, "initializer_range": 0.3}
_GEMMA2 = _GEMMA | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 12.0, "attn_implementation": "eager"}
_GEMMA3 = _GEMMA | {
    "rope_theta": 5e4,
    "rope_local_base_freq": 300,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
_PHI = _LLAMA | {"pad_token_id": 1, "sliding_window": 70}
_LONG_ROPE = {"type": "longrope", "short_factor": [1.0, 1.5, 2.5], "long_factor": [1.0, 9.0, 29.0]}
_PHI4 = _PHI | {"partial_rotary_factor": 0.75, "rope_scaling": _LONG_ROPE, "tie_word_embeddings": True}
_PHI4 |= {"max_position_embeddings": 65536, "original_max_position_embeddings": 2048, "sliding_window": 262144}
_SMOL = _LLAMA | {"no_rope_layers": [1, 0], "use_sliding_window": True, "sliding_window": 40, "pad_token_id": 1}
_GROWING = _YARN | {"original_max_position_embeddings": 64, "factor": 32.0, "rope_theta": 1e5, "mscale": 1.0}
_GROWING |= {"mscale_all_dim": 0.5, "llama_4_scaling_beta": 0.3}
_MINISTRAL3 = _LLAMA | {"head_dim": 16, "rope_parameters": _GROWING}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
_VISION |= {"image_size": 28, "patch_size": 14}


def _with_images(text_type, text):
    text = text | {"model_type": text_type, "vocab_size": VOCABULARY}
    return {"text_config": text, "initializer_range": text["initializer_range"], "eos_token_id": 2}


_GEMMA3_IMAGES = _with_images("gemma3_text", _GEMMA3) | {"vision_config": _VISION, "mm_tokens_per_image": 4}
_MISTRAL3 = _with_images("ministral3", _MINISTRAL3) | {
    "vision_config": _VISION | {"model_type": "pixtral", "head_dim": 8}
}

# name: (model_type, config values, generative)
MODELS = {
    "bert": ("bert", _BERT, False),
    "distilbert": (
        "distilbert",
        {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48, "initializer_range": 0.2},
        False,
    ),
    "roberta": ("roberta", _ROBERTA, False),
    "xlm-roberta": ("xlm-roberta", _ROBERTA, False),
    "mpnet": ("mpnet", _BERT | {"max_position_embeddings": 514}, False),
    "electra": ("electra", _BERT | {"embedding_size": 16}, False),
    "t5-span": ("t5", _T5, False),
    "t5-gen": ("t5", _T5, True),
    "flan-span": ("t5", _FLAN, False),
    "flan-gen": ("t5", _FLAN, True),
    "bart-span": ("bart", _BART | {"scale_embedding": True}, False),
    "bart-gen": ("bart", _BART, True),
    "deberta-v3": ("deberta-v2", _DEBERTA_V3, False),
    "deberta-v2": ("deberta-v2", _DEBERTA_V2, False),
    "modernbert": ("modernbert", _MODERN, False),
    "llama": ("llama", _LLAMA | {"rope_scaling": _LLAMA3 | {"original_max_position_embeddings": 256}}, True),
    "mistral": ("mistral", _LLAMA | {"sliding_window": 40, "num_key_value_heads": 1}, True),
    "qwen2": ("qwen2", _LLAMA | {"use_sliding_window": True, "sliding_window": 70, "max_window_layers": 1}, True),
    "qwen3": ("qwen3", _LLAMA | {"head_dim": 16, "rope_scaling": _YARN, "tie_word_embeddings": True}, True),
    "gemma2": ("gemma2", _GEMMA2, True),
    "gemma3": ("gemma3_text", _GEMMA3, True),
    "gemma3-images": ("gemma3", _GEMMA3_IMAGES, True),
    "phi3": ("phi3", _PHI, True),
    "phi4": ("phi3", _PHI4, True),
    "smollm3": ("smollm3", _SMOL, True),
    "ministral": ("ministral", _LLAMA | _ALTERNATING | {"head_dim": 16}, True),
    "ministral3": ("ministral3", _MINISTRAL3, True),
    "mistral3": ("mistral3", _MISTRAL3, True),
}


def build(name, seed=0, **overrides):
    family, values, generative = MODELS[name]
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, vocab_size=VOCABULARY, **copy.deepcopy(values | overrides))
    auto = transformers.AutoModelForSeq2SeqLM if generative else transformers.AutoModelForQuestionAnswering
    auto = transformers.AutoModelForCausalLM if family in CHAT_FAMILIES + MORE_CHAT_FAMILIES else auto
    auto = transformers.AutoModelForImageTextToText if "text_config" in values else auto
    model = auto.from_config(config).eval()
    if name == "flan-gen":
        model.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(model.lm_head.weight))
    with torch.no_grad():
        if family == "t5":  # as it starts, a random T5 only repeats the token that it was given
            model.shared.weight *= 0.3
        if family.startswith("gemma"):  # so does a Gemma, whose embeddings are scaled up
            model.get_input_embeddings().weight *= 0.3
        for tensor in model.state_dict().values():
            if tensor.is_floating_point() and (tensor.ndim == 1 or len(tensor) == 1):
                tensor += 0.2 * torch.randn_like(tensor)  # biases of 0 and scales of 1 would hide mistakes
    return model


def save(model, folder):
    model.save_pretrained(folder)
    tokenizer_for(model.config.model_type).save_pretrained(folder)
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
