"""Rows from a grid of cells, as CSV and workbooks have it: finds the header, and passes over what is not data."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...utils.errors import InputError
from .columns import Schema, find_columns, no_columns
from .rows import Row

HEADER_ROWS = 40  # the header has to be among these

Grid = Iterator[tuple[str, list[Any]]]  # each row's place and cells


def _blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def names_of(cells: list[Any]) -> tuple[str, ...]:
    return tuple(cell.strip() if isinstance(cell, str) else "" for cell in cells)


def numbered(schema: Schema) -> bool:
    """Whether `--columns` counts the columns of a file that has no header."""
    return bool(schema.named) and all(name.isascii() and name.isdigit() for _, name in schema.named)


def grid_rows(path: Path, grid: Grid, schema: Schema, ragged: bool) -> Iterator[Row]:
    """Where rows are not `ragged`, one with too few cells has lost some."""
    filled = ((place, cells) for place, cells in grid if not all(map(_blank, cells)))
    passed: list[tuple[str, tuple[str, ...]]] = []
    for place, cells in islice(filled, HEADER_ROWS):
        names = tuple(str(n + 1) for n in range(len(cells))) if numbered(schema) else names_of(cells)
        try:
            columns = find_columns(names, schema)
        except InputError as error:
            raise InputError(f"{path}, {place}: {error.quoted}") from error
        if columns:
            break
        passed.append((place, names))
    else:
        if not passed:
            return
        place, names = max(passed, key=lambda entry: sum(map(bool, entry[1])) > 1)  # the first that is no title
        raise InputError(f"{path}, {place}: {no_columns(names, schema)}")
    width = max(n for n, name in enumerate(names) if name) + 1
    needed = max([*columns.single.values(), *list(dict(columns.answers))[:1]]) + 1
    if above := [at for at, texts in passed if all(n < len(texts) and texts[n] for n in columns.used)]:
        raise InputError(
            f"{path}, {above[0]} looks like data, but stands above the header at {place}. Move it below, or remove it."
        )
    lead = columns.used[0]
    first = [(place, cells)] if numbered(schema) else []
    for place, values in chain(first, filled):
        if not all(map(_blank, values[width:])) or (len(values) < needed and not ragged):
            raise InputError(
                f"{path}, {place} has {len(values)} cell{'s' * (len(values) > 1)} under a header of {width}. Put a "
                "cell that holds the separator in quotes, and remove notes from below the table."
            )
        repeated = names_of([values[lead]]) == (names[lead],) if lead < len(values) else False
        if not repeated or names_of(values[:width]) != names[:width]:  # else the header again, where files were joined
            yield Row(place, columns, values + [None] * (width - len(values)), tabular=True)
