"""The promise of a race, in simulations whose true scores are known."""

import json
import zipfile

import numpy as np
import pytest

from qaeval.engine.runs.race import Draw, Race, rounds_of
from qaeval.engine.scoring.official import ScoringRule
from support.data import real_file


def run_race(sets, chance, block=1, seconds=None, margin=1.0):
    """`sets` are pairs of scores [questions, readers] and contexts. Gives the pick, and the share of answers used."""
    hashes = [chance.integers(1 << 63, size=len(scores), dtype=np.uint64) for scores, _ in sets]
    draws = [Draw.of(own, contexts, block) for own, (_, contexts) in zip(hashes, sets, strict=True)]
    race, used = Race(draws, rounds_of(draws), sets[0][0].shape[1], margin), 0
    while race.choice is None:
        for reader in race.due:
            given = [scores[places, reader] for (scores, _), places in zip(sets, race.next_places(reader), strict=True)]
            race.add(reader, given, seconds and seconds[reader])
            used += sum(map(len, given))
        race.settle()
    return race.choice, used / sum(scores.size for scores, _ in sets)


def behind(chance, count, readers, gap=1.05, differing=0.1, each=1):
    """Reader 0 is `gap` ahead of each other one. They differ on whole contexts of `each` questions."""
    contexts = count // each
    scores = np.repeat(100.0 * (np.arange(contexts) < 0.6 * contexts)[:, None], readers, axis=1)
    wins = int(np.ceil(contexts * max(differing + gap / 100, gap / 50) / 2))
    losses = max(0, wins - int(np.ceil(contexts * gap / 100)))
    for reader in range(1, readers):
        scores[chance.choice(np.flatnonzero(scores[:, 0] == 100), wins, replace=False), reader] = 0
        scores[chance.choice(np.flatnonzero(scores[:, 0] == 0), losses, replace=False), reader] = 100
    return np.repeat(scores, each, axis=0), np.repeat(np.arange(contexts), each)


def sorted_by_gap(scores, contexts):
    order = np.argsort(scores[:, 0] - scores[:, 1], kind="stable")
    return scores[order], contexts[order]


HARD_CASES = {
    "uneven sets": lambda c: ([behind(c, 9000, 3, 0, 0.1), behind(c, 600, 3, 0, 0.3), behind(c, 120, 3, 3.2, 0.2)], 1),
    "shared contexts": lambda c: ([behind(c, 8000, 3, each=8)], 1),
    "shared contexts, in blocks": lambda c: ([behind(c, 8000, 3, each=8)], 4),
    "a sorted file": lambda c: ([sorted_by_gap(*behind(c, 6000, 3))], 1),
    "many readers": lambda c: ([behind(c, 6000, 20)], 1),
    "few differences": lambda c: ([behind(c, 10000, 2, differing=0)], 1),
    "few differences, in blocks": lambda c: ([behind(c, 10000, 2, differing=0, each=4)], 4),
}


@pytest.mark.parametrize("races", [40, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", HARD_CASES)
def test_the_pick_is_within_the_margin_though_the_best_is_the_slowest(case, races, record_property):
    chance = np.random.default_rng(0)
    sets, block = HARD_CASES[case](chance)
    true = np.mean([scores.mean(axis=0) for scores, _ in sets], axis=0)
    assert (true[1:] < true[0] - 1).all() and (true[1:] > true[0] - 1.3).all()
    outcomes = [run_race(sets, chance, block, [1.0] + [0.1] * (len(true) - 1)) for _ in range(races)]
    wrong = np.mean([pick != 0 for pick, _ in outcomes])
    record_property("races", f"{wrong:.1%} wrong, {np.median([share for _, share in outcomes]):.1%} of the answers")
    assert wrong <= 0.05


def test_within_the_margin_the_faster_is_chosen_and_outside_it_is_not():
    chance = np.random.default_rng(1)
    for gap, pick in ((0, 1), (0.2, 1), (4, 0)):
        sets = [behind(chance, 10000, 2, gap, differing=0.04)]
        assert [run_race(sets, chance, seconds=[1.0, 0.5])[0] for _ in range(10)].count(pick) >= 9


def test_a_few_hundred_questions_are_all_answered_and_the_margin_is_exact():
    chance = np.random.default_rng(2)
    sets = [behind(chance, 400, 2, gap=1)]
    assert [run_race(sets, chance, seconds=[1.0, 0.5], margin=margin) for margin in (1, 0.9)] == [(1, 1), (0, 1)]


@pytest.mark.parametrize("block", [1, 4])
def test_the_draw_holds_each_question_once_and_ignores_the_files_order(block):
    chance = np.random.default_rng(3)
    queries, contexts = chance.integers(1 << 63, size=900, dtype=np.uint64), chance.integers(150, size=900)
    queries[:300], contexts[:300] = queries[0], contexts[0]  # one question, repeated
    draw, order = Draw.of(queries, contexts, block), chance.permutation(900)
    assert sorted(draw.places) == list(range(900))
    assert (queries[order][Draw.of(queries[order], contexts[order], block).places] == queries[draw.places]).all()
    assert all(len(part) <= block and len(set(contexts[part])) == 1 for part in np.split(draw.places, draw.ends[:-1]))
    assert 60 < (draw.places[:300] < 300).sum() < 140


@pytest.mark.parametrize("races", [20, pytest.param(400, marks=pytest.mark.slow)])
def test_five_published_systems_need_a_few_percent_of_their_answers(races, record_property):
    with zipfile.ZipFile(real_file("squad-dev-v1.1.json.zip")) as archive:
        articles = json.loads(archive.read(next(n for n in archive.namelist() if not n.startswith("__"))))["data"]
    questions = [(n, qa) for n, part in enumerate(p for a in articles for p in a["paragraphs"]) for qa in part["qas"]]
    names, rule = ("bert-ensemble", "rnet", "slqa", "match-lstm", "logistic"), ScoringRule()
    said = [json.loads(real_file(f"predictions-squad-{name}.json").read_bytes()) for name in names]
    golds = [(qa["id"], [answer["text"] for answer in qa["answers"]]) for _, qa in questions]
    scores = np.array([[rule.score(own.get(key, ""), gold).f1 for own in said] for key, gold in golds])
    chance, sets = np.random.default_rng(0), [(scores, np.array([context for context, _ in questions]))]
    for block, most in ((1, 0.05), (4, 0.06)):
        picks, shares = zip(*(run_race(sets, chance, block) for _ in range(races)), strict=True)
        record_property(
            "share",
            f"blocks of {block}: {np.median(shares):.2%} of the answers, {np.mean(np.array(picks) != 0):.1%} wrong",
        )
        assert (set(picks), np.median(shares) <= most) == ({0}, True)
