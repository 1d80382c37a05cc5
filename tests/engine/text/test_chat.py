"""Published chat templates, as the trl package ships them."""

import importlib.util
from datetime import datetime
from pathlib import Path

import pytest
import tokenizers
from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

from qaeval.engine.text.chat import chat_frame

USER = [{"role": "user", "content": "Where?"}]


def with_template(name):
    if not (trl := importlib.util.find_spec("trl")):
        pytest.skip("The published chat templates come with trl, which is not installed.")
    template = (Path(trl.origin).parent / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")
    empty = tokenizers.Tokenizer(tokenizers.models.BPE())
    return PreTrainedTokenizerFast(tokenizer_object=empty, bos_token="<s>", eos_token="</s>", chat_template=template)


@pytest.mark.parametrize(
    ("name", "day"), [("llama3_2", "26 Jul 2024"), ("smollm3", "26 July 2024"), ("gptoss", "2024-07-26"), ("qwen3", "")]
)
def test_a_template_that_states_the_date_always_states_the_same(name, day, monkeypatch):
    tokenizer = with_template(name)
    frame = chat_frame(tokenizer, name)
    assert day in frame.before

    class ThatDay:
        now = staticmethod(lambda: datetime(2024, 7, 26))

    monkeypatch.setattr(chat_template_utils, "datetime", ThatDay)
    theirs = tokenizer.apply_chat_template(USER, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    assert frame.before + "Where?" + frame.after == theirs
