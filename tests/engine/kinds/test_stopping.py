"""Where a generated answer ends, and the defaults that lose nothing of a context or an answer."""

import json
import random

import msgspec
import numpy as np
import pytest
import tokenizers

import qaeval
from qaeval.engine import InputError
from qaeval.engine.artifacts.card import Card, Training
from qaeval.engine.backends.causal.scheduler import Scheduler, StepLimits
from qaeval.engine.data.query import Query
from qaeval.engine.kinds import kind_of
from qaeval.engine.runtime.pipeline import Pipeline
from qaeval.engine.text.chat import ChatFrame
from qaeval.engine.text.settings import AnswerOptions, Settings
from qaeval.engine.text.template import ABSTAINING_TEMPLATE, PROMPT_TEMPLATE
from qaeval.engine.text.tokenizer import Tokenizer, stored_tokenizer
from qaeval.engine.types import Tokens
from qaeval.train.features import training_settings
from support.data import pairs, sample_questions

CONTROL = ["<|return|>", "<|end|>", "<|start|>", "<|channel|>", "<|message|>", "[THINK]", "[/THINK]", "[TOOL]"]
HARMONY = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>Lyon<|end|>"
CARD = Card(name="m", kind="d_gen", family="llama", source="m", template=PROMPT_TEMPLATE, max_length=2048, pad_token=0)
TRAINING = Training(
    sets={}, data_fingerprint="", dev_sets={}, length=512, epochs=1, lr=1, batch_size=1, seed=0, keep="", precision=""
)


class Scripted:
    """A model that writes `script`, whatever it is asked."""

    limits = StepLimits(4096, 4096, 1, 4096)

    def __init__(self, script):
        self.script = iter(script)

    def step(self, chunks):
        chosen = [next(self.script) for chunk in chunks if chunk.choices]
        return Tokens(np.array(chosen, np.int32), np.ones(len(chosen)), np.zeros(len(chosen)))


def answer_to(script, chat=True, **options):
    """Each byte is a token. Also gives how many tokens of the script were not generated."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    theirs.decoder = tokenizers.decoders.ByteLevel()
    theirs.add_special_tokens(CONTROL)
    ours = Tokenizer(theirs.to_str(), chat=ChatFrame("", "<|end|><|start|>assistant", False) if chat else None)
    card = msgspec.structs.replace(CARD, end_tokens=(theirs.token_to_id("<|return|>"),))
    model, settings = Scripted(theirs.encode(script).ids), kind_of(card).resolve(AnswerOptions(**options), card, chat)
    (shard,) = Pipeline.on(Scheduler(model), card, ours, settings).answer([[Query("q", "Where?", "In Lyon.")]])
    return shard.answers[0], len(list(model.script))


@pytest.mark.parametrize(
    ("script", "options", "expected", "left"),
    [
        ("Sure!\nLyon<|end|>more", {}, "Sure!\nLyon", 4),
        ("\n\n Sure! \nLyon<|return|>", {"chat": False}, "Sure!", 5),
        ("Ly[TOOL]on. So\nx", {"chat": False, "stop": (". ",)}, "Lyon", 4),
        ("<think>\nNot Paris.\n</think>\n\nLyon<|return|>", {}, "Lyon", 0),
        ("Not Paris.\n</think>\n\nLyon<|return|>", {}, "Lyon", 0),
        ("[THINK]Not Paris.\n[/THINK]\nLyon\nis<|return|>", {"stop": ("\n", ".")}, "Lyon", 3),
        (HARMONY, {}, "Lyon", 0),
        ("里昂。是<|return|>", {"stop": ("。",)}, "里昂", 4),
        ("Lyon[TOOL]ab", {"stop": ("[TOOL]",)}, "Lyon", 2),
    ],
)
def test_a_reply_is_read_to_its_end_and_no_further(script, options, expected, left):
    answer, unwritten = answer_to(script, **options)
    assert (answer.text, answer.hit_cap, unwritten) == (expected, False, left)


def test_a_reply_that_spends_its_cap_on_a_thought_is_empty_and_a_larger_cap_reaches_its_answer():
    script = "<think>" + "Lyon? " * 100 + "</think>Lyon<|return|>"
    cut, whole = answer_to(script)[0], answer_to(script, max_answer_tokens=1000)[0]
    assert [(cut.text, cut.hit_cap), (whole.text, whole.hit_cap)] == [("", True), ("Lyon", False)]
    with pytest.raises(InputError, match="at most 2,032 tokens"):
        answer_to(script, max_answer_tokens=2048)


@pytest.mark.parametrize("name", ["llama", "mistral"])
def test_looking_at_the_last_token_finds_every_stop_that_decoding_all_would(reader, name):
    tokenizer, draw = stored_tokenizer(reader(name).path), random.Random(0)
    for _ in range(300):
        text = "".join(draw.choices(["the", "of", " ", " ", "\n", ".", "é", "。"], k=12))
        stop, (tokens,) = text[(at := draw.randrange(len(text))) : at + draw.randint(1, 3)], tokenizer.ids([text])
        rule, tokens = tokenizer.stopping([stop]).stop_rule, [token for token in tokens if token != tokenizer.unknown]
        heads = [tokens[:end] for end in range(1, len(tokens) + 1)]
        expected = next((head for head in heads if stop in tokenizer._plain.decode(head).lstrip()), None)
        assert next(filter(rule.stops, heads), None) == expected


@pytest.mark.parametrize("name", ["t5-gen", "llama"])
def test_a_stop_text_cuts_any_generated_answer_and_leaves_the_confidence_of_what_came_before(reader, name):
    asked, path = pairs(sample_questions("short")[:6]), reader(name).path
    whole = qaeval.Reader.load(path, precision="fp32", max_answer_tokens=12).answer_batch(asked)
    stop = max((answer.text for answer in whole), key=len)[3:5]
    cut = qaeval.Reader.load(path, precision="fp32", max_answer_tokens=12, stop=stop).answer_batch(asked)
    assert [answer.text for answer in cut] == [answer.text.partition(stop)[0].rstrip() for answer in whole]
    changed = [(a, b) for a, b in zip(cut, whole, strict=True) if a != b]
    assert any(a.no_answer_score < b.no_answer_score for a, b in changed)
    assert not any(a.hit_cap for a, _ in changed)


def test_stop_texts_are_a_setting_of_the_run(reader, qaeval_command):
    run = "run", "--reader", reader("t5-gen").path, "--data", "sample", "--limit", 1, "--max-answer-tokens", 2
    qaeval_command(*run)
    results = qaeval_command(*run, "--stop", "\n", "--stop", ", ", "--json").json
    assert results["settings"]["stop"] == ["\n", ", "]
    assert not any(entry["stored"] for entry in results["sets"].values())
    assert "--stop is empty" in qaeval_command(*run, "--stop", "", code=2).err


@pytest.mark.parametrize(
    ("card", "chat", "expected", "in_training"),
    [
        ({}, True, (1920, 128, True), 32),
        ({}, False, (1984, 64, False), 32),
        ({"kind": "ed_gen", "source": "google-t5/t5-base"}, False, (2048, 64, False), 16),
        ({"kind": "ed_gen", "source": "google-t5/t5-base", "training": TRAINING}, False, (2048, 16, False), 16),
        ({"kind": "ed_gen", "training": TRAINING}, False, (2048, 64, False), 16),
        ({"kind": "e_ext"}, False, (512, 30, False), 30),
    ],
)
def test_each_readers_defaults(card, chat, expected, in_training):
    card = msgspec.structs.replace(CARD, **card)
    settings = kind_of(card).resolve(AnswerOptions(), card, chat)
    assert (settings.length, settings.max_answer_tokens, settings.whole_reply) == expected
    assert training_settings(card).max_answer_tokens == in_training


def test_first_lines_that_were_stored_are_not_whole_replies():
    stored = {"length": 512, "max_answer_tokens": 32, "template": PROMPT_TEMPLATE, "overlap": None, "span_score": None}
    stored |= {"restore_text": False}
    assert json.dumps(msgspec.convert(stored, Settings).identity) == json.dumps(stored)
    assert kind_of(CARD).resolve(AnswerOptions(512, 32), CARD, chat=False).identity == stored
    assert kind_of(CARD).resolve(AnswerOptions(512, 32), CARD, chat=True).identity != stored


def test_the_default_prompt_says_how_to_abstain_only_where_some_question_has_no_answer(reader):
    def template(impossible, **options):
        row = {"question": "Who?", "context": "Me.", "answers": [] if impossible else ["Me"]}
        data = [row | {"is_impossible": impossible}, {"question": "Why?", "context": "So.", "answers": ["So"]}]
        run = qaeval.evaluate(reader("llama").path, data, precision="fp32", max_answer_tokens=1, **options)
        return run.results["settings"]["template"]

    assert (template(False), template(True)) == (PROMPT_TEMPLATE, ABSTAINING_TEMPLATE)
    assert template(True, template=PROMPT_TEMPLATE) == PROMPT_TEMPLATE
    for own in ({"training": TRAINING}, {"defaults": {"template": PROMPT_TEMPLATE}}):
        card, options = msgspec.structs.replace(CARD, **own), AnswerOptions()
        settings = kind_of(card).resolve(options, card)
        assert kind_of(card).for_unanswerable(settings, options, card) == settings


@pytest.mark.slow
def test_flan_t5_reads_a_long_context_and_writes_a_long_answer(shared_exports):
    filler = "".join(
        f"Section {n} describes routine office matters such as parking and lunch hours. " for n in range(50)
    )
    key = "XK7Q-9ZP2-M4TT-81BC-QW5R-77HD"
    data = [
        {"question": "Where is the warehouse?", "context": filler + "The warehouse is in Lyon.", "answer": "Lyon"},
        {"question": "What is the licence key?", "context": f"The licence key is {key}.", "answer": key},
    ]
    assert qaeval.evaluate("google/flan-t5-small", data, precision="fp32").sets["data"].f1 == 100
    assert qaeval.evaluate("google/flan-t5-small", data, precision="fp32", length=512, max_answer_tokens=16).f1 == 0
