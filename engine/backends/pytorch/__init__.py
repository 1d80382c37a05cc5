"""Readers as PyTorch modules over transformers' layers. Importing any module here imports torch."""
