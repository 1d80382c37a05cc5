"""Real tokenizers, as transformers and as qaeval hold them."""

from functools import cache

from transformers import AutoTokenizer

from qaeval.engine.text.tokenizer import Tokenizer

T5, BART = "google-t5/t5-small", "facebook/bart-large-cnn"


@cache
def tokenizers_of(name):
    reference = AutoTokenizer.from_pretrained(name)
    return reference, Tokenizer(reference.backend_tokenizer.to_str())
