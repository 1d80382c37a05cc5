"""The `qaeval` command. Its options are public; the Python names under this package are not."""

from .app import main

__all__ = ["main"]
