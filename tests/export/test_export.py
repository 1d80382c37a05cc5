"""Checkpoints as users have them, the reader folder, and the checks that guard an export."""

import json
import os
import shutil

import onnx
import pytest
import torch
import transformers
from safetensors.torch import load_file

from qaeval.engine import InputError, Reader
from qaeval.engine.artifacts.presets import PRESETS
from qaeval.export import export_reader
from qaeval.export.layers import network
from support import tiny
from support.data import mixed_questions, pairs


def answers(folder, **options):
    return Reader.load(folder, **options).answer_batch(pairs(mixed_questions()[:5]))


def test_a_checkpoint_with_no_span_head_is_refused_by_its_missing_tensors(qaeval, tmp_path):
    source = tiny.save(tiny.build("roberta").base_model, tmp_path / "bare")
    error = qaeval("export", "--checkpoint", source, "--out", tmp_path / "out", code=2).err
    assert "qa_outputs.bias, qa_outputs.weight" in error
    assert [path.name for path in tmp_path.iterdir()] == ["bare"]


def as_bin(source, folder, extra=None):
    shutil.copytree(source, folder)
    torch.save(load_file(folder / "model.safetensors") | (extra or {}), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def test_pytorch_bin_weights_load(checkpoint, reader, tmp_path):
    source = as_bin(checkpoint("bart-gen"), tmp_path / "bin")
    assert answers(export_reader(source, tmp_path / "out")) == answers(reader("bart-gen").path)


def test_pickled_and_remote_code_never_runs(checkpoint, tmp_path):
    marker = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    with pytest.raises(InputError, match="pickled code"):
        export_reader(as_bin(checkpoint("bert"), tmp_path / "bin", {"x": Payload()}), tmp_path / "out")
    source = shutil.copytree(checkpoint("bert"), tmp_path / "remote")
    (source / "custom.py").write_text(f"import os; os.mkdir({str(marker)!r})")
    tiny.edit_json(
        source / "config.json", auto_map={"AutoConfig": "custom.C", "AutoModelForQuestionAnswering": "custom.M"}
    )
    export_reader(source, tmp_path / "out")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda f: (f / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda f: os.truncate(f / "model.safetensors", 999), "Cannot load"),
        (lambda f: tiny.edit_json(f / "config.json", model_type="gpt2", architectures=["GPT2Model"]), "these families"),
        (lambda f: tiny.edit_json(f / "config.json", num_hidden_layers=3), "lacks bert.encoder.layer.2"),
        (lambda f: (f / "reader.json").write_text('{"format": 2}'), "Upgrade qaeval"),
    ],
)
def test_a_faulty_checkpoint_is_refused(qaeval, checkpoint, tmp_path, damage, message):
    damage(shutil.copytree(checkpoint("bert"), tmp_path / "faulty"))
    assert message in qaeval("export", "--checkpoint", tmp_path / "faulty", code=2).err


def test_decoding_is_greedy_whatever_the_config_says(checkpoint, reader, tmp_path):
    source = shutil.copytree(checkpoint("bart-gen"), tmp_path / "beams")
    wishes = {"num_beams": 4, "no_repeat_ngram_size": 1, "min_length": 56, "max_length": 3, "forced_bos_token_id": 9}
    for name in ("config.json", "generation_config.json"):
        tiny.edit_json(source / name, **wishes)
    assert answers(export_reader(source, tmp_path / "out")) == answers(reader("bart-gen").path)
    assert reader("bart-gen").card.decoder_prefix == (2, 0)


@pytest.mark.parametrize("name", ["t5-gen", "flan-gen", "bart-gen", "t5-span"])
@torch.no_grad()
def test_tied_and_untied_weights_survive_saving_and_loading(reader, name):
    built = tiny.build(name)
    loaded = type(built).from_pretrained(reader(name).path)
    inputs = {"input_ids": torch.tensor([[5, 6, 7, 1]]), "decoder_input_ids": torch.tensor([[0, 8, 9, 10]])}
    torch.testing.assert_close(loaded(**inputs)[0], built(**inputs)[0])


@pytest.mark.parametrize("name", ["bert", "t5-gen"])
def test_a_graph_that_differs_from_transformers_fails_the_export(qaeval, checkpoint, tmp_path, monkeypatch, name):
    joined = network.Network.joined
    monkeypatch.setattr(network.Network, "joined", lambda self, modules: joined(self, modules[::-1]))
    error = qaeval("export", "--checkpoint", checkpoint(name), code=1).err
    assert "does not match transformers" in error
    assert "none" in qaeval("readers").out
    assert not [path for path in (tmp_path / "workspace/exports").iterdir() if path.is_dir()]


@pytest.mark.parametrize("name", ["bert", "t5-gen"])
def test_weights_are_external_and_the_folder_can_be_moved(checkpoint, reader, tmp_path, name):
    source = shutil.copytree(checkpoint(name), tmp_path / "source")
    moved = export_reader(source, tmp_path / "out").rename(tmp_path / "moved")
    shutil.rmtree(source)
    assert answers(moved) == answers(reader(name).path)
    assert [a.text for a in answers(moved, backend="torch")] == [a.text for a in answers(moved)]
    for path in moved.glob("*.onnx"):
        onnx.checker.check_model(path)
        assert (
            max(len(tensor.raw_data) for tensor in onnx.load(path, load_external_data=False).graph.initializer) <= 256
        )


@pytest.mark.parametrize("name", ["reader.onnx.data", "tokenizer.json"])
def test_a_damaged_reader_folder_is_named(reader, tmp_path, name):
    folder = shutil.copytree(reader("bert").path, tmp_path / "damaged")
    with (folder / name).open("r+b") as file:
        file.write(b"oops")
    with pytest.raises(InputError, match=f"damaged: {name} has changed"):
        Reader.load(folder)


@pytest.mark.parametrize("version", [1, 99])
def test_graphs_of_another_version_are_refused_with_a_fix_that_works(reader, tmp_path, version):
    folder = shutil.copytree(reader("bert").path, tmp_path / "other")
    tiny.edit_json(folder / "graphs.json", version=version)
    with pytest.raises(InputError, match=f"version {version}.*qaeval export --checkpoint"):
        Reader.load(folder)
    assert answers(export_reader(folder, tmp_path / "new")) == answers(reader("bert").path)


def test_an_export_replaces_only_an_earlier_export(checkpoint, tmp_path):
    out = export_reader(checkpoint("t5-gen"), tmp_path / "out")
    assert not (export_reader(checkpoint("bert"), out) / "decoder.onnx").exists()
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        export_reader(checkpoint("bert"), out)
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("preset", ["bart_e_ext", "t5_e_ext"])
def test_an_untrained_encoder_reader_has_no_decoder_and_says_what_it_is(qaeval, checkpoint, tmp_path, preset):
    backbone = checkpoint(f"{PRESETS[preset].family}-gen")
    exported = qaeval("export", "--reader", preset, "--backbone", backbone, "--out", tmp_path / "out")
    assert f"qaeval train --reader {preset}" in exported.err
    assert not [name for name in load_file(tmp_path / "out/model.safetensors") if "decoder" in name]
    assert "UNTRAINED" in qaeval("run", "--reader", tmp_path / "out", "--data", "sample", "--limit", 1).out
    (tmp_path / "out/reader.json").unlink()  # its config alone tells the kind
    again = export_reader(tmp_path / "out", tmp_path / "again")
    assert json.loads((again / "reader.json").read_text())["kind"] == "e_ext"


def test_presets_have_the_sizes_of_the_paper():
    large = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    configs = {
        "google-t5/t5-base": transformers.T5Config(d_model=768, d_ff=3072, num_layers=12, num_heads=12),
        "google-t5/t5-large": transformers.T5Config(d_model=1024, d_ff=4096, num_layers=24, num_heads=16),
        "facebook/bart-large": transformers.BartConfig(),
        "FacebookAI/roberta-large": transformers.RobertaConfig(**large, vocab_size=50265),
        "google/electra-large-discriminator": transformers.ElectraConfig(**large, embedding_size=1024),
    }
    for preset in PRESETS.values():
        with torch.device("meta"):
            model = transformers.AutoModelForQuestionAnswering.from_config(configs[preset.backbone])
        kept = [p for name, p in model.named_parameters() if preset.kind != "e_ext" or "decoder" not in name]
        assert round(sum(p.numel() for p in kept) / 1e6) == preset.million_parameters


def test_the_working_folder_is_never_replaced(checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="working folder"):
        export_reader(checkpoint("bert"), ".")


def test_a_tokenizer_without_offsets_is_refused(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda *_, **__: object())
    with pytest.raises(InputError, match="fast tokenizer"):
        export_reader(checkpoint("bert"), tmp_path / "out")
