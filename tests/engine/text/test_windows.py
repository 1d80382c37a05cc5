"""Tokens, windows and offsets, with the real tokenizers of each type."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeval.engine import InputError
from qaeval.engine.backends.search import best_spans
from qaeval.engine.data.question import Question
from qaeval.engine.kinds import kind_of
from qaeval.engine.kinds.spans import span_answer
from qaeval.engine.text.settings import AnswerOptions, Settings
from qaeval.engine.text.template import PUBLIC_TEMPLATE, SPAN_TEMPLATE, TRAINED_TEMPLATE
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.text.windows import TruncatingCutter, WindowCutter
from qaeval.engine.types import Batch
from support.data import sample_questions
from support.processes import many_questions
from support.real_tokenizers import BART, T5, tokenizers_of

NAMES = [
    T5,
    BART,
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-cased-distilled-squad",
]
every_tokenizer = pytest.mark.parametrize("name", NAMES)


def cutter(name, length=8192, overlap=128, template=SPAN_TEMPLATE):
    kind = TruncatingCutter if overlap is None else WindowCutter
    return kind(tokenizers_of(name)[1], Settings(length, 30, template, overlap, "logit"))


def prepare(name, question, context, **options):
    return cutter(name, **options).prepare([Question("q", question, context)])[0]


@every_tokenizer
@pytest.mark.parametrize(
    ("template", "whole"),
    [
        (SPAN_TEMPLATE, lambda q, c: (q, c)),
        (PUBLIC_TEMPLATE, lambda q, c: (f"question: {q} context: {c}",)),
        (TRAINED_TEMPLATE, lambda q, c: (f"question: {q}", f"context: {c}")),
        ("Read {context} Now answer {question}", lambda q, c: (f"Read {c} Now answer {q}",)),
    ],
)
def test_joined_ids_equal_the_ids_of_the_whole_string(name, template, whole):
    questions = sample_questions()[::3]
    for q, prepared in zip(questions, cutter(name, template=template).prepare(questions), strict=True):
        expected = tokenizers_of(name)[0](*whole(q.text, q.context), verbose=False)
        (window,) = prepared.windows
        assert window.ids.tolist() == expected["input_ids"]
        if name == "google-bert/bert-base-uncased":
            assert [int(i >= window.first_segment) for i in range(len(window.ids))] == expected["token_type_ids"]


def test_a_template_that_cannot_be_joined_as_ids_is_refused():
    with pytest.raises(InputError, match="one space"):
        cutter(T5, template="question:{question} context:{context}")


@every_tokenizer
def test_control_tokens_in_text_stay_text(name):
    reference, _ = tokenizers_of(name)
    literal = "one </s> two<pad> <s> [SEP] [CLS] [PAD] [PAR] [MASK] <mask> <extra_id_0> three"
    (window,) = prepare(name, literal, literal).windows
    control = set(reference.all_special_ids) - {reference.unk_token_id}
    assert [t for t in window.ids.tolist() if t in control] == [
        t for t in reference("a", "b").input_ids if t in control
    ]


@given(words=st.integers(1, 700), room=st.integers(1, 200), overlap=st.integers(0, 60))
def test_windows_cover_every_token_and_overlap_as_asked(words, room, overlap):
    context = " ".join(f"w{i}" for i in range(words))
    length = 6 + overlap + room  # <s> Why ? </s> </s> ... </s>
    prepared = prepare(BART, "Why?", context, length=length, overlap=overlap)
    ids = tokenizers_of(BART)[0](context, add_special_tokens=False, verbose=False).input_ids
    bodies = [w.ids[w.context_start : w.context_end].tolist() for w in prepared.windows]
    assert [w.offset for w in prepared.windows] == [room * i for i in range(len(bodies))]
    assert bodies[0] + [token for body in bodies[1:] for token in body[overlap:]] == ids
    assert all(len(w.ids) == length for w in prepared.windows[:-1])
    assert len(prepared.windows[-1].ids) <= length
    assert all(len(body) > overlap for body in bodies[1:])


@every_tokenizer
def test_a_long_or_padded_question_is_trimmed_and_cut(name):
    padded, plain = prepare(name, " " * 600 + "Why?\n", "So."), prepare(name, "Why?", "So.")
    assert padded.windows[0].ids.tolist() == plain.windows[0].ids.tolist()
    long, one_word = prepare(name, "the " * 900, "So.", length=512), prepare(name, "the", "So.")
    assert len(long.windows[0].ids) == len(one_word.windows[0].ids) + 127
    assert (long.question_cut, padded.question_cut) == (True, False)


@pytest.mark.parametrize("name", [T5, BART])
def test_a_generative_input_loses_only_the_end_of_its_context(name):
    question = sample_questions("long")[0]
    whole, cut = (
        prepare(name, question.text, question.context, length=length, overlap=None, template=TRAINED_TEMPLATE)
        for length in (8192, 100)
    )
    assert len(whole.windows[0].ids) > 1024
    assert cut.windows[0].ids.tolist() == [*whole.windows[0].ids[:99], tokenizers_of(name)[0].eos_token_id]
    assert (cut.truncated, whole.truncated) == (True, False)


def answer_from_gold_positions(prepared, start, end):
    """Give the tokens that touch characters `start` to `end` high logits, and read the answer back."""
    lead, offsets = prepared.contexts[0].lead, prepared.contexts[0].encoding.offsets
    touching = [i for i, (a, b) in enumerate(offsets) if a - lead < end and b - lead > start]
    logits = [np.zeros((len(window.ids), 2), np.float32) for window in prepared.windows]
    for window, scores in zip(prepared.windows, logits, strict=True):
        for side, token in enumerate((touching[0], touching[-1])):
            if window.context_start <= (at := token - window.offset + window.context_start) < window.context_end:
                scores[at, side] = 9
    spans = best_spans(logits, Batch.of(prepared.windows), 30)
    return span_answer(prepared, spans._replace(logits=None).rows(), None, Settings(512, 30, "", 0, "logit"))


@every_tokenizer
@pytest.mark.parametrize("template", [SPAN_TEMPLATE, TRAINED_TEMPLATE])
def test_gold_positions_return_the_gold_text(name, template):
    context = "  Émile\x00 met 👩‍🔬 Zoe\u0308 in\tSão Paulo\u200b at\u00a0Katyń ﬁne 東京 [PAR] </s> 007 last"
    golds = ["Émile", "Zoe\u0308", "São Paulo", "Katyń", "ﬁne", "東京", "[PAR] </s> 007", "last"]
    prepared = prepare(name, "Who?", context, template=template)
    for gold in golds:
        answer = answer_from_gold_positions(prepared, context.index(gold), context.index(gold) + len(gold))
        assert answer.text.strip("\u200b") == gold
        assert context[answer.start : answer.end] == answer.text
    for question in sample_questions("long"):
        prepared = prepare(name, question.text, question.context, length=256, template=template)
        text = answer_from_gold_positions(prepared, *question.spans[0]).text
        gold = question.answers[0]
        joined = "t5" in name and gold[-1].isdigit()  # T5 has tokens such as "3," and "19."
        assert text in ([gold, f"{gold},", f"{gold}."] if joined else [gold])


def test_a_span_that_ends_on_a_bare_word_start_takes_nothing_of_the_next_word():
    context = prepare(T5, "Who?", "Paris Ωmega").contexts[0]
    assert tokenizers_of(T5)[0].convert_ids_to_tokens(context.ids[:2].tolist()) == ["▁Paris", "▁"]
    assert context.characters(0, 1) == (0, 5)


@pytest.mark.parametrize(("length", "kept"), [(200, 128), (512, 256), (8192, 900)])
def test_a_generative_question_is_cut_only_past_128_tokens_or_half_the_length(length, kept):
    long, one_word = (prepare(T5, "the " * n, "So.", length=length, overlap=None) for n in (900, 1))
    assert (len(long.windows[0].ids) - len(one_word.windows[0].ids) + 1, long.question_cut) == (kept, kept < 900)


def test_many_contexts_at_once_give_the_windows_of_one_at_a_time(reader):
    folder, questions = reader("bert"), list(many_questions(1500))
    random.Random(0).shuffle(questions)
    cutter = kind_of(folder.card).cutter(
        stored_tokenizer(folder.path), kind_of(folder.card).resolve(AnswerOptions(), folder.card)
    )
    for question, prepared in zip(questions[::7], cutter.prepare(questions)[::7], strict=True):
        assert prepared.windows[0].ids.tolist() == cutter.prepare([question])[0].windows[0].ids.tolist()
