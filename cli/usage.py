"""A command that fails on its own flags must not leave an earlier success standing for it."""

from itertools import pairwise
from typing import Any

from typer.core import TyperCommand

from ..api.checking import Reports
from ..engine.utils.workspace import Workspace


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if hasattr(error, "format_message") and not ctx.resilient_parsing:  # a usage error, and not --help
                _record(self.name or "", given, error.format_message())
            raise


def _record(command: str, words: list[str], reason: str) -> None:
    def value(flag: str) -> str | None:
        """Read by hand, since the parser has given up."""
        parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
        return next((after for part, after in pairwise(parts) if part == flag and not after.startswith("--")), None)

    if command in ("run", "score", "choose") or (command == "study" and "--dry-run" not in words):
        Workspace().refuse_latest(f"{command} failed: {reason}")
    elif command == "check":
        Reports({name: value(f"--{name}") for name in ("junit", "markdown")}, value("--baseline")).write_error(reason)
