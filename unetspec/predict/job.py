"""Running a predictor on one image, block by block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from unetspec.data.formats import BadFile
from unetspec.data.image import Image, extent
from unetspec.data.intensity import (
    Statistics,
    input_scaling,
    slice_statistics,
    statistics,
    target_scaling,
    with_channels,
)
from unetspec.data.labels import value_table
from unetspec.data.stored import Array, Layout, Region
from unetspec.diagnostics import UnetspecError
from unetspec.predict.planner import Plan
from unetspec.predict.predictor import Predictor
from unetspec.predict.tiles import Run


def plan_job(
    predictor: Predictor, image: Image, found: Statistics | None = None, held: int = 0
) -> "Job":
    """`held` is the bytes of the images and results that are kept whole meanwhile."""
    image, found = with_channels(image, found or statistics(image), predictor.channels)
    if len(image.shape) > predictor.rank and not predictor.record.preprocessing.whole_stacks:
        found = slice_statistics(image, predictor.rank)
    try:
        plan = predictor.planner.plan(image.shape, predictor.budget(held), predictor.options.tiling)
    except UnetspecError as error:
        raise BadFile(image.path, str(error)) from None
    return Job(predictor, image, found, plan)


@dataclass(frozen=True)
class Job:
    predictor: Predictor
    image: Image
    statistics: Statistics
    plan: Plan

    def layout(self) -> Layout:
        image, labels = self.image, self.predictor.labels
        blocks = dict(zip(image.order, self.plan.block, strict=True))
        block = tuple(blocks.get(axis, 1) for axis in image.kept_axes)
        layout = Layout(image.stored, image.kept_axes, *self.predictor.result_type(), block)
        if labels is None or self.predictor.options.probabilities:
            return layout
        palette = None if labels.palette is None else np.array(labels.palette, np.uint8)
        return replace(layout, palette=palette, is_colour=labels.kind == "colour")

    def _over(self, block: Region) -> Statistics:
        return self.statistics.over(block[: -self.plan.rank])

    def read(self, block: Region) -> Array:
        """A batch of one tile for each slice of the block."""
        pixels = self.image.read_mirrored(self.plan.reach(block))
        tiles = input_scaling(self.predictor.record.preprocessing, self._over(block)).apply(pixels)
        return tiles.reshape(-1, *tiles.shape[-self.plan.rank - 1 :])

    def scores(self, block: Region, tiles: Array, run: Run | None = None) -> Array:
        """The network's values over the block, the same whichever way it had to be cut."""
        total = self._unflipped(block, tiles, run)
        _, *mirrors = self.predictor.mirrors()
        for axes in mirrors:
            total = total + self._flipped(
                block, [len(block) - self.plan.rank + axis for axis in axes]
            )
        return total / np.float32(1 + len(mirrors)) if mirrors else total

    def _flipped(self, block: Region, axes: list[int]) -> Array:
        """The whole image is flipped, not the tile, so that tiles stay exact."""
        image = replace(
            self.image, flipped=self.image.flipped ^ {self.image.order[a] for a in axes}
        )
        parts = zip(block, image.shape, strict=True)
        block = tuple(
            slice(n - p.stop, n - p.start) if a in axes else p for a, (p, n) in enumerate(parts)
        )
        mirrored = replace(self, image=image)
        return np.flip(mirrored._unflipped(block, mirrored.read(block), None), tuple(axes))

    def _unflipped(self, block: Region, tiles: Array, run: Run | None) -> Array:
        predictor, pixels = self.predictor, prod(tiles.shape[:-1])
        if pixels <= (predictor.most_pixels or pixels):
            try:
                values = self.plan.tiler.scores(
                    block[-self.plan.rank :], tiles, run or predictor.run
                )
                return values.reshape(*extent(block), -1)
            except MemoryError:
                predictor.most_pixels = pixels * 3 // 4
        return self._in_halves(block, pixels)

    def _in_halves(self, block: Region, pixels: int) -> Array:
        def halves(axis: int) -> list[Region]:
            start, stop = block[axis].start, block[axis].stop
            parts = slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)
            return [(*block[:axis], part, *block[axis + 1 :]) for part in parts]

        def largest(axis: int) -> int:
            return max(prod(extent(self.plan.reach(half))) for half in halves(axis))

        axis = min(
            (a for a, size in enumerate(extent(block)) if size > 1), key=largest, default=None
        )
        if axis is None or largest(axis) >= pixels:
            raise BadFile(
                self.image.path, "even the smallest tile ran out of memory; try --tiling blend"
            )
        return np.concatenate(
            [self._unflipped(half, self.read(half), None) for half in halves(axis)], axis
        )

    def result(self, block: Region, scores: Array) -> Array:
        """Label values, probabilities or intensities, with channels last."""
        predictor = self.predictor
        if not np.isfinite(scores.sum(dtype=np.float64)):
            raise BadFile(
                self.image.path, "the network's output is not finite; try --precision float32"
            )
        if predictor.image_range:
            return target_scaling(
                predictor.image_range, predictor.record.preprocessing, self._over(block)
            ).undo(scores)
        if predictor.head is None or predictor.labels is None:
            return scores
        if predictor.options.probabilities:
            return predictor.head.probabilities(scores)
        return np.asarray(value_table(predictor.labels)[predictor.head.classes(scores)])

    def whole(self, finish: Callable[[Region, Array], Array]) -> Array:
        """`finish` of the scores, for the whole image in memory."""
        result = None
        for block in self.plan.blocks():
            part = finish(block, self.scores(block, self.read(block)))
            if result is None:
                result = np.empty((*self.image.shape, *part.shape[len(block) :]), part.dtype)
            result[block] = part
        assert result is not None
        return result
