"""Composes an enlargement with the convolution that reads it, at the low resolution.

The convolution is split over the concat between the two. Its part for the enlarged channels then
needs 2 taps on each axis in place of 3, and the enlarged tensor is never made.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from unetspec.ir import ops
from unetspec.ir.arguments import on_axis
from unetspec.ir.graph import Node
from unetspec.ir.ops import weight_key
from unetspec.passes.weighted import Array, Weighted

MOST_COST = 0.8  # of the multiplications before; above that, the extra sum eats the gain


class Found(NamedTuple):
    conv: Node
    up: Node
    others: tuple[str, ...]  # what else the concat joins
    channels: slice  # the enlarged ones among the convolution's input
    factor: tuple[int, ...]
    cropped: bool


def compose_enlargements(net: Weighted) -> Weighted:
    nodes, weights = {}, dict[str, Array]()
    for node, op in net.graph.ops():
        if isinstance(op, ops.Conv) and (found := _match(net, node, op)):
            nodes[node.path] = list(_composed(net, found, op, weights))
    return net.rewritten(nodes, weights)


def _factor(op: ops.Op | None, rank: int) -> tuple[int, ...] | None:
    """If each input pixel alone makes a block of the output."""
    if isinstance(op, ops.Upsample) and op.mode == "nearest":
        return tuple(on_axis(op.factor, axis) for axis in range(rank))
    if isinstance(op, ops.ConvTranspose):
        windows = [op.window(axis) for axis in range(rank)]
        if all(
            w.kernel == w.stride and w.dilation == 1 and op.trim(a) == (0, 0)
            for a, w in enumerate(windows)
        ):
            return tuple(window.stride for window in windows)
    return None


def _match(net: Weighted, conv: Node, op: ops.Conv) -> Found | None:
    source, rank = net.private_input(conv), net.shapes[conv.path].rank
    windows = [op.window(axis) for axis in range(rank)]
    if (
        not source
        or op.groups > 1
        or any(w.stride > 1 or w.dilation > 1 or max(w.padding or ()) >= w.kernel for w in windows)
    ):
        return None
    joins = isinstance(source.op, ops.Concat)
    start = 0
    for index, path in enumerate(source.inputs if joins else conv.inputs):
        up, width = net.private_input(source, index) if joins else source, net.shapes[path].channels
        start += width
        if not (up and (factor := _factor(up.op, rank))):
            continue
        cropped = joins and getattr(source.op, "fit", None) == "crop"
        # Padding would have to hide the enlargement's bias too.
        hides_bias = getattr(up.op, "bias", False) and any(w.padding != (0, 0) for w in windows)
        low, taps = net.shapes[up.inputs[0]].channels, [w.kernel for w in windows]
        before = width * op.filters * prod(taps)
        if isinstance(up.op, ops.ConvTranspose):
            before += width * low
        after = (
            low * op.filters * prod(-(-(k + f - 1) // f) for k, f in zip(taps, factor, strict=True))
        )
        if (
            not hides_bias
            and after < MOST_COST * before
            and (not cropped or net.shapes[source.path].sizes == net.shapes[path].sizes)
        ):
            others = (*source.inputs[:index], *source.inputs[index + 1 :]) if joins else ()
            return Found(conv, up, others, slice(start - width, start), factor, cropped)
    return None


def _kernel(net: Weighted, found: Found, own: Array) -> Array:
    """Of the transposed convolution that does the work of both."""
    taps, blocks = own.shape[2:], net.weights.get(weight_key(found.up.path, "weight"))
    low = own.shape[1] if blocks is None else len(blocks)
    sizes = (k + f - 1 for k, f in zip(taps, found.factor, strict=True))
    kernel = np.zeros((low, len(own), *sizes), np.float32)
    mirrored = np.flip(own, tuple(range(2, own.ndim))).swapaxes(0, 1).copy()
    for phase in product(*map(range, found.factor)):
        place = (slice(at, at + k) for at, k in zip(phase, taps, strict=True))
        kernel[:, :, *place] += (
            mirrored
            if blocks is None
            else np.tensordot(blocks.transpose(*range(2, own.ndim), 0, 1)[phase], mirrored, 1)
        )
    return kernel


def _composed(
    net: Weighted, found: Found, op: ops.Conv, weights: dict[str, Array]
) -> Iterator[Node]:
    conv, low, rank = found.conv, found.up.inputs[0], len(found.factor)

    def node(name: str, kind: type[ops.Op], *inputs: str, **arguments: Any) -> Node:
        return Node(f"{conv.path}.{name}", kind.model_construct(**arguments), inputs, conv.span, {})

    whole = net.weights[weight_key(conv.path, "weight")]
    own, bias = (
        whole[:, found.channels],
        net.weights.get(weight_key(conv.path, "bias"), np.zeros(op.filters, np.float32)),
    )
    if (carried := net.weights.get(weight_key(found.up.path, "bias"))) is not None:
        bias = bias + own.sum(tuple(range(2, own.ndim))) @ carried
    kernel, windows = _kernel(net, found, own), [op.window(axis) for axis in range(rank)]
    trims = tuple(
        (w.kernel - 1 - before, w.kernel - 1 - after)
        for w in windows
        for before, after in [w.padding or (0, 0)]
    )
    enlarged = node(
        "enlarged",
        ops.ConvTranspose,
        low,
        filters=op.filters,
        kernel=kernel.shape[2:],
        stride=found.factor,
        padding=trims,
        bias=not found.others,
    )
    if not found.others:
        weights |= {weight_key(conv.path, "weight"): kernel, weight_key(conv.path, "bias"): bias}
        yield replace(enlarged, path=conv.path)
        return
    yield enlarged
    others = found.others
    if found.cropped:
        # One channel of the enlarged size tells the skips how far to crop.
        yield (one := node("one", ops.SliceChannels, low, stop=1))
        yield (size := node("size", ops.Upsample, one.path, factor=found.factor))
        crops = [
            node(f"crop{at}", ops.Crop, path, size.path, like=size.path)
            for at, path in enumerate(others)
        ]
        yield from crops
        others = tuple(crop.path for crop in crops)
    joined = node("joined", ops.Concat, *others)
    if len(others) > 1:
        yield joined
    rest = replace(
        conv,
        path=f"{conv.path}.rest",
        op=op.model_copy(update={"bias": True}),
        inputs=(joined.path if len(others) > 1 else others[0],),
    )
    yield rest
    yield replace(node("", ops.Add, rest.path, enlarged.path), path=conv.path)
    weights |= {
        weight_key(enlarged.path, "weight"): kernel,
        weight_key(rest.path, "weight"): np.delete(whole, found.channels, 1),
        weight_key(rest.path, "bias"): bias,
    }
