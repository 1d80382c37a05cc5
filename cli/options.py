"""Gives a command the options that a class of the API declares."""

import inspect
from collections.abc import Callable
from typing import Annotated

import typer

from ..engine.utils.options import Option, Options

Json = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder, or the word latest.")]


def takes(options: type[Options]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command's `**options` become those of the class, after its own parameters."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        command.__signature__ = inspect.Signature([*own, *map(_parameter, options.declared())])  # type: ignore[attr-defined]
        return command

    return decorate


def _parameter(entry: Option) -> inspect.Parameter:
    declared, kind, default = entry.declaration, entry.type, entry.default
    if declared.parse:
        kind, default = (list[str] if declared.repeat else str) | None, None
    info = typer.Option(f"--{entry.flag}", metavar=declared.metavar, help=declared.help, rich_help_panel=declared.group)
    return inspect.Parameter(
        entry.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )
