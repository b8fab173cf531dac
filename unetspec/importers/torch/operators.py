"""Each ATen operator, as rows. Its arguments come by their names in the operator's schema."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unetspec.importers.builder import Builder, number
from unetspec.importers.draft import Misfit, Unsupported
from unetspec.importers.tensors import Tensor


class Indices(NamedTuple):
    pool: str


@dataclass
class Call:
    builder: Builder
    name: str
    arguments: dict[str, Any]
    frozen: bool

    def __getitem__(self, key: str) -> Any:
        return self.arguments[key]

    def get(self, key: str, default: Any = None) -> Any:
        value = self.arguments.get(key)
        return default if value is None else value

    @property
    def x(self) -> Tensor:
        x = next(iter(self.arguments.values()))
        if not isinstance(x, Tensor):
            raise Misfit("its input does not come from the network's own")
        return x

    def per_axis(self, key: str, default: Any = 1) -> tuple[Any, ...]:
        values = [*np.ravel(self.get(key) or default).tolist()]
        return tuple(values if len(values) > 1 else values * (self.x.ndim - 2))

    def weights(self, *keys: str) -> dict[str, Any]:
        found = {key: self[key] for key in keys if self[key] is not None}
        if any(isinstance(value, Tensor) for value in found.values()):
            raise Unsupported("its weights are computed from the input")
        return found


def _convolution(call: Call) -> Tensor:
    weights, transposed = (
        call.weights("weight", "bias"),
        "transpose" in call.name or call.get("transposed", False),
    )
    padding = call["padding"]
    if not isinstance(padding, str):
        amounts = zip(call.per_axis("padding", 0), call.per_axis("output_padding", 0), strict=True)
        padding = [(n, n - extra) for n, extra in amounts]
    geometry = {key: call.per_axis(key) for key in ("stride", "dilation")}
    return call.builder.convolve(
        call.x,
        True,
        padding,
        weights["weight"],
        weights.get("bias"),
        transposed,
        call["groups"],
        frozen=call.frozen,
        **geometry,
    )


def _linear(call: Call) -> Tensor:
    weights = call.weights("weight", "bias")
    return call.builder.dense(
        call.x, weights, units=len(weights["weight"]), bias="bias" in weights, frozen=call.frozen
    )


def _norm(call: Call) -> Tensor:
    builder, x, weights = call.builder, call.x, call.weights("weight", "bias")
    own = {"epsilon": number(call["eps"]), "affine": bool(weights), "frozen": call.frozen}
    weights = weights and {"bias": np.zeros_like(weights["weight"])} | weights
    if call.name == "layer_norm":
        if len(call["normalized_shape"]) > 1:
            raise Unsupported("only a layer norm over the channels has a row")
        return builder.on_channels(x, -1, "layer_norm", weights, **own)
    if call.name == "group_norm":
        return builder.on_image(x, True, "group_norm", weights, groups=call["num_groups"], **own)
    if call.get("use_input_stats"):
        return builder.on_image(x, True, "instance_norm", weights, **own)
    if call.get("training"):
        raise Unsupported("it has no running statistics, so its output depends on the batch")
    weights |= call.weights("running_mean", "running_var")
    return builder.on_channels(
        x, 1, "batch_norm", weights, momentum=number(call["momentum"] or 0.1), **own
    )


def _pool(call: Call) -> Any:
    kernel, padding, is_max = (
        call.per_axis("kernel_size"),
        call.per_axis("padding", 0),
        "max" in call.name,
    )
    geometry = {
        "kernel": kernel,
        "stride": call.per_axis("stride", kernel),
        "ceil": call["ceil_mode"],
    }
    sides: Any = [(n, n) for n in padding]
    if max(call.per_axis("dilation")) > 1 or call.get("divisor_override"):
        raise Unsupported("a pool with a dilation or its own divisor has no row")
    if any(padding) and not call.get("count_include_pad", True):
        if max(geometry["stride"]) > 1 or any(
            k != 2 * n + 1 for k, n in zip(kernel, padding, strict=True)
        ):
            raise Unsupported("only `same` padding can be left out of an average's count")
        sides = "same"
    y = call.builder.windowed(call.x, True, "max_pool" if is_max else "avg_pool", sides, **geometry)
    return (y, Indices(y.row)) if call.name.endswith("indices") else y


def _adaptive_pool(call: Call) -> Any:
    builder, x, kind = call.builder, call.x, "max_pool" if "max" in call.name else "avg_pool"
    wanted = [builder.probes.constant(n) for n in call["output_size"]]
    if set(wanted) == {1}:
        y = builder.reduce(x, f"global_{kind}", range(2, x.ndim), keep=True)
    else:
        sizes = [builder.probes.constant(n) for n in builder.extents(x)[2:]]
        if any(size % n for size, n in zip(sizes, wanted, strict=True)):
            raise Unsupported("an adaptive pool whose windows differ in size has no row")
        kernel = tuple(size // n for size, n in zip(sizes, wanted, strict=True))
        y = builder.windowed(x, True, kind, "valid", kernel=kernel) if max(kernel) > 1 else x
    return (y, None) if kind == "max_pool" else y


def _unpool(call: Call) -> Tensor:
    builder = call.builder
    y = builder.unpool(call.x, True, call["indices"].pool)
    if not all(map(builder.probes.same, builder.extents(y)[2:], call["output_size"])):
        raise Unsupported("it unpools to another size than its pool's input has")
    return y


def _upsample(call: Call) -> Tensor:
    builder, sizes, is_linear = call.builder, call["output_size"], "linear" in call.name
    factors = call.get("scale_factors") or [
        v for k, v in call.arguments.items() if k.startswith("scales") and v
    ]
    if any(factor % 1 for factor in factors) and not call.get("align_corners"):
        raise Unsupported("it resamples by a factor that is not whole; give `size` in its place")
    if sizes is None:
        sizes = [
            np.floor(n * f).astype(int)
            for n, f in zip(builder.extents(call.x)[2:], factors, strict=True)
        ]
    grid = (
        "corners"
        if call.get("align_corners")
        else "centres"
        if is_linear or "exact" in call.name
        else "origin"
    )
    return builder.resize(call.x, True, sizes, "linear" if is_linear else "nearest", grid)


def _pad(call: Call) -> Tensor:
    mode, value = call.get("mode", "constant"), call.get("value", 0)
    mode = {0: "zeros", -math.inf: "lowest"}.get(value) if mode == "constant" else mode
    if mode in (None, "circular"):
        raise Unsupported("no row pads with these values")
    amounts = call["pad"]
    sides = {
        call.x.ndim - 1 - at // 2: (amounts[at], amounts[at + 1])
        for at in range(0, len(amounts), 2)
    }
    return call.builder.pad(call.x, sides, mode)


def _arithmetic(call: Call) -> Tensor:
    kinds = {
        "add": "add",
        "sub": "subtract",
        "rsub": "subtract",
        "mul": "multiply",
        "div": "divide",
    }
    if call.get("rounding_mode") or call.get("alpha", 1) != 1:
        raise Unsupported("no row takes `alpha` or `rounding_mode`")
    operands = list(call.arguments.values())[:2]
    return call.builder.arithmetic(kinds[call.name], *operands[:: -1 if call.name == "rsub" else 1])


def _clamp(call: Call) -> Tensor:
    low, high = list(call.arguments.values())[1:3]
    if low != 0 or high not in (None, 6):
        raise Unsupported("only a clamp from 0, to 6 or without end, has a row")
    return call.builder.pointwise(call.x, "relu6" if high else "relu")


def _activation(call: Call) -> Tensor:
    plain = {
        "alpha": 1,
        "scale": 1,
        "input_scale": 1,
        "beta": 1,
        "threshold": 20,
        "approximate": "none",
    }
    if changed := [key for key, value in plain.items() if call.get(key, value) != value]:
        raise Unsupported(f"no row has this `{changed[0]}`")
    return call.builder.pointwise(call.x, call.name)


def _dropout(call: Call) -> Tensor:
    if call["train"] and call["p"]:
        raise Unsupported("it drops in inference too, so its output is random")
    if not call["p"] or "alpha" in call.name:
        return call.x
    return call.builder.pointwise(
        call.x, "dropout", rate=number(call["p"]), spatial=call.name != "dropout"
    )


def _reduce(call: Call) -> Tensor:
    kind = "global_avg_pool" if call.name == "mean" else "global_max_pool"
    return call.builder.reduce(
        call.x, kind, call.get("dim") or range(call.x.ndim), call.get("keepdim", False)
    )


def _moved(call: Call) -> Tensor:
    order, (_, a, b) = list(range(call.x.ndim)), call.arguments.values()
    if call.name.startswith("move"):
        order = list(np.moveaxis(np.empty(range(call.x.ndim)), a, b).shape)
    else:
        order[a], order[b] = order[b], order[a]
    return call.builder.permute(call.x, order)


def _split(call: Call) -> list[Tensor]:
    axis, builder = call["dim"], call.builder
    size = builder.probes.constant(builder.extents(call.x)[axis])
    each = call.get("split_size") or call.get("split_sizes") or -(-size // call["chunks"])
    starts = range(0, size, each) if isinstance(each, int) else np.cumsum([0, *each[:-1]]).tolist()
    return [
        builder.slice(call.x, axis, a, b) for a, b in zip(starts, [*starts[1:], size], strict=True)
    ]


def _unflatten(call: Call) -> Tensor:
    shape, axis = call.builder.extents(call.x), call["dim"] % call.x.ndim
    return call.builder.reshape(call.x, [*shape[:axis], *call["sizes"], *shape[axis + 1 :]])


def _select(call: Call) -> Tensor:
    part = call.builder.slice(call.x, call["dim"], call["index"], call["index"] + 1 or None)
    return call.builder.squeeze(part, [call["dim"]])


def _converted(call: Call) -> Tensor:
    if "float" not in str(call.get("dtype", "float")):
        raise Unsupported("it casts to whole numbers")
    return call.x


OPERATORS: dict[str, Callable[[Call], Any]] = {
    r"conv(_transpose)?\dd|convolution": _convolution,
    "linear": _linear,
    "(batch|instance|group|layer)_norm": _norm,
    r"(max|avg)_pool\dd(_with_indices)?": _pool,
    r"adaptive_(max|avg)_pool\dd": _adaptive_pool,
    r"max_unpool\dd": _unpool,
    r"upsample_(nearest|nearest_exact|linear|bilinear|trilinear)\dd": _upsample,
    "pad|constant_pad_nd": _pad,
    "add|r?sub|mul|div": _arithmetic,
    "neg": lambda call: call.builder.scale_and_shift(call.x, -1.0),
    "relu6?|elu|gelu|silu|sigmoid|tanh|softplus|mish": _activation,
    "hardtanh|clamp": _clamp,
    "leaky_relu": lambda call: call.builder.pointwise(
        call.x, "leaky_relu", slope=number(call["negative_slope"])
    ),
    "prelu": lambda call: call.builder.prelu(
        call.x, call["weight"].reshape(-1, *[1] * (call.x.ndim - 2)), call.frozen
    ),
    "(log_)?softmax": lambda call: call.builder.on_channels(call.x, call["dim"], call.name),
    "(feature_)?(alpha_)?dropout": _dropout,
    "cat|concat|concatenate": lambda call: call.builder.concat(call["tensors"], call["dim"]),
    "mean|amax": _reduce,
    "pixel_shuffle": lambda call: call.builder.depth_to_space(
        call.x, True, call["upscale_factor"], True
    ),
    "view|reshape|unsafe_view": lambda call: call.builder.reshape(
        call.x, call.get("size") or call["shape"]
    ),
    "flatten": lambda call: call.builder.flatten(call.x, call["start_dim"], call["end_dim"]),
    "unflatten": _unflatten,
    "permute": lambda call: call.builder.permute(call.x, call["dims"]),
    "transpose|swapaxes|movedim|moveaxis": _moved,
    "unsqueeze": lambda call: call.builder.unsqueeze(call.x, [call["dim"]]),
    "squeeze": lambda call: call.builder.squeeze(
        call.x, np.ravel(call.get("dim", range(1, call.x.ndim))).tolist()
    ),
    "slice": lambda call: call.builder.slice(
        call.x, call["dim"], call["start"], call["end"], call["step"]
    ),
    "narrow": lambda call: call.builder.slice(
        call.x, call["dim"], call["start"], call["start"] + call["length"]
    ),
    "select": _select,
    "chunk|split|split_with_sizes": _split,
    "sym_size": lambda call: call.builder.shape(call.x)[call["dim"]],
    "to|to_copy|type_as": _converted,
    # An expanded tensor is broadcast anyway by the arithmetic that reads it.
    "contiguous|clone|detach|alias|expand|expand_as": lambda call: call.x,
}


def operator_for(name: str) -> Callable[[Call], Any]:
    for pattern, convert in OPERATORS.items():
        if re.fullmatch(pattern, name):
            return convert
    raise Unsupported("this operator has no row")
