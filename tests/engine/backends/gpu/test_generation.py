"""Generation on the device, with rows that are replaced, against the CPU's loop of one step at a time."""

import numpy as np
import pytest

from qaeval.engine import RunError
from qaeval.engine.backends.gpu.cpu_emulation import emulated_backend
from qaeval.engine.backends.gpu.decoder import Decoder
from qaeval.engine.backends.onnx_cpu import OnnxCpuBackend
from qaeval.engine.backends.pytorch.gpu import open_torch_backend
from qaeval.engine.kinds.greedy import generate
from qaeval.engine.kinds.probes import check_probes
from qaeval.engine.types import FINISHED, Batch, Window
from support import tiny
from support.readers import graph_files, module_of


@pytest.mark.parametrize("name", ["t5-gen", "bart-gen"])
@pytest.mark.parametrize("runtime", ["cuda", "tensorrt", "torch", "one position"])
def test_answers_do_not_depend_on_when_or_in_which_row_they_run(reader, graphs, monkeypatch, name, runtime):
    source, random = reader(name), np.random.default_rng(0)
    if runtime == "torch":
        backend = open_torch_backend(module_of(source.path), "cpu", "fp32", 512)
    else:
        folder, described = graphs(name, "tensorrt" if runtime == "tensorrt" else "cuda", "fp32")
        backend = emulated_backend(graph_files(source, folder), source.card, described.geometry, " " in runtime)
    lengths, caps = random.integers(3, 150, 30), np.array([64, *random.integers(1, 20, 29)])
    batch = Batch.of([Window(random.integers(5, tiny.VOCABULARY, n), 0, n, 0) for n in lengths])
    on_cpu = OnnxCpuBackend(graph_files(source), source.card, 1)
    free = [generate(on_cpu, row, (), cap)[0].tokens for row, cap in zip(batch.split(), caps, strict=True)]
    ends = sorted({token for row in free[1:] for token in row[2:]} - set(free[0]))[::3]
    expected = [generate(on_cpu, row, ends, cap)[0] for row, cap in zip(batch.split(), caps, strict=True)]
    assert {answer.hit_cap for answer in expected} == {True, False}

    encode, first_rows = Decoder.encode, []
    monkeypatch.setattr(Decoder, "encode", lambda *given, first: first_rows.append(first) or encode(*given, first))
    for most_rows in (1, 5, 0):
        found = backend.generate(batch, ends, caps, most_rows)
        assert [row[row != FINISHED].tolist() for row in found.token.T] == [answer.tokens for answer in expected]
        assert found.margin.min(axis=0) == pytest.approx([answer.margin for answer in expected], abs=2e-4)
        assert found.log_probability.sum(axis=0) == pytest.approx([a.log_probability for a in expected], abs=2e-3)
    assert any(first_rows) == (runtime != "one position")  # new inputs joined rows that were under way


def test_a_backend_whose_rows_do_not_move_is_refused_when_it_loads(reader, monkeypatch):
    source = reader("bart-gen")
    monkeypatch.setattr(Decoder, "move", lambda *_: None)
    backend = open_torch_backend(module_of(source.path), "cpu", "fp32", 512)
    with pytest.raises(RunError, match="does not match transformers"):
        check_probes(backend, source.card, source.path, "fp32", "")
