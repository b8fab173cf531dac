"""Designs a U-Net for an image size, and writes it as a spec to read and edit."""

import json
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from unetspec.diagnostics import UsageError

DEEPEST = 8
SMALLEST_LEVEL = 4
TYPICAL_SHAPE = {1: (4096,), 2: (256, 256), 3: (64, 64, 64)}
# Pixels of a patch, and levels below the first: what a CPU trains in minutes, and a GPU likewise.
PATCH_PIXELS = {False: {1: 2**13, 2: 128**2, 3: 48**3}, True: {1: 2**16, 2: 512**2, 3: 128**3}}
USUAL_DEPTH = {False: {1: 6, 2: 4, 3: 3}, True: {1: 8, 2: 5, 3: 5}}


class Needs(NamedTuple):
    shape: Sequence[int]
    spacing: Sequence[float] | None = None
    channels: int = 1
    classes: int = 2
    gpu: bool = False
    notes: Sequence[str] = ()


class Level(NamedTuple):
    stride: tuple[int, ...]  # from the level above
    kernel: tuple[int, ...]


def _fine(spacing: Sequence[float]) -> list[bool]:
    """An axis takes part once its voxels are less than twice as long as the finest."""
    return [size < 2 * min(spacing) for size in spacing]


def _levels(patch: list[int], spacing: list[float], depth: int, forced: bool) -> list[Level]:
    levels = [Level((1,) * len(patch), tuple(3 if fine else 1 for fine in _fine(spacing)))]
    sizes = [float(size) for size in patch]
    while len(levels) <= depth:
        roomy = [forced or size >= 2 * SMALLEST_LEVEL for size in sizes]
        if not any(roomy):
            break
        finest = min(s for s, room in zip(spacing, roomy, strict=True) if room)
        stride = tuple(
            2 if room and s < 2 * finest else 1 for s, room in zip(spacing, roomy, strict=True)
        )
        sizes = [size / step for size, step in zip(sizes, stride, strict=True)]
        spacing = [size * step for size, step in zip(spacing, stride, strict=True)]
        kernel = (
            3 if fine or k == 3 else 1
            for fine, k in zip(_fine(spacing), levels[-1].kernel, strict=True)
        )
        levels.append(Level(stride, tuple(kernel)))
    return levels


def starter_spec(name: str, needs: Needs, depth: int | None = None) -> str:
    if depth is not None and not 1 <= depth <= DEEPEST:
        raise UsageError(f"the depth is from 1 to {DEEPEST}")
    rank = len(needs.shape)
    spacing, patch = list(needs.spacing or [1.0] * rank), list(needs.shape)
    while prod(patch) > PATCH_PIXELS[needs.gpu][rank]:
        longest = max(range(rank), key=lambda axis: (patch[axis] > 1) * patch[axis] * spacing[axis])
        patch[longest] -= max(patch[longest] // 64, 1)
    levels = _levels(
        patch, spacing, depth or USUAL_DEPTH[needs.gpu][rank], forced=depth is not None
    )
    periods = [prod(level.stride[axis] for level in levels) for axis in range(rank)]
    patch = [
        max(round(size / period), 1) * period for size, period in zip(patch, periods, strict=True)
    ]
    width = 32 if needs.gpu else 16
    return TEMPLATE.format(
        notes="".join(f"# {note}\n" for note in needs.notes),
        name=json.dumps(name) if not name.isidentifier() or name.lower() == "null" else name,
        rank=rank,
        patch=", ".join(map(str, patch)),
        periods="×".join(map(str, periods)),
        channels=needs.channels,
        classes=needs.classes,
        width=width,
        rows="\n".join(_rows(levels, most=10 if needs.gpu else 16)),
    )


def _rows(levels: list[Level], most: int) -> list[str]:
    def filters(index: int) -> str:
        return f"filters: width * {min(2**index, most)}" if index else "filters: width"

    def axes(key: str, values: tuple[int, ...], usual: int) -> str:
        return "" if set(values) == {usual} else f", {key}: {list(values)}"

    rows = [f"{{name: e0, op: conv, repeat: 2, {filters(0)}{axes('kernel', levels[0].kernel, 3)}}}"]
    for index, level in enumerate(levels[1:], start=1):
        geometry = axes("stride", level.stride, 2) + axes("kernel", level.kernel, 3)
        rows.append(f"{{name: e{index}, op: down, {filters(index)}{geometry}}}")
    for index in reversed(range(len(levels) - 1)):
        geometry = axes("stride", levels[index + 1].stride, 2) + axes(
            "kernel", levels[index].kernel, 3
        )
        rows.append(
            f"{{name: d{index}, op: up, from: [prev, e{index}], {filters(index)}{geometry}}}"
        )
    return [f"  - {row}" for row in rows]


TEMPLATE = """\
{notes}name: {name}
description: A {rank}D U-Net
# The size of a training patch, a multiple of {periods}. Prediction takes any size.
inputs: {{image: [{patch}, channels]}}
# `train` sets channels and classes from the data. Width sets the cost; try `--set width=32`.
params: {{channels: {channels}, classes: {classes}, width: {width}}}
defaults:
  # Batch norm, unlike instance norm, lets large images be tiled exactly.
  conv: {{kernel: 3, padding: same, norm: batch_norm, activation: relu, bias: false}}
blocks:
  down:
    params: {{filters: null, stride: 2, kernel: 3}}
    layers:
      - {{op: max_pool, kernel: stride}}
      - {{op: conv, repeat: 2, filters: filters, kernel: kernel}}
  up:
    inputs: [x, skip]
    params: {{filters: null, stride: 2, kernel: 3}}
    layers:
      - {{op: conv_transpose, filters: filters, kernel: stride, stride: stride}}
      - {{op: concat, from: [prev, skip]}}
      - {{op: conv, repeat: 2, filters: filters, kernel: kernel}}
# An axis with coarse voxels is left out of strides and kernels until the others catch up.
layers:
{rows}
  - {{name: mask, op: conv, filters: classes, kernel: 1, bias: true, norm: none,
     activation: softmax}}
"""
