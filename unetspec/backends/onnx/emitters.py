"""Each op as ONNX nodes. Sizes are computed in the graph, so that none is baked in."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from unetspec.backends.registry import onnx_emitter
from unetspec.ir import ops
from unetspec.ir.arguments import PerAxis, on_axis, sides_on_axis
from unetspec.ir.ops.window import Window

# So that `has_emitter` answers without the optional `onnx` package.
if TYPE_CHECKING:
    from unetspec.backends.onnx.writer import Operand, Writer

PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge"}
TO_THE_END = 2**63 - 1
# The ops that are one ONNX operator, with no attributes.
OPERATORS = {
    "relu": "Relu", "elu": "Elu", "gelu": "Gelu", "softplus": "Softplus", "mish": "Mish",
    "sigmoid": "Sigmoid", "tanh": "Tanh", "add": "Add", "subtract": "Sub", "multiply": "Mul",
}  # fmt: skip


def _each(out: Writer, value: PerAxis) -> list[int]:
    return [on_axis(value, axis) for axis in range(out.rank)]


def _flat(sides: Sequence[tuple[int, int]]) -> list[int]:
    return [pair[end] for end in (0, 1) for pair in sides]


def _fixed_sides(windows: Sequence[Window]) -> list[int] | None:
    sides = [(w.padding[0], w.padding[1] + w.overhang) for w in windows if w.padding]
    return _flat(sides) if len(sides) == len(windows) else None


def _pad(
    out: Writer, x: str, before: Operand, after: Operand, fill: float | None = None, **mode: Any
) -> str:
    # ONNX Runtime's optimiser fails on a Pad that names its axes.
    if isinstance(before, list) and isinstance(after, list):
        return out.node("Pad", x, [0, 0, *before, 0, 0, *after], fill, **mode)
    return out.node("Pad", x, out.joined([0, 0], before, [0, 0], after), fill, **mode)


def _ends(sides: Sequence[tuple[int, int]]) -> tuple[list[int], list[int]]:
    return [before for before, _ in sides], [after for _, after in sides]


def _same_sides(out: Writer, x: str, windows: Sequence[Window]) -> tuple[str, str]:
    over = out.node("Mod", out.node("Sub", out.size(x), 1), [w.stride for w in windows])
    total = out.node("Max", out.node("Sub", [w.extent - 1 for w in windows], over), 0)
    before = out.node("Div", total, 2)
    return before, out.node("Sub", total, before)


def _padded(
    out: Writer, x: str, windows: Sequence[Window], fill: float | None = None
) -> tuple[str, dict[str, Any]]:
    """The input, and the attributes that give a window its padding."""
    if (sides := _fixed_sides(windows)) is not None:
        return x, {"pads": sides}
    # Runtimes differ on SAME_UPPER with a dilation, or with gaps between the windows.
    if all(w.dilation == 1 and w.kernel >= w.stride for w in windows):
        return x, {"auto_pad": "SAME_UPPER"}
    return _pad(out, x, *_same_sides(out, x, windows), fill=fill), {}


def _geometry(windows: Sequence[Window]) -> dict[str, Any]:
    return {"kernel_shape": [w.kernel for w in windows], "strides": [w.stride for w in windows]}


@onnx_emitter(ops.Conv)
def _conv(op: ops.Conv, out: Writer) -> str:
    windows = [op.window(axis) for axis in range(out.rank)]
    own = {**_geometry(windows), "dilations": _each(out, op.dilation)}
    weights = out.weight("weight"), out.weight("bias")
    x, padding = _padded(out, out.x, windows)
    return out.node("Conv", x, *weights, group=op.groups, **own, **padding)


@onnx_emitter(ops.ConvTranspose)
def _conv_transpose(op: ops.ConvTranspose, out: Writer) -> str:
    windows = [op.window(axis) for axis in range(out.rank)]
    own = {**_geometry(windows), "dilations": _each(out, op.dilation)}
    weights = out.weight("weight"), out.weight("bias")
    trims = [op.trim(axis) for axis in range(out.rank)]
    # Runtimes want `output_padding` below the stride, so a longer input makes up the rest.
    longer = [max(-after, 0) // w.stride for (_, after), w in zip(trims, windows, strict=True)]
    x = _pad(out, out.x, [0] * out.rank, longer) if any(longer) else out.x
    trims = [
        (b, a + more * w.stride) for (b, a), more, w in zip(trims, longer, windows, strict=True)
    ]
    pads, extra = _flat([(b, max(a, 0)) for b, a in trims]), [max(-a, 0) for _, a in trims]
    return out.node("ConvTranspose", x, *weights, pads=pads, output_padding=extra, **own)


@onnx_emitter(ops.Dense)
def _dense(op: ops.Dense, out: Writer) -> str:
    if not out.rank:
        return out.node("Gemm", out.x, out.weight("weight"), out.weight("bias"), transB=1)
    kernel = out.weight("weight", shape=(op.units, out.channels, *[1] * out.rank))
    return out.node("Conv", out.x, kernel, out.weight("bias"), kernel_shape=[1] * out.rank)


def _max_pool(op: ops.Pool, out: Writer, x: str, result: int = 0) -> str:
    windows = [op.window(axis) for axis in range(out.rank)]
    x, padding = _padded(out, x, windows, -np.inf)
    return out.node("MaxPool", x, result=result, **_geometry(windows), **padding)


@onnx_emitter(ops.MaxPool)
def _max_pool_values(op: ops.MaxPool, out: Writer) -> str:
    return _max_pool(op, out, out.x)


@onnx_emitter(ops.AvgPool)
def _avg_pool(op: ops.AvgPool, out: Writer) -> str:
    windows, x = [op.window(axis) for axis in range(out.rank)], out.x
    if op.padding != "same":
        # Numeric padding counts, and what `ceil` adds does not.
        zeros = [window.padding or (0, 0) for window in windows]
        x = _pad(out, x, *_ends(zeros)) if any(map(any, zeros)) else x
        pads = _flat([(0, window.overhang) for window in windows])
        return out.node("AveragePool", x, pads=pads, **_geometry(windows))
    padded, padding = _padded(out, x, windows)
    mean = out.node("AveragePool", padded, **_geometry(windows), **padding)
    if padding:
        return mean
    ones = _padded(out, out.node("Expand", 1.0, out.joined([1, 1], out.size(x))), windows)[0]
    return out.node("Div", mean, out.node("AveragePool", ones, **_geometry(windows)))


@onnx_emitter(ops.MaxUnpool)
def _max_unpool(op: ops.MaxUnpool, out: Writer) -> str:
    windows, source = [op.pool.window(axis) for axis in range(out.rank)], out.inputs[2]
    if (sides := _fixed_sides(windows)) is not None:
        indices = _max_pool(op.pool, out, source, result=1)
        return out.node(
            "MaxUnpool", out.x, indices, out.node("Shape", source), pads=sides, **_geometry(windows)
        )
    before, after = _same_sides(out, source, windows)
    padded = _pad(out, source, before, after, -np.inf)
    indices = out.node("MaxPool", padded, result=1, **_geometry(windows))
    whole = out.node("MaxUnpool", out.x, indices, out.node("Shape", padded), **_geometry(windows))
    return _crop_to(out, whole, out.size(source), before)


@onnx_emitter(ops.GlobalAvgPool, ops.GlobalMaxPool)
def _global_pool(op: ops.GlobalPool, out: Writer) -> str:
    kind = {"global_avg_pool": "ReduceMean", "global_max_pool": "ReduceMax"}[op.kind]
    return out.node(kind, out.x, out.spatial, keepdims=int(op.keep_axes))


def _interpolate(op: ops.Resampling, out: Writer, scales: Operand, sizes: Operand) -> str:
    rule = "align_corners" if op.align_corners else "half_pixel"
    rounding: dict[str, Any] = {"nearest_mode": "floor"} if op.mode == "nearest" else {}
    rule = "asymmetric" if rounding else rule
    return out.node(
        "Resize",
        out.x,
        None,
        scales,
        sizes,
        mode=op.mode,
        coordinate_transformation_mode=rule,
        **rounding,
    )


@onnx_emitter(ops.Upsample)
def _upsample(op: ops.Upsample, out: Writer) -> str:
    return _interpolate(op, out, np.array([1, 1, *_each(out, op.factor)], np.float32), None)


@onnx_emitter(ops.Resize)
def _resize(op: ops.Resize, out: Writer) -> str:
    wanted = out.size(out.inputs[1]) if op.size is None else _each(out, op.size)
    if op.mode == "linear":
        return _interpolate(op, out, None, out.joined(out.node("Shape", out.x, end=2), wanted))
    # In whole numbers: Resize rounds a centre that falls on a border either way.
    x = out.x
    for axis in range(out.rank):
        have, size = (out.node("Gather", sizes, axis) for sizes in (out.size(out.x), wanted))
        twice = out.node("Mul", size, 2)
        centres = out.node("Mul", out.node("Range", 1, twice, 2), have)
        x = out.node("Gather", x, out.node("Div", centres, twice), axis=axis + 2)
    return x


def _crop_to(out: Writer, x: str, size: str, start: Operand = None) -> str:
    start = start or out.node("Div", out.node("Sub", out.size(x), size), 2)
    return out.node("Slice", x, start, out.node("Add", start, size), out.spatial)


@onnx_emitter(ops.Crop)
def _crop(op: ops.Crop, out: Writer) -> str:
    if op.amount is None:
        offset = None if op.offset is None else _each(out, op.offset)
        return _crop_to(out, out.x, out.size(out.inputs[1]), offset)
    before, after = _ends([sides_on_axis(op.amount, axis) for axis in range(out.rank)])
    return out.node("Slice", out.x, before, [-cut or TO_THE_END for cut in after], out.spatial)


@onnx_emitter(ops.Pad)
def _pad_borders(op: ops.Pad, out: Writer) -> str:
    if op.amount is not None:
        sides = [sides_on_axis(op.amount, axis) for axis in range(out.rank)]
        return _pad(out, out.x, *_ends(sides), mode=PAD_MODES[op.mode])
    total = out.node("Sub", out.size(out.inputs[1]), out.size(out.x))
    before = out.node("Div", total, 2) if op.offset is None else _each(out, op.offset)
    return _pad(out, out.x, before, out.node("Sub", total, before), mode=PAD_MODES[op.mode])


def _fitted(op: ops.Merge, out: Writer) -> list[str]:
    """The inputs, with one rank, and cropped if the op says so."""
    rank, sized, terms = (
        max(shape.rank for shape in out.shapes),
        op.sized(out.shapes),
        [*out.inputs],
    )
    for index, shape in enumerate(out.shapes):
        if shape.rank < rank:
            terms[index] = out.node("Unsqueeze", terms[index], list(range(2, 2 + rank)))
    out.shapes = [out.shapes[sized[0]]]
    if op.fit == "crop" and rank and len(sized) > 1:
        smallest = out.node("Min", *(out.size(terms[index]) for index in sized))
        terms = [
            _crop_to(out, x, smallest) if index in sized else x for index, x in enumerate(terms)
        ]
    return terms


@onnx_emitter(ops.Concat)
def _concat(op: ops.Concat, out: Writer) -> str:
    return out.node("Concat", *_fitted(op, out), axis=1)


@onnx_emitter(ops.Add, ops.Subtract, ops.Multiply)
def _arithmetic(op: ops.Arithmetic, out: Writer) -> str:
    result, *others = _fitted(op, out)
    for term in others:
        result = out.node(OPERATORS[op.kind], result, term)
    return result


def _scale_and_shift(out: Writer) -> tuple[Operand, Operand]:
    """Neutral ones for a norm that learns none."""
    ones, zeros = np.ones(out.channels, np.float32), np.zeros(out.channels, np.float32)
    return out.weight("weight", ones), out.weight("bias", zeros)


@onnx_emitter(ops.BatchNorm)
def _batch_norm(op: ops.BatchNorm, out: Writer) -> str:
    weights = *_scale_and_shift(out), out.weight("running_mean"), out.weight("running_var")
    momentum = 1.0 - op.momentum
    return out.node("BatchNormalization", out.x, *weights, epsilon=op.epsilon, momentum=momentum)


@onnx_emitter(ops.InstanceNorm)
def _instance_norm(op: ops.InstanceNorm, out: Writer) -> str:
    return out.node("InstanceNormalization", out.x, *_scale_and_shift(out), epsilon=op.epsilon)


@onnx_emitter(ops.GroupNorm)
def _group_norm(op: ops.GroupNorm, out: Writer) -> str:
    # GroupNormalization changed its meaning between opsets, and few runtimes have it.
    ones, zeros = np.ones(op.groups, np.float32), np.zeros(op.groups, np.float32)
    groups = out.node("Reshape", out.x, [0, op.groups, -1])
    x = out.node("InstanceNormalization", groups, ones, zeros, epsilon=op.epsilon)
    x = out.node("Reshape", x, out.node("Shape", out.x))
    if not op.affine:
        return x
    shape = (-1, *[1] * out.rank)
    scaled = out.node("Mul", x, out.weight("weight", shape=shape))
    return out.node("Add", scaled, out.weight("bias", shape=shape))


@onnx_emitter(ops.LayerNorm)
def _layer_norm(op: ops.LayerNorm, out: Writer) -> str:
    weights = _scale_and_shift(out)
    x = out.node("LayerNormalization", out.channels_last(out.x), *weights, epsilon=op.epsilon)
    return out.channels_first(x, out.rank)


@onnx_emitter(ops.Prelu)
def _prelu(op: ops.Prelu, out: Writer) -> str:
    return out.node("PRelu", out.x, out.weight("weight", shape=(-1, *[1] * out.rank)))


@onnx_emitter(ops.LeakyRelu)
def _leaky_relu(op: ops.LeakyRelu, out: Writer) -> str:
    return out.node("LeakyRelu", out.x, alpha=op.slope)


@onnx_emitter(ops.Softmax)
def _softmax(op: ops.Softmax, out: Writer) -> str:
    return out.node("Softmax", out.x, axis=1)


@onnx_emitter(ops.LogSoftmax)
def _log_softmax(op: ops.LogSoftmax, out: Writer) -> str:
    return out.node("LogSoftmax", out.x, axis=1)


@onnx_emitter(ops.Silu)
def _silu(op: ops.Silu, out: Writer) -> str:
    return out.node("Mul", out.x, out.node("Sigmoid", out.x))


@onnx_emitter(ops.Relu6)
def _relu6(op: ops.Relu6, out: Writer) -> str:
    return out.node("Clip", out.x, 0.0, 6.0)


@onnx_emitter(ops.Relu, ops.Elu, ops.Gelu, ops.Softplus, ops.Mish, ops.Sigmoid, ops.Tanh)
def _plain_activation(op: ops.Activation, out: Writer) -> str:
    return out.node(OPERATORS[op.kind], out.x)


@onnx_emitter(ops.Dropout)
def _dropout(op: ops.Dropout, out: Writer) -> str:
    return out.node("Dropout", out.x, op.rate)


@onnx_emitter(ops.Rescale)
def _rescale(op: ops.Rescale, out: Writer) -> str:
    scaled = out.node("Mul", out.x, op.factor)
    return out.node("Add", scaled, op.offset) if op.offset else scaled


@onnx_emitter(ops.Flatten)
def _flatten(op: ops.Flatten, out: Writer) -> str:
    return out.node("Flatten", out.channels_last(out.x))


@onnx_emitter(ops.Reshape)
def _reshape(op: ops.Reshape, out: Writer) -> str:
    x = out.node("Reshape", out.channels_last(out.x), [0, *op.shape])
    return out.channels_first(x, len(op.shape) - 1)


@onnx_emitter(ops.PixelShuffle)
def _pixel_shuffle(op: ops.PixelShuffle, out: Writer) -> str:
    factor, rank = _each(out, op.factor), out.rank
    if factor == factor[:1] * 2:
        return out.node("DepthToSpace", out.x, blocksize=factor[0], mode="CRD")
    channels, size = out.channels // prod(factor), out.size(out.x)
    x = out.node("Reshape", out.x, out.joined([0, channels, *factor], size))
    x = out.node(
        "Transpose", x, perm=[0, 1, *(axis + skip for axis in out.spatial for skip in (rank, 0))]
    )
    return out.node("Reshape", x, out.joined([0, channels], out.node("Mul", size, factor)))


@onnx_emitter(ops.SliceChannels)
def _slice_channels(op: ops.SliceChannels, out: Writer) -> str:
    return out.node("Slice", out.x, [op.start], [op.stop or TO_THE_END], [1])
