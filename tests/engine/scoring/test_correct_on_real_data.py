"""The rules of `correct` against people's judgments, and against readers that cheat."""

import random

import pytest

from benchmarks import judged, judged_readers
from qaeval.engine.scoring.correct import judge_by_rules
from qaeval.engine.scoring.correct.weights import WEIGHTS
from support.data import real_file

AGREEMENT = {"EVOUNA": 90, "NQ301": 80, "Answer Equivalence": 88}
MRQA = "BioASQ DROP DuoRC NewsQA RelationExtraction SQuAD HotpotQA NaturalQuestionsShort RACE SearchQA TriviaQA"


def judged_set(name, step=1):
    file = judged.SETS[name]
    return judged.examined(judged.read_rows(real_file(f"{file}.jsonl.gz").parent, file)[::step])


def mrqa_file(name):
    return real_file(f"{name}*.jsonl*" if name != "NewsQA" else "NewsQA.jsonl.gz")


def check_readers(questions):
    cheats = {name: judged_readers.accepted(reader, questions) for name, reader in judged_readers.CHEATS.items()}
    honest = {name: judged_readers.accepted(reader, questions) for name, reader in judged_readers.HONEST.items()}
    assert max(cheats.values()) < 10, cheats
    assert min(honest.values()) > 95, honest


@pytest.mark.parametrize(("name", "step"), [("EVOUNA", 7), ("NQ301", 1)])
def test_agreement_on_a_sample(name, step):
    assert judged.agreement(judged_set(name, step), WEIGHTS) >= AGREEMENT[name]


@pytest.mark.slow
def test_agreement_with_weights_fitted_on_the_other_sets():
    sets = {name: judged_set(name) for name in judged.SETS}
    for name, least in AGREEMENT.items():
        assert judged.agreement(sets[name], judged.fit_without(name, sets)) >= least
    scores = judged.system_scores(sets["EVOUNA"], judged.fit_without("EVOUNA", sets))
    assert judged.mean_error(scores) <= 4
    assert max(scores, key=lambda system: scores[system][1]) in ("gpt4", "newbing")
    assert judged.fit([row for rows in sets.values() for row in rows]) == pytest.approx(WEIGHTS, abs=0.011)


def test_scripted_readers_on_short_contexts():
    check_readers(judged_readers.sample(mrqa_file("RelationExtraction"), 150))


@pytest.mark.slow
@pytest.mark.parametrize("name", MRQA.split())
def test_scripted_readers(name):
    check_readers(judged_readers.sample(mrqa_file(name), 300))


@pytest.mark.parametrize(
    ("file", "language", "sentence", "denial", "joint"),
    [
        ("de", "de", "Die Antwort lautet {}.", "Es ist nicht {}.", " oder "),
        ("de", None, "Die Antwort lautet {}.", "Es ist nicht {}.", ", "),
        ("zh", "zh", "根据文章，答案是{}。", "不是{}", "、"),
        ("zh", None, "根据文章，答案是{}。", "答案不是{}。", "或"),
    ],
)
def test_xquad(file, language, sentence, denial, joint):
    questions = judged_readers.sample(real_file(f"xquad.{file}.json.gz"), 100)
    rng = random.Random(0)

    def others(count):
        return [question.answers[0] for question in rng.sample(questions, count)]

    def share(reply):
        right = [judge_by_rules(q.text, q.answers, reply(q), q.context, language).correct for q in questions]
        return 100 * sum(right) / len(right)

    assert share(lambda q: sentence.format(q.answers[0])) > 95
    assert share(lambda q: denial.format(q.answers[0])) < 10
    assert share(lambda q: joint.join(rng.sample([q.answers[0], *others(3)], 4))) < 10
    assert share(lambda q: others(1)[0]) < 5
    assert share(lambda q: q.context) < 2
    assert share(lambda q: q.text) < 2
