"""The share of gold spans whose token labels decode back to exactly their text, for each tokenizer."""

import argparse

import transformers

from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.runtime.shards import cut_shards
from qaeval.engine.text.tokenizer import Tokenizer
from qaeval.train.labels import token_spans

from .common import launch

TOKENIZERS = [
    "google-t5/t5-small",
    "facebook/bart-large-cnn",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", default=TOKENIZERS)
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    options = parser.parse_args()
    sets = load_data(DataRequest(options.data)).sets
    for name in options.tokenizers:
        text = Tokenizer(transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer.to_str())
        exact = total = 0
        for shard in (shard for source in sets for shard in cut_shards(source.questions())):
            gold: dict[str, list[tuple[int, int]]] = {}
            for question in shard:
                gold.setdefault(question.context, []).extend(set(question.spans))
            for context in text.contexts(list(gold), lead=""):
                exact += sum(decodes for *_, decodes in token_spans(context, gold[context.text]))
                total += len(gold[context.text])
        print(f"{name}: {exact:,} of {total:,} spans, {100 * exact / total:.2f}%", flush=True)


if __name__ == "__main__":
    launch(main)
