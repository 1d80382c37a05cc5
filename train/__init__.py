"""Data in, checkpoint out. Only the names in `__all__` are public."""

from .reader import train_reader

__all__ = ["train_reader"]
