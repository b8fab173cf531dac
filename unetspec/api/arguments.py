"""Reads the forms in which sizes, amounts and paths may be given."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from unetspec.analysis.shapes import spatial_sizes
from unetspec.diagnostics import UsageError
from unetspec.ir import limits
from unetspec.ir.graph import Graph

PathLike = str | os.PathLike[str]
SizeLike = int | str | Sequence[int]


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _numbers(size: SizeLike, wanted: str) -> list[int]:
    if not isinstance(size, str):
        return [size] if isinstance(size, int) else list(size)
    parts = re.split(r"\s*[xX×,]\s*", size.strip("[]() "))
    if not all(re.fullmatch("[0-9]{1,18}", part) for part in parts):
        raise UsageError(f"{wanted}, not `{size}`")
    return list(map(int, parts))


def size_of(graph: Graph, size: SizeLike | None, label: str) -> tuple[int, ...] | None:
    if size is None:
        return None
    return spatial_sizes(graph, _numbers(size, f"{label} is a size such as 400x400"), label)


def shape_of(shape: SizeLike | None) -> tuple[int, ...] | None:
    wanted = "the input is up to three sizes and then the channels, such as 299x299x1"
    found = None if shape is None else tuple(_numbers(shape, wanted))
    if found is not None and not (
        0 < len(found) < 5 and all(0 < n <= limits.ARGUMENT for n in found)
    ):
        raise UsageError(f"{wanted}, not `{shape}`")
    return found


def bytes_of(amount: int | str | None) -> int | None:
    if not isinstance(amount, str):
        return amount
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([KMGT])(I?))?B?", amount.strip().upper())
    if not match:
        raise UsageError(f"memory is an amount such as 2G or 512M, not `{amount}`")
    number, unit, binary = match.groups("")
    return int(float(number) * (1024 if binary else 1000) ** " KMGT".index(unit or " "))
