"""Gold answers to token labels, with the real tokenizers, and the order in which windows are learned."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeval.engine.data.formats.passages import join_passages
from qaeval.engine.data.question import Question
from qaeval.engine.kinds import kind_of
from qaeval.engine.kinds.checkpoints import find_backbone
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.windows import WindowCutter
from qaeval.train.batches import epoch_batches, micro_batches
from qaeval.train.labels import labeller_for
from qaeval.train.recipe import Recipe
from support.data import sample_questions
from support.real_tokenizers import BART, T5, tokenizers_of

BACKBONES = {"t5": T5, "bart": BART, "electra": "google-bert/bert-base-uncased"}


@pytest.fixture
def label(checkpoint):
    def call(preset, question):
        family = preset.partition("_")[0]
        card = find_backbone(preset, checkpoint(family if family == "electra" else f"{family}-gen")).card
        reference, text = tokenizers_of(BACKBONES[family])
        labeller = labeller_for(card, text)
        (prepared,) = WindowCutter(text, kind_of(card).resolve(AnswerOptions(), card)).prepare([question])
        return labeller.label(question, prepared), prepared.contexts[0], +labeller.counts, reference

    return call


@pytest.mark.parametrize("preset", ["t5_e_ext", "bart_ed_ext", "electra"])
def test_labels_decode_to_the_gold_text_or_sit_on_a_special_token(label, preset):
    exact = without_answer = 0
    for question in sample_questions():
        windows, context, counts, reference = label(preset, question)
        texts = set()
        for window, (start, end) in windows:
            if window.context_start <= start:
                shift = window.offset - window.context_start
                texts.add(context.text[slice(*context.characters(start + shift, end + shift))])
            else:
                assert start == end
                assert window.ids[start] in reference.all_special_ids
                without_answer += 1
        assert texts
        assert all(any(answer in text for answer in question.answers) for text in texts)
        assert (texts <= set(question.answers)) == ("inexact" not in counts)
        exact += "inexact" not in counts
    assert exact > 95
    assert without_answer > 26


@pytest.mark.parametrize(
    ("answers", "spans", "text", "place", "notes"),
    [
        (("art",), (), "art", 13, {"searched": 1}),  # the whole word, not the one in "party"
        (("ART",), (), "art", 13, {"searched": 1}),
        (("art",), ((12, 15),), "art", 13, {"searched": 1}),  # a span that was shifted
        (("art",), ((90, 93),), "art", 13, {"searched": 1}),
        (("the Art.",), ((13, 16),), "art", 13, {}),  # MRQA's own differences
        (("part",), ((2, 6),), "party", 2, {"inexact": 1}),
        (("music",), (), None, None, {"not_found": 1}),
    ],
)
def test_an_answer_is_found_in_its_context_or_counted(label, answers, spans, text, place, notes):
    windows, context, counts, _ = label("electra", Question("q", "What?", "A party with art in it", answers, spans))
    found = [context.characters(*(at - window.context_start for at in labels)) for window, labels in windows]
    assert found == ([(place, place + len(text))] if text else [])
    assert counts == notes


def test_a_generative_target_is_the_answer_that_the_context_holds(label):
    question = Question("q", "Where?", "It is in São Paulo.", ("Sampa", "São Paulo"), ((9, 18),))
    ((window, target),), _, counts, reference = label("bart_ed_gen", question)
    assert reference.decode(target) == " São Paulo</s>"
    assert str(target[:-1])[1:-1] in str(window.ids.tolist())
    assert not counts
    assert label("t5_ed_gen", question)[2] == {"inexact": 1}  # T5 cannot write "ã"
    assert label("t5_ed_gen", msgspec.structs.replace(question, context=" "))[::2] == ([], {"blank": 1})


@given(st.lists(st.integers(5, 512), min_size=1, max_size=300), st.integers(1, 40), st.integers(0, 9))
def test_an_epoch_holds_every_window_once(lengths, batch_size, seed):
    batches = epoch_batches(np.array(lengths), batch_size, seed, 0)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert sum(len(batch) != batch_size for batch in batches) == bool(len(lengths) % batch_size)
    pieces = micro_batches(lengths, 1024)
    assert sorted(i for piece in pieces for i in piece) == list(range(len(lengths)))
    assert all(len(piece) * max(lengths[i] for i in piece) <= 1024 for piece in pieces)


def test_epochs_differ_and_group_by_length():
    lengths = np.random.default_rng(0).integers(40, 400, 2000)
    first, second = (epoch_batches(lengths, 16, 1234, epoch) for epoch in (0, 1))
    assert {frozenset(batch) for batch in first}.isdisjoint(frozenset(batch) for batch in second)
    assert lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in first) > 0.95


def test_the_learning_rate_rises_for_a_tenth_and_then_falls():
    recipe = Recipe(1, 1.0, 1, 0, "last")
    assert [recipe.rate_at(update, 20) for update in (0, 1, 2, 19)] == pytest.approx([0.5, 1, 18 / 19, 1 / 19])
    assert recipe.rate_at(0, 1) == 1


@pytest.mark.parametrize("preset", ["t5_e_ext", "electra", "t5_ed_gen", "bart_ed_gen"])
def test_an_unanswerable_question_is_labelled_as_having_no_answer(label, preset):
    ((window, labels),), _, counts, reference = label(preset, Question("q", "Who?", "Ann came.", unanswerable=True))
    taught = labels if preset.endswith("gen") else window.ids[labels].tolist()
    expected = {"t5_e_ext": ["</s>"] * 2, "electra": ["[CLS]"] * 2}.get(preset, ["</s>"])
    assert (reference.convert_ids_to_tokens(taught), counts) == (expected, {})


def test_each_passage_is_labelled_on_its_own(label):
    context, passages = join_passages(["Annie left.", "", {"title": "T", "text": "Then Ann came."}])
    windows, *_, reference = label("electra", Question("q", "Who?", context, ("Ann",), passages=passages))
    assert [reference.decode(window.ids[start : end + 1]) for window, (start, end) in windows] == ["[CLS]", "ann"]
