"""The evaluation protocol in plain transformers. It shares no code with qaeval, so it is both peer and reference."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers

Pair = tuple[str, str]  # question, context
Inputs = dict[str, Any]


class _Plain:
    """`model` stands in for the checkpoint's fp32 one. `as_in_examples` pads to `length`, and does not sort."""

    auto_model: Any

    def __init__(self, checkpoint: str, length: int = 512, model: Any = None, as_in_examples: bool = False) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
        self.model = model or self.auto_model.from_pretrained(checkpoint, dtype=torch.float32).eval()
        self.length, self._as_in_examples = length, as_in_examples

    def _pad(self, inputs: list[Inputs]) -> Any:
        padding = {"padding": "max_length", "max_length": self.length} if self._as_in_examples else {}
        return self.tokenizer.pad(inputs, return_tensors="pt", **padding).to(self.model.device)

    def _map(self, work: Callable[[list[int]], Any], inputs: Sequence[Inputs], size: int, streams: int) -> list[Any]:
        """One result for each input. `work` takes a batch's indices, and `streams` batches run at once."""
        order = list(range(len(inputs)))
        if not self._as_in_examples:
            order.sort(key=lambda i: -len(inputs[i]["input_ids"]))
        batches = [order[at : at + size] for at in range(0, len(order), size)]
        with ThreadPoolExecutor(streams) as pool:
            done = (pool.map if streams > 1 else map)(torch.inference_mode()(work), batches)
            results = dict(zip(order, (result for batch in done for result in batch), strict=True))
        return [results[index] for index in range(len(inputs))]


class PlainSpanReader(_Plain):
    auto_model = transformers.AutoModelForQuestionAnswering
    overlap, cap = 128, 30

    def _windows(self, encoded: Any, number: int) -> Iterator[tuple[Inputs, int, list[tuple[int, int]]]]:
        """Inputs, where their context starts, and its offsets. Some tokenizers releases lose overflowing text."""
        whole = {name: column[number] for name, column in encoded.items()}
        inside = [i for i, sequence in enumerate(encoded.sequence_ids(number)) if sequence == 1]
        first, stop = inside[0], inside[-1] + 1
        room = self.length - (len(whole["input_ids"]) - len(inside))
        names = [name for name in self.tokenizer.model_input_names if name in whole]
        # SentencePiece's bare word start stands for no character, but carries the offsets of the next one.
        offsets = [
            (left, left if token == "▁" else right)
            for token, (left, right) in zip(encoded.tokens(number), whole["offset_mapping"], strict=True)
        ]
        for start in range(first, stop, room - self.overlap):
            end = min(start + room, stop)
            inputs = {name: whole[name][:first] + whole[name][start:end] + whole[name][stop:] for name in names}
            yield inputs, first, offsets[start:end]
            if end == stop:
                break

    def answer(self, pairs: Sequence[Pair], batch_size: int = 8, streams: int = 1) -> list[str]:
        questions, contexts = [question.strip() for question, _ in pairs], [context for _, context in pairs]
        encoded = self.tokenizer(questions, contexts, return_offsets_mapping=True, verbose=False)
        windows = [(number, *window) for number in range(len(pairs)) for window in self._windows(encoded, number)]

        def best_spans(batch: list[int]) -> list[tuple[float, str]]:
            """The whole batch is searched at once, where the model's outputs are."""
            output = self.model(**self._pad([windows[i][1] for i in batch]))
            starts, ends = output.start_logits.float(), output.end_logits.float()
            limits = torch.tensor([(windows[i][2], len(windows[i][3])) for i in batch], device=starts.device)
            places = torch.arange(starts.shape[1], device=starts.device) - limits[:, :1]
            outside = (places < 0) | (places >= limits[:, 1:])
            ends = torch.nn.functional.pad(ends.masked_fill(outside, -torch.inf), (0, self.cap - 1), value=-torch.inf)
            scores = starts.masked_fill(outside, -torch.inf)[..., None] + ends.unfold(1, self.cap, 1)
            top, found = scores.flatten(1).max(dim=1), []
            for index, score, place in zip(batch, top.values.tolist(), top.indices.tolist(), strict=True):
                number, _, first, offsets = windows[index]
                start, extent = divmod(place - first * self.cap, self.cap)
                found.append((score, pairs[number][1][offsets[start][0] : offsets[start + extent][1]].strip()))
            return found

        best = [(-torch.inf, "")] * len(pairs)
        spans = self._map(best_spans, [window[1] for window in windows], batch_size, streams)
        for (number, *_), span in zip(windows, spans, strict=True):
            if span[0] > best[number][0]:
                best[number] = span
        return [text.strip() for _, text in best]


class PlainGenerativeReader(_Plain):
    auto_model = transformers.AutoModelForSeq2SeqLM
    cap = 64

    def generate(self, inputs: list[Inputs]) -> Any:
        return self.model.generate(**self._pad(inputs), max_new_tokens=self.cap, num_beams=1, do_sample=False)

    def answer(self, pairs: Sequence[Pair], batch_size: int = 8, streams: int = 1) -> list[str]:
        texts = [f"question: {question.strip()} context: {context}" for question, context in pairs]
        encoded = self.tokenizer(texts, truncation=True, max_length=self.length).input_ids
        inputs = [{"input_ids": ids} for ids in encoded]
        outputs = self._map(lambda batch: self.generate([inputs[i] for i in batch]), inputs, batch_size, streams)
        decoded = self.tokenizer.batch_decode(outputs, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return [text.strip() for text in decoded]


def plain_reader(checkpoint: str, generative: bool, **options: Any) -> PlainSpanReader | PlainGenerativeReader:
    return (PlainGenerativeReader if generative else PlainSpanReader)(checkpoint, **options)
