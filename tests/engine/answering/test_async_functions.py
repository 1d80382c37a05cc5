import asyncio

import pytest

import qaeval
from qaeval.engine.utils.errors import RunError
from support.chat_server import questions


async def dock(question):
    await asyncio.sleep(0)
    return f"Dock {question.split()[-1][:-1]}"


def test_every_call_has_the_same_loop_also_inside_a_running_one():
    loops = set()

    async def answer(pairs):
        loops.add(asyncio.get_running_loop())
        return await asyncio.gather(*(dock(question) for question, _ in pairs))

    async def notebook_cell():
        return qaeval.evaluate(answer, questions(5), batch_size=2)

    assert qaeval.evaluate(answer, questions(5), batch_size=2).em == asyncio.run(notebook_cell()).em == 100
    assert len(loops) == 1


@pytest.mark.parametrize(("raised", "seen"), [(ValueError, RunError), (KeyboardInterrupt, KeyboardInterrupt)])
def test_what_it_raises_reaches_the_caller_and_the_next_call_goes_on(raised, seen):
    calls = []

    async def answer(pairs):
        calls.append(pairs)
        if len(calls) == 2:
            raise raised
        return [await dock(question) for question, _ in pairs]

    with pytest.raises(seen):
        qaeval.evaluate(answer, questions(4), batch_size=2, version="1")
    assert qaeval.evaluate(answer, questions(4), batch_size=2, version="1").em == 100 and len(calls) == 3


def test_a_judge_may_be_async():
    async def judge(cases):
        return [prediction == "north" for _, _, prediction in cases]

    assert qaeval.evaluate(lambda _: ["north", "south"], questions(2), judge=judge).correct == 50
