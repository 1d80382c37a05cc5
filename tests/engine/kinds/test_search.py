"""The span search against brute force, the rule across windows, and the greedy loop on a scripted model."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from qaeval.engine import RunError
from qaeval.engine.backends.memory import AttentionBudget
from qaeval.engine.backends.protocol import Limits, feed_prefix, round_up
from qaeval.engine.backends.search import best_spans, best_tokens
from qaeval.engine.data.question import Question
from qaeval.engine.kinds.greedy import generate
from qaeval.engine.kinds.spans import span_answer
from qaeval.engine.runtime.batching import plan_jobs
from qaeval.engine.text.settings import Settings
from qaeval.engine.text.template import SPAN_TEMPLATE
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.text.windows import WindowCutter
from qaeval.engine.types import FINISHED, Batch, Tokens
from support.spans import assert_equals_brute_force, span_cases


@given(span_cases())
def test_the_span_search_equals_brute_force(case):
    logits, batch, cap = case
    assert_equals_brute_force(best_spans(logits, batch, cap), logits, batch, cap)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_logits_that_are_not_finite_stop_the_run(value):
    logits = np.zeros((1, 4, 2), np.float32)
    logits[0, 2, 1] = value
    with pytest.raises(RunError, match="not finite"):
        best_spans(logits, Batch(np.zeros((1, 4)), np.array([[4, 1, 3, 1]])), 30)
    with pytest.raises(RunError, match="not finite"):
        best_tokens(logits[0])


def test_windows_compete_by_logit_or_by_probability(reader):
    cutter = WindowCutter(stored_tokenizer(reader("bert").path), Settings(8, 30, SPAN_TEMPLATE, 1, "logit"))
    (prepared,) = cutter.prepare([Question("q", "?", "a b c d e f g")])  # windows: a b c d, and d e f g

    def answer(spans, rule):
        return span_answer(prepared, spans, cutter.tokenizer, replace(cutter.settings, span_score=rule))

    spans = [(3, 4, 9.0, 5.0, math.log(0.3), None), (5, 6, 7.5, 6.0, math.log(0.9), None)]
    by_logit, by_probability = answer(spans, "logit"), answer(spans, "prob")
    assert (by_logit.text, by_logit.confidence, by_logit.margin) == ("a b", pytest.approx(0.3), 1.5)
    assert (by_probability.text, by_probability.confidence) == ("f g", pytest.approx(0.9))
    shared = answer([(6, 6, 9.0, 5.0, 0.0, None), (3, 3, 8.0, 2.0, 0.0, None)], "logit")
    assert (shared.text, shared.margin) == ("d", 3.0)  # the same span in two windows is not its own rival


class Scripted:
    def __init__(self, *scripts):
        self.scripts, self.fed = scripts, []

    def prefill(self, batch):
        return feed_prefix(self, None, batch.rows, (2, 0))

    def decode(self, state, tokens, positions):
        at = len(self.fed)
        assert positions.tolist() == [at] * len(tokens)
        self.fed.append(tokens.tolist())
        live = [script[at] for script, token in zip(self.scripts, tokens, strict=True) if token != FINISHED]
        return Tokens(np.array(live), np.array(live, float), np.full(len(live), math.log(0.5)))


def test_the_greedy_loop_feeds_the_prefix_drops_ended_rows_and_counts_the_cap():
    backend = Scripted([2, 2], [2, 7, 8, 2], [2, 9, 5, 6, 7])
    outputs = generate(backend, Batch(np.zeros(0), np.zeros((3, 4))), (2,), cap=3)
    assert backend.fed == [[2, 2, 2], [0, 0, 0], [FINISHED, 7, 9], [FINISHED, 8, 5]]
    assert [(o.tokens, o.hit_cap, o.margin) for o in outputs] == [
        ([], False, 2),
        ([7, 8], False, 2),
        ([9, 5, 6], True, 5),
    ]
    assert [math.exp(o.log_probability) for o in outputs] == pytest.approx([0.5, 0.125, 0.125])


@given(st.lists(st.lists(st.integers(1, 900), max_size=4), max_size=40), st.none() | st.integers(1, 9), st.booleans())
def test_jobs_hold_every_window_once_within_the_limits(questions, batch_size, mix):
    lengths, owned = [], []
    for windows in questions:
        owned.append(range(len(lengths), len(lengths) + len(windows)))
        lengths += windows
    limits = Limits(2, lambda n: round_up(n, 8), lambda width: max(1, 2048 // width), 0.1 if mix else None)
    jobs = plan_jobs(owned, lengths, limits, batch_size)
    groups = [group for job in jobs for group in job]
    assert sorted(i for group in groups for i in group) == list(range(len(lengths)))
    for group in groups:
        widths = [limits.width(lengths[i]) for i in group]
        assert widths[0] == max(widths)
        assert len(group) <= limits.rows(widths[0])
        assert mix or len(set(widths)) == 1
    if batch_size:
        assert len(jobs) == math.ceil(sum(map(bool, questions)) / batch_size)


def test_an_input_whose_attention_cannot_fit_is_refused_before_it_runs(monkeypatch):
    monkeypatch.setattr("qaeval.engine.utils.hardware.free_memory", lambda: 10**9)
    budget = AttentionBudget()
    with budget.room_for(3000, 100):
        pass
    with pytest.raises(RunError, match="--length 3000 or less"), budget.room_for(3001, 100):
        pass
