"""Running a predictor on one image, block by block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from unetspec.console import Remark
from unetspec.data.formats import BadFile
from unetspec.data.image import Image, extent
from unetspec.data.statistics import slice_statistics, statistics, with_channels
from unetspec.data.stored import Layout
from unetspec.diagnostics import UnetspecError
from unetspec.engines.base import RunFailed
from unetspec.pipeline.arrays import Array, Region, Tensor
from unetspec.pipeline.intensity import Statistics
from unetspec.predict.planner import Plan
from unetspec.predict.precision import suited_to
from unetspec.predict.predictor import Predictor
from unetspec.predict.reading import read_tiles
from unetspec.predict.tiles import Run


def plan_job(
    predictor: Predictor, image: Image, found: Statistics | None = None, held: int = 0
) -> "Job":
    """`held` is the bytes of the images and results that are kept whole meanwhile."""
    image, found = with_channels(image, found or statistics(image), predictor.channels)
    predictor = suited_to(predictor, image, found)
    if len(image.shape) > predictor.rank and not predictor.pipeline.intensity.whole_stacks:
        found = slice_statistics(image, predictor.rank)
    try:
        plan = predictor.planner.plan(image.shape, predictor.budget(held), predictor.options.tiling)
    except UnetspecError as error:
        raise BadFile(image.path, str(error)) from None
    return Job(predictor, image, found, plan)


@dataclass(frozen=True)
class Job:
    """Between `read` and the end of `start`, a block's tensors stay on the engine's device."""

    predictor: Predictor
    image: Image
    statistics: Statistics
    plan: Plan

    def layout(self) -> Layout:
        image, result = self.image, self.predictor.result_type()
        blocks = dict(zip(image.order, self.plan.block, strict=True))
        block = tuple(blocks.get(axis, 1) for axis in image.kept_axes)
        return Layout(image.stored, image.kept_axes, block=block, **result._asdict())

    def remarks(self) -> Iterator[Remark]:
        if reason := self.plan.reason:
            yield Remark("note", f"blending windows, which is not exact, because {reason}")
        if mismatch := self.predictor.pipeline.geometry.spacing_mismatch(self.image.spacing):
            yield Remark("warning", mismatch)

    def _over(self, block: Region) -> Statistics:
        return self.statistics.over(block[: -self.plan.rank])

    def read(self, block: Region) -> Tensor:
        """A batch of one tile for each slice of the block."""
        engine = self.predictor.engine
        scaling = self.predictor.pipeline.intensity.scaling(self._over(block))
        with engine.running():
            reach = self.plan.reach(block)
            return read_tiles(engine.xp, self.image, reach, self.plan.rank, scaling)

    def start(
        self, block: Region, tiles: Tensor | None = None, run: Run | None = None
    ) -> Callable[[], Array]:
        """Sets the device to work. The result waits for the block as its task decodes it."""
        predictor, xp = self.predictor, self.predictor.engine.xp
        task, probabilities = predictor.task, predictor.options.probabilities
        scaling = task.scaling(predictor.pipeline.intensity, self._over(block))

        def decode() -> tuple[Tensor, Tensor]:
            return task.decode(xp, scores, scaling, probabilities), xp.total(scores)

        with predictor.engine.running():
            scores = self._averaged(block, tiles, run or predictor.run)
            pending = xp.fetch(decode)

        def wait() -> Array:
            with predictor.engine.running():
                decoded, checksum = pending()
            if not np.isfinite(checksum).all():
                raise BadFile(
                    self.image.path, "the network's output is not finite; try --precision float32"
                )
            return decoded

        return wait

    def _averaged(self, block: Region, tiles: Tensor | None, run: Run) -> Tensor:
        total = self._scores(block, tiles, run)
        _, *mirrors = self.predictor.mirrors()
        for axes in mirrors:
            total = total + self._flipped(block, [len(block) - self.plan.rank + a for a in axes])
        return total / (1 + len(mirrors)) if mirrors else total

    def _flipped(self, block: Region, axes: list[int]) -> Tensor:
        """The whole image is flipped, not the tile, so that tiles stay exact."""
        image = replace(
            self.image, flipped=self.image.flipped ^ {self.image.order[a] for a in axes}
        )
        parts = zip(block, image.shape, strict=True)
        block = tuple(
            slice(n - p.stop, n - p.start) if a in axes else p for a, (p, n) in enumerate(parts)
        )
        scores = replace(self, image=image)._scores(block, None, self.predictor.run)
        return self.predictor.engine.xp.flip(scores, axes)

    def _scores(self, block: Region, tiles: Tensor | None, run: Run) -> Tensor:
        """The network's values over the block, the same whichever way it had to be cut."""
        predictor, xp = self.predictor, self.predictor.engine.xp
        pixels, failure = prod(extent(self.plan.reach(block))), None
        if pixels <= (predictor.most_pixels or pixels) or not self._halves(block):
            try:
                with predictor.engine.running():
                    tiles = self.read(block) if tiles is None else tiles
                    values = self.plan.tiler.scores(xp, block[-self.plan.rank :], tiles, run)
                    return xp.reshape(values, (*extent(block), -1))
            except RunFailed as error:
                failure = str(error)  # the error itself would keep the failed pass's tensors
                predictor.most_pixels = pixels * 3 // 4
        cut = self._halves(block)
        if cut is None:
            predictor.most_pixels = None  # it was not their size
            raise BadFile(
                self.image.path,
                f"even the smallest tile failed ({failure}); if it ran out of memory, "
                "try --tiling blend",
            )
        axis, halves = cut
        return xp.concat([self._scores(half, None, predictor.run) for half in halves], axis)

    def _halves(self, block: Region) -> tuple[int, list[Region]] | None:
        """The axis to cut on and the two parts, unless no cut makes a tile smaller."""
        best, smallest = None, prod(extent(self.plan.reach(block)))
        for axis, part in enumerate(block):
            middle = (part.start + part.stop) // 2
            if middle > part.start:
                parts = slice(part.start, middle), slice(middle, part.stop)
                halves = [(*block[:axis], own, *block[axis + 1 :]) for own in parts]
                larger = max(prod(extent(self.plan.reach(half))) for half in halves)
                if larger < smallest:
                    best, smallest = (axis, halves), larger
        return best

    def for_file(self, decoded: Array) -> Array:
        return self.predictor.task.for_file(decoded, self.predictor.options.probabilities)

    def whole(self, finish: Callable[[Array], Array] = np.asarray) -> Array:
        """`finish` of each decoded block, for the whole image in memory."""
        result = None
        for block, decoded in self._decoded_blocks():
            part = finish(decoded)
            if result is None:
                result = np.empty((*self.image.shape, part.shape[-1]), part.dtype)
            result[block] = part
        assert result is not None
        return result

    def _decoded_blocks(self) -> Iterator[tuple[Region, Array]]:
        """A card works on the next block while the host takes the last."""
        started: list[tuple[Region, Callable[[], Array]]] = []
        for block in self.plan.blocks():
            started.append((block, self.start(block)))
            if len(started) > 1:
                earlier, wait = started.pop(0)
                yield earlier, wait()
        for earlier, wait in started:
            yield earlier, wait()
