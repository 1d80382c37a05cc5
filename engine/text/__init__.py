"""Text in, model inputs out: the tokenizer, templates and windows."""
