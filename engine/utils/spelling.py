"""Errors and notices name an option as the caller wrote it.

Messages are written with flags, as in `--batch-size 0`. On their way out of a public function that becomes
`batch_size=0`, and out of a plan `batch-size = 0`. A whole `qaeval` command in a message stays as it is.
"""

import inspect
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, TypeVar

from .errors import QaevalError, escape_controls
from .options import Option, Options
from .progress import log

F = TypeVar("F", bound=Callable[..., Any])
Respell = Callable[[str], str]

_spelling: ContextVar[Respell | None] = ContextVar("spelling", default=None)
_KEPT = r"qaeval (?:run|export|train|check|clean|study|score|threshold)\b.*?(?=[.,](?: |$)|$)|(?<= )'[^']*'"
_FLAG = re.compile(rf"{_KEPT}|(?<![^\s(])--([a-z][a-z0-9-]*)(?: ('[^']*'|\S+?)(?=[.,:;]?(?:\s|$))( is\b|: )?)?")
_VALUE = re.compile(r"(?P<number>-?\d[\d.e+-]*|nan|inf)|(?P<placeholder>[A-Z_]{2,}|[A-Z])|'.*'|\S+=\S+")


def _respeller(options: Iterable[Option], names: Mapping[str, str], equals: str, true: str) -> Respell:
    """`names` maps each flag that the caller has to the caller's name for it."""
    known = {entry.flag: entry for entry in options}

    def respell(match: re.Match[str]) -> str:
        flag, word, after = match.groups()
        if flag not in names:
            return match[0] if flag is None else f"--{flag}{_FLAG.sub(respell, match[0][len(flag) + 2 :])}"
        name, entry = names[flag], known.get(flag)
        rest = _FLAG.sub(respell, match[0][len(flag) + 2 :])
        if "=" in name or (entry and entry.default is False):
            return (name if "=" in name else f"{name}{equals}{true}") + rest
        choices = [*entry.choices, *re.findall(r"[a-z]+", entry.declaration.metavar or "")] if entry else []
        value = _VALUE.fullmatch(word or "")
        if not (word and (value or after or word in choices)):
            return f"`{name}`{rest}"
        bare = value and (value["number"] or value["placeholder"] or word.startswith("'"))
        return f"{name}{equals}{word if bare else json.dumps(word, ensure_ascii=False)}{after or ''}"

    return partial(_FLAG.sub, respell)


def plan_spelling(*classes: type[Options]) -> Respell:
    options = [entry for cls in classes for entry in cls.declared()]
    return _respeller(options, {entry.flag: entry.flag for entry in options}, " = ", "true")


@contextmanager
def spelled(respell: Respell = str) -> Iterator[None]:
    """By default, the flags stay."""
    token = _spelling.set(respell)
    try:
        yield
    except QaevalError as error:
        error.args = (respell(str(error)),)
        raise
    finally:
        _spelling.reset(token)


def public(*classes: type[Options], **renamed: str) -> Callable[[F], F]:
    """Marks a public function, whose keywords are options of `classes`. `renamed` has those that are called otherwise.

    Where the function takes `**options`, its signature lists them, for `help` and for a notebook's completion.
    """
    options = [entry for cls in classes for entry in cls.declared()]

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        own = {name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        if len(own) < len(signature.parameters):
            keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
            own |= {o.name: keyword(o.name, default=o.default, annotation=o.type) for o in options if o.name not in own}
        flags = {entry.name: entry.flag for entry in options}
        names = {flags.get(name, name.replace("_", "-")): name for name in own}
        respell = _respeller(options, names | {k.replace("_", "-"): v for k, v in renamed.items()}, "=", "True")

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with nullcontext() if _spelling.get() else spelled(respell):
                return function(*arguments, **keywords)

        call.__signature__ = signature.replace(parameters=list(own.values()))  # type: ignore[attr-defined]
        return call  # type: ignore[return-value]

    return decorate


def _prepare_notice(record: logging.LogRecord) -> bool:
    record.msg, record.args = escape_controls((_spelling.get() or str)(record.getMessage())), ()
    return True


log.addFilter(_prepare_notice)
