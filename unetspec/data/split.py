"""Holds cases out for validation, before any patch is cut."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unetspec.data.dataset import Case
from unetspec.data.image import Image
from unetspec.diagnostics import UnetspecError, listed
from unetspec.store.record import Split


def split_cases(
    cases: Sequence[Case], share: float, seed: int, gap: int
) -> tuple[list[Case], list[Case]]:
    """A lone case is cut along its first axis, with `gap` between the parts."""
    if not share:
        return list(cases), []
    if len(cases) == 1:
        size = cases[0].shape[0]
        held = max(round(size * share), 1)
        if size - held - gap < size / 2:
            return list(cases), []
        return [_part(cases[0], range(size - held - gap))], [
            _part(cases[0], range(size - held, size))
        ]
    wanted = min(max(round(len(cases) * share), 1), len(cases) - 1)
    holders = np.bincount([index for case in cases for index in case.counts])
    chosen: set[int] = set()
    for position in np.random.default_rng(seed).permutation(len(cases)):
        classes = list(cases[position].counts)
        # Every class keeps a case to be learned from.
        if len(chosen) < wanted and all(holders[classes] > 1):
            holders[classes] -= 1
            chosen.add(position)
    return [c for i, c in enumerate(cases) if i not in chosen], [
        c for i, c in enumerate(cases) if i in chosen
    ]


def _part(case: Case, window: range) -> Case:
    def open_part() -> tuple[Image, Image | None]:
        image, labels = case.open()
        return replace(image, window=window), labels and replace(labels, window=window)

    positions = {}
    for index, where in case.positions.items():
        inside = where[(where[:, 0] >= window.start) & (where[:, 0] < window.stop)]
        if len(inside):
            positions[index] = inside - np.eye(1, where.shape[1], dtype=int) * window.start
    name = f"{case.name}[{window.start}:{window.stop}]"
    return replace(
        case, name=name, open=open_part, shape=(len(window), *case.shape[1:]), positions=positions
    )


def recorded(train: Sequence[Case], validation: Sequence[Case]) -> Split:
    return Split(train=tuple(c.name for c in train), validation=tuple(c.name for c in validation))


def check_same_split(before: Split, now: Split) -> None:
    if before != now:
        changed = sorted({*before.train, *before.validation} ^ {*now.train, *now.validation})
        cause = f"these cases differ: {listed(changed)}" if changed else "the split would change"
        raise UnetspecError(
            f"cannot resume on other data; {cause}. Use --init to start from this model"
        )
