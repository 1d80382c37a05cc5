"""Quantizes a matrix [channels, columns], and lays it out for the kernels, as kernels/README.md describes."""

from typing import NamedTuple

import numpy as np

PANEL, STRIP, SPARSE_STRIP, BLOCK = 16, 32, 64, 64
_COLUMNS = 8 * STRIP

# The most Euclidean length of a column, and of the 16 int8 weights that share an int16 sum. With the limits of
# kernels/quantize.c on the input, and with rounding, no sum can overflow.
INT16_LENGTH, INT8_LENGTH = 46000, 161
INT16_MAX, SMALL = 32767, 16383  # the largest weight: in general, and where Winograd's inner product may be used


class Packed(NamedTuple):
    weights: np.ndarray
    steps: np.ndarray  # what one unit is worth, for each padded column
    offsets: np.ndarray | None = None


def padded(array: np.ndarray, *multiples: int) -> np.ndarray:
    """With zeros, up to a multiple on each axis."""
    widths = [(0, -size % multiple) for size, multiple in zip(array.shape, multiples, strict=True)]
    return np.pad(array, widths) if any(after for _, after in widths) else array


def quantize_int16(matrix: np.ndarray, largest: int = INT16_MAX) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.sqrt(np.einsum("kn,kn->n", matrix, matrix, dtype=np.float64))
    return _rounded(matrix, np.maximum(lengths / INT16_LENGTH, _largest(matrix) / largest), np.int16)


def quantize_int8(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without VNNI, two neighbouring products are added with saturation, so their weights sum to at most 128."""
    pairs = matrix[0::2] + matrix[1::2]
    lengths = np.sqrt(_by_int16_sum(np.square(matrix)).max(axis=(0, 1)))
    steps = np.maximum(np.maximum(_largest(matrix), _largest(pairs)) / 127, lengths / INT8_LENGTH)
    return _rounded(matrix, steps, np.int8)


def pack_int16(matrix: np.ndarray, largest: int = INT16_MAX) -> Packed:
    """A few columns at a time, so that a vocabulary's matrix is never copied whole."""
    rows, columns = (
        -(-size // multiple) * multiple for size, multiple in zip(matrix.shape, (BLOCK, STRIP), strict=True)
    )
    packed = Packed(np.empty((columns // PANEL, rows // 2, PANEL, 2), np.int16), np.empty(columns, np.float32))
    for at in range(0, columns, _COLUMNS):
        some = padded(matrix[:, at : at + _COLUMNS], BLOCK, STRIP)
        units, packed.steps[at : at + _COLUMNS] = quantize_int16(some, largest)
        pairs = np.ascontiguousarray(units.T).view(np.int32)  # of two channels, which move as one
        panels = pairs.reshape(-1, PANEL, rows // 2).transpose(0, 2, 1)
        packed.weights.view(np.int32)[at // PANEL : (at + _COLUMNS) // PANEL, ..., 0] = panels
    return packed


def pack_int8(matrix: np.ndarray) -> Packed:
    units, steps = quantize_int8(padded(matrix, BLOCK, STRIP))
    offsets = -128 * _by_int16_sum(units.astype(np.int32))  # [blocks, 2, columns]
    halves = offsets[:, 0] & 0xFFFF | offsets[:, 1] << 16
    lines = np.concatenate([halves, offsets.sum(axis=(0, 1))[None]]).astype(np.int32)
    return Packed(_in_panels(units), steps, lines.reshape(len(lines), -1, PANEL).transpose(1, 0, 2))


def pack_sparse(matrix: np.ndarray) -> Packed:
    units, steps = quantize_int16(padded(matrix, 1, SPARSE_STRIP))
    strips = units.reshape(len(units), -1, 2, 2, PANEL).transpose(1, 0, 2, 4, 3)
    return Packed(strips.reshape(-1, len(units), SPARSE_STRIP), steps)


def _largest(matrix: np.ndarray) -> np.ndarray:
    return np.maximum(matrix.max(axis=0), -matrix.min(axis=0))


def _rounded(matrix: np.ndarray, steps: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """A column that is not finite keeps a step that is not, and so gives no finite output."""
    steps = np.maximum(steps, 1e-30).astype(np.float32)
    with np.errstate(invalid="ignore"):
        scaled = matrix / steps
        return np.rint(scaled, out=scaled).astype(dtype), steps


def _by_int16_sum(matrix: np.ndarray) -> np.ndarray:
    """[blocks of 32 channels, 2, columns]: the totals of the channels 0, 1, 4, 5 and so on, and of the others."""
    return matrix.reshape(-1, 8, 2, 2, matrix.shape[1]).sum(axis=(1, 3))


def _in_panels(units: np.ndarray) -> np.ndarray:
    """[panels, steps, PANEL, the channels of a step], where a step is 4 bytes of channels."""
    together = 4 // units.itemsize
    return units.reshape(len(units) // together, together, -1, PANEL).transpose(2, 0, 3, 1)
