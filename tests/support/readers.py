"""The tiny readers that cover each family and kind, and how two backends' answers are compared."""

import pytest

from qaeval.engine import Reader
from qaeval.engine.backends.protocol import BackendConfig
from qaeval.engine.kinds import kind_of
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.engine.runtime.pipeline import Pipeline
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer

PRESET_BACKBONES = {
    "t5_e_ext": "t5-gen",
    "t5_large_e_ext": "flan-gen",
    "t5_ed_ext": "t5-gen",
    "t5_ed_gen": "t5-gen",
    "bart_e_ext": "bart-gen",
    "bart_ed_ext": "bart-gen",
    "bart_ed_gen": "bart-gen",
    "roberta": "roberta",
    "electra": "electra",
}
EVERY_SHAPE = [
    *("bert", "distilbert", "roberta", "xlm-roberta", "electra", "mpnet"),
    *("preset:t5_e_ext", "t5-span", "t5-gen", "preset:t5_large_e_ext", "flan-span", "flan-gen"),
    *("preset:bart_e_ext", "bart-span", "bart-gen"),
]
NEWER_SHAPES = ["deberta-v3", "deberta-v2", "modernbert", "llama", "mistral", "qwen2", "qwen3"]
MORE_CHAT_SHAPES = [
    "gemma2",
    "gemma3",
    "gemma3-images",
    "phi3",
    "phi4",
    "smollm3",
    "ministral",
    "ministral3",
    "mistral3",
]


def slow_except(cases, *quick):
    """Parameters of which only `quick` run in make test, and the others in make test-slow."""
    assert set(quick) < set(cases)
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]


# One reader for each layout of a graph: an encoder alone, with a decoder for spans, and generation.
QUICK_SHAPES = slow_except(EVERY_SHAPE, "bert", "flan-span", "t5-gen", "bart-gen")


def reader_on(folder, backend, **options):
    tokenizer = stored_tokenizer(folder.path)
    settings = kind_of(folder.card).resolve(AnswerOptions(**options), folder.card, bool(tokenizer.chat))
    return Reader(Pipeline.on(backend, folder.card, tokenizer, settings))


def assert_same_answers(found, expected, tolerance):
    """Scores within `tolerance`, and the same text wherever the margin is clear. Gives how many were clear."""
    clear = [(a, b) for a, b in zip(found, expected, strict=True) if b.margin > 2 * tolerance]
    assert [a.text for a, _ in clear] == [b.text for _, b in clear]
    assert [a.margin for a, _ in clear] == pytest.approx([b.margin for _, b in clear], abs=tolerance)
    assert [a.confidence for a, _ in clear] == pytest.approx([b.confidence for _, b in clear], abs=tolerance)
    scores = [b.no_answer_score for _, b in clear]
    assert [a.no_answer_score for a, _ in clear] == pytest.approx(scores, abs=10 * tolerance)
    assert [len(a.alternatives) for a, _ in clear] == [len(b.alternatives) for _, b in clear]
    return len(clear)


def graph_files(reader, folder=None):
    return kind_of(reader.card).graph_files(folder or reader.path)


def module_of(folder):
    checkpoint = find_checkpoint(folder)
    return kind_of(checkpoint.card).load_module(checkpoint)


def gpu_config(card, folder, graphs, gpu, length, cache):
    files = kind_of(card).graph_files(folder)
    return BackendConfig(card, graphs.precision, files, graphs, None, gpu, length, 1, cache)
