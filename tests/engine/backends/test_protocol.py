"""What every backend promises: ragged batches, and decoding with a position for each row."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qaeval.engine.backends.gpu.cpu_emulation import emulated_backend
from qaeval.engine.backends.onnx_cpu import OnnxCpuBackend
from qaeval.engine.backends.pytorch.cpu import TorchCpuBackend
from qaeval.engine.backends.pytorch.gpu import open_torch_backend
from qaeval.engine.kinds import kind_of
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.types import FINISHED, Batch, Window
from qaeval.export.write import write_graphs
from support import tiny
from support.data import mixed_questions
from support.readers import graph_files, module_of


@given(st.lists(st.lists(st.integers(1, 99), min_size=1, max_size=9), min_size=1, max_size=5), st.integers(0, 4))
def test_a_batch_holds_no_padding_until_it_is_asked_for(rows, spare):
    batch = Batch.of([Window(np.array(ids), 0, len(ids), 0) for ids in rows])
    width = max(map(len, rows)) + spare
    assert batch.ids.tolist() == [token for ids in rows for token in ids]
    assert [row.ids.tolist() for row in batch.split()] == rows
    assert batch.padded(width, 0).tolist() == [ids + [0] * (width - len(ids)) for ids in rows]


@pytest.fixture(params=["onnx", "torch", "padded torch", "cuda graphs", "tensorrt graphs"])
def open_backend(request, tmp_path):
    def open_(folder):
        if request.param == "onnx":
            return OnnxCpuBackend(graph_files(folder), folder.card, 1)
        if request.param == "torch":
            return TorchCpuBackend(module_of(folder.path))
        if request.param == "padded torch":
            return open_torch_backend(module_of(folder.path), "cpu", "fp32", 512)
        graphs = write_graphs(folder.path, folder.card, request.param.split()[0], "fp32", tmp_path)
        return emulated_backend(graph_files(folder, tmp_path), folder.card, graphs.geometry)

    return open_


@pytest.mark.parametrize("name", ["t5-gen", "bart-gen"])
@torch.no_grad()
def test_rows_at_different_positions_equal_uncached_transformers(reader, open_backend, name):
    """Rows go back at random, so their positions part, and they end at different steps."""
    folder, model, random = reader(name), tiny.build(name), np.random.default_rng(0)
    cutter = kind_of(folder.card).cutter(
        stored_tokenizer(folder.path), kind_of(folder.card).resolve(AnswerOptions(200), folder.card)
    )
    windows = [prepared.windows[0] for prepared in cutter.prepare(mixed_questions()[-5:])]
    backend = open_backend(folder)
    state, positions, _ = backend.prefill(Batch.of(windows))
    fed, ends, parted = [list(folder.card.decoder_prefix) for _ in windows], np.array([3, 14, 9, 14, 12]), 0
    assert positions.tolist() == list(map(len, fed))
    for step in range(14):
        tokens = np.where(step < ends, random.integers(5, tiny.VOCABULARY, 5), FINISHED).astype(np.int32)
        positions = np.array([len(row) - (step > 2 and random.random() < 0.3) for row in fed])
        live, expected = np.flatnonzero(step < ends), []
        for row in live:
            fed[row][positions[row] :] = [int(tokens[row])]
            ids, decoder_ids = torch.tensor(windows[row].ids)[None].long(), torch.tensor([fed[row]])
            expected.append(model(input_ids=ids, decoder_input_ids=decoder_ids).logits[0, -1].log_softmax(-1).max(-1))
        found = backend.decode(state, tokens, positions)
        assert found.token.tolist() == [int(token) for _, token in expected]
        assert found.log_probability == pytest.approx([float(best) for best, _ in expected], abs=2e-4)
        parted += len(set(positions[live])) > 1
    assert parted > 5
