"""The shared layers on qaeval's own operators. A product takes its activation, gate and residual into the same node."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ...engine.families.architecture import Architecture, Stack
from ...engine.families.family import activation_form
from .builder import GraphBuilder, Value
from .network import Attend, Network
from .weights import Weights

_ACTIVATIONS = (None, "relu", "gelu", "gelu_tanh", "silu")  # as kernels/kernels.h numbers them


class Epilogue(NamedTuple):
    """A product's output is activation(product) * factor + residual."""

    activation: str | None = None
    factor: Value | None = None
    residual: Value | None = None

    @property
    def activation_number(self) -> int:
        return _ACTIVATIONS.index(self.activation)


class Linears(Protocol):
    """Writes products with a matrix [in, out], in some precision."""

    exact: bool  # in fp32

    def dense(
        self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None, epilogue: Epilogue
    ) -> Value: ...

    def sparse(
        self, g: GraphBuilder, x: Value, matrix: np.ndarray, bias: np.ndarray | None, epilogue: Epilogue
    ) -> Value:
        """For an input that is mostly zero."""

    def grouped(self, g: GraphBuilder, x: Value, matrices: Sequence[np.ndarray], bias: np.ndarray | None) -> Value:
        """Each matrix takes its own share of the channels, and the outputs are joined."""


class FusedNetwork(Network):
    def __init__(
        self, graph: GraphBuilder, weights: Weights, model: Architecture, stack: Stack, linears: Linears
    ) -> None:
        super().__init__(graph, weights, model, stack)
        self.linears = linears

    @property
    def writes_products(self) -> bool:
        return True

    def affine(self, x: Value, matrix: np.ndarray, bias: np.ndarray | None, dtype: DTypeLike) -> Value:
        return self.linears.dense(self.g, x, matrix, bias, Epilogue())

    def _stream_norm(self, x: Value, role: str, layer: int) -> Value:
        return self.g.op("qaeval.Norm", x, *self.norm_weights(role, layer), epsilon=float(self.model.norm.epsilon))

    def joined_heads(self, x: Value, layer: int, positions: Value) -> Value:
        """`query_key_value`, side by side."""
        joined, angles = self._heads(x, layer), self.angles(layer, positions)
        if "query_norm" in self.stack.names or self.stack.query_growth:
            joined = self.g.op("Concat", *self._scaled_heads(joined, layer, positions), axis=-1)
        return self.g.op("qaeval.Rotary", joined, angles, columns=sum(self.attention.widths[:2])) if angles else joined

    def _sublayer(self, x: Value, layer: int, norm: str, body: Attend, body_type: DTypeLike, out: str) -> Value:
        y = body(self._before(x, norm, layer), layer)
        product = self.linears.sparse if self.model.sparse_activations and out == "down" else self.linears.dense
        operands = self.g, y, *self.joined([self.name(out, layer)])
        if f"{out}_norm" in self.stack.names:
            return self.g.op("Add", x, self.norm(product(*operands, Epilogue()), f"{out}_norm", layer))
        x = product(*operands, Epilogue(residual=x))
        return x if self.model.norm.first else self.norm(x, norm, layer)

    def _expand(self, x: Value, layer: int) -> Value:
        gated = "gate" in self.stack.names
        epilogue = Epilogue(activation_form(self.model.activation), self.linear(x, layer, "up") if gated else None)
        return self.linears.dense(self.g, x, *self.joined([self.name("gate" if gated else "up", layer)]), epilogue)
