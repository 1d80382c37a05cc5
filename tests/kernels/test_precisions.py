"""int16 and int8 on qaeval's kernels, as a user meets them."""

import json
import shutil
from types import SimpleNamespace

import pytest

import qaeval as api
from qaeval import engine
from qaeval.engine.backends import kernels, onnx_cpu
from support import kernel_builds, tiny
from support.data import mixed_questions, pairs, read_records
from support.readers import QUICK_SHAPES, assert_same_answers

pytestmark = pytest.mark.skipif(not kernel_builds.installed("avx2"), reason="this machine has no kernels")


@pytest.fixture
def opened(monkeypatch):
    """The precision of each graph that is loaded."""
    found, open_session = [], onnx_cpu.open_session

    def watched(path, threads, library=None, **options):
        found.append("int8" if "int8" in path.name else "int16" if library else "fp32")
        return open_session(path, threads, library, **options)

    monkeypatch.setattr(onnx_cpu, "open_session", watched)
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
def test_int8_is_settled_in_int16_and_fp32_is_loaded_only_for_a_near_tie(reader, name, tmp_path, opened):
    def answers(precision, **options):
        opened.clear()
        found = api.Reader.load(reader(name).path, precision=precision, **options).answer_batch(questions)
        return [a.text for a in found], [a.confidence for a in found], {a.rechecked for a in found}

    questions = pairs(mixed_questions())
    answers("int8")
    set_threshold(tmp_path, "int8", 1e9)
    set_threshold(tmp_path, "int16", 0)
    texts, confidences, rechecked = answers("int16")
    assert (rechecked, set(opened)) == ({False}, {"int16"})
    assert answers("int8") == (texts, confidences, {True})
    assert set(opened) == {"int8", "int16"}
    set_threshold(tmp_path, "int16", 1e9)
    texts, confidences, _ = answers("fp32")
    for precision in ("int16", "int8"):
        assert answers(precision) == (texts, pytest.approx(confidences, rel=1e-4), {True})
        assert opened.count("fp32") == len(reader(name).graphs.files) // 2  # once, though both streams need it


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


def test_a_damaged_fp32_graph_is_refused_at_the_first_close_call_and_nothing_is_lost(qaeval, reader, tmp_path):
    folder = shutil.copytree(reader("bert").path, tmp_path / "reader")
    run = "run", "--reader", folder, "--data", "sample", "--limit", 2, "--fresh", "--out"
    qaeval(*run, tmp_path / "first")
    set_threshold(tmp_path, "int16", 1e9)
    data = folder / "reader.onnx.data"
    whole = data.read_bytes()
    data.write_bytes(whole[:-4] + b"oops")
    assert "reader.onnx.data" in qaeval(*run, tmp_path / "second", code=2).err
    data.write_bytes(whole)
    qaeval(*run, tmp_path / "second")
    assert all(record["rechecked"] for record in read_records(tmp_path / "second"))
