"""Reads the forms in which sizes, amounts and paths may be given."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from unetspec.analysis.shapes import spatial_sizes
from unetspec.diagnostics import UsageError
from unetspec.ir.graph import Graph

PathLike = str | os.PathLike[str]
SizeLike = int | str | Sequence[int]


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def size_of(graph: Graph, size: SizeLike | None, label: str) -> tuple[int, ...] | None:
    if isinstance(size, str):
        parts = re.split(r"\s*[xX×,]\s*", size.strip("[]() "))
        if not all(re.fullmatch("[0-9]{1,18}", part) for part in parts):
            raise UsageError(f"{label} is a size such as 400x400, not `{size}`")
        size = list(map(int, parts))
    return None if size is None else spatial_sizes(graph, size, label)


def bytes_of(amount: int | str | None) -> int | None:
    if not isinstance(amount, str):
        return amount
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([KMGT])(I?))?B?", amount.strip().upper())
    if not match:
        raise UsageError(f"memory is an amount such as 2G or 512M, not `{amount}`")
    number, unit, binary = match.groups("")
    return int(float(number) * (1024 if binary else 1000) ** " KMGT".index(unit or " "))
