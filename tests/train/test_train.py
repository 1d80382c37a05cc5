"""`qaeval train`, on tiny models."""

import csv
import json
import os
import socket
import subprocess
import sys
import time

import msgspec
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from qaeval.engine.artifacts.presets import PRESETS
from qaeval.engine.backends.pytorch.modules import DecoderSpanModule, EncoderSpanModule
from qaeval.engine.kinds import kind_of
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.text.windows import WindowCutter
from qaeval.train import device, step, trainer
from qaeval.train.step import collate
from support import tiny
from support.data import ROOT, sample_questions, write_mrqa
from support.on_gpu import check_training
from support.readers import PRESET_BACKBONES, module_of, slow_except

QUESTIONS = sample_questions("short")[:9]
_NO_DROPOUT = {
    "t5": {"dropout_rate": 0.0},
    "bart": {"dropout": 0.0},
    **{family: {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} for family in ("roberta", "electra")},
}


@pytest.fixture(autouse=True)
def in_fp32(monkeypatch):
    """The same arithmetic on every CPU model."""
    monkeypatch.setattr("qaeval.engine.utils.hardware.cpu_has_bf16", lambda: False)


def without_dropout(name, folder):
    model = tiny.build(name, **_NO_DROPOUT[tiny.MODELS[name][0]])
    if model.config.model_type == "t5":
        model.shared.weight.data *= 6  # tied logits need large embeddings
    return tiny.save(model, folder)


@pytest.fixture
def data(tmp_path):
    return write_mrqa(tmp_path / "train.jsonl", QUESTIONS, split="train")


@pytest.fixture
def train(qaeval, checkpoint, data, tmp_path):
    def call(*options, preset="roberta", code=0, out="out"):
        start = () if "--from" in options else ("--backbone", checkpoint(PRESET_BACKBONES[preset]))
        recipe = ("--epochs", 2, "--batch-size", 4, "--lr", 1e-3, "--out", tmp_path / out)
        return qaeval("train", "--reader", preset, *start, "--data", data, *recipe, *options, code=code)

    return call


def metrics(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def card(folder):
    return json.loads((folder / "reader.json").read_text())


def assert_same_weights(first, second, **tolerance):
    found, expected = (load_file(folder / "model.safetensors") for folder in (first, second))
    torch.testing.assert_close(found, expected, **tolerance or {"rtol": 0, "atol": 0})


@pytest.mark.parametrize("preset", slow_except(PRESETS, "bart_e_ext", "bart_ed_gen", "electra"))
def test_each_preset_learns_questions_by_heart_and_answers_them_after_export(qaeval, tmp_path, preset):
    backbone = without_dropout(PRESET_BACKBONES[preset], tmp_path / "backbone")
    rate, epochs = (1.5e-2, 170 if preset == "t5_ed_gen" else 90) if preset.startswith("t5") else (1e-2, 60)
    assert check_training(qaeval, preset, backbone, "cpu", rate, tmp_path, epochs).endswith("with onnx on cpu")


@pytest.mark.parametrize("name", ["bert", "t5-span", "bart-span", "flan-gen", "bart-gen"])
@torch.no_grad()
def test_the_loss_of_a_padded_batch_is_transformers_loss_summed_over_its_rows(reader, checkpoint, name):
    folder, model = reader(name), tiny.build(name)
    questions = sample_questions("short")[::16]
    windows = [
        p.windows[0]
        for p in WindowCutter(
            stored_tokenizer(folder.path), kind_of(folder.card).resolve(AnswerOptions(), folder.card)
        ).prepare(questions)
    ]
    labels = [np.arange(20, 22 + 2 * row * name.endswith("gen")) for row in range(3)]
    expected = 0
    for question, window, label in zip(questions, windows, map(torch.tensor, labels), strict=True):
        if name.endswith("gen"):
            forced = torch.cat((torch.tensor(folder.card.decoder_prefix), label[:-1]))
            wanted = torch.cat((torch.full((len(forced) - len(label),), -100), label))
            inputs = {"input_ids": torch.tensor(window.ids)[None].long(), "decoder_input_ids": forced[None]}
            expected += len(label) * model(**inputs, labels=wanted[None]).loss
        else:
            inputs = tiny.tokenizer_for(folder.card.family)(question.text, question.context, return_tensors="pt")
            expected += 2 * model(**inputs, start_positions=label[:1], end_positions=label[1:]).loss
    found = module_of(checkpoint(name))(*collate(windows, labels, folder.card))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(("preset", "updates"), [("bart_ed_gen", 4), ("t5_e_ext", 3), ("electra", 0)])
def test_a_stopped_training_ends_with_the_weights_of_an_unbroken_one(train, tmp_path, monkeypatch, preset, updates):
    train(preset=preset, out="unbroken")
    update = step.TrainStep.update

    def interrupted(self, rows, rate, seed):
        if seed[1] == updates:
            raise KeyboardInterrupt
        return update(self, rows, rate, seed)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(step.TrainStep, "update", interrupted)
        train(preset=preset, code=130)
    assert (f"after update {updates}" in train(preset=preset).err) == bool(updates)
    assert_same_weights(tmp_path / "out", tmp_path / "unbroken")
    assert [row["loss"] for row in metrics(tmp_path / "out")] == [row["loss"] for row in metrics(tmp_path / "unbroken")]
    assert not (tmp_path / "out/unfinished").exists()


@pytest.mark.slow
def test_a_training_survives_kill_9(qaeval, checkpoint, data, tmp_path):
    command = ["train", "--reader", "roberta", "--backbone", checkpoint("roberta"), "--data", data, "--epochs", 25]
    command += ["--batch-size", 4, "--precision", "fp32", "--out"]
    process = subprocess.Popen([sys.executable, "-m", "qaeval.cli", *map(str, command), tmp_path / "killed"])
    while process.poll() is None and not list(tmp_path.glob("killed/unfinished/update-*")):
        time.sleep(0.01)
    assert "Another process" in qaeval(*command, tmp_path / "killed", code=2).err
    process.kill()
    assert process.wait() == -9
    assert "Resuming" in qaeval(*command, tmp_path / "killed").err
    qaeval(*command, tmp_path / "unbroken")
    assert_same_weights(tmp_path / "killed", tmp_path / "unbroken")


@pytest.mark.slow
def test_two_processes_give_the_gradient_of_one_with_twice_the_batch(data, tmp_path):
    """Two take 4 rows each where one takes 8. Of the ninth question's update, one of the two gets no row."""
    backbone = without_dropout("bart-gen", tmp_path / "backbone")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    for name, launcher in (("one", []), ("two", torchrun)):
        (tmp_path / name).mkdir()
        command = [sys.executable, *launcher, ROOT / "tests/support/one_update.py", tmp_path / name, "train"]
        command += ["--reader", "bart_ed_gen", "--backbone", backbone, "--data", data, "--dev", data, "--epochs", "1"]
        command += ["--batch-size", "8", "--lr", "1e-9", "--precision", "fp32", "--out", tmp_path / name / "out"]
        done = subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        assert f"on {1 + bool(launcher)} cpu" in done.stderr
        assert done.stdout.count("Checkpoint:") == 1
    for update in (0, 1):
        one, two = (torch.load(tmp_path / name / f"gradient-{update}.pt") for name in ("one", "two"))
        assert max(gradient.abs().max() for gradient in one.values()) > 0.1
        torch.testing.assert_close(two, one, atol=1e-4, rtol=1e-4)
    assert card(tmp_path / "one/out") == card(tmp_path / "two/out")


def test_micro_batches_checkpointing_and_lack_of_memory_leave_the_updates_alone(train, tmp_path, monkeypatch):
    start = ("--from", without_dropout("t5-span", tmp_path / "start"))
    train(*start, preset="t5_ed_ext", out="whole")
    forward = DecoderSpanModule.forward

    def cramped(objective, ids, *others):
        if ids.numel() > 300:
            raise torch.OutOfMemoryError
        return forward(objective, ids, *others)

    monkeypatch.setattr(DecoderSpanModule, "forward", cramped)
    notices = train(*start, "--gradient-checkpointing", preset="t5_ed_ext").err
    assert "with gradient checkpointing" in notices
    assert "micro-batches are halved" in notices
    found, expected = ([float(row["gradient_norm"]) for row in metrics(tmp_path / out)] for out in ("out", "whole"))
    assert found == pytest.approx(expected, rel=1e-3)
    monkeypatch.setattr(device.TrainDevice, "free_memory", lambda self: 1 << 20)
    assert "with gradient checkpointing" in train(*start, preset="t5_ed_ext", out="small").err


@pytest.mark.parametrize(("keep", "epoch"), [("best", 2), ("last", 3)])
def test_the_best_or_the_last_epoch_is_kept_and_run_flags_the_data(
    train, qaeval, data, tmp_path, monkeypatch, keep, epoch
):
    dev = write_mrqa(tmp_path / "dev.jsonl", sample_questions("short")[8:12], "Dev")
    scores, real, weights = iter([30.0, 50.0, 40.0]), trainer.dev_f1, []

    def scripted(module, *others):
        weights.append((module.model.qa_outputs.weight.clone(), real(module, *others)))
        return next(scores)

    monkeypatch.setattr(trainer, "dev_f1", scripted)
    assert (
        "1 of the 4 dev questions of Dev are also trained on" in train("--dev", dev, "--keep", keep, "--epochs", 3).err
    )
    head, f1 = weights[epoch - 1]
    assert torch.equal(load_file(tmp_path / "out/model.safetensors")["qa_outputs.weight"], head)
    expected = {"sets": {"Mine": 9}, "dev_sets": {"Dev": 3}, "kept_epoch": epoch, "seed": 1234, "length": 512}
    assert card(tmp_path / "out")["training"].items() >= expected.items()
    assert [row["dev_f1"] for row in metrics(tmp_path / "out") if row["dev_f1"]] == ["30", "50", "40"]
    command = ("run", "--reader", "roberta", "--data", data, "--data", dev)
    assert "! Mine: 9 questions were used to train" in qaeval(*command).out
    entry = qaeval(*command, "--json").json["sets"]["Dev"]
    assert (entry["seen_in_training"], entry["seen_in_dev"]) == (1, 3 * (keep == "best"))
    held_out = write_mrqa(tmp_path / "held-out.jsonl", sample_questions("short")[9:12], "Dev")
    assert qaeval(*command[:3], "--data", held_out, "--json").json["sets"]["Dev"]["f1"] == pytest.approx(f1)


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_checkpoint(train, qaeval, tmp_path, monkeypatch):
    forward = EncoderSpanModule.forward

    def diverging(objective, *tensors):
        return forward(objective, *tensors) * (torch.nan if list(tmp_path.glob("out/unfinished/update-*")) else 1)

    monkeypatch.setattr(EncoderSpanModule, "forward", diverging)
    good = tmp_path / "out/unfinished/update-000000003"
    assert f"The last good checkpoint is {good}" in train(code=1).err
    assert "holds the checkpoint" in train("--from", good, "--fresh", code=2).err
    assert "Trained in" not in qaeval("readers").out
    assert "roberta" in qaeval("export", "--checkpoint", good).out


def test_what_would_spoil_a_result_is_said_and_repeats_count_once(train, tmp_path):
    repeats = [msgspec.structs.replace(question, id=f"again-{question.id}") for question in QUESTIONS[:3]]
    unusable = [
        msgspec.structs.replace(q, answers=gold, spans=())
        for q, gold in zip(sample_questions("long"), [(), ("zzz",)], strict=False)
    ]
    notices = train("--data", write_mrqa(tmp_path / "more.jsonl", repeats + unusable, split="dev")).err
    for said in (
        "says dev",
        "no --dev data",
        "6 updates are very few",
        "3 questions repeat",
        "1 questions have no gold",
    ):
        assert said in notices
    assert "1 of 10 training questions are left out" in notices


def test_sets_are_mixed_or_chosen_and_qaeval_data_is_ignored(train, qaeval, checkpoint, data, tmp_path, monkeypatch):
    write_mrqa(data, QUESTIONS, "SQuAD", "train")
    more = ("--data", write_mrqa(tmp_path / "nq.jsonl", sample_questions("accents"), "NaturalQuestionsShort", "train"))
    train(*more, "--sample", 5)
    train(*more, "--sets", "SQuAD", "--name", "single", out="single")
    assert card(tmp_path / "out")["training"]["sets"] == {"SQuAD": 5, "NaturalQuestions": 5}
    assert card(tmp_path / "single")["training"]["sets"] == {"SQuAD": 9}
    assert str(tmp_path / "single") in qaeval("readers").out
    monkeypatch.setenv("QAEVAL_DATA", str(data))
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    assert (
        "Could not get SQuAD" in qaeval("train", "--reader", "roberta", "--backbone", checkpoint("roberta"), code=2).err
    )


def test_run_never_scores_an_old_export_as_the_new_training(train, qaeval, data, tmp_path):
    train()
    qaeval("export", "--reader", "roberta")
    before = qaeval("run", "--data", data, "--json")
    old_exports = {path: path.read_bytes() for path in tmp_path.glob("workspace/exports/*/reader.onnx.data")}
    assert "is finished" in train().err
    assert "Exporting" not in qaeval("run", "--data", data).err
    assert "differs in settings" in train("--seed", 1, code=2).err
    train("--seed", 1, "--fresh")
    after = qaeval("run", "--data", data, "--json")
    assert "no export of its latest checkpoint" in after.err
    assert after.json["fingerprints"]["weights"] != before.json["fingerprints"]["weights"]
    assert [path.read_bytes() == content for path, content in old_exports.items()] == [True]


def test_from_continues_a_reader_and_remembers_what_it_saw(train, qaeval, data, tmp_path):
    train("--template", "Q: {question} C: {context}", preset="t5_ed_gen")
    options = ("--from", "t5_ed_gen", "--name", "second", "--lr", 1e-12, "--data", "sample", "--limit", 1)
    qaeval("train", *options, "--out", tmp_path / "second")
    assert_same_weights(tmp_path / "second", tmp_path / "out", rtol=0, atol=1e-6)
    assert card(tmp_path / "second")["template"] == "Q: {question} C: {context}"
    assert card(tmp_path / "second")["training"]["earlier"] == card(tmp_path / "out")["training"]
    assert qaeval("run", "--reader", "second", "--data", data, "--json").json["sets"]["Mine"]["seen_in_training"] == 9


@pytest.mark.parametrize("preset", ["roberta", "t5_ed_ext", "t5_ed_gen", "bart_ed_ext", "bart_ed_gen"])
def test_checkpoints_load_with_from_pretrained(train, tmp_path, preset):
    train(preset=preset)
    generative = PRESETS[preset].kind == "ed_gen"
    auto = transformers.AutoModelForSeq2SeqLM if generative else transformers.AutoModelForQuestionAnswering
    model, report = auto.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(report.values())
    torch.testing.assert_close(model.state_dict(), module_of(tmp_path / "out").model.state_dict())
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "out")("the").input_ids
    assert card(tmp_path / "out")["template"] == (
        "question: {question} [SEP] context: {context}" if generative else "{question} [SEP] {context}"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--epochs", "0"], "trains nothing"),
        (["--lr", "nan"], "trains nothing"),
        (["--name", "a/b"], "not a name"),
        (["--reader", "nobody"], "no such preset"),
        (["--reader", "electra"], "needs a electra one"),
        (["--dev", "absent"], "no such file"),
        (["--device", "cuda"], "no NVIDIA GPU"),
        (["--precision", "fp16"], "cannot train"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(train, tmp_path, options, message):
    assert message in train(*options, code=2).err
    assert not (tmp_path / "out").exists()


def test_a_folder_with_other_files_is_never_used(train, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/config.json").write_text("mine")
    assert "no training wrote" in train("--fresh", code=2).err
    assert (tmp_path / "out/config.json").read_text() == "mine"


def test_a_reader_whose_folder_was_given_to_another_is_gone(train, qaeval):
    train("--name", "first")
    train("--name", "second", "--fresh")
    assert "not a preset or a trained reader" in qaeval("export", "--reader", "first", code=2).err


@pytest.mark.slow
def test_mixed_precision_follows_fp32_closely(train, checkpoint, data, tmp_path):
    """In a process of its own, whose CPU is said to have bf16. PyTorch emulates it where it has not."""
    train(preset="bart_ed_gen", out="full")
    claim = "from qaeval.engine.utils import hardware; hardware.cpu_has_bf16 = lambda: True"
    command = [
        sys.executable,
        "-c",
        f"{claim}; from qaeval.cli import main; main()",
        "train",
        "--reader",
        "bart_ed_gen",
    ]
    command += ["--backbone", checkpoint("bart-gen"), "--data", data, "--dev", data, "--out", tmp_path / "mixed"]
    subprocess.run([*command, "--epochs", "2", "--batch-size", "4", "--lr", "1e-3"], check=True, capture_output=True)
    mixed, full = ([float(row["loss"]) for row in metrics(tmp_path / out)] for out in ("mixed", "full"))
    assert card(tmp_path / "mixed")["training"]["precision"] == "bf16"
    assert full != mixed == pytest.approx(full, rel=0.05)
