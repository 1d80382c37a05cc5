"""`export --slim`."""

import shutil
from pathlib import Path

import pytest

import qaeval
from qaeval.engine import InputError, Reader
from qaeval.engine.kinds.generative import Generative
from qaeval.export import export_reader
from support import tiny
from support.data import mixed_questions, pairs
from support.readers import slow_except

QUESTIONS = [(question, context[:900]) for question, context in pairs(mixed_questions())]
CASES = [f"{name} {precision}" for name in ("bert", "t5-gen", "llama") for precision in ("fp32", "int16", "int8")]


@pytest.mark.parametrize("case", slow_except(CASES, "bert int8", "t5-gen fp32", "llama int16"))
def test_a_slim_folder_holds_one_precision_and_gives_the_full_exports_answers(checkpoint, reader, tmp_path, case):
    name, precision = case.split()
    slim = export_reader(checkpoint(name), tmp_path / "slim", precision=precision, slim=True)
    graphs = {str(path.parent.relative_to(slim)) for path in slim.rglob("*.onnx")}
    assert graphs == {"fp32": {"."}, "int16": {"int16", "fp32"}, "int8": {"int8", "int16"}}[precision]
    assert not (slim / "model.safetensors").exists()
    full = qaeval.Reader.load(reader(name).path, precision=precision).answer_batch(QUESTIONS)
    shutil.rmtree(tmp_path / "workspace", ignore_errors=True)
    found = Reader.load(slim).answer_batch(QUESTIONS)
    assert [a.text for a, b in zip(found, full, strict=True) if b.margin > 0.02] == [
        b.text for b in full if b.margin > 0.02
    ]
    assert qaeval.Reader.load(slim).answer_batch(QUESTIONS) == found
    assert qaeval.evaluate(slim, "sample", limit=1).results["precision"] == precision
    assert not list(tmp_path.glob("workspace/cache/graphs/*"))


def test_anything_else_is_an_error_that_names_the_full_export(qaeval_command, checkpoint, tmp_path):
    export = "export", "--checkpoint", checkpoint("bert"), "--precision", "int16", "--slim"
    assert "--out DIR" in qaeval_command(*export, code=2).err
    for _ in range(2):  # the second replaces the first
        assert "slim" in qaeval_command(*export, "--out", tmp_path / "slim").out
    for flags in (("--precision", "fp32"), ("--precision", "int8"), ("--backend", "torch")):
        error = qaeval_command("run", "--reader", tmp_path / "slim", "--data", "sample", *flags, code=2).err
        assert "make a full export: qaeval export --checkpoint" in error
    assert "holds no checkpoint" in qaeval_command("export", "--checkpoint", tmp_path / "slim", code=2).err
    (tmp_path / "slim/int16/notes.txt").write_text("mine")
    assert "int16/notes.txt" in qaeval_command(*export, "--out", tmp_path / "slim", code=2).err
    (tmp_path / "slim/int16/reader.onnx.data").write_bytes(b"oops")
    with pytest.raises(InputError, match="damaged"):
        Reader.load(tmp_path / "slim")


@pytest.mark.parametrize("name", ["llama-int8", "t5-gen-int16"])
def test_stored_slim_folders_still_run(tmp_path, name):
    """Nothing can be derived from them, so their operators may never change. Loading replays their probes."""
    shutil.unpack_archive(Path(__file__).with_name("slim-folders.tar.xz"), tmp_path)
    answer = Reader.load(tmp_path / name, max_answer_tokens=4).answer("Where is the Louvre?", "It is in Paris.")
    assert answer.text == (tmp_path / f"{name}.txt").read_text() != ""


def test_a_stored_slim_folder_settles_close_calls_on_its_stock_graphs(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("slim-folders.tar.xz"), tmp_path)
    monkeypatch.setattr(Generative, "close_calls", lambda *_, **__: [0])
    folder, pair = tmp_path / "t5-gen-int16", ("Where is the Louvre?", "It is in Paris.")
    answer = Reader.load(folder, max_answer_tokens=4).answer(*pair)
    assert answer.rechecked and answer.text == (tmp_path / "t5-gen-int16.txt").read_text()
    (folder / "fp32/decoder.onnx.data").write_bytes(b"oops")
    with pytest.raises(InputError, match=r"decoder\.onnx\.data has changed"):
        Reader.load(folder).answer(*pair)


def test_a_slim_folder_of_later_kernels_is_refused(checkpoint, tmp_path):
    slim = export_reader(checkpoint("bert"), tmp_path / "slim", precision="int16", slim=True)
    tiny.edit_json(slim / "graphs.json", kernels=99)
    with pytest.raises(InputError, match="Upgrade qaeval"):
        Reader.load(slim)
