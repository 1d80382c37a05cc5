"""Checkpoint in, reader folder out. Only the names in `__all__` are public."""

from .reader import export_reader

__all__ = ["export_reader"]
