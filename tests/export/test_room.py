"""Exports that fit: what they keep in memory and write to disk, and what they refuse."""

import errno
import json
import shutil
import tracemalloc
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

import qaeval
from qaeval.engine import InputError, Reader, RunError
from qaeval.engine.backends.pytorch import widening
from qaeval.export import export_reader
from qaeval.export.layers.builder import GraphBuilder, building
from support import tiny
from support.readers import slow_except

HALVES = ["llama bfloat16", "t5-gen float16", "qwen3 float16", "bart-gen bfloat16", "deberta-v2 float16"]
HALVES += ["modernbert bfloat16", "t5-span bfloat16", "mpnet float16"]


@pytest.mark.parametrize("case", slow_except(HALVES, *HALVES[:2]))
def test_half_precision_stays_on_disk_and_the_reference_is_fp32(tmp_path, monkeypatch, case):
    name, dtype = case.split()[0], getattr(torch, case.split()[1])
    monkeypatch.setattr(widening, "_BLOCK", 700)
    models = {"half": tiny.build(name).to(dtype), "wide": tiny.build(name).to(dtype).float()}
    half, wide = (export_reader(tiny.save(m, tmp_path / key), tmp_path / f"{key}-out") for key, m in models.items())
    assert (half / "model.safetensors").stat().st_size < 0.6 * (wide / "model.safetensors").stat().st_size
    found, expected = (json.loads((folder / "probes.json").read_text())["probes"] for folder in (half, wide))
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["choices"] == theirs["choices"]
        np.testing.assert_allclose(ours["values"], theirs["values"], atol=1e-4)


def test_a_tensor_in_fp32_among_half_ones_is_not_rounded(tmp_path):
    folder, name = tiny.save(tiny.build("llama").bfloat16(), tmp_path / "model"), "model.norm.weight"
    weights = load_file(folder / "model.safetensors") | {name: tiny.build("llama").state_dict()[name]}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    assert torch.equal(load_file(export_reader(folder, tmp_path / "out") / "model.safetensors")[name], weights[name])


def test_a_graphs_weights_leave_memory_as_they_are_made(tmp_path):
    def matrix(seed):
        return np.random.default_rng(seed).standard_normal((700, 1900), np.float32).T

    dtypes = [np.float32, np.float16, ml_dtypes.bfloat16] * 4
    tracemalloc.start()
    with building(tmp_path / "graph.onnx"):
        g = GraphBuilder({"": 23})
        for seed, dtype in enumerate(dtypes):
            g.constant(matrix(seed), dtype)
        g.save(tmp_path / "graph.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * matrix(0).nbytes
    stored = onnx.load(tmp_path / "graph.onnx").graph.initializer
    assert [tensor.raw_data for tensor in stored] == [matrix(n).astype(d).tobytes() for n, d in enumerate(dtypes)]


@pytest.mark.parametrize(
    ("options", "written"),
    [({"backend": "torch"}, []), ({"precision": "fp32"}, ["cpu-fp32"]), ({"recheck": False}, ["kernel-int16"])],
)
def test_a_run_writes_only_its_own_graphs(checkpoint, tmp_path, options, written):
    qaeval.Reader.load(checkpoint("bert"), **options)
    folders = [path.parent.name for path in (tmp_path / "workspace").rglob("*.onnx")]
    assert ["-".join(name.split("-")[1:3]) for name in folders] == written


def test_too_little_memory_or_disk_is_refused_first_with_the_sizes(checkpoint, reader, tmp_path, monkeypatch):
    source, exported = checkpoint("bert"), reader("bert")
    count, size = f"{exported.manifest.parameters:,} parameters", 4 * exported.manifest.parameters
    with monkeypatch.context() as patch:
        patch.setattr("qaeval.engine.utils.hardware.free_memory", lambda: size - 1)
        with pytest.raises(RunError, match=f"{count}, needs at least {size / 1e6:.1f} MB of memory"):
            export_reader(source, tmp_path / "out")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=size // 4))
    with pytest.raises(RunError, match=f"about {2 * size / 1e6:.1f} MB of disk in .*, and {size / 4e6:.1f} MB is free"):
        export_reader(source, tmp_path / "out")
    assert not list(tmp_path.iterdir())
    with pytest.raises(RunError, match=f"about {size / 2e6:.1f} MB of disk"):
        qaeval.Reader.load(exported.path, precision="int16")


@pytest.mark.parametrize(
    ("writer", "error"),
    [
        ("engine.backends.pytorch.weights.save_file", SafetensorError("I/O error: No space left on device")),
        ("engine.backends.pytorch.weights.save_card_and_tokenizer", Exception("No space left on device (os error 28)")),
        ("export.layers.data_file.DataFile.add", OSError(errno.ENOSPC, "No space left on device")),
    ],
)
def test_a_full_disk_leaves_the_earlier_export(checkpoint, reader, tmp_path, monkeypatch, writer, error):
    def fail(*_, **__):
        raise error

    out, source = shutil.copytree(reader("roberta").path, tmp_path / "out"), checkpoint("bert")
    monkeypatch.setattr(f"qaeval.{writer}", fail)
    with pytest.raises(RunError, match=r"Cannot write .*No space left on device"):
        export_reader(source, out)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert "roberta" in repr(Reader.load(out))


def test_an_export_never_replaces_its_own_checkpoint(reader, tmp_path):
    folder = shutil.copytree(reader("bert").path, tmp_path / "only-copy")
    (tmp_path / "link").symlink_to(folder)
    for out in (folder, tmp_path / "link"):
        with pytest.raises(InputError, match="holds the checkpoint that is to be exported"):
            export_reader(folder, out, slim=True)
    assert (folder / "model.safetensors").exists()
