"""Dropout masks for a CPU, where random numbers are dear.

A layer draws one long mask, and at each step uses a stretch of it from a random start. Within a
step every value still drops independently and at the stated rate.
"""

import numpy as np

from unetspec.pipeline.arrays import Array

SHIFTS = 2**20


def long_mask(values: int, rate: float) -> Array:
    """Already scaled. It depends on nothing else, so that a resumed run has the same."""
    kept = np.random.default_rng(values).random(values + SHIFTS, np.float32) >= rate
    return kept * np.float32(1 / (1 - rate))
