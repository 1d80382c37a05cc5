"""`run` and `score`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ...engine.backends.registry import BackendName
from ...engine.data.fetch import require_all
from ...engine.data.sets import DataRequest
from ...engine.runs.predictions import score_predictions
from ...engine.text.settings import DEFAULT_LENGTH, AnswerOptions, SpanScore
from ...engine.utils.progress import log
from ...engine.utils.storage import to_json
from ...engine.utils.workspace import Workspace
from .. import options as opt
from .. import running, tables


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
    columns: opt.Columns = None,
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
    restore_text: Annotated[
        bool, Option("--restore-text", help="Put back characters of the context that a generator cannot write.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS|local", help="Use every GPU, or core, of a Ray cluster or this machine.")
    ] = None,
    out: opt.Out = None,
    fresh: opt.Fresh = False,
    json: opt.Json = False,
) -> None:
    """Evaluate readers: EM, F1, speed and latency for each set."""
    lengths = dict.fromkeys(map(opt.parse_length, length or [str(DEFAULT_LENGTH)]))
    request = running.RunRequest(
        data=DataRequest(data or (), opt.split_sets(sets), limit, sample, columns),
        readers=reader or (),
        checkpoint=checkpoint,
        options=[
            AnswerOptions(tokens, max_answer_tokens, overlap, span_score, template, restore_text) for tokens in lengths
        ],
        backend=backend,
        device=device,
        precision=precision,
        recheck=not no_recheck,
        batch_size=batch_size,
        out=out,
        fresh=fresh,
        ray=ray,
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
    require_all(finished[0].missing_sets)


def score(
    predictions: Annotated[Path, Option(metavar="FILE", help="A JSON object from question id to answer text.")],
    data: opt.DataPaths = None,
    sets: opt.Sets = None,
    limit: opt.Limit = None,
    sample: opt.Sample = None,
    columns: opt.Columns = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the scores as a run folder.")] = None,
    fresh: opt.Fresh = False,
    json: opt.Json = False,
) -> None:
    """Score predictions that were made elsewhere, with the official EM and F1."""
    request = DataRequest(data or (), opt.split_sets(sets), limit, sample, columns)
    scores = score_predictions(predictions, request, Workspace().downloads, out, fresh)
    if out:
        Workspace().set_latest_run(out)
    if json:
        typer.echo(to_json(scores), nl=False)
    else:
        tables.print_scores(scores)
    require_all(scores.missing_sets)
