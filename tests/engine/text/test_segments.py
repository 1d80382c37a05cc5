"""A model gets the segment ids that its own tokenizer gives, and no others."""

import pytest
import transformers

from benchmarks.plain import PlainSpanReader
from qaeval.engine import Reader, RunError
from qaeval.engine.text.layout import Layout
from qaeval.export.reader import export_reader
from support import tiny
from support.data import mixed_questions, pairs


def without_segment_ids():
    """It computes them, as DistilBERT's does, and passes none on."""
    backend, names = tiny.tokenizer_for("bert").backend_tokenizer, ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", model_input_names=names)


PAIRINGS = {
    "bert with XLM-R's tokenizer": ("bert", lambda: tiny.tokenizer_for("xlm-roberta")),
    "bert with a tokenizer that passes none on": ("bert", without_segment_ids),
    "roberta with two segments and its own tokenizer": ("roberta", lambda: tiny.tokenizer_for("roberta")),
    "roberta with two segments and BERT's tokenizer": ("roberta", lambda: tiny.tokenizer_for("bert")),
}


def save(pairing, folder):
    name, tokenizer = PAIRINGS[pairing]
    tiny.build(name, type_vocab_size=2, pad_token_id=tokenizer().pad_token_id).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


@pytest.mark.parametrize("pairing", PAIRINGS)
def test_answers_equal_transformers_whatever_the_tokenizer(tmp_path, pairing):
    source, questions = save(pairing, tmp_path / "model"), pairs(mixed_questions())
    folder, expected = export_reader(source, tmp_path / "reader"), PlainSpanReader(str(source), 300).answer(questions)
    for backend in ("onnx", "torch"):
        assert [a.text for a in Reader.load(folder, length=300, backend=backend).answer_batch(questions)] == expected


def test_the_export_would_catch_segment_ids_that_the_tokenizer_does_not_give(tmp_path, monkeypatch):
    monkeypatch.setattr(Layout, "first_segment", lambda layout, question, context: question + 2)
    with pytest.raises(RunError, match="its tokenizer gives other segment ids"):
        export_reader(save("bert with XLM-R's tokenizer", tmp_path / "model"), tmp_path / "reader")
