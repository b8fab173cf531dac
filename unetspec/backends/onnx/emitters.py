"""Each op as ONNX nodes. Sizes are computed in the graph, so that none is baked in."""

from collections.abc import Sequence
from functools import singledispatch
from math import prod
from typing import Any

import numpy as np

from unetspec.backends.onnx.writer import Operand, Writer
from unetspec.ir import ops
from unetspec.ir.arguments import PerAxis, on_axis, sides_on_axis
from unetspec.ir.ops.window import Window

PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge"}
TO_THE_END = 2**63 - 1


@singledispatch
def emit(op: ops.Op, out: Writer) -> str:
    raise NotImplementedError(f"no ONNX emitter for {op.kind}")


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


@emit.register
def _convolution(op: ops.Convolution, out: Writer) -> str:
    windows = [op.window(axis) for axis in range(out.rank)]
    own = {**_geometry(windows), "dilations": _each(out, op.dilation)}
    weights = out.weight("weight"), out.weight("bias")
    if isinstance(op, ops.Conv):
        x, padding = _padded(out, out.x, windows)
        return out.node("Conv", x, *weights, group=op.groups, **own, **padding)
    assert isinstance(op, ops.ConvTranspose)
    trims = [op.trim(axis) for axis in range(out.rank)]
    # Runtimes want `output_padding` below the stride, so a longer input makes up the rest.
    longer = [max(-after, 0) // w.stride for (_, after), w in zip(trims, windows, strict=True)]
    x = _pad(out, out.x, [0] * out.rank, longer) if any(longer) else out.x
    trims = [
        (b, a + more * w.stride) for (b, a), more, w in zip(trims, longer, windows, strict=True)
    ]
    pads, extra = _flat([(b, max(a, 0)) for b, a in trims]), [max(-a, 0) for _, a in trims]
    return out.node("ConvTranspose", x, *weights, pads=pads, output_padding=extra, **own)


@emit.register
def _dense(op: ops.Dense, out: Writer) -> str:
    if not out.rank:
        return out.node("Gemm", out.x, out.weight("weight"), out.weight("bias"), transB=1)
    kernel = out.weight("weight", shape=(op.units, out.channels, *[1] * out.rank))
    return out.node("Conv", out.x, kernel, out.weight("bias"), kernel_shape=[1] * out.rank)


def _max_pool(op: ops.Pool, out: Writer, x: str, result: int = 0) -> str:
    windows = [op.window(axis) for axis in range(out.rank)]
    x, padding = _padded(out, x, windows, -np.inf)
    return out.node("MaxPool", x, result=result, **_geometry(windows), **padding)


@emit.register
def _pool(op: ops.Pool, out: Writer) -> str:
    if isinstance(op, ops.MaxPool):
        return _max_pool(op, out, out.x)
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


@emit.register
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


@emit.register
def _global_pool(op: ops.GlobalPool, out: Writer) -> str:
    kind = "ReduceMean" if isinstance(op, ops.GlobalAvgPool) else "ReduceMax"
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


@emit.register
def _upsample(op: ops.Upsample, out: Writer) -> str:
    return _interpolate(op, out, np.array([1, 1, *_each(out, op.factor)], np.float32), None)


@emit.register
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


@emit.register
def _border(op: ops.Border, out: Writer) -> str:
    offset = None if op.offset is None else _each(out, op.offset)
    sides = [sides_on_axis(op.amount or 0, axis) for axis in range(out.rank)]
    if not isinstance(op, ops.Pad):
        if op.like:
            return _crop_to(out, out.x, out.size(out.inputs[1]), offset)
        return out.node(
            "Slice", out.x, [b for b, _ in sides], [-a or TO_THE_END for _, a in sides], out.spatial
        )
    if not op.like:
        return _pad(out, out.x, *_ends(sides), mode=PAD_MODES[op.mode])
    total = out.node("Sub", out.size(out.inputs[1]), out.size(out.x))
    before = offset or out.node("Div", total, 2)
    return _pad(out, out.x, before, out.node("Sub", total, before), mode=PAD_MODES[op.mode])


@emit.register
def _merge(op: ops.Merge, out: Writer) -> str:
    rank, sized, terms = (
        max(shape.rank for shape in out.shapes),
        op.sized(out.shapes),
        [*out.inputs],
    )
    for index, shape in enumerate(out.shapes):
        if shape.rank < rank:
            terms[index] = out.node("Unsqueeze", terms[index], list(range(2, 2 + rank)))
    out.shapes = [out.shapes[sized[0]]]
    if op.fit == "crop" and rank and sized[1:]:
        smallest = out.node("Min", *(out.size(terms[index]) for index in sized))
        terms = [
            _crop_to(out, x, smallest) if index in sized else x for index, x in enumerate(terms)
        ]
    if isinstance(op, ops.Concat):
        return out.node("Concat", *terms, axis=1)
    for term in terms[1:]:
        terms[0] = out.node(op.kind[:3].title(), terms[0], term)
    return terms[0]


@emit.register
def _norm(op: ops.Norm, out: Writer) -> str:
    ones, zeros = np.ones(out.channels, np.float32), np.zeros(out.channels, np.float32)
    if isinstance(op, ops.GroupNorm):
        # GroupNormalization changed its meaning between opsets, and few runtimes have it.
        groups = out.node("Reshape", out.x, [0, op.groups, -1])
        x = out.node(
            "InstanceNormalization",
            groups,
            ones[: op.groups],
            zeros[: op.groups],
            epsilon=op.epsilon,
        )
        x, shape = out.node("Reshape", x, out.node("Shape", out.x)), (-1, *[1] * out.rank)
        if not op.affine:
            return x
        return out.node(
            "Add",
            out.node("Mul", x, out.weight("weight", shape=shape)),
            out.weight("bias", shape=shape),
        )
    affine = out.weight("weight", ones), out.weight("bias", zeros)
    if isinstance(op, ops.BatchNorm):
        statistics = out.weight("running_mean"), out.weight("running_var")
        return out.node(
            "BatchNormalization",
            out.x,
            *affine,
            *statistics,
            epsilon=op.epsilon,
            momentum=1.0 - op.momentum,
        )
    if isinstance(op, ops.InstanceNorm):
        return out.node("InstanceNormalization", out.x, *affine, epsilon=op.epsilon)
    x = out.node("LayerNormalization", out.channels_last(out.x), *affine, epsilon=op.epsilon)
    return out.channels_first(x, out.rank)


@emit.register
def _activation(op: ops.Activation, out: Writer) -> str:
    match op:
        case ops.Prelu():
            return out.node("PRelu", out.x, out.weight("weight", shape=(-1, *[1] * out.rank)))
        case ops.LeakyRelu():
            return out.node("LeakyRelu", out.x, alpha=op.slope)
        case ops.Softmax() | ops.LogSoftmax():
            return out.node(type(op).__name__, out.x, axis=1)
        case ops.Silu():
            return out.node("Mul", out.x, out.node("Sigmoid", out.x))
        case ops.Relu6():
            return out.node("Clip", out.x, 0.0, 6.0)
    return out.node(type(op).__name__, out.x)


@emit.register
def _dropout(op: ops.Dropout, out: Writer) -> str:
    return out.node("Dropout", out.x, op.rate)


@emit.register
def _rescale(op: ops.Rescale, out: Writer) -> str:
    scaled = out.node("Mul", out.x, op.factor)
    return out.node("Add", scaled, op.offset) if op.offset else scaled


@emit.register
def _flatten(op: ops.Flatten, out: Writer) -> str:
    return out.node("Flatten", out.channels_last(out.x))


@emit.register
def _reshape(op: ops.Reshape, out: Writer) -> str:
    x = out.node("Reshape", out.channels_last(out.x), [0, *op.shape])
    return out.channels_first(x, len(op.shape) - 1)


@emit.register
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


@emit.register
def _slice_channels(op: ops.SliceChannels, out: Writer) -> str:
    return out.node("Slice", out.x, [op.start], [op.stop or TO_THE_END], [1])
