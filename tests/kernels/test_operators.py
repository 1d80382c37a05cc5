"""Each operator on each instruction set: the products against exact integers, and the rest against float64."""

import os
import subprocess
import sys
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from scipy import special

from qaeval.export.quantization import packing
from qaeval.export.quantization.int8 import hadamard
from support import kernel_builds
from support.kernel_builds import run_node

F = np.float32
ROUGH = "amx_bf16"
NAMES = [name for name in kernel_builds.SETUP["INSTRUCTION_SETS"] if name != ROUGH]
SANITIZED = os.environ.get("SANITIZED_KERNELS")  # a library, when this file runs under AddressSanitizer
FORMS = ["int16", "small", "sparse", "int8"]  # small: int16 with weights that allow Winograd's inner product
SHAPES = [(0, 5, 3), (1, 1, 1), (1, 768, 33), (7, 63, 17), (13, 65, 64), (25, 200, 97), (530, 128, 40), (11, 3072, 16)]
SHAPES += [(16, 64, 16), (33, 130, 48), (49, 64, 31), (230, 3072, 33)]  # around the tiles and bands of AMX
SHAPES += [(rows, 65, 33) for rows in (*range(47, 60), 63, 64, 319, 320, 575, 576)]  # and of Winograd's
SHAPES += [(rows, 70, 35) for rows in (2, 3, 4, 5, 6, 8, 9, 10, 12)]  # each count of rows has loops of its own


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return lambda name: SANITIZED or kernel_builds.runnable(name, tmp_path_factory.getbasetemp())


@pytest.fixture(params=NAMES[:1] if SANITIZED else NAMES)
def library(request, libraries):
    return libraries(request.param)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(F)


def rotation_of(channels):
    return int(np.gcd(-(-channels // 64) * 64, 256))


def product(library, form, x, matrix, bias=None, factor=None, residual=None, **options):
    """For int8, `matrix` is that of the rotated input."""
    if form == "small":
        form, options["small"], pack = "int16", 1, partial(packing.pack_int16, largest=packing.SMALL)
    else:
        pack = {"int16": packing.pack_int16, "sparse": packing.pack_sparse, "int8": packing.pack_int8}[form]
    packed = pack(matrix)
    bias = packing.padded(np.zeros(1, F) if bias is None else bias, len(packed.steps))
    inputs = [x, packed.weights, packed.steps, bias, factor, residual]
    if form == "int8":
        ones = packing.padded(np.ones(x.shape[1], F), 64)
        inputs += [packed.offsets, 0 * ones, ones]
        options["rotation"] = rotation_of(x.shape[1])
    return run_node(library, f"{form.title()}Linear", *inputs, columns=matrix.shape[1], **options)


def halved(values, axis, until=1):
    """A sum in the kernels' order, so that a row's step is theirs to the last bit."""
    while values.shape[axis] > until:
        values = np.add(*np.split(values, 2, axis))
    return values


def rotated(x):
    x, size = packing.padded(x, 1, 64), rotation_of(x.shape[1])
    for distance in 2 ** np.arange(size.bit_length() - 1):
        a, b = np.moveaxis(x.reshape(len(x), x.shape[1] // (2 * distance), 2, distance), 2, 0)
        x = np.stack([a + b, a - b], axis=2).reshape(x.shape)
    return x


def exact_product(form, x, matrix):
    """In int64, where nothing overflows."""
    if form == "int8":
        x = rotated(x)
        squares = halved(halved(np.square(x).reshape(len(x), x.shape[1] // 32, 8, 2, 2), 2), 4)
        by_length, limit = np.sqrt(squares.max(axis=(1, 2, 3, 4))) / F(198), F(127)
        weights, steps = packing.quantize_int8(packing.padded(matrix, 64, 1))
    else:
        blocks = np.square(packing.padded(x, 1, 64)).reshape(len(x), -(-x.shape[1] // 64), 64)
        by_length, limit = np.sqrt(halved(np.cumsum(blocks, axis=1)[:, -1], 1)[:, 0]) / F(46000), F(32767)
        weights, steps = packing.quantize_int16(matrix, 16383 if form == "small" else 32767)
    step = np.maximum(np.maximum(by_length, np.abs(x).max(axis=1) / limit), F(1e-18))[:, None]
    sums = np.rint(x * (F(1) / step)).astype(np.int64) @ weights.astype(np.int64)
    return sums.astype(F) * step * steps


@pytest.mark.parametrize("form", FORMS)
def test_products_equal_exact_integer_arithmetic_on_any_shape(library, form):
    for seed, (rows, channels, columns) in enumerate(SHAPES):
        random = np.random.default_rng(seed)
        x, matrix = (random.standard_t(3, shape).astype(F) for shape in ((rows, channels), (channels, columns)))
        x[random.random(x.shape) < 0.9 * (form == "sparse")] = 0
        x[2::5] *= 1e12
        x[3::5] *= 1e-12
        x[4::10, channels // 2] = 1e5
        x[9::10] = 0
        matrix[:, 1::9] = 0
        found = product(library, form, x, matrix, threads=1 + seed % 3)
        np.testing.assert_array_equal(found, exact_product(form, x, matrix), strict=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("channels", [64, 768, 65536])
def test_no_sum_overflows_where_input_and_weights_point_the_same_way(library, form, channels):
    """Those are the worst cases, by the Cauchy-Schwarz inequality."""
    patterns = np.zeros((8, channels), F)
    patterns[0], patterns[1], patterns[2] = 1, np.sign(normal(0, channels)), normal(1, channels)
    patterns[3, 0], patterns[4, :2], patterns[5, :2], patterns[6, [0, 1, 4]], patterns[7, ::4] = 1, 1, (1, -1), 1, 1
    patterns = np.concatenate([patterns, -patterns])
    if form == "small":  # enough rows for Winograd's form, and ones with as many large channels as a row can have
        patterns = np.concatenate([patterns, *(sign * np.tri(24, channels, dtype=F) for sign in (1, -1))])
    size = rotation_of(channels)
    x = (patterns.reshape(16, -1, size) @ hadamard(size)).reshape(16, -1) if form == "int8" else patterns
    found = product(library, form, x, patterns.T)
    np.testing.assert_array_equal(found, exact_product(form, x, patterns.T))
    gain = np.sqrt(size) if form == "int8" else 1
    assert np.diag(found) == pytest.approx(gain * np.square(patterns).sum(axis=1), rel=0.03)


@pytest.mark.parametrize("form", ["int16", "sparse"])
def test_int16_is_within_a_thousandth_of_float64(library, form):
    x, matrix = normal(0, 20, 3072), normal(1, 3072, 50)
    expected = x.astype(float) @ matrix
    assert np.linalg.norm(product(library, form, x, matrix) - expected) < 1e-3 * np.linalg.norm(expected)


ACTIVATIONS = [
    lambda x: x,
    lambda x: np.maximum(x, 0),
    lambda x: x * special.ndtr(x),
    lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
    lambda x: x * special.expit(x),
]


@pytest.mark.parametrize("activation", range(len(ACTIVATIONS)))
def test_the_epilogue_is_bias_activation_factor_and_residual(library, activation):
    bias = np.concatenate([np.linspace(-12, 12, 2001), [-1e9, -1e4, -100, 100, 1e4, 1e9]]).astype(F)
    x, matrix, expected = np.zeros((3, 2), F), np.ones((2, len(bias)), F), ACTIVATIONS[activation](bias.astype(float))
    alone = product(library, "int16", x, matrix, bias, activation=activation)
    assert alone[0] == pytest.approx(expected, abs=1e-6, rel=1e-6)
    factor, residual = normal(0, 3, len(bias)), normal(1, 3, len(bias))
    found = product(library, "int16", x, matrix, bias, factor, residual, activation=activation)
    np.testing.assert_array_equal(found, alone * factor + residual)


def test_groups_are_independent_products(library):
    x, matrices = normal(0, 14, 3 * 20), normal(1, 3, 20, 9)
    parts = [packing.pack_int16(matrix) for matrix in matrices]
    weights, steps = np.concatenate([p.weights for p in parts]), np.concatenate([p.steps for p in parts])
    found = run_node(library, "Int16Linear", x, weights, steps, 0 * steps, columns=9, groups=3)
    expected = [exact_product("int16", *pair) for pair in zip(np.hsplit(x, 3), matrices, strict=True)]
    np.testing.assert_array_equal(found, np.hstack(expected))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 3e38])
def test_a_value_that_is_not_finite_makes_its_row_nan_and_no_other(library, form, bad):
    x, matrix = normal(0, 140, 70), normal(1, 70, 9)
    clean = x.copy()
    x[::2][np.arange(70), np.arange(70)] = bad
    for activation in range(1 if form == "sparse" else len(ACTIVATIONS)):
        found = product(library, form, x, matrix, activation=activation)
        assert np.isnan(found[::2]).all()
        np.testing.assert_array_equal(found[1::2], product(library, form, clean, matrix, activation=activation)[1::2])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_weight_that_is_not_finite_makes_its_column_nan(library, form, bad):
    matrix = normal(1, 70, 9)
    matrix[5, 3] = bad
    found = product(library, form, normal(0, 4, 70), matrix, activation=int(form != "sparse"))
    assert (np.isnan(found) == (np.arange(9) == 3)).all()


def streamed(library, path, x, columns, *inputs, bf16=0, cut=0, **options):
    """`columns` is [groups * out, in]."""
    content = bytes(20) + columns.astype(ml_dtypes.bfloat16 if bf16 else F).tobytes()
    path.write_bytes(content[: len(content) - cut])
    options |= {"offset": 20, "bf16": bf16, "columns": len(columns) // options.get("groups", 1)}
    with path.open("rb") as file:
        return run_node(library, "StreamedLinear", x, np.int32([file.fileno()]), *inputs, **options)


@pytest.mark.parametrize("bf16", [0, 1])
def test_a_streamed_product_equals_float64_and_each_row_is_as_it_is_alone(library, tmp_path, bf16):
    shapes = [(0, 5, 3, 1), (1, 1, 1, 1), (7, 63, 17, 1), (17, 257, 49, 1), (35, 530, 100, 1), (33, 20, 9, 3)]
    for rows, channels, columns, groups in shapes:
        x, matrices = normal(0, rows, groups * channels), normal(1, groups, columns, channels)
        matrices = matrices.astype(ml_dtypes.bfloat16).astype(F) if bf16 else matrices
        bias, factor, residual = normal(2, groups * columns), *normal(3, 2, rows, groups * columns)
        run = partial(streamed, library, tmp_path / "weights", bf16=bf16, groups=groups, activation=2, threads=2)
        found = run(x, np.vstack(matrices), bias, factor, residual)
        sums = np.hstack([part.astype(float) @ m.T for part, m in zip(np.hsplit(x, groups), matrices, strict=True)])
        np.testing.assert_allclose(found, ACTIVATIONS[2](sums + bias) * factor + residual, atol=2e-4)
        np.testing.assert_array_equal(run(x[-1:], np.vstack(matrices), bias, factor[-1:], residual[-1:]), found[-1:])


def test_a_streamed_product_refuses_a_file_that_is_cut_short(library, tmp_path):
    with pytest.raises(Exception, match="weights cannot be read"):
        streamed(library, tmp_path / "weights", normal(0, 2, 8), normal(1, 60, 8), cut=1)


@pytest.mark.skipif(bool(SANITIZED) and not SANITIZED.endswith(f"{ROUGH}.so"), reason="another library is under test")
def test_the_rough_product_equals_float64_on_operands_in_bf16(libraries):
    def in_bf16(values):
        """Halves round away from 0."""
        return ((values.astype(F).view(np.uint32) + 0x8000) & 0xFFFF0000).view(F).astype(float)

    for seed, (rows, channels, columns) in enumerate([*SHAPES[:12], (390, 600, 33)]):
        x, matrix, bias = normal(seed, rows, channels), normal(1, channels, columns), normal(2, columns)
        x[5::9, -1] = [np.nan, np.inf][seed % 2]
        units, steps = packing.quantize_int16(matrix, packing.SMALL)
        with np.errstate(invalid="ignore"):
            expected = np.maximum(in_bf16(x) @ in_bf16(units) * steps + bias, 0) + bias
        expected[5::9] = np.nan
        residual, options = np.tile(bias, (rows, 1)), {"activation": 1, "threads": 1 + seed % 3}
        found = product(libraries(ROUGH), "small", x, matrix, bias, None, residual, **options)
        np.testing.assert_allclose(found, expected, atol=1e-3)
    x, parts = normal(0, 40, 3 * 20), [packing.pack_int16(matrix) for matrix in normal(1, 3, 20, 9)]
    weights, steps = np.concatenate([p.weights for p in parts]), np.concatenate([p.steps for p in parts])
    found = run_node(libraries(ROUGH), "Int16Linear", x, weights, steps, 0 * steps, columns=9, groups=3)
    np.testing.assert_allclose(found, np.hstack(list(map(np.matmul, np.hsplit(x, 3), normal(1, 3, 20, 9)))), atol=0.1)


def exact_attention(query, key, value, scale, bias=0):
    return special.softmax(scale * query.astype(float) @ key.T + bias, axis=1) @ value


@pytest.mark.parametrize(("int16", "tolerance"), [(0, 1e-4), (1, 0.01)])
@pytest.mark.parametrize(("reach", "causal"), [(None, 0), (5, 0), (1, 1), (128, 1)])
def test_attention_equals_float64(library, reach, causal, int16, tolerance):
    for length, heads, size in [(0, 1, 4), (1, 1, 1), (7, 3, 5), (17, 2, 64), (33, 2, 8), (150, 2, 27), (300, 1, 16)]:
        joined, table, bias = 2 * normal(length, 1, length, 3 * heads * size), None, np.zeros(heads)
        if reach:
            table = np.where(causal & (np.arange(-reach, reach + 1) > 0), F(-1e9), normal(1, heads, 2 * reach + 1))
            bias = table[:, np.clip(np.arange(length) - np.arange(length)[:, None], -reach, reach) + reach]
        options = {"heads": heads, "columns": heads * size, "scale": 0.3, "causal": causal, "threads": 2}
        found = run_node(library, "Attention", joined, joined, table, int16=int16, **options)
        assert found.shape == (1, length, heads * size)
        parts = joined.reshape(length, 3, heads, size).transpose(2, 1, 0, 3)
        for head in range(heads if length else 0):
            expected = exact_attention(*parts[head], 0.3, bias[head])
            np.testing.assert_allclose(np.hsplit(found[0], heads)[head], expected, atol=tolerance)


@pytest.mark.parametrize("size", [1, 3, 64, 256])
def test_attention_in_int16_does_not_overflow_where_all_points_the_same_way(library, size):
    for sign in (1, -1):
        joined = np.full((1, 130, 3 * size), sign, F)
        joined[0, ::50, size : 2 * size] *= 0.5
        found = run_node(library, "Attention", joined, joined, heads=1, columns=size, scale=2 / size, int16=1)
        np.testing.assert_allclose(found, sign, atol=1e-3)
        joined[0, ::50, 2 * size :] = 9
        found = run_node(library, "Attention", joined, joined, heads=1, columns=size, scale=2 / size, int16=1)
        np.testing.assert_allclose(found[0], exact_attention(*np.hsplit(joined[0], 3), 2 / size), atol=2e-3)


def test_attention_in_int16_keeps_a_long_inputs_small_weights_and_small_channels(library):
    """The first key takes 96% of all attention, and each other one a 100,000th. One channel is 1,000 times the rest."""
    query, memory = np.zeros((1, 1, 4), F), np.zeros((1, 4000, 8), F)
    query[0, 0, 0], memory[0, 0, 0], memory[0, :, 1], memory[0, 1:, 4:] = 1, np.log(1e5), 1000, (1000, 1, 1, 1)
    found = run_node(library, "Attention", query, memory, heads=1, columns=4, scale=1.0, int16=1)
    np.testing.assert_allclose(found[0], exact_attention(query[0], *np.hsplit(memory[0], 2), 1), rtol=0.02)


@pytest.mark.parametrize("int16", [0, 1])
@pytest.mark.parametrize("place", range(3))
def test_attention_to_another_input_passes_nan_on(library, place, int16):
    query, memory, options = normal(0, 1, 40, 6), normal(1, 1, 9, 12), {"heads": 1, "columns": 6, "scale": 1.0}
    options["int16"] = int16
    found = run_node(library, "Attention", query, memory, **options)
    np.testing.assert_allclose(
        found[0], exact_attention(query[0], *np.hsplit(memory[0], 2), 1), atol=2e-3 if int16 else 1e-5
    )
    [query[0, :, 0], memory[0, 4, :1], memory[0, 4, 6:7]][place][:] = np.nan
    assert np.isnan(run_node(library, "Attention", query, memory, **options)[0, :, 0]).all()


@pytest.mark.parametrize(("lengths", "heads"), [([], 2), ([1, 140, 77], 12), ([5, 9], 35)])
def test_attention_over_states_reads_each_row_to_its_length(library, lengths, heads):
    query, states = normal(0, len(lengths), heads, 29), normal(1, len(lengths), 140, 29)
    mask = np.where(np.arange(140) < np.reshape(lengths, (-1, 1, 1)), F(0), F(-np.inf))
    found = run_node(library, "StateAttention", query, states, mask, scale=0.5)
    expected = [exact_attention(query[n], states[n, :size], states[n, :size], 0.5) for n, size in enumerate(lengths)]
    np.testing.assert_allclose(found, np.reshape(expected, query.shape), atol=1e-5)


def test_each_chunk_attends_over_its_own_source(library):
    query, states = normal(0, 1, 9, 12 * 29), normal(1, 200, 29)
    starts, sources = np.int32([[0, 0], [1, 5], [7, 5], [9, 8]]), np.int32([[199, 1], [0, 140], [60, 77]])
    found = run_node(library, "SourceAttention", query, states, starts, sources, scale=0.5, threads=2)
    for token, (first, count) in enumerate(np.repeat(sources, [1, 6, 2], axis=0)):
        own = states[first : first + count]
        expected = exact_attention(query[0, token].reshape(12, 29), own, own, 0.5)
        np.testing.assert_allclose(found[0, token], expected.ravel(), atol=1e-5)
    for wrong in (sources + 1, sources - 1, sources[:2]):
        with pytest.raises(Exception, match="do not fit together"):
            run_node(library, "SourceAttention", query, states, starts, wrong)


@pytest.mark.parametrize(("rows", "steps", "reach"), [(0, 3, 0), (1, 1, 4), (3, 9, 4), (2, 140, 0), (2, 3, 128)])
def test_a_decoder_step_attends_over_its_cache(library, rows, steps, reach):
    query, keys, values = normal(0, rows, 1, 3 * 7), normal(1, rows, 3, steps, 7), normal(2, rows, 3, steps, 7)
    table = normal(3, 3, 2 * reach + 1)
    bias = table[:, np.maximum(np.arange(steps) - (steps - 1), -reach) + reach]
    found = run_node(library, "CacheAttention", query, keys, values, table if reach else None, scale=0.4, threads=2)
    expected = [
        exact_attention(np.hsplit(query[row], 3)[head], keys[row, head], values[row, head], 0.4, bias[head])
        for row in range(rows)
        for head in range(3)
    ]
    np.testing.assert_allclose(found, np.reshape(expected, query.shape), atol=1e-5)


@pytest.mark.parametrize(
    ("heads", "groups", "size", "window", "reach"),
    [(1, 1, 2, 0, 0), (6, 2, 20, 0, 0), (4, 1, 64, 37, 0), (2, 2, 8, 1, 0), (4, 2, 8, 0, 9)],
)
def test_paged_attention_equals_float64_however_a_prompt_is_cut(library, heads, groups, size, window, reach):
    x, behind = normal(0, 150, (heads + 2 * groups) * size), np.arange(150)[:, None] - np.arange(150)
    query, key, value = (
        np.hsplit(part, part.shape[1] // size) for part in np.hsplit(x, [heads * size, (heads + groups) * size])
    )
    mask, shared = np.where((behind >= 0) & (behind < (window or 150)), 0, -np.inf), heads // groups
    table = np.where(np.arange(-reach, reach + 1) > 0, F(-1e9), normal(1, heads, 2 * reach + 1))
    bias = mask + table[:, np.clip(-behind, -reach, reach) + reach]
    expected = np.hstack(
        [exact_attention(q, key[n // shared], value[n // shared], 0.3, bias[n]) for n, q in enumerate(query)]
    )
    slots, cache, found = np.random.default_rng(0).permutation(200)[:150], np.zeros((200, 2 * groups * size), F), []
    cache[slots] = x[:, heads * size :]
    for cuts in ([0, 150], [0, 1, 2, 40, 41, 149, 150]):
        starts = np.int32([cuts, np.cumsum([0, *cuts[:-1]])]).T
        past = np.int32(np.concatenate([slots[:cut] for cut in cuts[:-1]]))
        sizes = {"heads": heads, "groups": groups, "window": window, "scale": 0.3, "threads": 2}
        found.append(
            run_node(library, "PagedAttention", x[None], cache, starts, past, table if reach else None, **sizes)[0]
        )
    np.testing.assert_allclose(found[0], expected, atol=1e-5)
    np.testing.assert_array_equal(*found)
    with pytest.raises(Exception, match="do not fit together"):
        run_node(library, "PagedAttention", x[None], cache, starts, past + 100, **sizes)


@pytest.mark.parametrize(("int16", "tolerance"), [(0, 1e-5), (1, 2e-3)])
def test_local_attention_equals_float64(library, int16, tolerance):
    joined, table = normal(0, 1, 200, 24), np.where(np.abs(np.arange(-11, 12)) > 10, F(-1e9), F(0))[None]
    found = run_node(library, "Attention", joined, joined, table, heads=1, columns=8, scale=0.3, local=1, int16=int16)
    mask = np.where(np.abs(np.arange(200)[:, None] - np.arange(200)) > 10, -np.inf, 0)
    np.testing.assert_allclose(found[0], exact_attention(*np.hsplit(joined[0], 3), 0.3, mask), atol=tolerance)


@pytest.mark.parametrize(("rows", "size"), [(0, 4), (1, 2), (37, 40)])
def test_rotary_positions_are_complex_products(library, rows, size):
    x, angles = normal(0, rows, 3, size), normal(1, rows, 1, size)
    turned = np.prod(
        [low + 1j * high for low, high in (np.split(a, 2, -1) for a in np.broadcast_arrays(x, angles))], axis=0
    )
    expected = np.concatenate([np.concatenate([turned.real, turned.imag], -1)[:, :2], x[:, 2:]], 1)
    found = run_node(library, "Rotary", x.reshape(rows, 3 * size), angles[:, 0], columns=2 * size)
    np.testing.assert_allclose(found, expected.reshape(rows, 3 * size), atol=1e-5)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(("rows", "channels"), [(0, 4), (1, 1), (3, 37), (70, 768)])
def test_norms_equal_float64(library, centred, rows, channels):
    x, scale, shift = normal(0, rows, channels) + 3, normal(1, channels), normal(2, channels)
    x[2:3, -1], x[5:6, 0] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        y = x.astype(float) - centred * x.mean(axis=1, keepdims=True, dtype=float)
        expected = y / np.sqrt(np.square(y).mean(axis=1, keepdims=True) + 1e-3) * scale + centred * shift
    found = run_node(library, "Norm", x, scale, shift if centred else None, epsilon=1e-3, threads=2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_tensors_that_do_not_fit_are_refused_and_not_read(library):
    x, (weights, steps, _) = normal(0, 4, 64), packing.pack_int16(normal(1, 64, 32))
    for operator, inputs, attributes in [
        ("Int16Linear", (normal(0, 4, 65), weights, steps, steps), {"columns": 32}),
        ("Int16Linear", (x, weights, steps, steps), {"columns": 33}),
        ("Int16Linear", (x, weights, steps, steps, None, x), {"columns": 32}),
        ("Int16Linear", (x, weights, steps, steps), {"columns": 32, "activation": 9}),
        ("SparseLinear", (x, weights, steps, steps), {"columns": 32}),
        ("StreamedLinear", (x, np.int32([0]), steps), {"columns": 33}),
        ("Attention", (x[None], x[None]), {"columns": 64, "heads": 2}),
        ("StateAttention", (x[None], x[None], steps), {}),
        ("CacheAttention", (x[None], x[None, None], x[None, None]), {}),
        ("Norm", (x, steps), {}),
    ]:
        with pytest.raises(Exception, match="do not fit together"):
            run_node(library, operator, *inputs, **attributes)


if not SANITIZED:

    @pytest.mark.skipif(not kernel_builds.installed("avx2"), reason="SIMDe rounds twice where the CPU has no FMA")
    def test_every_instruction_set_gives_the_same_bits(libraries, tmp_path):
        """So that a Ray worker's CPU does not shape an answer."""
        x, matrix = normal(0, 50, 300), normal(1, 300, 40)
        table = np.where(np.arange(9) > 4, F(-1e9), normal(2, 2, 9))

        def outputs(library):
            yield from (product(library, form, x, matrix, matrix[0], activation=2) for form in ("small", "int8"))
            yield streamed(library, tmp_path / "weights", x, matrix.T, matrix[0], activation=2)
            for int16 in (0, 1):
                options = {"heads": 2, "columns": 100, "scale": 0.2, "causal": 1, "int16": int16}
                yield run_node(library, "Attention", x[None], x[None], table, **options)
            yield run_node(library, "Norm", x, x[0], x[1], epsilon=1e-5)

        for first, *others in zip(*(outputs(libraries(name)) for name in NAMES), strict=True):
            assert all((other == first).all() for other in others)

    @pytest.mark.slow
    @pytest.mark.parametrize("name", [*NAMES, ROUGH])
    def test_all_of_this_passes_under_address_sanitizer(name, tmp_path):
        library = kernel_builds.build(name, tmp_path / f"{name}.so", "-O0", "-g1", "-fsanitize=address")
        ask = [[*kernel_builds.COMPILER, f"-print-file-name={file}"] for file in ("libasan.so", "libstdc++.so.6")]
        preloaded = " ".join(subprocess.check_output(command, text=True).strip() for command in ask)
        settings = {"LD_PRELOAD": preloaded, "ASAN_OPTIONS": "detect_leaks=0", "SANITIZED_KERNELS": str(library)}
        command = [sys.executable, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider", "-qsx", __file__]
        command += ["-k", "rough"] * (name == ROUGH)
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-2000:] + done.stderr[:4000]
