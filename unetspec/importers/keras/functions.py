"""TensorFlow and Keras functions that were called straight on a model's tensors."""

import operator
import re
from typing import Any

import numpy as np

from unetspec.importers.builder import number, tensors_in
from unetspec.importers.draft import Unsupported
from unetspec.importers.keras.calls import LayerCall
from unetspec.importers.keras.layers import Converter, activate, converter_for, resized
from unetspec.importers.tensors import Tensor

ARITHMETIC = {
    "add": "add", "addv2": "add", "biasadd": "add", "subtract": "subtract", "sub": "subtract",
    "multiply": "multiply", "mul": "multiply", "truediv": "divide", "divide": "divide",
    "truedivide": "divide", "realdiv": "divide", "floordiv": "floordiv", "floordivide": "floordiv",
}  # fmt: skip
ON_SIZES = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floordiv": operator.floordiv,
}


def function_name(call: LayerCall) -> str:
    """`tf.math.add`, the graph op `AddV2` and Keras 3's `Add` all come down to one word."""
    name = call.config.get("function") or call.config.get("node_def", {}).get("op") or call.kind
    return re.sub("_", "", str(name).rpartition(".")[2].lower())


def _arithmetic(call: LayerCall) -> Any:
    kind, a, b = (
        ARITHMETIC[function_name(call)],
        call.argument(0, "x", "x1", "value"),
        call.argument(1, "y", "x2", "bias"),
    )
    if not any(tensors_in([a, b])):
        if isinstance(a, list):
            return [
                ON_SIZES[kind](n, b[index] if isinstance(b, list) else b)
                for index, n in enumerate(a)
            ]
        return ON_SIZES[kind](a, b)
    if kind == "floordiv" or "NC" in str(call.keywords.get("data_format")):
        raise Unsupported("this function has no row")
    return call.builder.arithmetic(kind, a, b)


def _concat(call: LayerCall) -> Tensor:
    if "node_def" in call.config:
        return call.builder.concat(call.arguments[:-1], call.arguments[-1])
    return call.builder.concat(call.arguments[0], call.argument(1, "axis", default=0))


def _index(call: LayerCall) -> Any:
    x, key = call.arguments[0], call.argument(1, "slice_spec", "key")
    parts = [
        slice(p["start"], p["stop"], p["step"]) if isinstance(p, dict) else p
        for p in (key if isinstance(key, list) else [key])
    ]
    if not isinstance(x, Tensor):
        return x[parts[0]]
    at = parts.index(...) if any(part is ... for part in parts) else len(parts)
    parts[at : at + 1] = [slice(None)] * (
        x.ndim - sum(p is not ... and p is not None for p in parts)
    )
    axis, builder = 0, call.builder
    for part in parts:
        if part is None:
            x = builder.unsqueeze(x, [axis])
        elif isinstance(part, slice):
            x = builder.slice(x, axis, part.start, part.stop, part.step or 1)
        else:
            x = builder.squeeze(builder.slice(x, axis, part, part + 1 or None), [axis])
        axis += not isinstance(part, int)
    return x


def _pad(call: LayerCall) -> Tensor:
    mode = {"constant": "zeros", "reflect": "reflect"}.get(
        call.argument(2, "mode", default="constant").lower()
    )
    sides = dict(enumerate(map(tuple, call.argument(1, "paddings", "pad_width"))))
    if mode is None and max(map(max, sides.values())) == 1:
        mode = "replicate"  # by one pixel, symmetric padding repeats the edge
    if mode is None or call.argument(3, "constant_values"):
        raise Unsupported("no row pads with these values")
    return call.builder.pad(call.x, sides, mode)


def _split(call: LayerCall) -> list[Tensor]:
    axis, how = (
        call.argument(2, "axis", default=0),
        call.argument(1, "num_or_size_splits", "indices_or_sections"),
    )
    size = call.builder.extents(call.x)[axis]
    if isinstance(how, int):
        stops = [size // how * (index + 1) for index in range(how)]
    else:
        stops = [*np.cumsum(how[:-1]), size] if "function" in call.config else [*how, size]
    return [
        call.builder.slice(call.x, axis, a, b) for a, b in zip([0, *stops], stops, strict=False)
    ]


def _reduce(call: LayerCall) -> Tensor:
    kind = "global_avg_pool" if "mean" in function_name(call) else "global_max_pool"
    axes = np.ravel(call.argument(1, "axis", default=range(call.x.ndim))).tolist()
    keep = call.config.get("node_def", {}).get("attr", {}).get("keep_dims", {}).get("b")
    return call.builder.reduce(call.x, kind, axes, bool(keep or call.argument(2, "keepdims")))


def _activation(call: LayerCall) -> Tensor:
    name = function_name(call)
    if name == "gelu" and call.argument(1, "approximate"):
        raise Unsupported("the tanh approximation of GELU has no row")
    return activate(call, call.x, name)


def _leaky_relu(call: LayerCall) -> Tensor:
    stored = call.config.get("node_def", {}).get("attr", {}).get("alpha", {}).get("f", 0.2)
    return call.builder.pointwise(
        call.x,
        "leaky_relu",
        slope=number(call.argument(1, "alpha", "negative_slope", default=stored)),
    )


def _cast(call: LayerCall) -> Any:
    x = call.arguments[0]
    if "float" in str(call.argument(1, "dtype", default="float")):
        return x
    if isinstance(x, Tensor):
        raise Unsupported("it casts to whole numbers")
    return [np.trunc(n).astype(int) for n in x] if isinstance(x, list) else np.trunc(x).astype(int)


def _stack(call: LayerCall) -> Any:
    if any(tensors_in(call.arguments)):
        raise Unsupported("it stacks tensors along a new axis")
    return call.arguments[0]


FUNCTIONS: dict[str, Converter] = {
    "|".join(ARITHMETIC): _arithmetic,
    "concat|concatv2|concatenate": _concat,
    "getitem": _index,
    "pad": _pad,
    "split": _split,
    "(reduce)?(mean|max)|amax": _reduce,
    "relu|relu6|elu|gelu|silu|swish|sigmoid|tanh|softplus": _activation,
    "leakyrelu": _leaky_relu,
    "(log)?softmax": converter_for("Softmax"),
    "cast": _cast,
    "identity|stopgradient|converttotensor": lambda call: call.arguments[0],
    "negative|neg": lambda call: call.builder.scale_and_shift(call.x, -1.0),
    "shape": lambda call: call.builder.shape(call.x),
    "stack": _stack,
    "reshape": lambda call: call.builder.reshape(call.x, call.argument(1, "shape", "newshape")),
    "transpose": lambda call: call.builder.permute(call.x, call.argument(1, "perm", "axes")),
    "expanddims": lambda call: call.builder.unsqueeze(call.x, [call.argument(1, "axis")]),
    "squeeze": lambda call: call.builder.squeeze(
        call.x, np.ravel(call.argument(1, "axis")).tolist()
    ),
    "resize": lambda call: resized(
        call,
        call.argument(1, "size"),
        call.argument(2, "method", "interpolation", default="bilinear"),
    ),
    "depthtospace": lambda call: call.builder.depth_to_space(
        call.x, False, call.argument(1, "block_size"), False
    ),
}


def function_for(call: LayerCall) -> Converter:
    name = function_name(call)
    for pattern, convert in FUNCTIONS.items():
        if re.fullmatch(pattern, name) and "v1.image" not in str(call.config.get("function")):
            return convert
    raise Unsupported(f"the function `{call.config.get('function') or name}` has no row")
