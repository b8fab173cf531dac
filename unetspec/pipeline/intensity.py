"""How pixel values are scaled for the network, from statistics of whole images."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from unetspec.pipeline.arrays import Array, ArrayOps, Region, Tensor
from unetspec.pipeline.frozen import Frozen
from unetspec.spec.training import Normalisation

# Every device holds these, and float32 holds each of their values.
DEVICE_TYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32")))
# bfloat16 rounds by up to 1/256 of a value, which at this offset is 3% of a deviation.
LARGEST_OFFSET = 8
HALF_PRECISION_RANGE = (1e-3, 1e3)  # leaves float16 room for a layer's sums


class Statistics(NamedTuple):
    """Of an image, per channel."""

    pixels: int
    mean: Array
    variance: Array
    low: Array
    high: Array

    def of_channels(self, picks: Sequence[int]) -> "Statistics":
        return Statistics(self.pixels, *(values[list(picks)] for values in self[1:]))

    def over(self, slices: Region) -> "Statistics":
        """Those of some slices of a stack, if each slice has its own."""
        if self.mean.ndim == 1:
            return self
        return Statistics(self.pixels, *(values[slices] for values in self[1:]))

    @property
    def deviation(self) -> Array:
        return np.where(self.high > self.low, np.sqrt(self.variance), 1.0)


def pooled(parts: Sequence[Statistics]) -> Statistics:
    weights = [part.pixels for part in parts]
    mean = np.average([part.mean for part in parts], 0, weights)
    variance = np.average([part.variance + (part.mean - mean) ** 2 for part in parts], 0, weights)
    low, high = np.min([part.low for part in parts], 0), np.max([part.high for part in parts], 0)
    return Statistics(sum(weights), mean, variance, low, high)


class Scaling(NamedTuple):
    """(value − offset) / scale, per channel."""

    offset: Tensor
    scale: Tensor

    def on(self, xp: ArrayOps) -> "Scaling":
        return Scaling(*(xp.upload(np.asarray(part, np.float32)) for part in self))

    def apply(self, values: Tensor) -> Tensor:
        return (values - self.offset) / self.scale

    def undo(self, values: Tensor) -> Tensor:
        return values * self.scale + self.offset

    def after_centring(self, centre: Array) -> "Scaling":
        """The same scaling, for values that went through `centred`."""
        return Scaling(self.offset - centre, self.scale)


IDENTITY = Scaling(np.zeros(1), np.ones(1))


def centred(pixels: Array, centre: Array) -> Array:
    """In float32, which could not hold wide values before they lost their offset."""
    return np.subtract(pixels, centre, dtype=np.float64).astype(np.float32, order="C")


class Intensity(Frozen):
    normalise: Normalisation = "none"
    whole_stacks: bool = False  # whether `image` takes a stack of slices as one, as training did
    mean: tuple[float, ...] | None = None  # per channel, for `dataset`
    deviation: tuple[PositiveFloat, ...] | None = None

    @model_validator(mode="after")
    def _has_its_figures(self) -> Self:
        if self.normalise == "dataset" and not (self.mean and self.deviation):
            raise ValueError("`dataset` needs a `mean` and a `deviation`")
        return self

    @staticmethod
    def fit(
        wanted: Normalisation | None,
        cases: Sequence[Statistics],
        whole_stacks: bool,
        earlier: "Intensity | None",
    ) -> "Intensity":
        """`earlier` is that of a model that training starts from, which is kept where it fits."""
        found = pooled(cases)
        if earlier and wanted in (None, earlier.normalise) and earlier.fits(len(found.mean)):
            return earlier.model_copy(update={"whole_stacks": whole_stacks})
        if wanted != "dataset":
            return Intensity(normalise=wanted or "image", whole_stacks=whole_stacks)
        return Intensity(
            normalise=wanted,
            whole_stacks=whole_stacks,
            mean=found.mean.tolist(),
            deviation=found.deviation.tolist(),
        )

    def fits(self, channels: int) -> bool:
        return all(len(values) == channels for values in (self.mean, self.deviation) if values)

    def scaling(self, found: Statistics) -> Scaling:
        if self.normalise == "image":
            return Scaling(found.mean, found.deviation)
        return Scaling(np.array(self.mean or [0.0]), np.array(self.deviation or [1.0]))

    def as_seen(self, found: Statistics) -> tuple[Array, Array]:
        """The mean and the deviation of each channel that varies, as the network gets them."""
        scaling, varies = self.scaling(found), found.high > found.low
        return scaling.apply(found.mean)[varies], (found.deviation / scaling.scale)[varies]

    def suits_half_precision(self, found: Statistics) -> bool:
        """Whether the image's contrast survives being rounded to 16 bits."""
        mean, deviation = self.as_seen(found)
        least, most = HALF_PRECISION_RANGE
        in_range = (least < deviation) & (deviation < most)
        return bool(np.all(in_range & (np.abs(mean) <= LARGEST_OFFSET * deviation)))

    def describe(self) -> str:
        return {
            "image": "Each channel gets zero mean and unit deviation over the whole image.",
            "dataset": "Each channel is normalised by the training set's mean and deviation.",
            "none": "The values stay as they are.",
        }[self.normalise]

    def source(self, rank: int) -> list[str]:
        """`scaling` as lines of NumPy on a channels-last `x`, for exported code."""
        if self.normalise == "image":
            return [
                f"axes = {tuple(range(rank))}",
                "varies = x.max(axes) > x.min(axes)",
                "x = (x - x.mean(axes)) / np.where(varies, x.std(axes), 1.0)",
            ]
        if self.mean is None:
            return []
        return [
            f"mean = {list(self.mean)}",
            f"deviation = {list(self.deviation or [1.0])}",
            "x = (x - mean) / deviation",
        ]
