"""A chat model as a reader, in plain transformers. It shares no code with qaeval, so it is both peer and reference."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import transformers

from .plain import Pair

Ids = list[int]


class ChatPrompts:
    """Text to prompts, and generated tokens to answers, for every tool."""

    def __init__(self, checkpoint: str, template: str) -> None:
        self.tokenizer, self._template = transformers.AutoTokenizer.from_pretrained(checkpoint), template
        self.whole = bool(self.tokenizer.chat_template)  # a model with no chat template stops at a line break
        self.cap = 128 if self.whole else 64
        ends = transformers.GenerationConfig.from_pretrained(checkpoint).eos_token_id
        self.end_tokens: Ids = ends if isinstance(ends, list) else [ends]

    def prompts(self, pairs: Sequence[Pair]) -> list[Ids]:
        texts = [self._template.format(question=question.strip(), context=context) for question, context in pairs]
        if not self.tokenizer.chat_template:
            return self.tokenizer(texts).input_ids
        chats = [[{"role": "user", "content": text}] for text in texts]
        framed = self.tokenizer.apply_chat_template(
            chats, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return self.tokenizer(framed, add_special_tokens=False).input_ids

    def _written(self, tokens: Ids) -> str:
        kept = next((at for at, token in enumerate(tokens) if token in self.end_tokens), len(tokens))
        return self.tokenizer.decode(
            tokens[:kept], skip_special_tokens=True, clean_up_tokenization_spaces=False
        ).lstrip()

    def text(self, tokens: Ids) -> str:
        written = self._written(tokens)
        return (written if self.whole else written.partition("\n")[0]).strip()

    def has_ended(self, tokens: Ids) -> bool:
        return tokens[-1] in self.end_tokens or (not self.whole and "\n" in self._written(tokens))

    @cached_property
    def stop_tokens(self) -> Ids:
        """For tools that take no rule: the end tokens, and those that end a first line."""
        if self.whole:
            return self.end_tokens
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return [*self.end_tokens, *(token for token, text in enumerate(texts) if "\n" in text)]


def by_context(pairs: Sequence[Pair]) -> list[list[int]]:
    """The numbers of the questions on each context."""
    groups: dict[str, list[int]] = {}
    for number, (_, context) in enumerate(pairs):
        groups.setdefault(context, []).append(number)
    return list(groups.values())


class PlainChatReader(ChatPrompts):
    def __init__(self, checkpoint: str, template: str, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(checkpoint, template)
        self.model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=dtype).eval()

    @torch.inference_mode()
    def generate(self, prompts: list[Ids]) -> list[Ids]:
        width, pad = max(map(len, prompts)), self.end_tokens[0]
        ids = torch.tensor([[pad] * (width - len(prompt)) + prompt for prompt in prompts], device=self.model.device)
        mask = ids.new_tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])

        def ended(so_far: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
            return torch.tensor([self.has_ended(row) for row in so_far[:, width:].tolist()], device=ids.device)

        options = {"max_new_tokens": self.cap, "do_sample": False, "repetition_penalty": 1.0, "pad_token_id": pad}
        stop = transformers.StoppingCriteriaList([ended])
        return self.model.generate(input_ids=ids, attention_mask=mask, stopping_criteria=stop, **options)[
            :, width:
        ].tolist()

    def answer(self, pairs: Sequence[Pair], batch_size: int = 8) -> list[str]:
        prompts, answers = self.prompts(pairs), dict[int, str]()
        order = sorted(range(len(prompts)), key=lambda number: -len(prompts[number]))
        for batch in (order[at : at + batch_size] for at in range(0, len(order), batch_size)):
            answers.update(zip(batch, map(self.text, self.generate([prompts[n] for n in batch])), strict=True))
        return [answers[number] for number in range(len(prompts))]
