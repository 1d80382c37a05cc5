"""The evaluation protocol in plain transformers. It shares no code with qaeval, so it is both peer and reference."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

Pair = tuple[str, str]  # question, context


def _sorted_batches(inputs: Sequence[dict[str, Any]], size: int) -> Iterator[list[int]]:
    order = sorted(range(len(inputs)), key=lambda i: len(inputs[i]["input_ids"]))
    return (order[at : at + size] for at in range(0, len(order), size))


class PlainSpanReader:
    def __init__(self, checkpoint: str, length: int = 512, overlap: int = 128, cap: int = 30) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
        self.model = transformers.AutoModelForQuestionAnswering.from_pretrained(checkpoint, dtype=torch.float32).eval()
        self.length, self.overlap, self.cap = length, overlap, cap

    def _windows(self, question: str, context: str) -> Iterator[tuple[dict[str, Any], int, list[tuple[int, int]]]]:
        """Inputs, where their context starts, and its offsets. Some tokenizers releases lose overflowing text."""
        whole = self.tokenizer(question.strip(), context, return_offsets_mapping=True, verbose=False)
        inside = [i for i, sequence in enumerate(whole.sequence_ids()) if sequence == 1]
        first, stop = inside[0], inside[-1] + 1
        room = self.length - (len(whole["input_ids"]) - len(inside))
        names = [name for name in self.tokenizer.model_input_names if name in whole]
        for start in range(first, stop, room - self.overlap):
            end = min(start + room, stop)
            inputs = {name: whole[name][:first] + whole[name][start:end] + whole[name][stop:] for name in names}
            yield inputs, first, whole["offset_mapping"][start:end]
            if end == stop:
                break

    @torch.inference_mode()
    def answer(self, pairs: Sequence[Pair], batch_size: int = 8) -> list[str]:
        windows = [(number, *window) for number, pair in enumerate(pairs) for window in self._windows(*pair)]
        best = [(-torch.inf, "")] * len(pairs)
        for batch in _sorted_batches([window[1] for window in windows], batch_size):
            output = self.model(**self.tokenizer.pad([windows[i][1] for i in batch], return_tensors="pt"))
            for row, index in enumerate(batch):
                number, _, first, offsets = windows[index]
                inside = slice(first, first + len(offsets))
                scores = output.start_logits[row, inside, None] + output.end_logits[row, None, inside]
                allowed = torch.ones_like(scores, dtype=torch.bool).triu().tril(self.cap - 1)
                start, end = divmod(int(scores.masked_fill(~allowed, -torch.inf).argmax()), len(offsets))
                if float(scores[start, end]) > best[number][0]:
                    text = pairs[number][1][offsets[start][0] : offsets[end][1]]
                    best[number] = float(scores[start, end]), text.strip()
        return [text for _, text in best]


class PlainGenerativeReader:
    def __init__(self, checkpoint: str, length: int = 512, cap: int = 16) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint, dtype=torch.float32).eval()
        self.length, self.cap = length, cap

    @torch.inference_mode()
    def answer(self, pairs: Sequence[Pair], batch_size: int = 8) -> list[str]:
        texts = [f"question: {question.strip()} context: {context}" for question, context in pairs]
        inputs = [
            {"input_ids": ids} for ids in self.tokenizer(texts, truncation=True, max_length=self.length).input_ids
        ]
        answers = [""] * len(pairs)
        for batch in _sorted_batches(inputs, batch_size):
            padded = self.tokenizer.pad([inputs[i] for i in batch], return_tensors="pt")
            output = self.model.generate(**padded, max_new_tokens=self.cap, num_beams=1, do_sample=False)
            decoded = self.tokenizer.batch_decode(output, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for index, text in zip(batch, decoded, strict=True):
                answers[index] = text.strip()
        return answers


def plain_reader(checkpoint: str, generative: bool, **options: int) -> PlainSpanReader | PlainGenerativeReader:
    return (PlainGenerativeReader if generative else PlainSpanReader)(checkpoint, **options)
