"""Current chat models in small: their configs are model-written, with the options of the published ones."""

import importlib.util
import json
import re
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import psutil
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import qaeval
from qaeval.engine import InputError
from qaeval.engine.text.template import PROMPT_TEMPLATE
from qaeval.export import export_reader
from support import tiny
from support.data import mixed_questions, pairs
from support.readers import slow_except

resource = pytest.importorskip("resource")

CONFIGS = json.loads(Path(__file__).with_name("chat-configs.json").read_text())
TEMPLATES = {  # as trl names them
    "gemma2": "gemma",
    "gemma3-1b": "gemma3",
    "gemma3-4b": "gemma3",
    "lfm2": "lfm2",
    "llama3.1": "llama3_1",
    "llama3.2": "llama3_2",
    "ministral3": "mistral_medium_3_5",
    "ministral8b": "mistral_nemo",
    "mistral0.1": "mistral",
    "mistral0.3": "mistral_7b_v0_3",
    "phi3.5": "phi3_5",
    "phi4-mini": "phi4_mini",
    "qwen2.5": "qwen2_5",
    "qwen2.5-yarn": "qwen2_5",
    "qwen3": "qwen3",
    "qwen3-moe": "qwen3",
    "qwen3.5": "qwen3_5_think",
    "r1-0528-qwen3": "deepseekv3",
    "r1-distill-qwen": "deepseek_r1_distill",
    "smollm3": "smollm3",
}
QUESTIONS = [(question, context[:500]) for question, context in pairs(mixed_questions())[:3]]
TOKENS = 8


@contextmanager
def memory_cap(more):
    """A config that is misread gets its class's defaults, which may be of a model of 36 GB."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + more, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def auto_class(name):
    whole = "vision_config" in CONFIGS[name]
    return transformers.AutoModelForImageTextToText if whole else transformers.AutoModelForCausalLM


def save_checkpoint(name, folder):
    """In bf16, with the config spelled as it is published."""
    if CONFIGS[name].get("text_config", CONFIGS[name])["model_type"] not in transformers.CONFIG_MAPPING:
        pytest.skip("This transformers lacks the model.")
    if not (trl := importlib.util.find_spec("trl")):
        pytest.skip("The published chat templates come with trl, which is not installed.")
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIGS[name]))
    torch.manual_seed(0)
    model = auto_class(name).from_config(transformers.AutoConfig.from_pretrained(folder))
    if name.startswith(("gemma", "granite")):  # they scale their embeddings up, and would only repeat the last token
        model.get_input_embeddings().weight.data *= 0.05
    model.bfloat16().save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(CONFIGS[name]))
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    if name in TEMPLATES:
        template = (Path(trl.origin).parent / "chat_templates" / f"{TEMPLATES[name]}.jinja").read_text(encoding="utf-8")
        tokenizer.chat_template = template
        controls = re.findall(r"<[|\uff5c][^<>\s]+[|\uff5c]>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]", template)
        tokenizer.add_tokens(sorted(set(controls)), special_tokens=True)
    tokenizer.save_pretrained(folder)
    return folder


def greedy_answers(name, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, answers = auto_class(name).from_pretrained(folder, dtype=torch.float32, attn_implementation="eager"), []
    for question, context in QUESTIONS:
        chat = [{"role": "user", "content": PROMPT_TEMPLATE.format(question=question.strip(), context=context)}]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True, enable_thinking=False)
        text += "\n</think>\n\n" * text.rstrip().endswith("<think>")
        given = tokenizer(text, add_special_tokens=False, return_tensors="pt", return_token_type_ids=False)
        written = model.generate(**given, max_new_tokens=TOKENS, do_sample=False)[0, given.input_ids.shape[1] :]
        answers.append(tokenizer.decode(written, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip())
    return answers


@pytest.mark.parametrize("name", slow_except(list(CONFIGS), "llama3.2", "ministral3", "qwen3.5"))
def test_a_current_chat_model_gives_transformers_answers(name, tmp_path, monkeypatch):
    class Then(datetime):
        @classmethod
        def now(cls):
            return cls(2024, 7, 26)

    with memory_cap(4 << 30):
        folder = save_checkpoint(name, tmp_path / name)
        answers = qaeval.Reader.load(folder, max_answer_tokens=TOKENS).answer_batch(QUESTIONS)
        monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Then)
        assert [answer.text for answer in answers] == greedy_answers(name, folder)
    assert all(answer.text for answer in answers)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (
            {"hidden_size": 8192, "intermediate_size": 1 << 17},
            r"model of 6,\d+,\d+,\d+ parameters, and its weights hold",
        ),
        ({"num_hidden_layers": 1}, "has no place for model.layers.1"),
        ({"intermediate_size": 40}, "has another shape for model.layers.0.mlp"),
        (
            {"quantization_config": {"quant_method": "bitsandbytes", "load_in_4bit": True}},
            "quantized with bitsandbytes",
        ),
        ({"model_type": "vit", "architectures": ["ViTForCausalLM"]}, "AutoModelForCausalLM of transformers .* cannot"),
    ],
)
def test_a_model_that_cannot_be_rebuilt_is_refused_with_the_reason(tmp_path, changes, reason):
    folder = tiny.save(tiny.build("llama"), tmp_path / "model")
    tiny.edit_json(folder / "config.json", **changes)
    with memory_cap(4 << 30), pytest.raises(InputError, match=reason):
        qaeval.Reader.load(folder)


@pytest.mark.skipif(transformers.__version__ < "5", reason="transformers 4 cannot dequantize fp8")
def test_fp8_weights_are_dequantized(tmp_path):
    """Ministral 3 is published so."""
    folder = tiny.save(tiny.build("llama"), tmp_path / "model")
    weights, expected = load_file(folder / "model.safetensors"), {}
    for name in [name for name in weights if "_proj" in name]:
        weights[name], weights[f"{name}_scale_inv"] = (64 * weights[name]).to(torch.float8_e4m3fn), torch.tensor(1 / 64)
        expected[name] = weights[name].float() / 64
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    tiny.edit_json(folder / "config.json", quantization_config={"quant_method": "fp8", "weight_block_size": None})
    reader = export_reader(folder, tmp_path / "reader")
    stored = load_file(reader / "model.safetensors")
    torch.testing.assert_close({name: stored[name] for name in expected}, expected)
    texts = [
        qaeval.Reader.load(reader, backend=name, max_answer_tokens=4).answer(*QUESTIONS[0])
        for name in ("onnx", "torch")
    ]
    assert texts[0].text == texts[1].text
