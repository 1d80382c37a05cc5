import random

import pytest

from qaeval.engine.text.replies import final_answer

HARMONY_THOUGHT = "<|channel|>analysis<|message|>Lindau?<|end|><|start|>assistant"


@pytest.mark.parametrize(
    "reply",
    [
        "<think>\nNot Lindau.\n</think>\n\nOrby",
        "Not Lindau.\n</think>\n\nOrby",
        "<thinking>Lindau</thinking>Orby<thinking>or Lindau</thinking>",
        "Orby\n<think>But Lindau",
        "<seed:think>Lindau</seed:think>Orby",
        "[THINK]Lindau[/THINK]Orby</s>",
        "◁think▷Lindau◁/think▷Orby",
        "<|channel>thought\nLindau\n<channel|>Orby<turn|>",
        HARMONY_THOUGHT + "<|channel|>final<|message|>Orby<|return|>",
        "<|channel|>final<|message|>Orby",
        " to=self<|message|>Lindau<|eom|><|start|>assistant to=user<|message|>Orby<|eot|>",
        "<|content_thinking|>Lindau<|end_message|><|message_model|><|content_text|>Orby<|end_message|>",
        "<|START_THINKING|>Lindau<|END_THINKING|><|START_RESPONSE|>Orby<|END_RESPONSE|>",
        "<pad> Orby</s><pad><pad>",
        "</s><s>Orby</s>",
        "<|im_start|>assistant\nOrby<|im_end|>\n<|im_start|>user\nAnd Lindau?",
        "Orby<｜end▁of▁sentence｜>",
    ],
)
def test_thoughts_and_control_tokens_are_no_part_of_the_answer(reply):
    assert final_answer(reply) == "Orby"


@pytest.mark.parametrize("reply", ["<think>It is Orby, or", "<think>Orby</think>", HARMONY_THOUGHT, "</s>"])
def test_a_reply_that_only_thinks_has_no_answer(reply):
    assert final_answer(reply) == ""


def test_other_text_stays_exactly_as_it_is():
    words = [" ", "\n", "a < b", "<b>", "</b>", "[1]", "x |> f <| y", "think", "<unk>", "[SEP]", "to=user", "Łódź", "|"]
    draw = random.Random(0)
    for _ in range(500):
        text = " ".join(draw.choices(words, k=draw.randrange(8)))
        assert final_answer(text) == text
        assert final_answer(f"<think>{text}</think>{text}<|im_end|>") == text.strip()
