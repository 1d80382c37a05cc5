"""The product that skips the zeros after T5's ReLU."""

import numpy as np
import pytest

from qaeval.engine.backends.sessions import open_session
from qaeval.export.layers.builder import GraphBuilder
from qaeval.export.layers.sparse import sparse_product


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-5), (True, 0.03)])
def test_it_is_the_dense_product_at_any_length_and_density(tmp_path, int8, tolerance):
    random, g = np.random.default_rng(0), GraphBuilder({"": 23, "com.microsoft": 1})
    matrix = (random.normal(size=(200, 24)) * random.lognormal(size=(200, 1))).astype(np.float32)
    matrix[7], matrix[:, 3] = 0, 0
    y = sparse_product(g, g.input("x", np.float32, [1, "length", 200]), matrix, None, int8)
    g.output("y", y, np.float32, [1, "length", 24])
    g.save(tmp_path / "product.onnx")
    session = open_session(tmp_path / "product.onnx", 1)
    for length in (1, 47, 48, 49, 97, 300):
        for density in (0, 0.02, 1):
            x = (random.uniform(0.5, 1, (length, 200)) * (random.random((length, 200)) < density)).astype(np.float32)
            found, expected = session.run(None, {"x": x[None]})[0][0], x @ matrix
            assert np.linalg.norm(found - expected) <= 2 * tolerance * np.linalg.norm(expected), (length, density)
    if not int8:
        x[5, 9] = np.nan
        assert np.isnan(session.run(None, {"x": x[None]})[0][0, 5]).all()
