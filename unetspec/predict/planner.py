"""Chooses how to cut an image: the blocks with the least total work inside a memory budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from math import ceil, prod
from typing import Literal, NamedTuple

import numpy as np

from unetspec.analysis.cost import count_macs
from unetspec.analysis.measures import Measures
from unetspec.analysis.memory import activation_bytes
from unetspec.analysis.shapes import Inference
from unetspec.analysis.tiling import Obstacle, Tiling, tiling
from unetspec.data.image import extent, grid
from unetspec.diagnostics import UnetspecError, counted, shape_text
from unetspec.pipeline.arrays import Region
from unetspec.pipeline.padding import Frame, covering_size, frames_at
from unetspec.predict.tiles import BlendTiler, ExactTiler, Tiler
from unetspec.reports.text import bytes_text

Mode = Literal["auto", "exact", "blend"]
MOST_VALUES = 2**31 - 1  # kernels index with 32 bits


class Overheads(NamedTuple):
    """What a plan costs besides its pixels, in multiply-accumulates that take as long."""

    block: float  # of starting one
    byte: float  # of a tile's memory, the first time that it is used
    small_pixels: int  # an image up to this is not worth cutting


# A CPU gets each new page from the system. A GPU waits for the first read and the last write.
CPU_OVERHEADS = Overheads(block=1e9, byte=100, small_pixels=2**20)
GPU_OVERHEADS = Overheads(block=1e11, byte=100, small_pixels=2**24)
PIXEL_MACS = 1000  # for reading, scaling, decoding and writing one


class Budget(NamedTuple):
    """In bytes. On a GPU all tensors count against `device`, and the buffers against both."""

    host: int
    device: int | None
    in_use: int  # what the process, or the card, needs whatever the tiles' size


class Costs(NamedTuple):
    as_run: Inference  # the engine's own form of the network
    network: float  # the engine's tensors, over what float32 PyTorch would hold
    buffers: int  # bytes per pixel, around the network
    batch_pixels: int  # small tiles are batched up to this


@dataclass(frozen=True)
class Plan:
    tiler: Tiler
    shape: tuple[int, ...]
    block: tuple[int, ...]
    work: int  # pixels through the network
    memory: int
    reason: str | None = None  # why it blends

    @property
    def rank(self) -> int:
        return len(self.tiler.frames)

    @property
    def exact(self) -> bool:
        return isinstance(self.tiler, ExactTiler)

    def blocks(self) -> Iterator[Region]:
        """The largest comes first: an engine gets all its memory anew each time it needs more."""
        largest = self._largest_block()
        yield largest
        yield from (block for block in grid(self.shape, self.block) if block != largest)

    def _largest_block(self) -> Region:
        stack = next(grid(self.shape, self.block))[: -self.rank]
        spatial = []
        for axis in range(self.rank):
            cuts = grid([self.shape[axis - self.rank]], [self.block[axis - self.rank]])
            parts = [pixels for (pixels,) in cuts]
            reads = extent(tuple(self.tiler.reach(axis, pixels) for pixels in parts))
            spatial.append(parts[reads.index(max(reads))])
        return (*stack, *spatial)

    @property
    def count(self) -> int:
        return prod(ceil(size / block) for size, block in zip(self.shape, self.block, strict=True))

    def reach(self, block: Region) -> Region:
        spatial = (
            self.tiler.reach(axis, pixels) for axis, pixels in enumerate(block[-self.rank :])
        )
        return (*block[: -self.rank], *spatial)

    @property
    def largest_read(self) -> int:
        return prod(extent(self.reach(self._largest_block())))

    def __str__(self) -> str:
        blocks = f"{counted(self.count, 'block')} of {shape_text(self.block)}"
        if self.exact:
            how = f"exact, in {blocks}" if self.count > 1 else "exact, in one pass"
        else:
            windows = shape_text(frame.padded for frame in self.tiler.frames)
            how = f"blended from windows of {windows} in {blocks}, because {self.reason}"
        overhead = f"{self.work / prod(self.shape):.2f}× the image's pixels"
        return f"{shape_text(self.shape)}: {how}; {overhead}, about {bytes_text(self.memory)}"


class Planner:
    def __init__(self, measures: Measures, patch: tuple[int, ...] | None, costs: Costs) -> None:
        self.measures, self.patch, self.costs = measures, patch, costs
        self.path = next(iter(measures.graph.outputs.values()))
        self.rank = len(measures.axes)
        self.least_blocks = 1  # more keep a cluster's workers busy
        self.frames = cache(self._frames)
        self.tiling = cache(lambda padded=None: tiling(measures, padded))
        self.pixel_bytes = cache(self._pixel_bytes)
        self.pixel_macs = cache(self._pixel_macs)
        self.pixel_values = cache(self._pixel_values)

    def _frames(self, sizes: tuple[int, ...]) -> tuple[Frame, ...] | None:
        padded = covering_size(self.measures, sizes)
        return frames_at(self.measures, self.path, padded, sizes) if padded else None

    def _pixel_bytes(self, padded: tuple[int, ...]) -> float:
        return self.costs.network * activation_bytes(self.costs.as_run.at(padded)) / prod(padded)

    def _pixel_macs(self, padded: tuple[int, ...]) -> float:
        sized = self.costs.as_run.at(padded)
        return PIXEL_MACS + (count_macs(sized, sized.graph.nodes.values()) or 0) / prod(padded)

    def _pixel_values(self, padded: tuple[int, ...]) -> float:
        """Of the largest tensor."""
        sized = self.costs.as_run.at(padded)
        return max(prod(sized.concrete(node.path)) for node, _ in sized.graph.ops()) / prod(padded)

    def plan(self, shape: tuple[int, ...], budget: Budget, mode: Mode = "auto") -> Plan:
        found = self.tiling()
        reason = f"`{found.row}` {found.reason}" if isinstance(found, Obstacle) else None
        blend = self._blend_tiler(shape[-self.rank :]) if reason or mode == "blend" else None
        one_window = blend and all(
            f.size == n for f, n in zip(blend.frames, blend.shape, strict=True)
        )
        plan: Plan | None
        if blend and mode != "exact" and not one_window:
            plan = self._cheapest(blend, shape, budget, reason or "that was asked for")
        else:
            plan = self._exact(shape, budget)
        if plan is None:
            raise UnetspecError(
                f"the network takes no input that covers {shape_text(shape)} in one pass"
            )
        if not self._fits(plan, budget):
            raise UnetspecError(self._refusal(plan, budget, reason))
        return plan

    def _fits(self, plan: Plan, budget: Budget) -> bool:
        return plan.memory <= budget.in_use + (
            budget.host if budget.device is None else budget.device
        )

    def _exact(self, shape: tuple[int, ...], budget: Budget) -> Plan | None:
        frames = self.frames(shape[-self.rank :])
        if frames is None:
            return None
        found = self.tiling(tuple(frame.padded for frame in frames))
        return self._cheapest(
            ExactTiler(frames, found.axes if isinstance(found, Tiling) else None), shape, budget
        )

    def _blend_tiler(self, sizes: tuple[int, ...]) -> BlendTiler:
        clean = self.measures.clean or self.measures.sized
        patch = self.patch or tuple(size or 0 for size in clean.sizes)
        full = frames_at(self.measures, self.path, patch, patch)
        window = tuple(min(size, frame.covered) for size, frame in zip(sizes, full, strict=True))
        frames = self.frames(window) or frames_at(self.measures, self.path, patch, window)
        return BlendTiler(
            frames, sizes, max(self.costs.batch_pixels // prod(f.padded for f in frames), 1)
        )

    def _cheapest(
        self, tiler: Tiler, shape: tuple[int, ...], budget: Budget, reason: str | None = None
    ) -> Plan:
        """If nothing fits, the plan that needs the least memory."""
        stack, sizes = shape[: -self.rank], shape[-self.rank :]
        padded = tuple(frame.padded for frame in tiler.frames)
        overheads = CPU_OVERHEADS if budget.device is None else GPU_OVERHEADS
        is_small = prod(padded) <= overheads.small_pixels
        for most_blocks in (1, None) if is_small else (None,):
            options = [_options(tiler, axis, size, most_blocks) for axis, size in enumerate(sizes)]
            work, pixels = (
                reduce(np.multiply.outer, (o[:, column] for o in options)) for column in (1, 2)
            )
            at_once = (
                prod(padded) * tiler.batch + 0 * pixels if isinstance(tiler, BlendTiler) else pixels
            )
            network, buffers = at_once * self.pixel_bytes(padded), pixels * self.costs.buffers
            memory = network + buffers
            if budget.device is None:
                load = memory / max(budget.host, 1)
            else:
                load = np.maximum(memory / max(budget.device, 1), buffers / max(budget.host, 1))
            fits = (load <= 1) & (at_once * self.pixel_values(padded) <= MOST_VALUES)
            blocks = reduce(
                np.multiply.outer,
                (np.ceil(n / o[:, 0]) for n, o in zip(sizes, options, strict=True)),
            )
            enough = fits & (blocks * prod(stack) >= self.least_blocks)
            if enough.any():
                fits = enough
                break
        effort = work * self.pixel_macs(padded) + blocks * overheads.block
        effort = effort + memory * overheads.byte / prod(stack)
        best = np.unravel_index(
            np.argmin(np.where(fits, effort, np.inf) if fits.any() else load), work.shape
        )
        block = [int(option[index, 0]) for option, index in zip(options, best, strict=True)]
        slices = (
            int(min(stack[-1], 1 / load[best], self.costs.batch_pixels / at_once[best]))
            if stack
            else 1
        )
        together = (*[1] * len(stack[1:]), max(slices, 1)) if stack else ()
        needs = budget.in_use + int(memory[best]) * prod(together)
        return Plan(tiler, shape, (*together, *block), int(work[best]) * prod(stack), needs, reason)

    def _refusal(self, plan: Plan, budget: Budget, reason: str | None) -> str:
        def cost(one: Plan) -> str:
            return (
                f"{bytes_text(one.memory)} and {one.work / prod(one.shape):.1f}× the image's pixels"
            )

        if not plan.exact:
            return f"even one window at a time needs {bytes_text(plan.memory)}; raise --memory"
        blend = self._cheapest(self._blend_tiler(plan.shape[-self.rank :]), plan.shape, budget)
        exact = f"one pass (as {reason})" if reason else "the smallest exact tile with its halo"
        return (
            f"not enough memory for {shape_text(plan.shape)}: {exact} needs "
            f"{cost(plan)}; blending, which "
            f"is not exact, needs {cost(blend)}. Raise --memory, or choose "
            "with --tiling exact|blend"
        )


def _options(
    tiler: Tiler, axis: int, size: int, most_blocks: int | None
) -> np.ndarray[tuple[int, int], np.dtype[np.float64]]:
    """Rows of block size, total work and longest read."""
    step = tiler.step(axis)
    most = most_blocks or min(ceil(size / step), 4096)
    counts = {*range(1, min(most, 24) + 1), *np.geomspace(1, most, 24).round()}
    rows = []
    for block in sorted({min(ceil(size / count / step) * step, size) for count in counts}):
        parts = [pixels for (pixels,) in grid([size], [block])]
        reads = extent(tuple(tiler.reach(axis, pixels) for pixels in parts))
        rows.append((block, sum(tiler.work(axis, pixels) for pixels in parts), max(reads)))
    return np.array(rows, float)
