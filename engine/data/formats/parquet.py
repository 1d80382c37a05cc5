"""Parquet, as the Hub holds its data sets.

A row group's `column()` must not be called: on damaged metadata, pyarrow aborts the process there.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow
from pyarrow.parquet import ParquetFile

from ...utils.errors import InputError, one_line
from ..text_files import LINE_LIMIT, require_sane_ratio
from .columns import Schema, find_columns, no_columns
from .rows import Row

_BATCH_ROWS = 32


def parquet_rows(path: Path, file: IO[bytes], schema: Schema) -> Iterator[Row]:
    try:
        table = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        require_sane_ratio(path, sum(group.total_byte_size for group in groups) + 64 * table.metadata.num_rows)
        names = tuple(table.schema_arrow.names)
        try:
            if not (columns := find_columns(names, schema)):
                raise InputError(no_columns(names, schema))
        except InputError as error:
            raise InputError(f"{path}: {error.quoted}") from error
        number, used = 0, [names[n] for n in columns.used]
        extra = [names[n] for n, _ in columns.extra if is_single_value(table.schema_arrow.field(n).type)]
        for batch in table.iter_batches(_BATCH_ROWS, columns=used + extra, use_threads=False):
            parts = zip(batch.schema.names, batch.columns, strict=True)
            if sum(column.nbytes for name, column in parts if name in used) > LINE_LIMIT * 4:
                raise InputError(f"{path}, from row {number + 1}: {_BATCH_ROWS} rows are over 64 MiB. Shorten them.")
            for cells in zip(*(shortest_floats(column).to_pylist() for column in batch.columns), strict=True):
                record = dict(zip(batch.schema.names, cells, strict=True))
                number += 1
                yield Row(f"row {number}", columns, [record.get(name) for name in names])
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is cut off or damaged ({one_line(error)[:120]}). Copy or download it again."
        ) from error


def is_single_value(kind: Any) -> bool:
    """Of an Arrow type. Bytes are left out, and so are times, since Python cannot hold all of them."""
    types = pyarrow.types
    left_out = types.is_nested, types.is_binary, types.is_large_binary, types.is_temporal
    return types.is_date(kind) or not any(is_that(kind) for is_that in left_out)


def shortest_floats(column: Any) -> Any:
    """A float32 of 0.1 stays 0.1, and does not become 0.10000000149."""

    def widened(kind: Any, to: Any) -> Any:
        if pyarrow.types.is_struct(kind):
            return pyarrow.struct([part.with_type(widened(part.type, to)) for part in kind])
        if hasattr(kind, "value_field") and (inner := widened(kind.value_type, to)) != kind.value_type:
            return pyarrow.large_list(inner)
        return to if pyarrow.types.is_float32(kind) else kind

    as_text = widened(column.type, pyarrow.string())
    return column if as_text == column.type else column.cast(as_text).cast(widened(column.type, pyarrow.float64()))
