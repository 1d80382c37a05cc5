"""Decoder-only models: a KV cache in which prompts share their prefixes, and the steps that fill it."""
