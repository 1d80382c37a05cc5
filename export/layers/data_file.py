"""The file beside an ONNX graph that holds its weights. Each goes there at once, so none stays in memory."""

from typing import BinaryIO

import numpy as np
import onnx_ir as ir

from ...engine.utils.threads import stop_if_abandoned

_PAGE, _LINE = 1 << 16, 64  # weights that start on such a page can be mapped into memory on every platform
_LARGE = 1 << 20  # bytes; and the elements that are converted at a time
_TILE = 128  # columns. A transposed matrix is copied several times faster in tiles that fit the cache.


class DataFile:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name

    def add(self, name: str, values: np.ndarray, dtype: np.dtype) -> ir.ExternalTensor:
        stop_if_abandoned()
        size = values.size * dtype.itemsize
        self._file.write(bytes(-self._file.tell() % (_PAGE if size > _LARGE else _LINE)))
        offset, rows = self._file.tell(), max(_TILE, _LARGE * len(values) // values.size)
        for row in range(0, len(values), rows):
            self._file.write(_contiguous(values[row : row + rows], dtype).view(np.uint8).data)
        kind, shape = ir.DataType.from_numpy(dtype), ir.Shape(values.shape)
        return ir.ExternalTensor(self._name, offset, size, kind, shape=shape, name=name)


def _contiguous(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if values.ndim != 2 or values.flags.c_contiguous:
        return np.ascontiguousarray(values, dtype)
    copy = np.empty(values.shape, dtype)
    for column in range(0, values.shape[1], _TILE):
        copy[:, column : column + _TILE] = values[:, column : column + _TILE]
    return copy
