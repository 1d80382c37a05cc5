"""What a model meant as its answer: its reply without thoughts and control tokens."""

import re

_THOUGHT = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_HARMONY_HEAD = r"(?:<\|start\|>assistant)?"
_MARKS = {
    "opens": (
        rf"<{_THOUGHT}>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought|content_thinking)\|>|<\|channel>thought"
        rf"|{_HARMONY_HEAD}(?:<\|channel\|>(?:analysis|commentary)|(?:^ ?| )to=self<\|message\|>)"
    ),
    "closes": (
        rf"</{_THOUGHT}>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought|content_text)\|>|<channel\|>"
        rf"|{_HARMONY_HEAD}(?:<\|channel\|>final(?:[^<]{{0,9}}<\|constrain\|>\w+)?|(?:^ ?| )to=user)<\|message\|>"
    ),
    "ends": (
        r"</s>|<eos>|<end_of_(?:turn|utterance)>|<turn\|>|<｜end▁of▁sentence｜>"
        r"|<\|(?:im_end|eot_id|eot|end|return|endoftext|end_of_text|END_OF_TURN_TOKEN)\|>"
    ),
    "control": (
        r"<\|im_start\|>assistant|<\|start_header_id\|>assistant|<start_of_turn>(?:model)?|<\|start\|>assistant"
        r"|<s>|<bos>|<pad>|<extra_id_\d+>|<\|\w+\|>|<｜[\w▁]+｜>"
    ),
}
_MARK = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in _MARKS.items()))
_THOUGHT_TOKEN = re.compile(rf"{_MARKS['opens']}|{_MARKS['closes']}|<\|(?:start|channel|constrain|message)\|?>")


def marks_thoughts(control_token: str) -> bool:
    """Whether a reply must be decoded with it, for its thought to be found."""
    return bool(_THOUGHT_TOKEN.fullmatch(control_token))


def final_answer(text: str) -> str:
    """The reply up to the end of its turn. Text that has no thought and no control token comes back as it is."""
    if "<" not in text and "[" not in text and "◁" not in text:
        return text
    answer = read_reply(text)[0]
    return text if answer == text else answer.strip()


def read_reply(text: str) -> tuple[str, bool]:
    """The answer so far, and whether the text ends inside a thought.

    A thought may lack its opening, which was then in the prompt, or its end, where the reply was cut.
    """
    kept, start, thinking = list[str](), 0, False
    for mark in _MARK.finditer(text):
        if not thinking and (piece := text[start : mark.start()]) and (kept or piece.strip()):
            kept.append(piece)
        start = mark.end()
        if mark.lastgroup == "opens":
            thinking = True
        elif mark.lastgroup == "closes":
            kept, thinking = kept if thinking else [], False
        elif mark.lastgroup == "ends" and kept and not thinking:  # BART also starts with </s>
            return "".join(kept), False
    return "".join(kept) + text[start:] * (not thinking), thinking
