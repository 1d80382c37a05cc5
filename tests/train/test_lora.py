"""PEFT adapters as checkpoints, and `train --lora`."""

import json
import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import qaeval
from qaeval.engine import InputError, Reader
from qaeval.engine.backends.pytorch.modules import IGNORED
from qaeval.export import export_reader
from qaeval.train import trainer
from support import tiny
from support.data import pairs, sample_questions, write_mrqa
from support.readers import module_of, slow_except

QUESTIONS = sample_questions("short")[::6]


def answers(checkpoint, out):
    return Reader.load(export_reader(checkpoint, out), max_answer_tokens=6).answer_batch(pairs(QUESTIONS))


def save_adapter(model, base, folder, task, **options):
    """With weights that are not zero, so that it changes the model. Gives the merged model."""
    wrapped = peft.get_peft_model(
        model,
        peft.LoraConfig(
            task_type=task, r=2, target_modules=["query", "dense", "q", "wo", "q_proj", "up_proj"], **options
        ),
    )
    with torch.no_grad():
        for parameter in (parameter for parameter in wrapped.parameters() if parameter.requires_grad):
            parameter += 0.1 * torch.randn_like(parameter)
    wrapped.save_pretrained(folder, save_embedding_layers=False)
    tiny.edit_json(folder / "adapter_config.json", base_model_name_or_path=str(base))
    return wrapped.merge_and_unload()


@pytest.mark.parametrize(
    ("name", "task"), [("roberta", "QUESTION_ANS"), ("t5-gen", "SEQ_2_SEQ_LM"), ("llama", "CAUSAL_LM")]
)
def test_an_adapter_is_the_reader_that_peft_merges(checkpoint, tmp_path, name, task):
    model = tiny.build(name)
    base = tiny.save(model.base_model, tmp_path / "base") if name == "roberta" else checkpoint(name)  # with no head
    merged = tiny.save(save_adapter(model, base, tmp_path / "adapter", task), tmp_path / "merged")
    found = answers(tmp_path / "adapter", tmp_path / "a")
    assert found == answers(merged, tmp_path / "b") != answers(checkpoint(name), tmp_path / "c")


@pytest.mark.parametrize("added_tokens", [0, 5])
@torch.no_grad()
def test_an_adapter_on_a_tied_output_layer_computes_what_peft_does_unmerged(checkpoint, tmp_path, added_tokens):
    model, ids = tiny.build("qwen3"), torch.tensor([[5, 6, 7, 8]])
    model.resize_token_embeddings(tiny.VOCABULARY + added_tokens, mean_resizing=False)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, target_modules=["lm_head"], init_lora_weights=False)
    wrapped = peft.get_peft_model(model, config).eval()
    wrapped.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    tiny.edit_json(tmp_path / "adapter/adapter_config.json", base_model_name_or_path=str(checkpoint("qwen3")))
    exported = module_of(export_reader(tmp_path / "adapter", tmp_path / "out"))
    torch.testing.assert_close(exported.model(ids).logits, wrapped(ids).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("base", "needs its base.*base_model_name_or_path"),
        ("head", "trained head.*qa_outputs"),
        ("loop", "no whole model"),
        ("other", "does not fit|Cannot load"),
    ],
)
def test_a_missing_base_or_head_is_named(tmp_path, fault, message):
    model, adapter = tiny.build("bert"), tmp_path / "adapter"
    save_adapter(model, tiny.save(model.base_model, tmp_path / "base"), adapter, "QUESTION_ANS")
    if fault == "head":
        tensors = load_file(adapter / "adapter_model.safetensors")
        save_file({k: v for k, v in tensors.items() if "qa_outputs" not in k}, adapter / "adapter_model.safetensors")
    elif fault == "other":
        tiny.save(tiny.build("bert", num_hidden_layers=1).base_model, tmp_path / "base")
    else:
        tiny.edit_json(
            adapter / "adapter_config.json",
            base_model_name_or_path=str(adapter if fault == "loop" else tmp_path / "gone"),
        )
    with pytest.raises(InputError, match=message):
        export_reader(adapter, tmp_path / "out")


CASES = [
    "t5_e_ext:t5-gen",
    "bart_ed_ext:bart-gen",
    "t5_ed_gen:t5-gen",
    ":llama",
    ":modernbert",
    ":deberta-v3",
    ":qwen2",
]


@pytest.mark.parametrize("case", slow_except(CASES, "t5_e_ext:t5-gen", ":llama", ":modernbert"))
def test_every_kind_trains_a_lora_that_exports_and_runs(checkpoint, tmp_path, case):
    preset, name = case.split(":")
    data = write_mrqa(tmp_path / "few.jsonl", QUESTIONS[:4])
    options = {"data": data, "dev": data, "epochs": 6, "batch_size": 4, "lr": 5e-3, "precision": "fp32", "keep": "last"}
    folder = qaeval.train_reader(preset or None, backbone=checkpoint(name), name="mine", lora=4, **options)
    losses = [float(row.split(",")[2]) for row in (folder / "metrics.csv").read_text().splitlines()[1:]]
    assert losses[-1] < losses[0]
    assert (folder / "adapter_model.safetensors").exists() and not (folder / "model.safetensors").exists()
    run, card = qaeval.evaluate("mine", data, length=512), json.loads((folder / "reader.json").read_text())
    assert run.f1 == pytest.approx(card["training"]["dev_f1"])
    assert (run.results["training"]["lora"], run.sets["Mine"].seen_in_training) == (4, 4)
    if name == "llama":
        theirs = peft.AutoPeftModelForCausalLM.from_pretrained(folder).merge_and_unload().state_dict()
        torch.testing.assert_close(module_of(folder).model.state_dict(), theirs)


def test_a_stopped_lora_training_ends_with_the_weights_of_an_unbroken_one(checkpoint, tmp_path, monkeypatch):
    options = {
        "start_from": checkpoint("bert"),
        "name": "a",
        "lora": 2,
        "epochs": 2,
        "batch_size": 4,
        "precision": "fp32",
    }
    options["data"], save = write_mrqa(tmp_path / "few.jsonl", QUESTIONS), trainer.Trainer._save
    whole = qaeval.train_reader(out=tmp_path / "whole", **options)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(trainer.Trainer, "_save", lambda self, f1: save(self, f1) or 1 / 0)
        qaeval.train_reader(out=tmp_path / "broken", **options)
    resumed = qaeval.train_reader(out=tmp_path / "broken", **options)
    assert (resumed / "adapter_model.safetensors").read_bytes() == (whole / "adapter_model.safetensors").read_bytes()
    shutil.copytree(whole, tmp_path / "first")
    again = qaeval.train_reader(out=whole, fresh=True, **options | {"start_from": tmp_path / "first", "lora": None})
    assert not (again / "adapter_config.json").exists() and answers(again, tmp_path / "out")


def test_a_decoder_only_loss_is_transformers_own_on_the_answer_alone(checkpoint):
    module, prompts, labels = module_of(checkpoint("qwen3")), [[5, 6, 7, 8, 9], [10, 11]], [[20, 2], [21, 22, 23, 2]]
    model, expected = transformers.AutoModelForCausalLM.from_pretrained(checkpoint("qwen3")), 0
    for prompt, answer in zip(prompts, labels, strict=True):
        targets = torch.tensor([[IGNORED] * len(prompt) + answer])
        expected += len(answer) * model(torch.tensor([prompt + answer]), labels=targets).loss
    ids, bounds = torch.tensor([prompts[0], [*prompts[1], 0, 0, 0]]), torch.tensor([[5, 0, 0, 0], [2, 0, 0, 0]])
    torch.testing.assert_close(module(ids, bounds, torch.tensor([[*labels[0], IGNORED, IGNORED], labels[1]])), expected)
