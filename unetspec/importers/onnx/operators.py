"""Each ONNX operator, as rows."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from unetspec.importers.builder import number
from unetspec.importers.draft import Unsupported
from unetspec.importers.onnx.calls import NodeCall
from unetspec.importers.padding import Pairs
from unetspec.importers.tensors import Tensor
from unetspec.importers.views import CHANNELS
from unetspec.ir.ops.window import split

ARITHMETIC = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}
ACTIVATIONS = "Relu|Sigmoid|Tanh|Softplus|Mish|Elu|Gelu|Swish"


def _pairs(amounts: Any) -> list[tuple[Any, Any]]:
    half = len(amounts) // 2
    return list(zip(amounts[:half], amounts[half:], strict=True))


def _padding(call: NodeCall) -> str | Pairs:
    rule = call.get("auto_pad", "NOTSET")
    if rule == "SAME_LOWER":
        raise Unsupported("SAME_LOWER padding has no row")
    return "same" if rule == "SAME_UPPER" else _pairs(call.get("pads", [0] * 2 * (call.x.ndim - 2)))


def _convolution(call: NodeCall) -> Tensor:
    weights, transposed, padding = (
        call.weights("weight", "bias"),
        call.kind != "Conv",
        _padding(call),
    )
    stride, dilation = call.per_axis("strides"), call.per_axis("dilations")
    if transposed:
        extra = call.per_axis("output_padding", 0)
        spare = [
            d * (k - 1) + 1 - s
            for k, s, d in zip(weights["weight"].shape[2:], stride, dilation, strict=True)
        ]
        if wanted := call.get("output_shape"):
            sizes = map(call.builder.probes.constant, call.builder.extents(call.x)[2:])
            totals = [
                n * s + more + e - m
                for n, s, more, e, m in zip(
                    sizes, stride, spare, extra, wanted[-len(spare) :], strict=True
                )
            ]
            padding = [split(total)[:: 1 if padding == "same" else -1] for total in totals]  # type: ignore[misc]
        elif isinstance(padding, str):
            padding = [split(max(more + e, 0)) for more, e in zip(spare, extra, strict=True)]
        padding = [(before, after - e) for (before, after), e in zip(padding, extra, strict=True)]
    return call.builder.convolve(
        call.x,
        True,
        padding,
        weights["weight"],
        weights.get("bias"),
        transposed,
        call.get("group", 1),
        stride=stride,
        dilation=dilation,
    )


def _dense(call: NodeCall) -> Tensor:
    weights = call.weights("weight", "bias")
    if call.get("transA") or weights["weight"].ndim != 2:
        raise Unsupported("only a product with a matrix of weights has a row")
    weights["weight"] = call.get("alpha", 1) * (
        weights["weight"] if call.get("transB") else weights["weight"].T
    )
    if "bias" in weights:
        weights["bias"] = call.get("beta", 1) * np.broadcast_to(
            weights["bias"].ravel(), len(weights["weight"])
        )
    return call.builder.dense(call.x, weights, units=len(weights["weight"]), bias="bias" in weights)


def _batch_norm(call: NodeCall) -> Tensor:
    if call.get("training_mode"):
        raise Unsupported("it is in training mode, so its output depends on the batch")
    weights = call.weights("weight", "bias", "running_mean", "running_var")
    momentum = round(1 - number(call.get("momentum", 0.9)), 12)
    return call.builder.on_channels(
        call.x, 1, "batch_norm", weights, epsilon=_epsilon(call), momentum=momentum
    )


def _epsilon(call: NodeCall) -> float:
    return number(call.get("epsilon", 1e-5))


def _instance_norm(call: NodeCall) -> Tensor:
    builder, x, weights = call.builder, call.x, call.weights("weight", "bias")
    neutral = (weights["weight"] == 1).all() and not weights["bias"].any()
    _, groups, *rest = builder.significant(x)
    if neutral and any(part.axis == CHANNELS for parts in rest for part in parts):
        # Exporters write a group norm as an instance norm between two reshapes.
        count = builder.extents(x)[1]
        if any(
            part.axis != CHANNELS or part.size * part.step != builder.shapes[x.row].channels
            for part in groups
        ):
            raise Unsupported("its groups are not runs of neighbouring channels")
        return builder.pointwise(
            x, "group_norm", groups=count, epsilon=_epsilon(call), affine=False
        )
    return builder.on_channels(
        x,
        1,
        "instance_norm",
        None if neutral else weights,
        epsilon=_epsilon(call),
        affine=not neutral,
    )


def _group_norm(call: NodeCall) -> Tensor:
    channels = call.builder.extents(call.x)[1]
    weights = {
        key: np.repeat(own, channels // len(own))
        for key, own in call.weights("weight", "bias").items()
    }
    return call.builder.on_image(
        call.x, True, "group_norm", weights, groups=call.get("num_groups"), epsilon=_epsilon(call)
    )


def _layer_norm(call: NodeCall) -> Tensor:
    if call.get("axis", -1) % call.x.ndim != call.x.ndim - 1:
        raise Unsupported("only a layer norm over the channels has a row")
    weights = call.weights("weight", "bias")
    weights.setdefault("bias", np.zeros_like(weights["weight"]))
    return call.builder.on_channels(call.x, -1, "layer_norm", weights, epsilon=_epsilon(call))


def _pool(call: NodeCall) -> list[Any]:
    kind, padding = "max_pool" if call.kind == "MaxPool" else "avg_pool", _padding(call)
    geometry: dict[str, Any] = {
        "kernel": call.per_axis("kernel_shape"),
        "stride": call.per_axis("strides"),
    }
    if max(call.per_axis("dilations")) > 1:
        raise Unsupported("a dilated pool has no row")
    if (
        kind == "avg_pool"
        and not isinstance(padding, str)
        and any(map(any, padding))
        and not call.get("count_include_pad")
    ):
        sizes = zip(call.builder.extents(call.x)[2:], *geometry.values(), padding, strict=True)
        for size, k, s, (before, after) in sizes:
            total = np.maximum(k - 1 - (size - 1) % s, 0)
            if not (
                call.builder.probes.same(before + after, total) and before == (before + after) // 2
            ):
                raise Unsupported("only `same` padding can be left out of an average's count")
        padding = "same"
    elif kind == "avg_pool" and padding == "same" and call.get("count_include_pad"):
        raise Unsupported("no row counts `same` padding in an average")
    y = call.builder.windowed(
        call.x, True, kind, padding, ceil=bool(call.get("ceil_mode")), **geometry
    )
    return [y, y.row]


def _unpool(call: NodeCall) -> Tensor:
    builder = call.builder
    y = builder.unpool(call.x, True, call.inputs[1])
    axes = zip(
        builder.extents(call.x)[2:],
        call.per_axis("kernel_shape"),
        call.per_axis("strides"),
        _padding(call),
        strict=True,
    )
    wanted = call.extents(2, "") or [1, 1, *((n - 1) * s + k - sum(pair) for n, k, s, pair in axes)]  # type: ignore[arg-type]
    if not all(map(builder.probes.same, builder.extents(y)[2:], wanted[2:])):
        raise Unsupported("it unpools to another size than its pool's input has")
    return y


def _reduce(call: NodeCall) -> Tensor:
    kind = "global_max_pool" if "Max" in call.kind else "global_avg_pool"
    axes = call.argument(1, "axes", range(2 * call.kind.startswith("Global"), call.x.ndim))
    return call.builder.reduce(call.x, kind, axes, bool(call.get("keepdims", 1)))


def _resize(call: NodeCall) -> Tensor:
    builder, x, is_old = call.builder, call.x, call.kind == "Upsample" or call.opset < 11
    own, mode = builder.extents(x), call.get("mode", "nearest").removeprefix("bi")
    rule = call.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    rounding = call.get("nearest_mode", "floor" if is_old else "round_prefer_floor")
    axes, sizes = [axis % x.ndim for axis in call.get("axes", range(x.ndim))], list(own)
    for at, axis in enumerate(axes):
        if call.given(3):
            sizes[axis] = call.inputs[3][at]
        elif (scale := call.argument(2 - is_old, "scales")[at]) % 1 and rule != "align_corners":
            raise Unsupported("it resamples by a factor that is not whole")
        else:
            sizes[axis] = np.floor(own[axis] * scale).astype(int)
    if (
        mode not in ("nearest", "linear")
        or call.get("antialias")
        or call.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        raise Unsupported("only plain nearest and linear resampling have a row")
    if mode == "linear":
        grid = {
            "half_pixel": "centres",
            "pytorch_half_pixel": "centres",
            "align_corners": "corners",
            "asymmetric": "origin",
        }.get(rule)
    elif rule.endswith("half_pixel") and rounding.startswith("round"):
        grid = "centres" if rounding == "round_prefer_ceil" else "origin"
    else:
        grid = (
            {"asymmetric": "origin", "tf_half_pixel_for_nn": "centres"}.get(rule)
            if rounding == "floor"
            else None
        )
    first = builder.is_first(x)
    if grid is None or not builder.probes.same(sizes[1 if first else -1], own[1 if first else -1]):
        raise Unsupported(f"{mode} resampling by `{rule}` on these axes has no row")
    return builder.resize(x, first, sizes[2:] if first else sizes[1:-1], mode, grid)


def _pad(call: NodeCall) -> Tensor:
    fill = np.ravel(call.argument(2, "value", 0))[0]
    mode = {
        "constant": {0: "zeros", -np.inf: "lowest"}.get(fill),
        "reflect": "reflect",
        "edge": "replicate",
    }.get(call.get("mode", "constant"))
    if mode is None:
        raise Unsupported("no row pads with these values")
    axes = [axis % call.x.ndim for axis in call.argument(3, "axes", range(call.x.ndim))]
    return call.builder.pad(
        call.x, dict(zip(axes, _pairs(call.extents(1, "pads")), strict=True)), mode
    )


def _slice(call: NodeCall) -> Tensor:
    x, starts = call.x, call.extents(1, "starts")
    axes, steps = (
        call.argument(3, "axes", range(len(starts))),
        call.argument(4, "steps", [1] * len(starts)),
    )
    for axis, start, stop, step in zip(axes, starts, call.extents(2, "ends"), steps, strict=True):
        x = call.builder.slice(x, axis, start, stop, step)
    return x


def _split(call: NodeCall) -> list[Tensor]:
    axis = call.get("axis", 0)
    each = -(-call.builder.probes.constant(call.builder.extents(call.x)[axis]) // call.outputs)
    stops = np.cumsum(call.argument(1, "split", [each] * call.outputs)).tolist()
    return [
        call.builder.slice(call.x, axis, a, b) for a, b in zip([0, *stops], stops, strict=False)
    ]


def _gather(call: NodeCall) -> Tensor:
    index, axis = call.constant(1), call.get("axis", 0)
    if index.size > 1:
        raise Unsupported("it picks several positions")
    part = call.builder.slice(call.x, axis, index.item(), index.item() + 1 or None)
    return part if index.ndim else call.builder.squeeze(part, [axis])


def _arithmetic(call: NodeCall) -> Tensor:
    a, b = (x if isinstance(x, Tensor) else call.constant(at) for at, x in enumerate(call.inputs))
    return call.builder.arithmetic(ARITHMETIC[call.kind], a, b)


def _activation(call: NodeCall) -> Tensor:
    if call.get("alpha", 1) != 1 or call.get("approximate", "none") != "none":
        raise Unsupported("only the plain form of this activation has a row")
    return call.builder.pointwise(call.x, "silu" if call.kind == "Swish" else call.kind.lower())


def _softmax(call: NodeCall) -> Tensor:
    x, kind = call.x, "softmax" if call.kind == "Softmax" else "log_softmax"
    if call.opset >= 13:
        return call.builder.on_channels(x, call.get("axis", -1), kind)
    if not call.builder.is_channels(call.builder.flatten(x, call.get("axis", 1)), -1):
        raise Unsupported("it acts on more than the channels")
    return call.builder.pointwise(x, kind)


def _clip(call: NodeCall) -> Tensor:
    low, high = call.argument(1, "min"), call.argument(2, "max")
    if low != 0 or high not in (None, 6):
        raise Unsupported("only a clip from 0, to 6 or without end, has a row")
    return call.builder.pointwise(call.x, "relu6" if high else "relu")


def _dropout(call: NodeCall) -> Tensor:
    if call.argument(2, ""):
        raise Unsupported("it is in training mode, so its output is random")
    return call.builder.pointwise(call.x, "dropout", rate=number(call.argument(1, "ratio", 0.5)))


def _cast(call: NodeCall) -> Tensor:
    if "float" not in str(helper.tensor_dtype_to_np_dtype(call.get("to"))):
        raise Unsupported("it casts to whole numbers")
    return call.x


def _reshape(call: NodeCall) -> Tensor:
    own, example = call.builder.extents(call.x), call.builder.probes.example
    return call.builder.reshape(
        call.x, [example(n) or own[at] for at, n in enumerate(call.extents(1, "shape"))]
    )


def _flatten(call: NodeCall) -> Tensor:
    view, axis = call.x.view, call.get("axis", 1)
    return replace(call.x, view=(sum(view[:axis], ()), sum(view[axis:], ())))


def _shape(call: NodeCall) -> Any:
    extents = call.builder.shape(call.x)[call.get("start") : call.get("end")]
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, extents)))


OPERATORS: dict[str, Callable[[NodeCall], Any]] = {
    "Conv(Transpose)?": _convolution,
    "Gemm|MatMul": _dense,
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "GroupNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "(Max|Average)Pool": _pool,
    "MaxUnpool": _unpool,
    "Global(Max|Average)Pool|Reduce(Mean|Max)": _reduce,
    "Resize|Upsample": _resize,
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Gather": _gather,
    "Concat": lambda call: call.builder.concat(call.inputs, call.get("axis")),
    "|".join(ARITHMETIC): _arithmetic,
    "Sum": lambda call: call.builder.merge("add", call.inputs),
    "Neg": lambda call: call.builder.scale_and_shift(call.x, -1.0),
    ACTIVATIONS: _activation,
    "LeakyRelu": lambda call: call.builder.pointwise(
        call.x, "leaky_relu", slope=number(call.get("alpha", 0.01))
    ),
    "PRelu": lambda call: call.builder.prelu(call.x, call.constant(1)),
    "(Log)?Softmax": _softmax,
    "Clip": _clip,
    "Dropout": _dropout,
    "Cast": _cast,
    # An expanded tensor is broadcast anyway by the arithmetic that reads it.
    "Identity|Expand": lambda call: call.x,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Transpose": lambda call: call.builder.permute(
        call.x, call.get("perm", range(call.x.ndim)[::-1])
    ),
    "Unsqueeze": lambda call: call.builder.unsqueeze(call.x, call.argument(1, "axes")),
    "Squeeze": lambda call: call.builder.squeeze(call.x, call.argument(1, "axes")),
    "DepthToSpace": lambda call: call.builder.depth_to_space(
        call.x, True, call.get("blocksize"), call.get("mode") == "CRD"
    ),
    "Shape": _shape,
}


def operator_for(kind: str) -> Callable[[NodeCall], Any]:
    for pattern, convert in OPERATORS.items():
        if re.fullmatch(pattern, kind):
            return convert
    raise Unsupported("this operator has no row")
