"""`target: image`: the input itself, as autoencoders and denoisers learn it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, Self

import numpy as np

from unetspec.diagnostics import UnetspecError
from unetspec.pipeline.arrays import Array, ArrayOps, Tensor
from unetspec.pipeline.frozen import Interval
from unetspec.pipeline.intensity import Intensity, Scaling, Statistics
from unetspec.pipeline.patches import Truth
from unetspec.pipeline.tasks import pictures
from unetspec.pipeline.tasks.base import DataFacts, Head, LearnedTask, LossFunction
from unetspec.pipeline.tasks.scores import CaseScore, psnr
from unetspec.spec.training import Loss

ACTIVATION_RANGES = {"sigmoid": (0.0, 1.0), "relu": (0.0, 1.0), "tanh": (-1.0, 1.0)}


class ImageTask(LearnedTask):
    needs_labels = False
    allows_jitter = False
    losses = ("l2", "l1")
    score_name = "PSNR"
    score_rule = ""

    kind: Literal["image"] = "image"
    # What an image's darkest and brightest values become. Without it, it is scaled as the input is.
    value_range: Interval | None = None

    @classmethod
    def fit(cls, head: Head, data: DataFacts) -> Self:
        if head.channels != data.channels:
            raise UnetspecError(
                f"the output `{head.name}` has {head.channels} channels, but the images "
                f"have {data.channels}"
            )
        form = head.form
        if form.activation not in ACTIVATION_RANGES:
            return cls()
        ends = (form.scale * end + form.offset for end in ACTIVATION_RANGES[form.activation])
        low, high = sorted(ends)
        return cls(value_range=(low, high))

    def scaling(self, intensity: Intensity, found: Statistics) -> Scaling:
        if self.value_range is None:
            return intensity.scaling(found)
        low, high = self.value_range
        scale = np.where(found.high > found.low, found.high - found.low, 1.0) / (high - low)
        return Scaling(found.low - low * scale, scale)

    def encode(self, truth: Truth) -> Tensor:
        return truth.image()

    def loss(self, kind: Loss, data: DataFacts) -> LossFunction:
        return partial(_mean_error, kind)

    def score(
        self, name: str, truth: Array, guess: Array, spacing: Sequence[float] | None, quick: bool
    ) -> CaseScore:
        return CaseScore(name, {}, psnr(truth, guess))

    def show(
        self, image: Callable[[pictures.Plane], Array], truth: Array, guess: Array, data: DataFacts
    ) -> dict[str, Array]:
        plane = pictures.busiest_plane(abs(truth - guess).sum(-1))
        pair = pictures.as_rgb(np.stack([truth[plane], guess[plane]]))
        return {"image": pair[0], "prediction": pair[1]}

    def show_patch(self, image: Array, target: Array, data: DataFacts) -> Array:
        return pictures.as_rgb(image[pictures.busiest_plane(abs(image).sum(-1))])


def _mean_error(kind: Loss, xp: ArrayOps, output: Tensor, image: Tensor) -> Tensor:
    error = xp.cast(output, "float32") - image
    errors = xp.abs(error) if kind == "l1" else error * error
    count = xp.sum_channels(xp.total(image * 0 + 1))  # over all processes
    return xp.sum_channels(xp.total(errors)) / count
