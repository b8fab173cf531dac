"""The operations that Keras, PyTorch and ONNX networks share, each added as exact rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from unetspec.diagnostics import shape_text
from unetspec.importers.draft import MALFORMED, Array, Draft, Layer, Misfit, Unsupported, make_op
from unetspec.importers.padding import Pairs, padding_for
from unetspec.importers.probes import Extent
from unetspec.importers.tensors import Tensor, Tensors
from unetspec.importers.views import BATCH, CHANNELS, Part, positions
from unetspec.ir.ops import Convolution, Pool

Weights = Mapping[str, Array] | None
SCALE_AND_SHIFT = "scale_and_shift"  # by channel; tidying finds it a row


def number(value: Any) -> float:
    """A float32 as the short decimal that it was written as."""
    value = float(value)
    narrow = np.float32(value) if abs(value) < 1e38 else np.nan
    return float(str(narrow)) if float(narrow) == value else value


def tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


class Builder(Tensors):
    def __init__(self, name: str, open_sizes: bool = False, batch: int = 1) -> None:
        super().__init__(name, open_sizes, batch)
        self.problems: list[str] = []
        self.output_orders: list[list[int]] = []  # transposes ours into the source's order

    def attempt(
        self, name: str | None, label: str, reads: object, convert: Callable[[], Any]
    ) -> Any:
        """After a problem an input stands in for the result, so that all others are found too."""
        self.name = name
        try:
            return convert()
        except (Unsupported, *MALFORMED) as error:
            certain = isinstance(error, Unsupported) and not isinstance(error, Misfit)
            if certain or not self.problems:
                malformed = f"its description cannot be read ({type(error).__name__}: {error})"
                self.problems.append(
                    f"{label}: {error if isinstance(error, Unsupported) else malformed}"
                )
            return next(tensors_in(reads), None) or self.plain(next(iter(self.shapes)), False)

    def pointwise(self, x: Tensor, kind: str, **arguments: Any) -> Tensor:
        return Tensor(self.add(kind, [self.settled(x).row], **arguments), x.view)

    def on_image(
        self, x: Tensor, first: bool, kind: str, weights: Weights = None, **arguments: Any
    ) -> Tensor:
        return self.plain(self.add(kind, [self.image(x, first)], weights, **arguments), first)

    def on_channels(
        self, x: Tensor, axis: int, kind: str, weights: Weights = None, **arguments: Any
    ) -> Tensor:
        if self.is_channels(x, axis):
            return Tensor(self.add(kind, [self.settled(x).row], weights, **arguments), x.view)
        return self.on_image(x, self._first(x, axis), kind, weights, **arguments)

    def _first(self, x: Tensor, channel_axis: int) -> bool:
        if channel_axis % x.ndim not in (1, x.ndim - 1):
            raise Misfit(f"it acts on axis {channel_axis}, and not on the channels")
        return channel_axis % x.ndim == 1

    def windowed(
        self,
        x: Tensor,
        first: bool,
        kind: str,
        padding: str | Pairs,
        weights: Weights = None,
        **arguments: Any,
    ) -> Tensor:
        """A convolution or a pool. For a transposed one, numbers are cut from the full result."""
        sides: Any = (
            [(0, 0)] * (x.ndim - 2) if padding == "valid" and kind != "conv_transpose" else padding
        )
        fill = {"conv": "zeros", "avg_pool": "zeros", "max_pool": "lowest"}.get(kind)
        ceil = arguments.pop("ceil", False)
        takes_in = x.border and x.border.mode == fill and not (isinstance(sides, str) or ceil)
        if takes_in and x.border and self.is_plain(x, first):
            both = [(a + c, b + d) for (a, b), (c, d) in zip(sides, x.border.sides, strict=True)]
            if (found := self._plain_sides(x.row, kind, arguments, both)) is not None:
                x, sides = replace(x, border=None), found
        if isinstance(sides, str):
            written: dict[str, Any] = {"padding": sides}
        elif ceil:
            written = {"padding": tuple(sides) if any(map(any, sides)) else "valid", "ceil": True}
        else:
            written = padding_for(kind, arguments, sides)
        return self.on_image(x, first, kind, weights, **arguments, **written)

    def _plain_sides(
        self, row: str, kind: str, arguments: Mapping[str, Any], sides: Any
    ) -> str | Pairs | None:
        probes, op = self.probes, make_op(kind, arguments)
        assert isinstance(op, Convolution | Pool)
        windows = [op.window(axis) for axis in range(len(sides))]
        if probes.is_constant(*(n for pair in sides for n in pair)):
            fixed = [(probes.example(before), probes.example(after)) for before, after in sides]
            wide = kind == "avg_pool" and any(
                max(p) > w.kernel // 2 for p, w in zip(fixed, windows, strict=True)
            )
            return None if wide or min(map(min, fixed)) < 0 else fixed
        for window, size, (before, after) in zip(windows, self.sizes(row), sides, strict=True):
            total = np.maximum(window.extent - 1 - (size - 1) % window.stride, 0)
            if not (probes.same(before, total // 2) and probes.same(before + after, total)):
                return None
        return None if kind == "avg_pool" else "same"

    def convolve(
        self,
        x: Tensor,
        first: bool,
        padding: str | Pairs,
        weight: Array,
        bias: Array | None,
        transposed: bool,
        groups: int,
        **arguments: Any,
    ) -> Tensor:
        """From a kernel in PyTorch's layout."""
        if transposed and groups > 1:
            self.draft.assume(
                "a grouped transposed convolution is a full one whose other weights are 0"
            )
            blocks = np.einsum(
                "gio...,gh->giho...", weight.reshape(groups, -1, *weight.shape[1:]), np.eye(groups)
            )
            weight = blocks.reshape(len(weight), -1, *weight.shape[2:])
        weights = {"weight": weight} | ({} if bias is None else {"bias": bias})
        arguments |= {
            "filters": weight.shape[transposed],
            "kernel": weight.shape[2:],
            "bias": bias is not None,
        }
        arguments |= {} if transposed else {"groups": groups}
        return self.windowed(
            x, first, "conv_transpose" if transposed else "conv", padding, weights, **arguments
        )

    def dense(self, x: Tensor, weights: Weights, **arguments: Any) -> Tensor:
        x = self.settled(x)
        parts, shape = self.significant(x)[-1], self.example_shape(x.row)
        if x.ndim == 2 and len(parts) > 1 and all(part.axis != BATCH for part in parts):
            # The columns are put in channels-last order, whichever order the source flattened in.
            if weights:
                self.require_values(x.row, weights["weight"].shape[-1])
            if weights and weights["weight"].shape[1:] == (prod(shape),):
                weights = {
                    **weights,
                    "weight": weights["weight"][:, np.argsort(positions(parts, shape))],
                }
            x = self.flatten(self.plain(x.row, False), 1)
        if x.ndim == 2 or not self.is_channels(x, -1):
            return self.on_image(x, False, "dense", weights, **arguments)
        row = self.add("dense", [x.row], weights, **arguments)
        return Tensor(row, (*x.view[:-1], (Part(CHANNELS, self.shapes[row].channels),)))

    def by_channel(self, x: Tensor, values: Array) -> Array:
        """A constant that broadcasts against `x`, as one value or one for each channel."""
        values = np.asarray(values)
        axes = [axis - values.ndim for axis, size in enumerate(values.shape) if size > 1]
        if values.ndim > x.ndim or len(axes) > 1 or (axes and not self.is_channels(x, axes[0])):
            raise Misfit(
                f"it has a constant of {shape_text(values.shape)}, which is not one per channel"
            )
        if axes and values.size != self.shapes[x.row].channels:
            raise Misfit(f"it has {values.size} values for {self.shapes[x.row].channels} channels")
        return values.ravel()

    def prelu(self, x: Tensor, slopes: Array, frozen: bool = False) -> Tensor:
        own, channels = self.by_channel(x, slopes), self.shapes[x.row].channels
        if len(own) < channels:
            self.draft.assume(
                "PReLU has a slope for each channel; the source's one slope is copied to all"
            )
        weights = {"weight": np.broadcast_to(own, channels)}
        return Tensor(self.add("prelu", [self.settled(x).row], weights, frozen=frozen), x.view)

    def scale_and_shift(self, x: Tensor, scale: Any = 1.0, shift: Any = 0.0) -> Tensor:
        x, row = self.settled(x), self.draft.free_name(self.name or "rescale")
        weights = {"scale": self.by_channel(x, scale), "shift": self.by_channel(x, shift)}
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise Unsupported("it has a constant that is not finite")
        self.draft.layers[row] = Layer(row, SCALE_AND_SHIFT, {}, [x.row], weights, bool(self.name))
        self.shapes[row] = self.shapes[x.row]
        return Tensor(row, x.view)

    def arithmetic(self, kind: str, a: Any, b: Any) -> Tensor:
        """`add`, `subtract`, `multiply` or `divide`, of tensors or constants."""
        if kind == "divide" and isinstance(b, Tensor):
            raise Unsupported("it divides by a tensor")
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            return self.merge(kind, [a, b])
        x, constant = (a, np.asarray(b)) if isinstance(a, Tensor) else (b, np.asarray(a))
        if kind in ("multiply", "divide"):
            return self.scale_and_shift(
                x, 1 / constant.astype(float) if kind == "divide" else constant
            )
        if kind == "subtract" and x is b:
            return self.scale_and_shift(x, -1.0, constant)
        return self.scale_and_shift(x, 1.0, constant if kind == "add" else -constant)

    def merge(self, kind: str, xs: Sequence[Tensor], **arguments: Any) -> Tensor:
        xs = [self.settled(x) for x in xs]
        if len({x.ndim for x in xs}) > 1:
            raise Misfit("its inputs have different numbers of axes")
        if len({(self.significant(x), self.shapes[x.row].rank) for x in xs}) == 1:
            return Tensor(self.add(kind, [x.row for x in xs], **arguments), xs[0].view)
        first = self.is_first(
            max(xs, key=lambda x: sum(p.axis >= 0 for own in self.significant(x) for p in own))
        )
        channel_axis = 1 if first else -1
        vectors = [self.shapes[x.row].pooled and self.is_channels(x, channel_axis) for x in xs]
        rows = [
            x.row if vector and not all(vectors) else self.image(x, first)
            for x, vector in zip(xs, vectors, strict=True)
        ]
        return self.plain(self.add(kind, rows, **arguments), first)

    def concat(self, xs: Sequence[Tensor], axis: int, **arguments: Any) -> Tensor:
        if len(xs) <= 1:
            return xs[0]
        first = self._first(xs[0], axis)
        return self.plain(
            self.add("concat", [self.image(x, first) for x in xs], **arguments), first
        )

    def reduce(self, x: Tensor, kind: str, axes: Sequence[int], keep: bool) -> Tensor:
        """A global pool, which must cover every spatial axis and nothing else."""
        x, chosen = self.settled(x), {axis % x.ndim for axis in axes}
        for axis, parts in enumerate(self.significant(x)):
            if any((part.axis >= 0) != (axis in chosen) for part in parts):
                raise Misfit("it reduces other axes than the spatial ones")
        keep_axes = keep and x.ndim == self.shapes[x.row].rank + 2
        view = (
            () if axis in chosen else parts
            for axis, parts in enumerate(x.view)
            if keep or axis not in chosen
        )
        return Tensor(
            self.add(kind, [x.row], keep_axes=keep_axes),
            tuple(tuple(p for p in own if p.axis < 0) for own in view),
        )

    def resize(
        self, x: Tensor, first: bool, sizes: Sequence[Extent], mode: str, grid: str
    ) -> Tensor:
        """`grid` is where output pixels sit: by `centres`, `corners`, or the first's `origin`."""
        row, probes = self.image(x, first), self.probes
        own = self.sizes(row)
        factor = tuple(int(probes.example(a // b)) for a, b in zip(sizes, own, strict=True))
        arguments: dict[str, Any] = {"mode": mode, "align_corners": grid == "corners"}
        if all(probes.same(a, b * f) for a, b, f in zip(sizes, own, factor, strict=True)):
            if max(factor) == 1:
                return self.plain(row, first)
            if grid == "origin" and mode == "linear":
                return self.plain(self._interpolated_from_origin(row, factor), first)
            return self.plain(self.add("upsample", [row], factor=factor, **arguments), first)
        if grid == "origin":
            raise Unsupported("it resamples from the corner, and by a factor that is not whole")
        if like := self.row_sized(sizes):
            return self.plain(self.add("resize", [row], like=like, **arguments), first)
        size = tuple(int(probes.constant(n)) for n in sizes)
        return self.plain(self.add("resize", [row], size=size, **arguments), first)

    def _interpolated_from_origin(self, row: str, factor: tuple[int, ...]) -> str:
        self.draft.assume(
            "upsample, pad and avg_pool together are TensorFlow 1's bilinear upsampling"
        )
        row = self.add("upsample", [row], factor=factor)
        row = self.add("pad", [row], amount=tuple((0, f - 1) for f in factor), mode="replicate")
        return self.add("avg_pool", [row], kernel=factor, stride=1)

    def depth_to_space(
        self, x: Tensor, first: bool, factor: int, channels_outermost: bool
    ) -> Tensor:
        row = self.image(x, first)
        if not channels_outermost:
            row = self.picked_channels(
                row, np.arange(self.shapes[row].channels).reshape(factor**2, -1).T.ravel()
            )
        return self.plain(self.add("pixel_shuffle", [row], factor=factor), first)

    def unpool(self, x: Tensor, first: bool, pool: str) -> Tensor:
        """`pool` may repeat an earlier pool, only to get its indices."""
        layer = self.draft.layers[pool]
        twins = (
            one.name
            for one in self.draft.layers.values()
            if (one.kind, one.inputs) == (layer.kind, layer.inputs)
            and one.arguments == layer.arguments
        )
        return self.on_image(x, first, "max_unpool", indices=next(twins))

    def finish(self, outputs: Sequence[tuple[str | None, Tensor]]) -> Draft:
        for name, x in outputs:
            self.attempt(
                None,
                f"the output `{name}`" if name else "the output",
                x,
                partial(self._output, name, x),
            )
        if not outputs:
            self.problems.append("the output: there is none")
        return self.draft

    def _output(self, name: str | None, x: Tensor) -> None:
        x = self.settled(x)
        parts = [part for own in self.significant(x) for part in own]
        spatial = [part.axis for part in parts if part.axis >= 0]
        is_split = sum(part.axis == CHANNELS for part in parts) > 1
        if is_split or spatial != sorted(spatial) or (x.ndim == 2 and not spatial):
            x = self.plain(self.image(x, self.is_first(x)), self.is_first(x))
        elif not (self.is_plain(x, True) or self.is_plain(x, False)):
            shape = shape_text(map(self.probes.example, self.extents(x)[1:]))
            self.draft.assume(
                f"the output is left as an image; the source reshapes the same values to {shape}"
            )
        if x.row in self.draft.inputs or x.row in self.draft.outputs:
            x = self.pointwise(x, "rescale")
        rank = self.shapes[x.row].rank
        axes = [
            rank + 1 if p.axis == CHANNELS else p.axis + 1
            for own in x.view
            for p in own
            if p.axis != BATCH
        ]
        self.output_orders.append(list(dict.fromkeys([0, *axes, *range(rank + 2)])))
        self.draft.outputs.append(x.row)
        self.draft.output_names |= {x.row: name} if name else {}
