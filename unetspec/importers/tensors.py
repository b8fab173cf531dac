"""Follows a source's tensors through reshapes, transposes, pads and slices, and adds the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from unetspec.analysis.shapes import input_shape
from unetspec.diagnostics import UnetspecError, shape_text
from unetspec.importers.draft import Array, Draft, Layer, Misfit, NeedsInput, Unsupported, make_op
from unetspec.importers.probes import PROBES, Extent, Probes, at_each
from unetspec.importers.views import (
    BATCH,
    CHANNELS,
    Part,
    View,
    joined,
    plain_view,
    positions,
    regrouped,
)
from unetspec.ir import limits
from unetspec.ir.arguments import BadValue, Dimensions, dimensions
from unetspec.ir.ops.rules import OpError, Rules, Shape

Sides = Sequence[tuple[Extent, Extent]]


class Border(NamedTuple):
    """A pad, or with amounts below zero a crop, that the next layer may be able to take in."""

    sides: Sides
    mode: str  # a `pad` mode, or "lowest" for what no maximum chooses
    name: str | None


@dataclass(frozen=True, eq=False)
class Tensor:
    row: str
    view: View
    border: Border | None = None

    @property
    def ndim(self) -> int:
        return len(self.view)


class Tensors:
    def __init__(self, name: str, open_sizes: bool = False, batch: int = 1) -> None:
        self.draft, self.open_sizes, self.batch = Draft(name), open_sizes, batch
        self.shapes: dict[str, Shape] = {}
        self.measured: list[str] = []  # the rows whose shapes the source has read
        self.first = False  # whether the inputs have their channels first
        self.name: str | None = None  # of the source's layer that is being converted

    @cached_property
    def nominal(self) -> Dimensions:
        return next((shape[:-1] for shape in self.draft.inputs.values() if shape[:-1]), ())

    @cached_property
    def probes(self) -> Probes:
        return Probes(self.nominal, self.open_sizes)

    def declare(self, shapes: Mapping[str, Sequence[int | None]], first: bool) -> list[Tensor]:
        """All the inputs, by their shapes in the source's order without the batch."""
        for name, shape in shapes.items():
            try:
                own = dimensions((*shape[1:], *shape[:1]) if first else tuple(shape))
            except BadValue as cause:
                raise UnetspecError(f"the shape of the input `{name}` {cause}") from None
            self.draft.inputs[self.draft.free_name(name)] = own
        self.first = first
        self.shapes = {n: input_shape(own, self.nominal) for n, own in self.draft.inputs.items()}
        return [self.plain(name, first) for name in self.shapes]

    def plain(self, row: str, first: bool) -> Tensor:
        return Tensor(row, plain_view(self.shapes[row].rank, self.shapes[row].channels, first))

    def add(
        self,
        kind: str,
        inputs: Sequence[str],
        weights: Mapping[str, Array] | None = None,
        **arguments: Any,
    ) -> str:
        if len(self.draft.layers) > limits.OPS:
            raise UnetspecError(f"the network has more than {limits.OPS:,} layers")
        name = self.draft.free_name(self.name or kind)
        layer = Layer(name, kind, arguments, [*inputs], dict(weights or {}), bool(self.name))
        shapes, given = [self.shapes[row] for row in layer.reads], {}
        if pool := self.draft.layers.get(arguments.get("indices", "")):
            shapes.append(self.shapes[pool.inputs[0]])
            given = {"pool": make_op(pool.kind, pool.arguments)}
        op, rules = make_op(kind, arguments | given), Rules()
        try:
            op.check_rank(shapes[0].rank)
            shape = op.infer(shapes, rules)
        except OpError as error:
            raise Misfit(str(error)) from None
        self.probes.require(rules.conditions)
        for weight in op.weights(shapes) if weights else ():
            key, wanted = weight.name, weight.shape
            found = layer.weights[key] = np.asarray(layer.weights[key], np.float32)
            if found.shape != wanted:
                sizes = shape_text(found.shape), shape_text(wanted)
                raise Misfit("its {} is {}, but the layer needs {}".format(key, *sizes))
            if not np.isfinite(found).all():
                raise Unsupported(f"its {key} holds values that are not finite")
        if shape.flattened:
            shape = Shape((), prod(self.example_shape(inputs[0])))
        self.draft.layers[name], self.shapes[name] = layer, shape
        return name

    def sizes(self, row: str) -> list[Extent]:
        return [self.probes.extent(*pair) for pair in enumerate(self.shapes[row].sizes)]

    def example_shape(self, row: str) -> list[int]:
        return [*map(self.probes.example, self.sizes(row)), self.shapes[row].channels]

    def _extent(self, x: Tensor, part: Part) -> Extent:
        if part.axis < 0:
            return self.batch if part.axis == BATCH else part.size
        return self.sizes(x.row)[part.axis] + (sum(x.border.sides[part.axis]) if x.border else 0)

    def extents(self, x: Tensor) -> list[Extent]:
        return [prod(self._extent(x, part) for part in parts) for parts in x.view]

    def shape(self, x: Tensor) -> list[Extent]:
        """For the source's own arithmetic, which may go on to make another row this size."""
        self.measured.append(x.row)
        return self.extents(x)

    def significant(self, x: Tensor, view: View | None = None) -> View:
        """Without the parts of size 1, which may stand anywhere."""
        return tuple(
            joined([part for part in parts if not self.probes.same(self._extent(x, part), 1)])
            for parts in view or x.view
        )

    def require_values(self, row: str, count: int) -> None:
        """Finds the smallest square input that gives a row this many values, if none is given."""
        if None in self.nominal and not self.probes.is_constant(*self.sizes(row)):
            squares, shape = at_each(np.arange(PROBES)), self.shapes[row]
            sizes = (np.maximum(squares(size), 0) for size in shape.sizes)
            for n in np.flatnonzero(prod(sizes) * shape.channels == count)[:1].tolist():
                *own, channels = next(iter(self.draft.inputs.values()))
                raise NeedsInput(*(size or n for size in own), channels)

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        if sorted(axis % x.ndim for axis in order) != list(range(x.ndim)):
            raise Misfit(f"{list(order)} is no order of {x.ndim} axes")
        return replace(x, view=tuple(x.view[axis] for axis in order))

    def reshape(self, x: Tensor, shape: Sequence[Extent]) -> Tensor:
        x = self.settled(x)
        if self.probes.is_constant(*shape) and all(self.probes.example(n) > 0 for n in shape):
            self.require_values(x.row, prod(map(self.probes.example, shape)) // self.batch)
        parts = joined([part for parts in self.significant(x) for part in parts])
        sized = [(part, self.probes.example(self._extent(x, part))) for part in parts]
        return replace(x, view=regrouped(sized, [int(self.probes.example(n)) for n in shape]))

    def flatten(self, x: Tensor, start: int, end: int = -1) -> Tensor:
        start, stop = start % x.ndim, end % x.ndim + 1
        together = joined([part for parts in x.view[start:stop] for part in parts])
        return replace(x, view=(*x.view[:start], together, *x.view[stop:]))

    def unsqueeze(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        view = list(x.view)
        for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
            view.insert(axis, ())
        return replace(x, view=tuple(view))

    def squeeze(self, x: Tensor, axes: Sequence[int] | None) -> Tensor:
        chosen = range(1, x.ndim) if axes is None else [axis % x.ndim for axis in axes]
        kept = (parts or axis not in chosen for axis, parts in enumerate(self.significant(x)))
        return replace(x, view=tuple(p for p, keep in zip(x.view, kept, strict=True) if keep))

    def is_plain(self, x: Tensor, first: bool) -> bool:
        return self.significant(x) == self.significant(x, self.plain(x.row, first).view)

    def is_first(self, x: Tensor) -> bool:
        """Whether the channels seem to come before the spatial axes."""
        if x.ndim < 3:
            return False
        ends = self.significant(x)[1], self.significant(x)[-1]
        early, late = ((not any(p.axis >= 0 for p in own), bool(own)) for own in ends)
        return self.first if early == late else early > late

    def is_channels(self, x: Tensor, axis: int) -> bool:
        whole = self.significant(x, ((Part(CHANNELS, self.shapes[x.row].channels),),))
        return self.significant(x)[axis] == whole[0]

    def image(self, x: Tensor, first: bool) -> str:
        """A row with the spatial axes and channels that a layer of this layout finds in `x`."""
        x = self.settled(x)
        if self.is_plain(x, first):
            return x.row
        batch, *rest = self.significant(x)
        if not rest or any(part.axis != BATCH for part in batch):
            raise Misfit("it mixes the batch with another axis")
        channels, spatial = (rest[0], rest[1:]) if first else (rest[-1], rest[:-1])
        name, self.name = self.name, None
        try:
            return self._rearranged(x, channels, spatial)
        finally:
            self.name = name

    def _rearranged(
        self, x: Tensor, channels: tuple[Part, ...], spatial: Sequence[tuple[Part, ...]]
    ) -> str:
        row, shape = x.row, self.shapes[x.row]
        in_order = joined([part for parts in (*spatial, channels) for part in parts])
        own = [
            part for parts in self.significant(x, self.plain(row, False).view[1:]) for part in parts
        ]
        sizes = [prod(self._extent(x, part) for part in parts) for parts in (*spatial, channels)]
        if list(in_order) == own and not spatial:
            return self.add("flatten", [row])
        if list(in_order) == own and self.probes.is_constant(*sizes):
            return self.add("reshape", [row], shape=tuple(map(self.probes.example, sizes)))
        if spatial and shape.rank != len(spatial) and all(part.axis == CHANNELS for part in own):
            row = self.add("reshape", [row], shape=(*[1] * len(spatial), shape.channels))
        factors = [p[1:] if p[:1] == (Part(axis),) else p for axis, p in enumerate(spatial)]
        order = [*channels, *(part for parts in factors for part in parts)]
        if self.shapes[row].rank != len(spatial) or any(part.axis != CHANNELS for part in order):
            raise Misfit("its input's axes are not in the order that the layers before left them")
        if len(joined(order)) > 1:
            row = self.picked_channels(row, positions(order, []))
        factor = tuple(prod(part.size for part in parts) for parts in factors)
        return (
            self.add("pixel_shuffle", [row], factor=factor) if max(factor, default=1) > 1 else row
        )

    def picked_channels(self, row: str, picks: Array) -> str:
        weight = np.zeros((len(picks), self.shapes[row].channels), np.float32)
        weight[np.arange(len(picks)), picks] = 1
        self.draft.assume("a frozen `dense` row puts channels in the source's order")
        return self.add(
            "dense", [row], {"weight": weight}, units=len(picks), bias=False, frozen=True
        )

    def pad(self, x: Tensor, sides: Mapping[int, tuple[Extent, Extent]], mode: str) -> Tensor:
        """By the tensor's own axes. An amount below zero crops."""
        same, rank = self.probes.same, self.shapes[x.row].rank
        sides = {axis: pair for axis, pair in sides.items() if not all(same(n, 0) for n in pair)}
        if not sides:
            return x
        crops = all(self.probes.always(n <= 0) for pair in sides.values() for n in pair)
        if not (crops and x.border and x.border.mode == "crop"):
            x = self.settled(x)
        if any(len(x.view[axis]) != 1 or x.view[axis][0].axis < 0 for axis in sides):
            first = self.is_first(x)
            x = self.plain(self.image(x, first), first)
        own = list(x.border.sides) if x.border else [(0, 0)] * rank
        for axis, (before, after) in sides.items():
            if (at := x.view[axis][0].axis) < 0:
                raise Misfit("it pads or crops the channels or the batch")
            own[at] = own[at][0] + before, own[at][1] + after
        return replace(x, border=Border(own, "crop" if crops else mode, self.name))

    def slice(self, x: Tensor, axis: int, start: Extent, stop: Extent, step: int = 1) -> Tensor:
        size, axis = self.extents(x)[axis], axis % x.ndim
        if (
            step == -1
            and start in (None, -1)
            and self.is_channels(x, axis)
            and (stop is None or stop < -size)
        ):
            return replace(
                x, row=self.picked_channels(self.settled(x).row, np.arange(size)[::-1]), border=None
            )
        if step != 1:
            raise Unsupported("it slices with a step")
        start, stop = (
            np.clip(np.where(n < 0, n + size, n), 0, size)
            for n in (0 if start is None else start, size if stop is None else stop)
        )
        whole = self.probes.same(stop - start, size)
        if whole or not self.is_channels(x, axis):
            return self.pad(x, {axis: (-start, stop - size)}, "crop")
        start, stop = self.probes.constant(start), self.probes.constant(stop)
        row = self.add("slice_channels", [self.settled(x).row], start=start, stop=stop)
        return Tensor(row, (*x.view[:axis], (Part(CHANNELS, stop - start),), *x.view[axis + 1 :]))

    def row_sized(self, sizes: Sequence[Extent]) -> str | None:
        for row in (*reversed(self.measured), *reversed(self.shapes)):
            own = self.sizes(row)
            if len(own) == len(sizes) and all(map(self.probes.same, own, sizes)):
                return row
        return None

    def settled(self, x: Tensor) -> Tensor:
        """With its border as rows of their own."""
        if x.border is None:
            return x
        sides, mode, name = x.border
        if mode == "lowest":
            raise Unsupported("its input is padded with minus infinity")
        name, self.name, row = self.name, name, x.row
        for kind, sign in (("crop", -1), ("pad", 1)):
            amounts = [(np.maximum(sign * b, 0), np.maximum(sign * a, 0)) for b, a in sides]
            if not all(self.probes.same(b + a, 0) for b, a in amounts):
                where = self._border_arguments(row, amounts, sign)
                row = self.add(kind, [row], None, **where, **({"mode": mode} if sign > 0 else {}))
        self.name = name
        return Tensor(row, x.view)

    def _border_arguments(self, row: str, sides: Sides, sign: int) -> dict[str, Any]:
        probes = self.probes
        if probes.is_constant(*(n for pair in sides for n in pair)):
            return {"amount": tuple((probes.example(b), probes.example(a)) for b, a in sides)}
        like = self.row_sized(
            [n + sign * sum(pair) for n, pair in zip(self.sizes(row), sides, strict=True)]
        )
        if like and all(probes.same(b, (b + a) // 2) for b, a in sides):
            return {"like": like}
        if like and probes.is_constant(*(before for before, _ in sides)):
            return {"like": like, "offset": tuple(probes.example(before) for before, _ in sides)}
        raise Unsupported("its input is padded or cropped by a rule that no row has")
