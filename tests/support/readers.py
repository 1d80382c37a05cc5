"""The tiny readers that cover each family and kind, and how two backends' answers are compared."""

import pytest

from qaeval.engine import Reader
from qaeval.engine.runtime.pipeline import Pipeline
from qaeval.engine.text.settings import Options
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.text.windows import WindowCutter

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
    *("bert", "distilbert", "roberta", "xlm-roberta", "electra"),
    *("preset:t5_e_ext", "t5-span", "t5-gen", "preset:t5_large_e_ext", "flan-span", "flan-gen"),
    *("preset:bart_e_ext", "bart-span", "bart-gen"),
]


def reader_on(folder, backend, **options):
    settings = Options(**options).resolve(folder.card)
    return Reader(Pipeline(folder.card, WindowCutter(stored_tokenizer(folder.path), settings), settings, backend, None))


def assert_same_answers(found, expected, tolerance):
    """Scores within `tolerance`, and the same text wherever the margin is clear. Gives how many were clear."""
    clear = [(a, b) for a, b in zip(found, expected, strict=True) if b.margin > 2 * tolerance]
    assert [a.text for a, _ in clear] == [b.text for _, b in clear]
    assert [a.margin for a, _ in clear] == pytest.approx([b.margin for _, b in clear], abs=tolerance)
    assert [a.confidence for a, _ in clear] == pytest.approx([b.confidence for _, b in clear], abs=tolerance)
    return len(clear)
