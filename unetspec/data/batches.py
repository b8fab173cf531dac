"""Packs drawn patches, and the pixels that they need, for `PatchCutter`.

The pixels lie in one flat pool. That is either all the training cases, which then stay on the
device, or just the windows of one batch, which are read for it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from unetspec.data.dataset import Case
from unetspec.data.image import extent
from unetspec.data.labels import classes_of
from unetspec.data.sampling import Draw, Sampler
from unetspec.pipeline.arrays import Array, Region
from unetspec.pipeline.intensity import DEVICE_TYPES, centred
from unetspec.pipeline.tasks import Task

HostBatch = dict[str, Array]


@dataclass(frozen=True)
class Batches:
    sampler: Sampler
    tasks: Sequence[Task]  # of the outputs that learn

    @cached_property
    def _stored_type(self) -> np.dtype[Any] | None:
        """None if the pool holds float32 less each case's mean, in place of the files' values."""
        common = np.result_type(*{case.dtype for case in self.sampler.cases})
        return common if common in DEVICE_TYPES else None

    @cached_property
    def _case_starts(self) -> list[int]:
        return list(accumulate((prod(case.shape) for case in self.sampler.cases), initial=0))

    @property
    def pixels(self) -> int:
        """Of all the cases."""
        return self._case_starts[-1]

    @property
    def pool_bytes(self) -> int:
        value = 4 if self._stored_type is None else self._stored_type.itemsize
        return self.pixels * (value * self.sampler.dataset.channels + 1)

    def whole_cases(self) -> Iterator[HostBatch]:
        """The pool that `resident` batches refer to, a case at a time."""
        for case in self.sampler.cases:
            yield self._read(case, tuple(slice(0, size) for size in case.shape))

    def resident(self, numbers: range) -> HostBatch:
        """A batch without pixels."""
        draws = list(map(self.sampler.draw, numbers))
        shapes = [self.sampler.cases[draw.case].shape for draw in draws]
        starts = []
        for draw, shape in zip(draws, shapes, strict=True):
            corner = [part.start for part in draw.window]
            starts.append(self._case_starts[draw.case] + int(np.ravel_multi_index(corner, shape)))
        return self._describe(draws, starts, shapes)

    def streamed(self, numbers: range) -> HostBatch:
        """A batch with a pool of its own."""
        draws = list(map(self.sampler.draw, numbers))
        crops = [self._read(self.sampler.cases[draw.case], draw.window) for draw in draws]
        shapes = [extent(draw.window) for draw in draws]
        starts = list(accumulate(map(prod, shapes[:-1]), initial=0))
        pool = {key: np.concatenate([crop[key] for crop in crops]) for key in crops[0]}
        return self._describe(draws, starts, shapes) | pool

    def _read(self, case: Case, region: Region) -> HostBatch:
        image, labels = case.open()
        if self._stored_type is None:
            pixels = centred(image.read(region), case.statistics.mean)
        else:
            pixels = np.asarray(image.read(region), self._stored_type)
        pool = {"pixels": pixels.reshape(-1, pixels.shape[-1])}
        if labels and (mapping := self.sampler.dataset.labels):
            pool["classes"] = classes_of(labels, region, mapping).reshape(-1, 1)
        return pool

    @cached_property
    def _scalings(self) -> Array:
        """For each case: the input's scaling, then each output's."""
        intensity, cases = self.sampler.intensity, self.sampler.cases
        shape = (len(cases), 1 + len(self.tasks), 2, self.sampler.dataset.channels)
        table = np.empty(shape, np.float32)
        for row, found in zip(table, (case.statistics for case in cases), strict=True):
            outputs = [task.scaling(intensity, found) for task in self.tasks]
            for entry, scaling in zip(row, [intensity.scaling(found), *outputs], strict=True):
                is_centred = self._stored_type is None
                entry[0], entry[1] = scaling.after_centring(found.mean) if is_centred else scaling
        return table

    def _describe(
        self, draws: Sequence[Draw], starts: Sequence[int], shapes: Sequence[tuple[int, ...]]
    ) -> HostBatch:
        """`shapes` are those of the arrays that lie flat in the pool."""
        axes = range(-len(self.sampler.patch), 0)
        last = np.array([[extent(draw.window)[axis] - 1 for axis in axes] for draw in draws])
        strides = np.array([[prod(shape[axis:][1:]) for axis in axes] for shape in shapes])
        return {
            "start": np.array(starts, np.int64),
            "strides": np.where(last > 0, strides, 0).astype(np.int64),
            "last": last.astype(np.float32),
            "centre": np.array([draw.centre for draw in draws], np.float32),
            "matrix": np.array([draw.matrix for draw in draws], np.float32),
            "scalings": self._scalings[[draw.case for draw in draws]],
            "jitter": np.array([draw.jitter for draw in draws], np.float32),
            "walk": np.array([draw.noise_walk for draw in draws], np.int64),
        }
