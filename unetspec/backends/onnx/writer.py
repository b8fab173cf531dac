"""Collects ONNX nodes and constants under unique names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from unetspec.ir.ops import weight_key
from unetspec.ir.ops.rules import Shape

Operand = str | int | float | Sequence[int] | NDArray[Any] | None  # a name, or a constant


@dataclass
class Writer:
    weights: Mapping[str, NDArray[Any]]
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    # Of the op that is being written:
    path: str = ""
    inputs: Sequence[str] = ()
    shapes: Sequence[Shape] = ()

    @property
    def x(self) -> str:
        return self.inputs[0]

    @property
    def rank(self) -> int:
        return self.shapes[0].rank

    @property
    def channels(self) -> int:
        return self.shapes[0].channels

    @property
    def spatial(self) -> list[int]:
        return list(range(2, 2 + self.rank))

    def _name(self, kind: str) -> str:
        name = f"{self.path}/{kind}"
        self.counts[name] += 1
        return f"{name}_{self.counts[name] - 1}".removesuffix("_0")

    def _operand(self, value: Operand, name: str = "") -> str:
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        self.constants.append(numpy_helper.from_array(array, name or self._name("constant")))
        return self.constants[-1].name

    def weight(
        self, name: str, otherwise: Operand = None, shape: Sequence[int] | None = None
    ) -> Operand:
        key = weight_key(self.path, name)
        if key not in self.weights:
            return otherwise
        return self._operand(self.weights[key].reshape(shape or self.weights[key].shape), key)

    def node(self, kind: str, *inputs: Operand, result: int = 0, **attributes: Any) -> str:
        """Returns the name of its output number `result`."""
        name, operands = self._name(kind), [*map(self._operand, inputs)]
        while not operands[-1]:
            operands.pop()
        outputs = [name, f"{name}_indices"][: result + 1]
        self.nodes.append(helper.make_node(kind, operands, outputs, name, **attributes))
        return outputs[result]

    def size(self, x: str) -> str:
        return self.node("Shape", x, start=2)

    def joined(self, *parts: Operand) -> str:
        return self.node("Concat", *parts, axis=0)

    def channels_last(self, x: str) -> str:
        return self.node("Transpose", x, perm=[0, *self.spatial, 1]) if self.rank else x

    def channels_first(self, x: str, rank: int) -> str:
        return self.node("Transpose", x, perm=[0, rank + 1, *range(1, rank + 1)]) if rank else x
