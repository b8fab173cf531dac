"""How two networks differ in their layers, sizes and cost."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from unetspec.analysis.measures import Measures
from unetspec.diagnostics import shape_text
from unetspec.reports.check import Report
from unetspec.reports.lines import Line, lines_of
from unetspec.reports.text import aligned, bytes_text


class Change(NamedTuple):
    sign: str  # - only in the first, + only in the second, ~ in both
    name: str
    what: str


@dataclass(frozen=True)
class Diff:
    names: tuple[str, str]
    changes: list[Change]
    totals: list[tuple[str, str, str, str]]  # a label, both values, and how they compare

    @property
    def same(self) -> bool:
        """Whether the layers and their connections are the same, whatever they are called."""
        return not self.changes

    def __str__(self) -> str:
        changes = aligned(self.changes) if self.changes else "The layers are the same."
        return f"{changes}\n\n{aligned([('', *self.names, ''), *self.totals])}"

    __repr__ = __str__


def diff(a: Measures, b: Measures, reports: tuple[Report, Report]) -> Diff:
    first, second = (dict(_totals(report)) for report in reports)
    totals = [
        (label, str(first[label][1]), str(second[label][1]), _compared(first[label], second[label]))
        for label in first
    ]
    return Diff(
        (reports[0].name, reports[1].name), list(_changes(lines_of(a), lines_of(b))), totals
    )


def _totals(report: Report) -> Iterator[tuple[str, tuple[int | None, str]]]:
    for label, shapes in (("input", report.inputs), ("output", report.outputs)):
        yield label, (None, ", ".join(shape_text(shape or ()) for shape in shapes.values()))
    counts = {"parameters": report.parameters and report.parameters.learned, "MACs": report.macs}
    for label, count in counts.items():
        yield label, (count, "unknown" if count is None else f"{count:,}")
    for label, amount in (
        ("to run", report.memory and report.memory.inference),
        ("to train", report.memory and report.memory.training),
    ):
        yield f"memory {label}", (amount, bytes_text(amount) if amount else "unknown")
    yield "receptive field", (None, shape_text(report.receptive_field or ()) or "the whole image")
    for kind in ("runs", "lossless"):
        texts = (str(getattr(axis, kind) or "none") if axis else "unknown" for axis in report.sizes)
        yield kind, (None, "; ".join(dict.fromkeys(texts)))


def _compared(a: tuple[int | None, str], b: tuple[int | None, str]) -> str:
    return "same" if a == b else f"×{b[0] / a[0]:.3g}" if a[0] and b[0] else ""


def _described(line: Line) -> str:
    return ", ".join(
        [
            *(cell for column, cell in line.cells.items() if cell and column != "From"),
            f"→ {shape_text(line.shape)}",
        ]
    )


def _pairs(
    a: list[Line], b: list[Line], depth: int = 0
) -> Iterator[tuple[Line | None, Line | None]]:
    """Equal lines are matched first; what lies between them by name, and then by kind."""
    keys = (
        _described,
        lambda line: line.name,
        lambda line: line.cells["Operation"].rpartition("× ")[2],
    )
    if depth == len(keys):
        yield from (*zip_longest(a, ()), *zip_longest((), b))
        return
    ours, theirs = ([*map(keys[depth], lines)] for lines in (a, b))
    for tag, i, j, k, m in SequenceMatcher(
        None, ours, theirs, autojunk=len(a) > 1000
    ).get_opcodes():
        yield from (
            zip(a[i:j], b[k:m], strict=True)
            if tag == "equal"
            else _pairs(a[i:j], b[k:m], depth + 1)
        )


def _changes(a: list[Line], b: list[Line]) -> Iterator[Change]:
    shared = {line.name for line in a} & {line.name for line in b}
    # Two versions of one spec are best matched by name.
    pairs = list(_pairs(a, b, depth=1 if 2 * len(shared) > max(len(a), len(b)) else 0))
    renamed = {old.name: new.name for old, new in pairs if old and new}
    for old, new in pairs:
        if not (old and new):
            line = old or new
            assert line is not None
            yield Change("-" if old else "+", line.name, _described(line))
            continue
        before, after = (
            {**line.cells, "output": shape_text(line.shape), "parameters": f"{line.parameters:,}"}
            for line in (old, new)
        )
        for column in ("From", "Options"):
            words = before.get(column, "").replace("=", "= ").replace(",", " ,").split(" ")
            if " ".join(renamed.get(word, word) for word in words).replace("= ", "=").replace(
                " ,", ","
            ) == after.get(column):
                before[column] = after[column]
        differing = [key for key in before | after if before.get(key, "") != after.get(key, "")]
        if differing:
            what = (
                f"{key.lower()} {before.get(key) or 'none'} → {after.get(key) or 'none'}"
                for key in differing
            )
            yield Change("~", " → ".join(dict.fromkeys([old.name, new.name])), "; ".join(what))
