"""Errors and notices name an option as the caller wrote it: `--batch-size 0`, `batch_size=0` or `batch-size = 0`."""

import inspect
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, TypeVar

from .errors import Flag, QaevalError, Spelling, message_parts, message_text, missing_package
from .options import Option, Options
from .progress import log

F = TypeVar("F", bound=Callable[..., Any])
_spelling: ContextVar[Spelling | None] = ContextVar("spelling", default=None)


def _speller(options: Iterable[Option], names: Mapping[str, str], equals: str, true: str) -> Spelling:
    """`names` maps each flag that the caller has to the caller's name for it."""
    switches = {entry.flag for entry in options if entry.default is False}

    def spell(flag: Flag) -> str:
        if not (name := names.get(flag.name)):
            return str(flag)
        if "=" in name or flag.name in switches:
            return name if "=" in name else f"{name}{equals}{true}"
        if flag.value is None:
            return f"`{name}`"
        bare = not isinstance(flag.value, str) or flag.value.isupper() or flag.value.startswith(("'", '"'))
        return f"{name}{equals}{flag.value if bare else json.dumps(flag.value, ensure_ascii=False)}"

    return spell


def plan_spelling(*classes: type[Options]) -> Spelling:
    options = [entry for cls in classes for entry in cls.declared()]
    return _speller(options, {entry.flag: entry.flag for entry in options}, " = ", "true")


@contextmanager
def spelled(spelling: Spelling = str) -> Iterator[None]:
    """By default, the flags stay."""
    token = _spelling.set(spelling)
    try:
        yield
    except QaevalError as error:
        error.spell(spelling)
        raise
    except ModuleNotFoundError as error:
        raise missing_package(error) from error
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
        spelling = _speller(options, names | {k.replace("_", "-"): v for k, v in renamed.items()}, "=", "True")

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with nullcontext() if _spelling.get() else spelled(spelling):
                return function(*arguments, **keywords)

        call.__signature__ = signature.replace(parameters=list(own.values()))  # type: ignore[attr-defined]
        return call  # type: ignore[return-value]

    return decorate


def _prepare_notice(record: logging.LogRecord) -> bool:
    record.msg, record.args = message_text(message_parts(record.getMessage()), _spelling.get() or str), ()
    return True


log.addFilter(_prepare_notice)
