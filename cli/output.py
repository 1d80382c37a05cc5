"""What the commands write to standard output."""

import typer

from ..engine.analysis.tables import Table, blocks_text
from ..engine.utils.storage import to_json


def show(*blocks: str | Table) -> None:
    print(blocks_text(blocks))


def show_json(value: object) -> None:
    typer.echo(to_json(value), nl=False)
