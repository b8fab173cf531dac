"""Scores of one whole image."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from unetspec.pipeline.arrays import Array
from unetspec.pipeline.label_values import IGNORED

EMPTY_RULE = (
    "A case counts for a label only if its truth has that label; what is predicted where it has "
    "none is listed apart. A missed label scores Dice 0 and has no HD95."
)


class ClassScore(NamedTuple):
    """A class that the truth lacks has no scores, only its count of predicted pixels."""

    dice: float | None
    iou: float | None
    hd95: float | None  # None also if nothing was predicted
    true_pixels: int
    predicted_pixels: int


class CaseScore(NamedTuple):
    name: str
    labels: dict[str, ClassScore]
    psnr: float | None = None

    @property
    def overall(self) -> float:
        return self.psnr or mean_of_known(score.dice for score in self.labels.values()) or 0.0


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def class_scores(
    truth: Array,
    guess: Array,
    classes: int,
    spacing: Sequence[float] | None,
    distances: bool = True,
) -> list[ClassScore]:
    known = truth != IGNORED
    scores = []
    for index in range(classes):
        a, b = truth == index, (guess == index) & known
        true, predicted, both = (int(np.count_nonzero(mask)) for mask in (a, b, a & b))
        if true:
            distance = hd95(a, b, spacing) if distances and predicted else None
            dice, iou = 2 * both / (true + predicted), both / (true + predicted - both)
            scores.append(ClassScore(dice, iou, distance, true, predicted))
        else:
            scores.append(ClassScore(None, None, None, 0, predicted))
    return scores


def hd95(a: Array, b: Array, spacing: Sequence[float] | None) -> float:
    """The larger of the two 95th percentiles of the distances from one surface to the other."""
    from scipy import ndimage, spatial

    first, second = (
        np.argwhere(m & ~ndimage.binary_erosion(m)) * np.array(spacing or 1.0) for m in (a, b)
    )
    directions = ((first, second), (second, first))
    return max(
        float(np.percentile(spatial.KDTree(to).query(start)[0], 95)) for start, to in directions
    )


def psnr(truth: Array, guess: Array) -> float | None:
    """In decibels, over the true image's own range. None where that is undefined."""
    error = float(np.mean(np.square(truth.astype(np.float64) - guess)))
    span = float(truth.max()) - float(truth.min())
    return float(10 * np.log10(span**2 / error)) if error and span else None
