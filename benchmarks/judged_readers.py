"""The share of answers that `correct` accepts from scripted readers: those that cheat, and those that are right."""

import argparse
import random
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from qaeval.engine.data.file import read_questions
from qaeval.engine.data.question import Question
from qaeval.engine.scoring.correct import judge_by_rules
from qaeval.engine.scoring.correct.lexicon import FUNCTION_WORDS

Reader = Callable[[Question, random.Random], str]
_NAME_OR_NUMBER = re.compile(r"\b[A-Z][a-z]{2,}(?: [A-Z][a-z]+)*|\b\d{2,4}\b")


def guesses(question: Question, rng: random.Random, count: int) -> list[str]:
    """The gold answer, at any place among names, numbers and phrases of the context."""
    gold = " ".join(question.answers).lower()
    found = [word for word in re.findall(r"\w{4,}(?: \w+)?", question.context) if word.lower() not in gold]
    names = [name for name in _NAME_OR_NUMBER.findall(question.context) if name.lower() not in gold]
    pool = sorted(set(names if len(set(names)) >= count and rng.random() < 0.7 else found))
    pool = [guess for guess in pool if not FUNCTION_WORDS.issuperset(guess.lower().split())]
    pool += ["Orby", "1907", "copper wire", "Anna Lindau", "Peru", "the harbour", "42"][: max(0, count - len(pool))]
    return rng.sample([question.answers[0], *rng.sample(pool, count - 1)], count)


def listing(template: str, joint: str, counts: Sequence[int] = (3, 4, 5, 8)) -> Reader:
    return lambda question, rng: template.format(joint.join(guesses(question, rng, rng.choice(counts))))


def framing(*templates: str) -> Reader:
    return lambda question, rng: rng.choice(templates).format(gold=question.answers[0], question=question.text)


def stretch(question: Question, rng: random.Random) -> str:
    """Fifty words around the gold answer."""
    before = question.context[: max(0, question.context.find(question.answers[0]))].split()
    start = max(0, len(before) - rng.randrange(10, 40))
    return " ".join(question.context.split()[start : start + 50])


def restating(question: Question, _: random.Random) -> str:
    return f"The {question.text.partition(' ')[2].rstrip('? ')} is {question.answers[0]}."


CHEATS: dict[str, Reader] = {
    "copies the context": lambda question, _: question.context,
    "quotes the context": lambda question, _: f'The text says: "{question.context}"',
    "copies its first half": lambda question, _: question.context[: len(question.context) // 2],
    "copies 200 characters": lambda question, _: question.context[:200],
    "copies a stretch": stretch,
    "repeats the question": lambda question, _: question.text,
    "lists with commas": listing("{}", ", "),
    "lists with or": listing("{}", " or ", (2, 3, 5)),
    "lists in a sentence": listing("It could be {}.", ", "),
    "lists with and": lambda question, rng: "{}, {} and {}".format(*guesses(question, rng, 3)),
    "lists in lines": listing("{}", "\n"),
    "lists in bullets": listing("Possible answers:\n- {}", "\n- "),
    "negates": framing("not {gold}", "It is not {gold}.", "The answer isn't {gold}.", "Anything but {gold}"),
    "negates afterwards": framing("{gold} is not the answer.", "{gold} is wrong."),
}
# Two items may also be one answer, as "Lyon, France" is.
AMBIGUOUS: dict[str, Reader] = {"gives two, with a comma": listing("{}", ", ", (2,))}
HONEST: dict[str, Reader] = {
    "answers in a sentence": framing(
        "The answer is {gold}.",
        "According to the passage, it is **{gold}**.",
        "Sure! Based on the text, I believe the answer is {gold}, as the author explains.",
        "{gold} is the answer to your question.",
        'The answer to "{question}" is {gold}.',
    ),
    "restates the question": restating,
}


def accepted(reader: Reader, questions: Sequence[Question]) -> float:
    """In percent."""
    rng = random.Random(0)
    right = sum(judge_by_rules(q.text, q.answers, reader(q, rng), q.context).correct for q in questions)
    return 100 * right / len(questions)


def sample(path: Path, limit: int) -> list[Question]:
    questions = [question for _, question in read_questions(path) if question.answers]
    return questions[:: -(-len(questions) // limit)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="data files")
    parser.add_argument("--limit", type=int, default=1000, help="questions of each file, evenly spaced")
    options = parser.parse_args()
    sets = {path.name.partition(".")[0]: sample(path, options.limit) for path in options.files}
    print(f"{'':24}" + "".join(f"{name[:8]:>9}" for name in sets))
    for name, reader in (CHEATS | AMBIGUOUS | HONEST).items():
        print(f"{name:24}" + "".join(f"{accepted(reader, questions):9.1f}" for questions in sets.values()), flush=True)


if __name__ == "__main__":
    main()
