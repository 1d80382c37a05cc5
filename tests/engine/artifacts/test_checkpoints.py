"""Models as users have them: sharded, in half precision, in a Trainer's folder, offline, or of another architecture."""

import importlib.util
import json
import os
import subprocess
import sys
from contextlib import nullcontext

import huggingface_hub.errors
import pytest
import torch
import transformers

from benchmarks.plain import PlainSpanReader
from qaeval.engine import InputError, Reader
from qaeval.engine.artifacts.checkpoint import locate_checkpoint
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.export import export_reader
from support import tiny
from support.data import mixed_questions, pairs

HAS_OPTIMUM = bool(importlib.util.find_spec("optimum"))
_SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "initializer_range": 0.2,
}
OTHERS = {
    "albert": _SIZES | {"embedding_size": 16},
    "deberta": _SIZES | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
}


def answers(folder, **options):
    return Reader.load(folder, **options).answer_batch(pairs(mixed_questions()))


@pytest.mark.parametrize("name", ["roberta", "flan-gen"])
def test_a_sharded_checkpoint_is_the_same_reader(reader, tmp_path, name):
    tiny.build(name).save_pretrained(tmp_path / "model", max_shard_size="40KB")
    tiny.tokenizer_for(tiny.MODELS[name][0]).save_pretrained(tmp_path / "model")
    assert len(list(tmp_path.glob("model/*.safetensors"))) > 2
    assert answers(export_reader(tmp_path / "model", tmp_path / "reader")) == answers(reader(name).path)


@pytest.mark.parametrize(("name", "dtype"), [("bert", torch.float16), ("t5-gen", torch.bfloat16)])
def test_half_precision_weights_run_in_fp32(tmp_path, name, dtype):
    half = tiny.save(tiny.build(name).to(dtype), tmp_path / "half")
    widened = tiny.save(tiny.build(name).to(dtype).float(), tmp_path / "widened")
    assert answers(export_reader(half, tmp_path / "a")) == answers(export_reader(widened, tmp_path / "b"))


def test_a_trainers_folder_gives_its_final_best_or_last_model(tmp_path, caplog):
    caplog.set_level("INFO", "qaeval")
    for step in (90, 500, 1000):
        tiny.save(tiny.build("bert", step), tmp_path / f"checkpoint-{step}")
        transformers.TrainerState(global_step=step).save_to_json(tmp_path / f"checkpoint-{step}/trainer_state.json")
    (tmp_path / "checkpoint-1500").mkdir()  # a kill cut it short
    assert find_checkpoint(tmp_path).folder.name == "checkpoint-1000"
    assert "its last is taken" in caplog.text
    tiny.edit_json(tmp_path / "checkpoint-1000/trainer_state.json", best_model_checkpoint="/elsewhere/checkpoint-500")
    assert (find_checkpoint(tmp_path).folder.name, find_checkpoint(tmp_path).card.name) == (
        "checkpoint-500",
        tmp_path.name,
    )
    assert find_checkpoint(tiny.save(tiny.build("bert"), tmp_path)).folder == tmp_path


def test_offline_the_hubs_cache_is_used_and_a_missing_model_is_named():
    cached = "google-t5/t5-small"
    folder = find_checkpoint(cached).folder
    code = "import sys; from qaeval.engine.kinds.checkpoints import find_checkpoint as f; print(f(sys.argv[1]).folder)"

    def offline(name):
        command, environment = [sys.executable, "-c", code, name], os.environ | {"HF_HUB_OFFLINE": "1"}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert offline(cached).stdout.strip() == str(folder)
    assert "InputError: nobody/nothing is not a folder here" in offline("nobody/nothing").stderr


def save_other(family, folder):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=tiny.VOCABULARY, **OTHERS[family])
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(folder)
    tiny.tokenizer_for("bert").save_pretrained(folder)
    return folder


@pytest.mark.skipif(not HAS_OPTIMUM, reason="needs the optimum extra, as make test-optimum has it")
@pytest.mark.parametrize("family", OTHERS)
def test_another_architecture_is_traced_and_gives_transformers_answers(qaeval, tmp_path, family):
    checkpoint = save_other(family, tmp_path / "model")
    qaeval("export", "--checkpoint", checkpoint, "--out", tmp_path / "reader")
    assert json.loads((tmp_path / "reader/graphs.json").read_text())["parity"]["max_error"] < 2e-3
    expected = PlainSpanReader(str(checkpoint)).answer(pairs(mixed_questions()))
    for options in ({}, {"backend": "torch"}):
        assert [answer.text for answer in answers(tmp_path / "reader", **options)] == expected
    options = "--reader", tmp_path / "reader", "--data", "sample", "--precision", "int8"
    assert "in fp32 only" in qaeval("run", *options, code=2).err


@pytest.mark.skipif(HAS_OPTIMUM, reason="needs an installation without the optimum extra")
def test_without_the_extra_the_error_says_how_to_get_it(qaeval, tmp_path):
    assert (
        "pip install '.[optimum]'" in qaeval("export", "--checkpoint", save_other("albert", tmp_path / "m"), code=2).err
    )


@pytest.mark.parametrize(("missing", "opens"), [("vocab.txt", True), ("tokenizer_config.json", False)])
def test_offline_a_cache_may_lack_only_what_is_not_read(tmp_path, monkeypatch, missing, opens):
    name = "distilbert/distilbert-base-cased-distilled-squad"
    if not hasattr(huggingface_hub.errors, "IncompleteSnapshotError"):
        pytest.skip("this huggingface_hub does not check a cache against the Hub's list of files")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    (locate_checkpoint(name, weights=False)[0] / missing).unlink()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with nullcontext() if opens else pytest.raises(InputError, match="is incomplete"):
        assert locate_checkpoint(name, weights=False)[1]["model_type"] == "distilbert"
