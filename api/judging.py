"""`--judge` and `--labels`: who may overrule the rules' verdicts."""

import os
import uuid
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from ..engine.answering.endpoint import MOST_REQUESTS, Endpoint, names_endpoint, parse_endpoint
from ..engine.answering.endpoint_answerer import EndpointAnswerer
from ..engine.answering.function import FunctionAnswerer, awaited, function_label
from ..engine.data.labels import read_labels
from ..engine.data.request import DataRequest
from ..engine.data.sets import Data
from ..engine.kinds import kind_of
from ..engine.runs.finished import FinishedRun
from ..engine.runs.judged import judged
from ..engine.scoring.judge import TEMPLATE, Judge, as_answers
from ..engine.scoring.labels import Labels, labels_in
from ..engine.scoring.verdicts import Verdicts
from ..engine.text.turns import Prompt
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import Options, option
from ..engine.utils.progress import log
from ..engine.utils.storage import fingerprint
from ..engine.utils.workspace import Workspace
from .endpoints import configured
from .planning import Cluster, RunOptions, plan_reader
from .readers import find_reader

_GROUP = "Verdicts"
_VERDICT_TOKENS = 8
_tokens = weakref.WeakKeyDictionary[Any, str]()  # a function stays itself for as long as the program holds it


@dataclass(frozen=True)
class VerdictOptions(Options):
    judge: Any = option(
        None,
        "A chat model or MODEL@URL that judges each answer which is no exact match.",
        "READER",
        parse=lambda given: parse_endpoint(given) if names_endpoint(given) else given,
        group=_GROUP,
    )
    judge_version: str | None = option(
        None,
        "Vouch that the judge is unchanged, so that other runs reuse its verdicts.",
        "TEXT",
        parse=str,
        group=_GROUP,
    )
    judge_api_key_env: str | None = option(
        None, "The environment variable that holds the key of the judge's endpoint.", "NAME", group=_GROUP
    )
    judge_concurrency: int | None = option(None, "Requests to the judge at once. Default: 8.", "N", group=_GROUP)
    labels: Any = option(
        None, "People's verdicts: a table of id, prediction and correct.", "FILE", parse=lambda v: v, group=_GROUP
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.judge_version is not None and self.judge is None:
            raise InputError(f"{flag('judge-version')} vouches for a judge, and there is none. Give {flag('judge')}.")
        for name, value in (
            ("judge-api-key-env", self.judge_api_key_env),
            ("judge-concurrency", self.judge_concurrency),
        ):
            if value is not None and not isinstance(self.judge, Endpoint):
                raise InputError(f"{flag(name)} is for a judge that is an endpoint. Give {flag('judge', 'MODEL@URL')}.")
        if self.judge_concurrency is not None and not 1 <= self.judge_concurrency <= MOST_REQUESTS:
            raise InputError(
                f"{flag('judge-concurrency', self.judge_concurrency)} is out of range. Give 1 to {MOST_REQUESTS}."
            )

    def verdicts(self) -> Verdicts:
        labels = Labels(() if self.labels is None else read_labels(self.labels))
        if isinstance(judge := self.judge, Endpoint):
            options = {"api_key_env": self.judge_api_key_env, "concurrency": self.judge_concurrency}
            judge = configured(judge, options, "judge-")
        return Verdicts(None if judge is None else _judge(judge, self.judge_version), labels)


def judged_runs(runs: Sequence[FinishedRun], verdicts: Verdicts) -> list[FinishedRun]:
    """A label that one of them was stored with holds for the others too."""
    require_labelled((record.id for run in runs for record in run.records()), verdicts)
    stored = [run for run in runs if any(entry.labelled for entry in run.results.sets.values())]
    labels = Labels([*(label for run in stored for label in labels_in(run.records())), *verdicts.labels.all])
    return [judged(run, replace(verdicts, labels=labels)) for run in runs]


def require_labelled(ids: Iterable[str], verdicts: Verdicts) -> None:
    labels = verdicts.labels.all
    known = set(ids if labels else ())
    if labels and (unknown := sum(label.id not in known for label in labels)):
        if unknown == len(labels):
            raise InputError(f"No id of {flag('labels')} is a question here, such as {labels[0].id}. Check the file.")
        log.info("%d of the %d labels are for no question that is being scored.", unknown, len(labels))


def _judge(given: Any, version: str | None) -> Judge:
    if isinstance(given, Endpoint):
        served = EndpointAnswerer(given, Prompt(TEMPLATE), given.model, version, None, judges=True)
        settings = fingerprint(given.extra_body)[:6] if given.extra_body else None
        return Judge(served, " ".join(filter(None, (str(given), version, settings))))
    if callable(given):
        return _function_judge(given, version)
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"A {type(given).__name__} is no {flag('judge')}. Give a chat model, an endpoint or a function."
        )
    if version is not None:
        raise InputError(f"qaeval sees for itself whether a model has changed. Leave {flag('judge-version')} out.")
    model = find_reader(Workspace(), given, hub=True)
    if kind_of(model.card).output != "text":
        raise InputError(f"{flag('judge', given)} is extractive, and cannot write a verdict. Give a chat model.")
    options = RunOptions(length="full", template=TEMPLATE, max_answer_tokens=_VERDICT_TOKENS)
    planned = plan_reader(model, [options], Cluster(options, ExitStack()), None)
    answerer = next(planned.evaluations(Data([], {}, DataRequest()))).answerer
    return Judge(answerer, f"{model.card.name} {answerer.profile.fingerprints['weights'][:6]}")


def _function_judge(function: Any, version: str | None) -> Judge:
    label, code = function_label(function), getattr(function, "__code__", None)
    answerer = FunctionAnswerer(as_answers(lambda cases: awaited(function(cases))), label, version, None)
    if version is None:
        token = uuid.uuid4().hex
        with suppress(TypeError):  # it cannot be hashed or weakly held
            token = _tokens.setdefault(function, token)
        answerer.profile = replace(answerer.profile, fingerprints={"function": token})
        constants = [repr(value) for value in code.co_consts if not hasattr(value, "co_code")] if code else []
        version = fingerprint(code and (code.co_code.hex(), code.co_names), constants)[:6]
    return Judge(answerer, f"{label} {version}", obeys_text=False)
