"""One ONNX node, with its inputs' values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unetspec.importers.builder import Builder
from unetspec.importers.draft import Array, Misfit, Unsupported
from unetspec.importers.tensors import Tensor


def known(values: Any) -> Array:
    """A value that is the same at every input size."""
    return np.asarray(values)[..., None]


@dataclass
class NodeCall:
    builder: Builder
    kind: str
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int
    opset: int

    @property
    def x(self) -> Tensor:
        if not isinstance(self.inputs[0], Tensor):
            raise Misfit("its first input does not come from the network's own")
        return self.inputs[0]

    def get(self, key: str, default: Any = None) -> Any:
        return self.attributes.get(key, default)

    def per_axis(self, key: str, default: int = 1) -> tuple[int, ...]:
        return tuple(self.get(key, [default] * (self.x.ndim - 2)))

    def given(self, index: int) -> bool:
        value = self.inputs[index] if index < len(self.inputs) else None
        return isinstance(value, Tensor) or (value is not None and value.size > 0)

    def extents(self, index: int, attribute: str, default: Any = None) -> Any:
        """A list that may depend on the input's size. Older opsets have it as an attribute."""
        return list(self.inputs[index]) if self.given(index) else self.get(attribute, default)

    def constant(self, index: int) -> Array:
        values = self.inputs[index]
        if isinstance(values, Tensor):
            raise Unsupported("its weights or arguments are computed from the input")
        if values.shape[-1] == 1:
            return np.asarray(values[..., 0])
        each = [self.builder.probes.constant(row) for row in values.reshape(-1, values.shape[-1])]
        return np.array(each, values.dtype).reshape(values.shape[:-1])

    def argument(self, index: int, attribute: str, default: Any = None) -> Any:
        return self.constant(index).tolist() if self.given(index) else self.get(attribute, default)

    def weights(self, *names: str) -> dict[str, Array]:
        return {name: self.constant(at) for at, name in enumerate(names, start=1) if self.given(at)}
