"""The commands. Each parses its options, calls one workflow and prints."""

import logging
import os
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ..engine.analysis.check import MAX_F1_DROP, Gate
from ..engine.analysis.predictions import score_predictions
from ..engine.backends.choice import BackendName
from ..engine.data.catalog import OFFICIAL_FILES
from ..engine.data.fetch import explain, fetch
from ..engine.data.sets import DataRequest
from ..engine.data.sources import choose_sets
from ..engine.errors import InputError, QaevalError, RunError
from ..engine.progress import log, stderr
from ..engine.readers.folder import FloatPrecision, Target
from ..engine.readers.settings import DEFAULT_LENGTH, Options, SpanScore
from ..engine.storage import to_json
from ..engine.workspace import Workspace
from ..train import recipe, train_reader
from . import checking, exporting, running, tables
from . import options as opt
from .doctor import diagnose

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
data_app = typer.Typer(no_args_is_help=True, help="The official MRQA files.")
app.add_typer(data_app, name="data")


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


@app.command()
def train(
    reader: Annotated[str | None, Option(metavar="PRESET", help="One of the nine that qaeval readers lists.")] = None,
    backbone: opt.Backbone = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="CHECKPOINT", help="Continue from a checkpoint, or a trained reader.")
    ] = None,
    name: Annotated[str | None, Option(help="The trained reader's name. Default: the preset's.")] = None,
    data: opt.DataPaths = None,
    sets: opt.Sets = None,
    limit: opt.Limit = None,
    sample: opt.Sample = None,
    dev: Annotated[list[str] | None, Option(metavar="PATH", help="Data for an F1 after each epoch.")] = None,
    epochs: Annotated[int, Option(metavar="N", help="Passes over the data.")] = recipe.EPOCHS,
    lr: Annotated[float, Option(metavar="X", help="The peak learning rate.")] = recipe.LEARNING_RATE,
    batch_size: Annotated[
        int, Option(metavar="N", help="Inputs in one update, over all devices. It needs no more memory when larger.")
    ] = recipe.BATCH_SIZE,
    seed: Annotated[int, Option(metavar="N", help="Fixes the new head, the order and dropout.")] = recipe.SEED,
    template: opt.TemplateText = None,
    keep: Annotated[recipe.Keep, Option(help="The epoch with the best dev F1, or the last.")] = "best",
    device: Annotated[str | None, Option(metavar="cpu|cuda", help="Default: the GPU, where there is one.")] = None,
    precision: Annotated[FloatPrecision | None, Option(help="Default: mixed, where the hardware has it.")] = None,
    gradient_checkpointing: Annotated[
        bool, Option("--gradient-checkpointing", help="Recompute activations. Default: only where memory is short.")
    ] = False,
    out: opt.Out = None,
    fresh: opt.Fresh = False,
) -> None:
    """Train a reader. The same command resumes a training that was stopped."""
    folder = train_reader(
        reader,
        backbone=backbone,
        start_from=start_from,
        name=name,
        data=data or (),
        sets=opt.split_sets(sets),
        limit=limit,
        sample=sample,
        dev=dev or (),
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        seed=seed,
        template=template,
        keep=keep,
        device=device,
        precision=precision,
        gradient_checkpointing=gradient_checkpointing,
        out=out,
        fresh=fresh,
    )
    if log.isEnabledFor(logging.INFO):
        tables.print_training(folder)


@app.command()
def export(
    reader: Annotated[
        str | None, Option(metavar="NAME", help="A preset or a trained reader; with --checkpoint, the name to give it.")
    ] = None,
    backbone: opt.Backbone = None,
    checkpoint: opt.CheckpointName = None,
    target: Annotated[
        Target, Option(help="What will run the graphs. run derives the others when it needs them.")
    ] = "cpu",
    precision: opt.PrecisionName = None,
    out: opt.Out = None,
) -> None:
    """Export a reader to ONNX, and check it against transformers."""
    workspace = Workspace()
    chosen = exporting.choose_checkpoint(workspace, reader, backbone, checkpoint)
    tables.print_export(exporting.export(workspace, chosen, target, precision, out))


@app.command()
def run(
    reader: Annotated[
        list[str] | None, Option(metavar="NAME_OR_DIR", help="Repeat for several. Default: every exported reader.")
    ] = None,
    checkpoint: opt.CheckpointName = None,
    length: Annotated[
        list[str] | None, Option(metavar="N|full", help="Tokens in one model input. Repeat for several. Default: 512.")
    ] = None,
    data: opt.DataPaths = None,
    sets: opt.Sets = None,
    limit: opt.Limit = None,
    sample: opt.Sample = None,
    backend: Annotated[BackendName | None, Option(help="Default: tensorrt where it can run, else onnx.")] = None,
    device: Annotated[str | None, Option(metavar="cpu|cuda[:N]", help="Default: the GPU, where there is one.")] = None,
    precision: opt.PrecisionName = None,
    no_recheck: Annotated[
        bool, Option("--no-recheck", help="With int8: do not work out close calls again in fp32.")
    ] = False,
    batch_size: Annotated[
        int | None,
        Option(metavar="N", help="Questions in a batch; 1 gives one question's latency. Default: automatic."),
    ] = None,
    max_answer_tokens: Annotated[int | None, Option(metavar="N", help="Default: 30 for a span, 16 generated.")] = None,
    overlap: Annotated[int | None, Option(metavar="N", help="Tokens that two windows share. Default: 128.")] = None,
    span_score: Annotated[
        SpanScore | None, Option(help="How windows compete: by summed logits (default), or by probability.")
    ] = None,
    template: opt.TemplateText = None,
    out: opt.Out = None,
    fresh: opt.Fresh = False,
    json: opt.Json = False,
) -> None:
    """Evaluate readers: EM, F1, speed and latency for each set."""
    lengths = dict.fromkeys(map(opt.parse_length, length or [str(DEFAULT_LENGTH)]))
    request = running.RunRequest(
        data=DataRequest(data or (), opt.split_sets(sets), limit, sample),
        readers=reader or (),
        checkpoint=checkpoint,
        options=[Options(tokens, max_answer_tokens, overlap, span_score, template) for tokens in lengths],
        backend=backend,
        device=device,
        precision=precision,
        recheck=not no_recheck,
        batch_size=batch_size,
        out=out,
        fresh=fresh,
    )
    finished = []
    for folder, results in running.run(Workspace(), request):
        finished.append(results)
        if json:
            log.info("Run folder: %s", folder)
        else:
            tables.print_results(results, folder)
    if json:
        typer.echo(to_json(finished[0] if len(finished) == 1 else finished), nl=False)
    _require_all(finished[0].missing_sets)


@app.command()
def score(
    predictions: Annotated[Path, Option(metavar="FILE", help="A JSON object from question id to answer text.")],
    data: opt.DataPaths = None,
    sets: opt.Sets = None,
    limit: opt.Limit = None,
    sample: opt.Sample = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the scores as a run folder.")] = None,
    fresh: opt.Fresh = False,
    json: opt.Json = False,
) -> None:
    """Score predictions that were made elsewhere, with the official EM and F1."""
    request = DataRequest(data or (), opt.split_sets(sets), limit, sample)
    scores = score_predictions(predictions, request, Workspace().downloads, out, fresh)
    if out:
        Workspace().set_latest_run(out)
    if json:
        typer.echo(to_json(scores), nl=False)
    else:
        tables.print_scores(scores)
    _require_all(scores.missing_sets)


@app.command()
def check(
    run: Annotated[str, Argument(metavar="RUN", help="A run folder, or the word latest.")],
    baseline: Annotated[str | None, Option(metavar="RUN_OR_FILE", help="What the run must not fall behind.")] = None,
    save_baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Write the run as a baseline to commit. It holds none of the text.")
    ] = None,
    max_f1_drop: Annotated[float, Option(metavar="X", help="F1 points that a set may lose.")] = MAX_F1_DROP,
    max_changed: Annotated[
        float | None, Option(metavar="PERCENT", help="The share of a set's answers that may change. Default: any.")
    ] = None,
    max_slowdown: Annotated[
        float | None, Option(metavar="RATIO", help="The most time, over the baseline's, as in 1.2. Default: any.")
    ] = None,
    common_questions: Annotated[
        bool, Option("--common-questions", help="Compare only the questions that both sides have.")
    ] = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write the verdict as JUnit XML.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write the verdict as Markdown.")] = None,
) -> None:
    """Fail when a run is worse than its baseline: the regression gate for CI."""
    gate = Gate(max_f1_drop, max_changed, max_slowdown, common_questions)
    if save_baseline and baseline is None:
        if gate != Gate() or junit or markdown:
            raise InputError("--save-baseline checks nothing. Give limits and reports with --baseline.")
        checking.save_baseline(Workspace(), run, save_baseline)
    elif save_baseline or not baseline:
        raise InputError("Give either --baseline RUN_OR_FILE or --save-baseline FILE.")
    elif not checking.check(Workspace(), run, baseline, gate, junit, markdown):
        raise typer.Exit(1)


@app.command()
def readers() -> None:
    """List the nine presets, and the readers in the workspace."""
    tables.print_readers(Workspace())


@app.command()
def doctor() -> None:
    """Show versions, devices and usable backends, and what to install for the rest."""
    diagnose()


@data_app.command("list")
def data_list() -> None:
    """List the 12 dev sets and the 6 training sets."""
    tables.print_official_files(Workspace())


@data_app.command("fetch")
def data_fetch(
    sets: opt.Sets = None, split: Annotated[Literal["dev", "train", "all"], Option(help="Which files.")] = "dev"
) -> None:
    """Download official files into the workspace, and verify their checksums."""
    files = [file for file in OFFICIAL_FILES if split in ("all", file.split)]
    names = choose_sets(opt.split_sets(sets), [file.set for file in files])
    paths, failures = fetch([file for file in files if file.set in names], Workspace().downloads)
    for path in paths:
        print(path)
    _require_all(failures)


def _require_all(missing_sets: dict[str, str]) -> None:
    if missing_sets:
        raise RunError(explain(missing_sets))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        stderr.print(("Warning: " if warning else "") + record.getMessage(), style="yellow" if warning else None)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn an expected failure into one line and an exit code."""
    if not stderr.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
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
