"""`evaluate`: readers and data in, runs out."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, overload

from .. import engine
from ..engine.answering.endpoint import Endpoint, names_endpoint, parse_endpoint
from ..engine.answering.function import AnswerFunction
from ..engine.data.request import DataRequest, given_data
from ..engine.data.sets import Data, load_data
from ..engine.runs.folder import end_attempt
from ..engine.runs.loop import Evaluation, run_evaluation
from ..engine.scoring.verdicts import Verdicts
from ..engine.text.settings import Length
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import as_text
from ..engine.utils.spelling import public
from ..engine.utils.storage import safe_name
from ..engine.utils.workspace import Workspace, require_name
from .judging import VerdictOptions, require_labelled
from .planning import Cluster, RunOptions, plan_reader, require_effect
from .readers import find_reader, from_checkpoint
from .run import Run, conclude


@dataclass(frozen=True)
class EvaluateOptions(VerdictOptions, RunOptions):
    pass


ReaderLike = str | os.PathLike[str] | engine.Reader | Endpoint | AnswerFunction


@overload
def evaluate(reader: list[ReaderLike], data: Any = None, **options: Any) -> list[Run]: ...
@overload
def evaluate(reader: ReaderLike, data: Any = None, *, length: list[Length], **options: Any) -> list[Run]: ...
@overload
def evaluate(
    reader: ReaderLike, data: Any = None, *, prompts: str | os.PathLike[str] | Mapping[str, Any], **options: Any
) -> list[Run]: ...
@overload
def evaluate(reader: ReaderLike, data: Any = None, *, length: Length = ..., **options: Any) -> Run: ...
@public(EvaluateOptions, checkpoint="reader")
def evaluate(
    reader: ReaderLike | Sequence[ReaderLike], data: Any = None, *, name: str | None = None, **options: Any
) -> Run | list[Run]:
    """Answer the questions of `data` with a reader, and give the `Run`.

    `reader` is a Hub id, a checkpoint or reader folder, a workspace name, a `Reader`, "MODEL@URL", an `Endpoint`, or
    a function, plain or async, from a list of (question, context) pairs to a list of answers. `data` is a path,
    several paths, "sample", a list of dicts, or a table of pandas, Polars, pyarrow or `datasets`. The keywords are the
    options of `qaeval run`.

    `name` is the run's label. The answers of a function or an endpoint outlive the call only under a `version`. With
    a list of readers or of lengths, or with `prompts`, the result is a list of runs.
    """
    with Workspace().attempt("run") as attempt:
        readers = list(reader) if isinstance(reader, list | tuple) else [reader]
        if not readers or (name is not None and len(readers) > 1):
            raise InputError("Give at least one reader, and a name only with one.")
        name = None if name is None else require_name("name", as_text(name))
        lengths = EvaluateOptions.for_each_length(options | {"data": given_data(data)})
        runs = list(run_readers([found_reader(given) for given in readers], lengths, name=name))
        conclude(attempt, [run._finished for run in runs])
    listed = any(isinstance(given, list | tuple) for given in (reader, options.get("length")))
    return runs if listed or lengths[0].prompts else runs[0]


def run_command(
    names: Sequence[str], checkpoints: Sequence[str], options: Mapping[str, Any], done: Callable[[Run], None]
) -> None:
    """`qaeval run`, which is told of each run as it ends."""
    with Workspace().attempt("run") as attempt:
        lengths, runs = EvaluateOptions.for_each_length(options), []
        for run in run_readers(command_readers(names, checkpoints), lengths):
            done(run)
            runs.append(run._finished)
        conclude(attempt, runs, warn=False)


def found_reader(given: Any) -> Any:
    """What a caller names or gives, as `plan_reader` takes it."""
    if names_endpoint(given):
        return parse_endpoint(given)
    return find_reader(Workspace(), given, hub=True) if isinstance(given, str | os.PathLike) else given


def command_readers(names: Sequence[str], checkpoints: Sequence[str]) -> list[Any]:
    """Those that `qaeval run` names: by default, all that were exported into the workspace."""
    workspace = Workspace()
    models = [found_reader(name) for name in dict.fromkeys(names or ([] if checkpoints else workspace.readers()))]
    if any(map(names_endpoint, checkpoints)):
        raise InputError(f"An endpoint is no checkpoint. Give it as {flag('reader', 'MODEL@URL')}.")
    models += [from_checkpoint(workspace, source) for source in dict.fromkeys(checkpoints)]
    if not models:
        raise InputError(
            f"The workspace {workspace.home} holds no reader. Run qaeval export first, or give "
            f"{flag('checkpoint', 'ID_OR_DIR')}."
        )
    return models


def plan_evaluations(
    readers: Sequence[Any],
    lengths: Sequence[RunOptions],
    stack: ExitStack,
    load: Callable[[DataRequest], Data] = load_data,
    name: str | None = None,
) -> tuple[list[str], list[Evaluation]]:
    """A label and an evaluation for each reader at each length. All that can be checked is checked before any export.

    `readers` are as `found_reader` gives them, and `lengths` differ in nothing else. `stack` must outlast the runs.
    """
    first = lengths[0]
    cluster = Cluster(first, stack)
    require_effect(lengths, readers)
    planned = [plan_reader(reader, lengths, cluster, name) for reader in readers]
    labels = [label for plan in planned for label in plan.labels]
    if first.out and len(set(labels)) < len(labels):
        raise InputError(f"Two of {', '.join(labels)} share a name, and so a folder in {flag('out')}. Run them apart.")
    data = load(first.request)
    verdicts = first.verdicts() if isinstance(first, VerdictOptions) else Verdicts()
    require_labelled((query.id for source in data.sets for query in source.queries()), verdicts)
    return labels, [replace(task, verdicts=verdicts) for plan in planned for task in plan.evaluations(data)]


def run_readers(
    readers: Sequence[Any],
    lengths: Sequence[RunOptions],
    load: Callable[[DataRequest], Data] = load_data,
    name: str | None = None,
    ends: bool = True,
) -> Iterator[Run]:
    """Each run of `plan_evaluations`, as it ends. Without `ends`, the caller calls `end_attempt` later."""
    first, folders = lengths[0], []
    with ExitStack() as stack:
        labels, tasks = plan_evaluations(readers, lengths, stack, load, name)
        for label, task in zip(labels, tasks, strict=True):
            out = first.out and first.out / (safe_name(label) if len(labels) > 1 else "")
            finished = run_evaluation(task, out, first.fresh)
            folders.append(finished.path)
            yield Run(finished)
        for folder in folders * ends:  # only now, so that a command which stops later does not pay for these again
            end_attempt(folder)
