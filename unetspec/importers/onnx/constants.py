"""ONNX nodes that compute on weights and shapes, and not on the image.

Each value has one more axis at its end, of length 1 or with an entry for each probed size.
"""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from onnx import helper

from unetspec.importers.draft import Array, Unsupported
from unetspec.importers.onnx.calls import NodeCall, known

LARGEST_MADE = 2**26


def _axis(call: NodeCall, axis: int) -> int:
    return int(axis % (call.inputs[0].ndim - 1))


def _concat(call: NodeCall) -> Array:
    probes = max(part.shape[-1] for part in call.inputs)
    parts = [np.broadcast_to(part, (*part.shape[:-1], probes)) for part in call.inputs]
    return np.concatenate(parts, _axis(call, call.get("axis")))


def _slice(call: NodeCall) -> Array:
    starts, ends = call.argument(1, "starts"), call.argument(2, "ends")
    axes, steps = (
        call.argument(3, "axes", range(len(starts))),
        call.argument(4, "steps", [1] * len(starts)),
    )
    index = [slice(None)] * call.inputs[0].ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[_axis(call, axis)] = slice(*bounds)
    return np.asarray(call.inputs[0][tuple(index)])


def _reshape(call: NodeCall) -> Array:
    values = call.inputs[0]
    shape = [n or values.shape[axis] for axis, n in enumerate(call.argument(1, "shape"))]
    return np.asarray(values.reshape(*shape, values.shape[-1]))


def _unsqueeze(call: NodeCall) -> Array:
    axes = np.ravel(call.argument(1, "axes"))
    return np.expand_dims(call.inputs[0], tuple(axes % (call.inputs[0].ndim - 1 + len(axes))))


def _squeeze(call: NodeCall) -> Array:
    ones = [axis for axis, n in enumerate(call.inputs[0].shape[:-1]) if n == 1]
    axes = tuple(_axis(call, axis) for axis in call.argument(1, "axes", ones))
    return np.asarray(call.inputs[0]).squeeze(axes)


def _filled(values: Array, shape: list[int]) -> Array:
    if prod(shape) > LARGEST_MADE:
        raise Unsupported("it makes a constant that is too large")
    return np.broadcast_to(values, np.broadcast_shapes(values.shape, (*shape, 1)))


def _divide(a: Array, b: Array) -> Array:
    return np.asarray(a / b if a.dtype.kind == "f" else np.trunc(a / b).astype(a.dtype))


def _constant(call: NodeCall) -> Array:
    return known(next(iter(call.attributes.values())))


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Mod": np.mod,
    "Neg": np.negative, "Abs": np.abs, "Floor": np.floor, "Ceil": np.ceil, "Round": np.round,
    "Sqrt": np.sqrt, "Pow": np.power, "Reciprocal": np.reciprocal, "Equal": np.equal,
    "Less": np.less, "Greater": np.greater, "Not": np.logical_not, "And": np.logical_and,
    "Or": np.logical_or, "Xor": np.logical_xor, "Where": np.where, "Identity": np.asarray,
    "Max": lambda *parts: reduce(np.maximum, parts),
    "Min": lambda *parts: reduce(np.minimum, parts),
}  # fmt: skip
STRUCTURAL: dict[str, Callable[[NodeCall], Array]] = {
    "Constant": _constant,
    "Concat": _concat,
    "Slice": _slice,
    "Reshape": _reshape,
    "Unsqueeze": _unsqueeze,
    "Squeeze": _squeeze,
    "Gather": lambda call: np.take(
        call.inputs[0], call.constant(1), _axis(call, call.get("axis", 0))
    ),
    "Transpose": lambda call: call.inputs[0].transpose(
        *call.get("perm", range(call.inputs[0].ndim - 1)[::-1]), -1
    ),
    "Cast": lambda call: call.inputs[0].astype(helper.tensor_dtype_to_np_dtype(call.get("to"))),
    "CastLike": lambda call: call.inputs[0].astype(call.inputs[1].dtype),
    "Shape": lambda call: known(call.inputs[0].shape[:-1]),
    "ConstantOfShape": lambda call: _filled(np.ravel(call.get("value", 0.0)), call.argument(0, "")),
    "Expand": lambda call: _filled(call.inputs[0], call.argument(1, "")),
}


def fold(call: NodeCall) -> Array:
    if call.kind in ELEMENTWISE:
        if prod(np.broadcast_shapes(*(part.shape for part in call.inputs))) > 8 * LARGEST_MADE:
            raise Unsupported("it makes a constant that is too large")
        with np.errstate(all="ignore"):  # sizes at which the network does not run may be 0
            return np.asarray(ELEMENTWISE[call.kind](*call.inputs))
    if call.kind not in STRUCTURAL:
        raise Unsupported("this operator has no row")
    return STRUCTURAL[call.kind](call)
