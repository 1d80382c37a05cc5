"""T5's largest activations on real text, beside the range of the type that holds each in the fp16 graphs."""

import argparse
from collections import defaultdict
from functools import partial
from typing import Any

import torch

from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data

from .common import launch
from .plain import PlainGenerativeReader

# The end of a module's name: what its output is, and its type in the fp16 graphs. bf16 has fp32's range.
_OUTPUTS = {
    "layer_norm": ("normed states", torch.float16),
    **dict.fromkeys(("q", "k", "v"), ("queries, keys and values", torch.float16)),
    **dict.fromkeys(("wi", "wi_0", "wi_1"), ("feed-forward inner products", torch.float16)),
    "o": ("attention output", torch.float32),
    "wo": ("feed-forward output", torch.float32),
}
_INPUTS = {"layer_norm": ("residual stream", torch.float32), "wo": ("feed-forward activations", torch.float32)}


def largest_activations(checkpoint: str, pairs: list[tuple[str, str]]) -> dict[tuple[str, torch.dtype], float]:
    reader = PlainGenerativeReader(checkpoint)
    largest: dict[tuple[str, torch.dtype], float] = defaultdict(float)
    queries: list[torch.Tensor] = []

    def note(label: tuple[str, torch.dtype] | None, values: torch.Tensor) -> None:
        if label:
            largest[label] = max(largest[label], float(values.abs().max()))

    def watch(role: str, _: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        note(_INPUTS.get(role), inputs[0])
        note(_OUTPUTS[role], output)
        if role in ("q", "k"):
            heads = output.unflatten(-1, (reader.model.config.num_heads, -1)).transpose(1, 2)
            if role == "q":
                queries[:] = [heads]
            else:  # a key is projected right after its query
                note(("attention scores", torch.float16), queries[0] @ heads.mT)

    for name, module in reader.model.named_modules():
        if (role := name.rpartition(".")[2].removeprefix("final_")) in _OUTPUTS:
            module.register_forward_hook(partial(watch, role))
    reader.answer(pairs, batch_size=1)
    return largest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="*", default=["google-t5/t5-base", "google/flan-t5-base"])
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    parser.add_argument("--sample", type=int, default=3, help="questions of each set")
    options = parser.parse_args()
    sets = load_data(DataRequest(options.data, sample=options.sample)).sets
    pairs = [(question.text, question.context) for source in sets for question in source.questions()]
    for checkpoint in options.checkpoints:
        print(f"{checkpoint}, {len(pairs)} questions")
        for (label, dtype), value in largest_activations(checkpoint, pairs).items():
            print(f"  {label}: {value:,.0f}, in {dtype}, which holds {torch.finfo(dtype).max:.3g}", flush=True)


if __name__ == "__main__":
    launch(main)
