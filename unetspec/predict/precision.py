"""Keeps `--precision auto` from changing a result by more than rounding."""

import numpy as np

from unetspec.data.image import Image
from unetspec.engines.base import RunFailed
from unetspec.pipeline.arrays import NUMPY
from unetspec.pipeline.intensity import Statistics
from unetspec.predict.predictor import Predictor
from unetspec.predict.reading import read_tiles

LARGEST_ERROR = 0.05  # of an output's deviation over a tile


def suited_to(predictor: Predictor, image: Image, found: Statistics) -> Predictor:
    """The predictor itself, or its float32 form if half precision would lose this image."""
    if predictor.in_float32 is None:
        return predictor
    intensity = predictor.pipeline.intensity
    if not intensity.suits_half_precision(found):
        return _in_float32(predictor)
    # Our training keeps a normalised input's scale. Other networks may add any offset inside.
    if predictor.record.training and intensity.normalise != "none":
        return predictor
    mean, deviation = intensity.as_seen(found)
    scale = np.concatenate([np.log2(1 + abs(mean)), np.log2(deviation)]).round().astype(int)
    key = tuple(scale.tolist())
    if key not in predictor.precision_holds:
        predictor.precision_holds[key] = _agree(predictor, _in_float32(predictor), image, found)
    return predictor if predictor.precision_holds[key] else _in_float32(predictor)


def _in_float32(predictor: Predictor) -> Predictor:
    assert predictor.in_float32 is not None
    exact = predictor.in_float32()
    exact.planner.least_blocks = predictor.planner.least_blocks
    return exact


def _agree(narrow: Predictor, exact: Predictor, image: Image, found: Statistics) -> bool:
    """On one tile from the middle of the image."""
    sizes = (1,) * (len(image.shape) - narrow.rank) + narrow.trial_tile()
    starts = [(whole - size) // 2 for whole, size in zip(image.shape, sizes, strict=True)]
    region = tuple(slice(at, at + size) for at, size in zip(starts, sizes, strict=True))
    scaling = narrow.pipeline.intensity.scaling(found)
    tile = read_tiles(NUMPY, image, region, narrow.rank, scaling)
    try:
        rounded, right = (one.engine.run(tile)[one.output] for one in (narrow, exact))
    except RunFailed:
        return False
    right, rounded = (y.reshape(-1, y.shape[-1]).astype(np.float64) for y in (right, rounded))
    return bool(np.mean((rounded - right) ** 2) <= LARGEST_ERROR**2 * right.var(0).mean())
