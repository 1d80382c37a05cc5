"""int16 and int8 on qaeval's kernels, as a user meets them."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import qaeval as api
from qaeval import engine
from qaeval.engine.backends import kernels
from qaeval.engine.backends.causal import onnx_cpu
from qaeval.engine.runtime.loading import Loader
from qaeval.engine.runtime.runner import BackendRunner
from support import kernel_builds, tiny
from support.data import mixed_questions, pairs, read_records
from support.readers import QUICK_SHAPES, assert_same_answers

pytestmark = pytest.mark.skipif(not kernel_builds.installed("avx2"), reason="this machine has no kernels")


@pytest.fixture
def ran(monkeypatch):
    """The precision of each stage that gets work."""
    found, run = [], BackendRunner.run
    monkeypatch.setattr(BackendRunner, "run", lambda self, *work: (found.append(self.backend.stage), run(self, *work)))

    def marked(self, stage, *arguments, opened=Loader._open):
        backend = opened(self, stage, *arguments)
        backend.stage = "bf16" if stage.kernels and "bf16" in stage.kernels.library.name else stage.precision
        return backend

    monkeypatch.setattr(Loader, "_open", marked)
    return found


def set_threshold(tmp_path, precision, threshold):
    (path,) = tmp_path.glob(f"workspace/cache/graphs/*-kernel-{precision}-*/graphs.json")
    calibration = json.loads(path.read_text())["calibration"]
    tiny.edit_json(path, calibration=calibration | {"threshold": threshold, "reach": threshold})


@pytest.mark.parametrize("name", QUICK_SHAPES)
def test_every_family_and_kind_keeps_the_answers_of_fp32(reader, name):
    folder, questions = reader(name).path, pairs(mixed_questions())
    cap = {"max_answer_tokens": 16}  # a longer answer of a random model nearly always has a close call
    exact = engine.Reader.load(folder, **cap).answer_batch(questions)
    alone = api.Reader.load(folder, precision="int16", recheck=False, **cap).answer_batch(questions)
    assert assert_same_answers(alone, exact, 0.002) > len(questions) / 3
    assert [a.confidence for a in alone] != [a.confidence for a in exact]
    for precision, changes in (("int16", 0), ("int8", 1)):
        found = api.Reader.load(folder, precision=precision, **cap).answer_batch(questions)
        assert sum(a.text != b.text for a, b in zip(found, exact, strict=True)) <= changes


@pytest.mark.parametrize(("name", "precision"), [("bert", "int8"), ("t5-gen", "int16"), ("bart-gen", "int8")])
def test_answers_do_not_depend_on_batch_size_order_or_instruction_set(reader, name, precision, monkeypatch):
    def answers(questions, **options):
        return api.Reader.load(reader(name).path, precision=precision, **options).answer_batch(questions)

    questions = pairs(mixed_questions())
    together = answers(questions)
    assert answers(questions, batch_size=1) == together
    monkeypatch.setenv("QAEVAL_KERNELS", "avx2")
    assert answers(questions[::-1], batch_size=3) == together[::-1]


@pytest.mark.parametrize("name", ["bert", "t5-gen"])
def test_int8_is_settled_in_int16_and_a_close_call_of_that_in_fp32(reader, name, tmp_path, ran):
    def answers(precision, **options):
        ran.clear()
        found = api.Reader.load(reader(name).path, precision=precision, **options).answer_batch(questions)
        return [a.text for a in found], [a.confidence for a in found], {a.rechecked for a in found}

    questions = pairs(mixed_questions())
    answers("int8")
    set_threshold(tmp_path, "int8", 1e9)
    set_threshold(tmp_path, "int16", 0)
    texts, confidences, rechecked = answers("int16")
    assert (rechecked, set(ran)) == ({False}, {"int16"})
    assert answers("int8") == (texts, confidences, {True})
    assert set(ran) == {"int8", "int16"}
    set_threshold(tmp_path, "int16", 1e9)
    texts, confidences, _ = answers("fp32")
    for precision in ("int16", "int8"):
        assert answers(precision) == (texts, pytest.approx(confidences, rel=1e-4), {True})
        assert set(ran) == {precision, "int16", "fp32"}


@pytest.mark.parametrize("name", ["bert", "t5-gen", "llama"])
def test_a_stage_in_bf16_comes_first_only_where_it_is_asked_for(reader, name, tmp_path_factory, monkeypatch, ran):
    libraries = {key: kernel_builds.runnable(key, tmp_path_factory.getbasetemp()) for key in ("avx2", "amx_bf16")}
    options = {"precision": "int16"} | ({} if name == "bert" else {"max_answer_tokens": 4})
    questions = [(question, context[:300]) for question, context in pairs(mixed_questions())]
    usual = api.Reader.load(reader(name).path, **options).answer_batch(questions)
    assert "bf16" not in ran
    ran.clear()
    # Every exact instruction set gives the same bits, so AVX2 can stand in for AMX's int16.
    monkeypatch.setattr(
        kernels, "_find", lambda _, names: kernels.Kernels(libraries.get(names[0], libraries["avx2"]), "")
    )
    monkeypatch.setenv("QAEVAL_KERNELS", "amx_bf16")
    found = api.Reader.load(reader(name).path, **options).answer_batch(questions)
    assert ran[0] == "bf16" and "int16" in ran
    assert [a.text for a in found] == [a.text for a in usual]
    assert all(a.rechecked == (a.confidence == b.confidence) for a, b in zip(found, usual, strict=True))
    assert all(a.rechecked for a in found if a.margin < 0.2)
    with pytest.raises(api.InputError, match="Unset it"):
        api.Reader.load(reader(name).path, recheck=False, **options)


def test_little_free_memory_does_not_cut_a_decoders_cache_short(reader, monkeypatch):
    loaded, questions = api.Reader.load(reader("t5-gen").path, precision="int16"), pairs(mixed_questions())[:3]
    expected = loaded.answer_batch(questions)
    monkeypatch.setattr(onnx_cpu.hardware, "free_memory", lambda: 1000)
    assert loaded.answer_batch(questions) == expected


@pytest.mark.parametrize("name", ["t5-gen", "bart-gen", "llama"])
def test_drafts_change_no_bit_of_an_answer(reader, name, monkeypatch):
    def answers(free_tokens):
        monkeypatch.setattr(onnx_cpu, "_FREE_TOKENS", free_tokens)
        loaded = api.Reader.load(reader(name).path, precision="int16", recheck=False, max_answer_tokens=24)
        choices.clear()
        return loaded.answer_batch(pairs(mixed_questions())), max(choices)

    def watched(self, chunks, step=onnx_cpu.CpuModelRunner.step, **feeds):
        choices.extend(chunk.choices for chunk in chunks)
        return step(self, chunks, **feeds)

    choices = []
    monkeypatch.setattr(onnx_cpu.CpuModelRunner, "step", watched)
    (plain, one), (drafted, several) = answers(0), answers(200)
    assert drafted == plain and one == 1 < several


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="it reads Linux's account of memory")
def test_close_calls_leave_none_of_the_fp32_weights_in_memory(tmp_path):
    model = tiny.build("bert")
    model = type(model)(type(model.config)(**model.config.to_dict() | {"intermediate_size": 60_000}))
    api.Reader.load(folder := tiny.save(model, tmp_path / "wide"))
    set_threshold(tmp_path, "int16", 1e9)
    loaded = api.Reader.load(folder)
    assert loaded.answer("Where is the Louvre?", "It is in Paris.").rechecked
    (data,) = tmp_path.glob("workspace/cache/graphs/*-kernel-fp32-*/*.data")
    mapped = re.findall(rf"{data.parent.name}/.*?^Rss: +(\d+)", Path("/proc/self/smaps").read_text(), re.M | re.S)
    assert 1024 * sum(map(int, mapped)) < data.stat().st_size / 5 > 4e6


def test_run_takes_int16_and_a_loaded_export_keeps_its_own_precision(qaeval, reader, checkpoint, tmp_path):
    folder = reader("bert").path
    run = "run", "--reader", folder, "--data", "sample", "--limit", 3, "--json"
    results = qaeval(*run).json
    assert (results["precision"], results["recheck"], results["recheck_threshold"]) == ("int16", True, 0.02)
    assert f"CPU kernels: {results['hardware']['kernels']}, so run uses int16" in qaeval("doctor").out
    assert qaeval(*run, "--no-recheck").json["recheck"] is False
    assert qaeval(*run, "--precision", "fp32").json["precision"] == "fp32"
    assert qaeval(*run, "--backend", "torch").json["precision"] == "fp32"
    assert qaeval(*run).json["fingerprints"] == results["fingerprints"]
    assert "in fp32" in repr(api.Reader.load(folder)) and "in fp32" in repr(api.Reader.load(folder, device="cpu"))
    assert "in int16" in repr(api.Reader.load(checkpoint("bert")))
    assert "run derives int16" in qaeval("export", "--checkpoint", folder, "--precision", "int16", code=2).err
    with pytest.raises(api.InputError, match=r"Load it with qaeval\.Reader"):
        engine.Reader.load(folder, precision="int16")


@pytest.mark.parametrize("cause", ["were not compiled", "do not load", "another version", "is set to none"])
def test_without_kernels_run_says_why_and_takes_fp32(qaeval, reader, tmp_path, monkeypatch, cause):
    folder = tmp_path / "kernels"
    folder.mkdir()
    monkeypatch.setattr(kernels, "_FOLDER", folder)
    if cause == "do not load":
        (folder / "libavx2.abi3.so").write_text("cut short")
    elif cause == "another version":
        shutil.copy(kernel_builds.installed("avx2"), folder)
        monkeypatch.setattr(kernels, "KERNEL_VERSION", 0)
    elif cause == "is set to none":
        monkeypatch.setenv("QAEVAL_KERNELS", "none")
    run = "run", "--reader", reader("bert").path, "--data", "sample", "--limit", 1, "--json"
    done = qaeval(*run)
    (line,) = [line for line in done.err.splitlines() if "int16" in line]
    assert cause in line and done.json["precision"] == "fp32"
    assert cause in qaeval(*run, "--precision", "int16", code=2).err
    assert cause in qaeval("doctor").out


@pytest.mark.parametrize(("system", "machine"), [("win32", "AMD64"), ("darwin", "arm64"), ("linux", "aarch64")])
def test_a_platform_that_has_no_kernels_is_not_told_to_compile_them(tmp_path, monkeypatch, system, machine):
    monkeypatch.setattr(kernels, "_FOLDER", tmp_path)
    monkeypatch.setattr(kernels, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(kernels, "platform", SimpleNamespace(machine=lambda: machine, system=lambda: system))
    assert kernels.find_kernels() == f"qaeval has no kernels for {system} on {machine}"


def test_an_unknown_instruction_set_is_refused(qaeval, monkeypatch):
    monkeypatch.setenv("QAEVAL_KERNELS", "neon")
    assert "QAEVAL_KERNELS=neon is unknown" in qaeval("doctor", code=2).err


def test_damaged_fp32_weights_are_derived_anew(qaeval, reader, tmp_path):
    run = "run", "--reader", reader("bert").path, "--data", "sample", "--limit", 2, "--fresh", "--out"
    qaeval(*run, tmp_path / "first")
    set_threshold(tmp_path, "int16", 1e9)
    (data,) = tmp_path.glob("workspace/cache/graphs/*-kernel-fp32-*/*.data")
    whole = data.read_bytes()
    data.write_bytes(whole[:-4] + b"oops")
    assert "reader.onnx.data has changed" in qaeval(*run, tmp_path / "second").err
    assert data.read_bytes() == whole and all(record["rechecked"] for record in read_records(tmp_path / "second"))


def test_int8_is_not_left_to_seem_faster_where_most_answers_are_close_calls(qaeval, reader, tmp_path):
    run = "run", "--reader", reader("bert").path, "--data", "sample", "--limit", 4, "--fresh", "--precision", "int8"
    qaeval(*run)
    for threshold in (0, 1e9):
        set_threshold(tmp_path, "int8", threshold)
        assert ("Use int16" in qaeval(*run).out) == bool(threshold)
