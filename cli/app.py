"""The `qaeval` program: its commands, and how notices and failures reach the user."""

import io
import logging
import os
import sys
from importlib import metadata
from typing import Annotated

import typer
from typer import Option

from ..engine.utils.errors import QaevalError
from ..engine.utils.progress import log, stderr
from .commands import evaluating, judging, making, workspace

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (
    *(making.train, making.export, evaluating.run, evaluating.score),
    *(judging.compare, judging.check, judging.report, judging.study),
    *(workspace.readers, workspace.doctor, workspace.clean),
):
    app.command()(_command)
_data = typer.Typer(no_args_is_help=True, help="The official MRQA files.")
_data.command("list")(workspace.data_list)
_data.command("fetch")(workspace.data_fetch)
app.add_typer(_data, name="data")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"qaeval {metadata.version('qaeval')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train, export and evaluate question-answering readers on the MRQA sets."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        stderr.print(("Warning: " if warning else "") + record.getMessage(), style="yellow" if warning else None)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn an expected failure into one line and an exit code."""
    if not stderr.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text, in a locale that cannot show it
    log.handlers = [_Notices()]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="qaeval")
    except QaevalError as error:
        stderr.print(f"Error: {error}", style="red")
        sys.exit(error.exit_code)
    except OSError as error:
        place = f" at {error.filename}" if error.filename else ""
        stderr.print(
            f"Error: {error.strerror or error}{place}. Mend that, and run the same command again.", style="red"
        )
        sys.exit(1)
