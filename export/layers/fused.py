"""The shared layers on qaeval's own operators. A product takes its activation, gate and residual into the same node."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ...engine.families.architecture import Architecture, Stack
from .builder import GraphBuilder, Value
from .network import Attend, Network, Weights, activation_form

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

    def affine(self, x: Value, matrix: np.ndarray, bias: np.ndarray | None, dtype: DTypeLike) -> Value:
        return self.linears.dense(self.g, x, matrix, bias, Epilogue())

    def norm(self, x: Value, role: str, layer: int = 0) -> Value:
        parts = ("weight",) if self.model.norm.form == "rms" else ("weight", "bias")
        constants = (self.g.constant(self.weights[f"{self.name(role, layer)}.{part}"], np.float32) for part in parts)
        return self.g.op("qaeval.Norm", x, *constants, epsilon=float(self.model.norm.epsilon))

    def _sublayer(self, x: Value, layer: int, norm: str, body: Attend, body_type: DTypeLike, out: str) -> Value:
        y = body(self.norm(x, norm, layer) if self.model.norm.first else x, layer)
        product = self.linears.sparse if self.model.sparse_activations and out == "down" else self.linears.dense
        x = product(self.g, y, *self.joined([self.name(out, layer)]), Epilogue(residual=x))
        return x if self.model.norm.first else self.norm(x, norm, layer)

    def _expand(self, x: Value, layer: int) -> Value:
        gated = "gate" in self.stack.names
        epilogue = Epilogue(activation_form(self.model.activation), self.linear(x, layer, "up") if gated else None)
        return self.linears.dense(self.g, x, *self.joined([self.name("gate" if gated else "up", layer)]), epilogue)
