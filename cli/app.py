"""The `qaeval` program: its commands, and how notices and failures reach the user."""

import atexit
import gc
import io
import logging
import sys
from typing import Annotated

import typer
from typer import Option

from ..engine.utils.errors import QaevalError, escape_controls
from ..engine.utils.progress import log, stderr
from ..engine.utils.spelling import spelled
from ..engine.utils.version import __version__
from .commands import (
    check,
    choose,
    clean,
    compare,
    data,
    doctor,
    export,
    readers,
    report,
    run,
    score,
    study,
    threshold,
    train,
)
from .usage import Command

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (
    *(choose.choose, train.train, export.export, run.run, score.score),
    *(compare.compare, threshold.threshold, check.check, report.report, study.study),
    *(readers.readers, doctor.doctor, clean.clean),
):
    app.command(cls=Command)(_command)
app.add_typer(data.data, name="data")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"qaeval {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Choose, train, export and evaluate question-answering readers, on your data or the MRQA sets."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        stderr.print(("Warning: " if warning else "") + record.getMessage(), style="yellow" if warning else None)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn an expected failure into one line and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text, in a locale that cannot show it
    if arguments is None:  # the process is its own. Importing torch makes a million objects, none of which is garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    log.handlers = [_Notices()]
    log.setLevel(logging.INFO)
    try:
        with spelled():
            app(arguments, prog_name="qaeval")
    except QaevalError as error:
        stderr.print(f"Error: {error}", style="red")
        sys.exit(error.exit_code)
    except OSError as error:
        place = f" at {escape_controls(str(error.filename))}" if error.filename else ""
        stderr.print(f"Error: {error.strerror or error}{place}. Fix that, and run the same command again.", style="red")
        sys.exit(1)
