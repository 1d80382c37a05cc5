"""A thin way to write an ONNX graph node by node, with its weights in a file beside it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import DTypeLike

from .data_file import DataFile

Value = ir.Value
Shape = Sequence[int | str | None]

_INLINE = 256  # bytes of a constant that stays in the graph itself
_data_file: ContextVar[DataFile | None] = ContextVar("data_file", default=None)


@contextmanager
def building(path: Path) -> Iterator[None]:
    """The graph that is built in this block, to be saved as `path`, keeps none of its weights in memory."""
    data = path.with_name(f"{path.name}.data")
    with data.open("wb") as file:
        token = _data_file.set(DataFile(file, data.name))
        try:
            yield
        finally:
            _data_file.reset(token)


def onnx_type(dtype: DTypeLike) -> ir.DataType:
    return ir.DataType.from_numpy(np.dtype(dtype))


class GraphBuilder:
    def __init__(self, opsets: dict[str, int], outer: "GraphBuilder | None" = None) -> None:
        """A loop's body has an `outer` graph, whose values it sees and which holds its constants."""
        self._graph = ir.Graph([], [], nodes=[], opset_imports=opsets, name="qaeval")
        self._outer = outer
        self._prefix = f"loop_{len(outer._graph)}_" if outer else ""
        self._data = _data_file.get()
        self.metadata: dict[str, str] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Value:
        value = ir.val(name, onnx_type(dtype), shape)
        self._graph.inputs.append(value)
        return value

    def output(self, name: str, value: Value, dtype: DTypeLike, shape: Shape) -> None:
        value.name, value.dtype, value.shape = name, onnx_type(dtype), ir.Shape(shape)
        self._graph.outputs.append(value)

    def constant(self, values: Any, dtype: DTypeLike = np.int64) -> Value:
        if self._outer:
            return self._outer.constant(values, dtype)
        name, array = f"constant_{len(self._graph.initializers)}", np.asarray(values)
        if self._data and array.size * np.dtype(dtype).itemsize > _INLINE:
            tensor: ir.TensorProtocol = self._data.add(name, array, np.dtype(dtype))
        else:
            tensor = ir.tensor(np.array(values, dtype, order="C"), name=name)  # a view would keep its file mapped
        value = ir.val(name, onnx_type(dtype), array.shape, const_value=tensor)
        self._graph.register_initializer(value)
        return value

    def stored(self, values: np.ndarray, dtype: DTypeLike) -> int:
        """Puts them into the data file, for an operator that reads them there. Gives their offset."""
        assert self._data
        return self._data.add("", values, np.dtype(dtype)).offset or 0

    def many(self, count: int, operator: str, *inputs: Value | None, **attributes: Any) -> Sequence[Value]:
        """A node with `count` outputs. A vendor's operator is named with its domain, as in `com.microsoft.Gelu`."""
        domain, _, name = operator.rpartition(".")
        node = ir.node(name, inputs, attributes, domain=domain, num_outputs=count)
        for number, value in enumerate(node.outputs if self._outer else ()):
            value.name = f"{self._prefix}{len(self._graph)}_{number}"
        self._graph.append(node)
        return node.outputs

    def op(self, operator: str, *inputs: Value | None, **attributes: Any) -> Value:
        return self.many(1, operator, *inputs, **attributes)[0]

    def affine(self, x: Value, matrix: np.ndarray, bias: np.ndarray | None, dtype: DTypeLike) -> Value:
        x = self.op("MatMul", x, self.constant(matrix, dtype))
        return x if bias is None else self.op("Add", x, self.constant(bias, dtype))

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.op("Cast", value, to=int(onnx_type(dtype)))

    def reshape(self, value: Value, *shape: int) -> Value:
        """A 0 keeps the input's size on that axis."""
        return self.op("Reshape", value, self.constant(shape))

    def unsqueeze(self, value: Value, *axes: int) -> Value:
        return self.op("Unsqueeze", value, self.constant(axes))

    def split(self, value: Value, count: int, axis: int = -1) -> Sequence[Value]:
        return self.many(count, "Split", value, axis=axis, num_outputs=count)

    def positions(self, value: Value, axis: int) -> Value:
        """0, 1, 2 and so on, along one axis of `value`."""
        size = self.op("Gather", self.op("Shape", value), self.constant(axis))
        return self.op("Range", self.constant(0), size, self.constant(1))

    def stacked(self, count: Value, width: int, make: Callable[["GraphBuilder", Value], Value]) -> Value:
        """The fp32 blocks [rows, width] that `make` writes for 0 up to `count`, one under the other."""
        body = GraphBuilder({}, self)
        number, going = body.input(f"{body._prefix}number", np.int64, []), body.input(f"{body._prefix}going", bool, [])
        above = body.input(f"{body._prefix}above", np.float32, [None, width])
        body.output(f"{body._prefix}goes_on", body.op("Identity", going), bool, [])
        body.output(
            f"{body._prefix}all", body.op("Concat", above, make(body, number), axis=0), np.float32, [None, width]
        )
        nothing = self.constant(np.zeros((0, width)), np.float32)
        return self.op("Loop", count, self.constant(True, bool), nothing, body=body._graph)

    def inline(self, other: ir.Graph, inputs: dict[str, Value]) -> list[Value]:
        """Move all of `other` here, fed from `inputs`, and give its outputs."""
        for value in other.inputs:
            value.replace_all_uses_with(inputs[str(value.name)])
        nodes, weights, outputs = list(other), list(other.initializers.values()), list(other.outputs)
        other.outputs.clear()
        other.initializers.clear()
        other.remove(nodes)
        for value in weights:
            self._graph.register_initializer(value)
        self._graph.extend(nodes)
        return outputs

    def save(self, path: Path) -> None:
        model = ir.Model(self._graph, ir_version=11, producer_name="qaeval", metadata_props=self.metadata)
        ir.save(model, path, external_data=None if self._data else f"{path.name}.data")
