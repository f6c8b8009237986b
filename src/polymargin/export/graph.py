"""Building an ONNX graph with expressions, as in `x.op("Exp") / (x + 1)`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSETS = {"": 18, "ai.onnx.ml": 3}
RESERVED_PREFIX = "polymargin/"

_CELLS_PER_BATCH = 2**22
_ML_OPERATORS = {"LabelEncoder", "TreeEnsembleRegressor"}

Shape = Sequence[int | str | None]


class Graph:
    """Nodes in the order of their making. A subgraph shares its parent's supply of names."""

    def __init__(self, names: Iterator[str] | None = None) -> None:
        self._names = names or (f"{RESERVED_PREFIX}{number}" for number in count())
        self._proto = onnx.GraphProto(name=next(self._names))

    def subgraph(self) -> "Graph":
        return Graph(self._names)

    def input(self, dtype: Any, shape: Shape, name: str | None = None) -> "Value":
        name = name or next(self._names)
        self._proto.input.append(_describe(name, dtype, shape))
        return Value(self, name)

    def output(self, value: "Value", dtype: Any, shape: Shape, name: str | None = None) -> None:
        name = name or next(self._names)
        self._proto.node.append(helper.make_node("Identity", [value.name], [name]))
        self._proto.output.append(_describe(name, dtype, shape))

    def constant(self, array: Any) -> "Value":
        """Python's integers become int64 and its floats float64."""
        name = next(self._names)
        self._proto.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return Value(self, name)

    def ops(self, kind: str, n_outputs: int, *inputs: Any, **attributes: Any) -> list["Value"]:
        """Add a node. Inputs that are not values of a graph become constants."""
        names = [(x if isinstance(x, Value) else self.constant(x)).name for x in inputs]
        outputs = [next(self._names) for _ in range(n_outputs)]
        domain = "ai.onnx.ml" if kind in _ML_OPERATORS else None
        self._proto.node.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return [Value(self, name) for name in outputs]

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> "Value":
        """Add a node that has one output."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def finish(self) -> onnx.GraphProto:
        return self._proto


@dataclass(frozen=True)
class Value:
    """A tensor in a graph."""

    graph: Graph
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        """Apply an operator whose first input is this value."""
        return self.graph.op(kind, self, *others, **attributes)

    def cast(self, dtype: Any) -> "Value":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, positions: Any) -> "Value":
        return self.op("Gather", np.asarray(positions, np.int64), axis=1)

    def filled(self, fills: Any) -> "Value":
        """Replace NaN."""
        return self.op("IsNaN").op("Where", fills, self)

    def centred(self) -> "Value":
        return self - self.op("ReduceMean", [1])

    def normalised(self) -> "Value":
        return self / self.op("ReduceSum", [-1])

    def _reflected(self, kind: str, other: Any) -> "Value":
        return self.graph.op(kind, other, self)

    __add__ = partialmethod(op, "Add")
    __sub__ = partialmethod(op, "Sub")
    __mul__ = partialmethod(op, "Mul")
    __truediv__ = partialmethod(op, "Div")
    __matmul__ = partialmethod(op, "MatMul")
    __neg__ = partialmethod(op, "Neg")
    __rsub__ = partialmethod(_reflected, "Sub")
    __rtruediv__ = partialmethod(_reflected, "Div")


def in_batches(rows: Value, cells_per_row: int, function: Callable[[Value], Value]) -> Value:
    """Apply a function between float64 matrices a few rows at a time, to bound its memory."""
    body = rows.graph.subgraph()
    body.output(function(body.input(np.float64, [None, None])), np.float64, [None, None])
    batches = rows.op("SplitToSequence", _CELLS_PER_BATCH // cells_per_row + 1)
    return batches.op("SequenceMap", body=body.finish()).op("ConcatFromSequence", axis=0)


def _describe(name: str, dtype: Any, shape: Shape) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)
