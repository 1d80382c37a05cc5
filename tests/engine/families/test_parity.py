"""Exported graphs against plain transformers, on tiny random models of every family, kind and preset."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from benchmarks.plain import plain_reader
from qaeval.engine import Reader
from qaeval.engine.artifacts.presets import PRESETS
from qaeval.engine.backends.onnx_cpu import OnnxCpuBackend
from qaeval.engine.families.position_bias import relative_buckets
from qaeval.engine.kinds import kind_of
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.text.windows import WindowCutter
from qaeval.engine.types import FINISHED, Batch
from support import tiny
from support.data import mixed_questions, pairs, sample_questions
from support.readers import PRESET_BACKBONES, graph_files

SPAN_MODELS = [name for name, (*_, generative) in tiny.MODELS.items() if not generative]
SPAN_PRESETS = [f"preset:{name}" for name, preset in PRESETS.items() if preset.kind != "ed_gen"]
GENERATIVE = ["t5-gen", "flan-gen", "bart-gen", "preset:t5_ed_gen", "preset:bart_ed_gen"]


def first_windows(folder, length):
    cutter = WindowCutter(
        stored_tokenizer(folder.path), kind_of(folder.card).resolve(AnswerOptions(length), folder.card)
    )
    return [prepared.windows[0] for prepared in cutter.prepare(mixed_questions())]


def span_reference(name, folder):
    """Logits from the transformers model as it was built, and so before qaeval loaded or saved it."""
    if name in tiny.MODELS:
        model = tiny.build(name)
        return lambda inputs: torch.stack(model(**inputs)[:2], dim=-1)
    model = tiny.build(PRESET_BACKBONES[folder.card.name]).base_model
    stored = load_file(folder.path / "model.safetensors")

    def logits(inputs):
        if not model.config.is_encoder_decoder:
            states = model(**inputs)[0]
        else:
            states = model.encoder(**inputs)[0]
            if folder.card.kind == "ed_ext":
                shifted = inputs["input_ids"].roll(1)
                shifted[:, 0] = model.config.decoder_start_token_id
                states = model.decoder(input_ids=shifted, encoder_hidden_states=states)[0]
        return states @ stored["qa_outputs.weight"].T + stored["qa_outputs.bias"]

    return logits


@pytest.mark.parametrize("name", SPAN_MODELS + SPAN_PRESETS)
@torch.no_grad()
def test_span_logits_equal_transformers_up_to_the_last_position(reader, name):
    folder = reader(name)
    backend, reference = OnnxCpuBackend(graph_files(folder), folder.card, 1), span_reference(name, folder)
    limit = {"t5": 1100, "bart": 1024, "modernbert": 700}.get(folder.card.family, 512)
    windows = first_windows(folder, limit if folder.card.family == "t5" else "full")
    assert max(len(window.ids) for window in windows) == limit
    for question, window in zip(mixed_questions(), windows, strict=True):
        inputs = tiny.tokenizer_for(folder.card.family)(
            question.text, question.context, truncation="only_second", max_length=limit, return_tensors="pt"
        )
        found = backend.forward(Batch.of([window]))
        np.testing.assert_allclose(found, reference(dict(inputs))[0], atol=2e-4)


@pytest.mark.parametrize("name", GENERATIVE)
@torch.no_grad()
def test_cached_steps_equal_uncached_transformers_while_rows_end_at_different_steps(reader, name):
    folder = reader(name)
    model = tiny.build(PRESET_BACKBONES.get(name.removeprefix("preset:"), name))
    backend, windows = OnnxCpuBackend(graph_files(folder), folder.card, 1), first_windows(folder, 1024)[-5:]
    fed = np.random.default_rng(0).integers(5, tiny.VOCABULARY, (5, 66)).astype(np.int32)
    expected = [
        model(input_ids=torch.tensor(w.ids)[None].long(), decoder_input_ids=torch.tensor(row)[None].long()).logits[0]
        for w, row in zip(windows, fed, strict=True)
    ]
    ends = np.array([3, 66, 1, 20, 7])
    state = backend.encode(Batch.of(windows))
    for step in range(66):
        found = backend.decode_logits(state, np.where(step < ends, fed[:, step], FINISHED), np.full(5, step))
        np.testing.assert_allclose(found, [expected[row][step] for row in np.flatnonzero(step < ends)], atol=2e-4)


@pytest.mark.parametrize("name", ["bert", "distilbert", "roberta", "electra", "bart-span", "t5-gen", "flan-gen"])
@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_answers_equal_plain_transformers(reader, checkpoint, name, backend):
    questions = pairs(mixed_questions())
    expected = plain_reader(checkpoint(name), name.endswith("gen"), length=300).answer(questions)
    found = Reader.load(reader(name).path, length=300, backend=backend).answer_batch(questions)
    assert [answer.text for answer in found] == expected
    assert len(set(expected)) > 1


@pytest.mark.parametrize("name", ["roberta", "t5-span", "t5-gen", "bart-gen"])
def test_answers_are_bit_identical_whatever_the_batch_size_order_or_neighbours(reader, name):
    questions, folder = pairs(sample_questions("short")[:24] + mixed_questions()), reader(name).path
    expected = Reader.load(folder).answer_batch(questions)
    assert Reader.load(folder, batch_size=5).answer_batch(questions[::-1]) == expected[::-1]
    alone = Reader.load(folder, batch_size=1)
    assert [alone.answer(*question) for question in questions] == expected


@pytest.mark.parametrize(("buckets", "reach"), [(32, 128), (32, 256), (64, 128), (8, 20)])
@pytest.mark.parametrize("causal", [False, True])
def test_relative_buckets_equal_transformers(buckets, reach, causal):
    distances = np.arange(-2 * reach, 2 * reach)
    bucket = transformers.models.t5.modeling_t5.T5Attention._relative_position_bucket
    expected = bucket(torch.tensor(distances), not causal, buckets, reach)
    assert relative_buckets(distances.clip(-reach, reach), causal, buckets, reach).tolist() == expected.tolist()
