"""What one line of a table says, before its gaps are filled."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Sizes = tuple[int, ...]
MAIN_KINDS = ("conv", "conv_transpose", "dense", "max_pool", "avg_pool", "upsample")
STAND_IN_SIZE = 512  # for a table that has no sizes, or gives them as H/2


class NotUnderstood(Exception):
    """A line of the table."""


class Printed(NamedTuple):
    """A shape in the table's own order, perhaps without its channels."""

    values: Sizes
    first: bool | None = None  # whether channels come first, where the notation says
    relative: bool = False  # sizes such as H/2


@dataclass
class Step:
    """One op, with those of its arguments that the table gives."""

    kind: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    tuples: list[Sizes] = field(default_factory=list)  # numbers whose meaning the kind decides
    numbers: list[float] = field(default_factory=list)
    hints: set[str] = field(default_factory=set)
    rank: int | None = None


@dataclass
class Entry:
    line: int
    text: str
    steps: list[Step] = field(default_factory=list)
    name: str | None = None
    labels: list[str] = field(default_factory=list)  # by which other lines may refer to it
    repeat: int = 1
    sources: list[str] = field(default_factory=list)  # all that it reads, if the table says
    skips: list[str] = field(default_factory=list)  # what it reads besides the line above
    input: Printed | None = None
    output: Printed | None = None
    parameters: int | None = None
    is_output: bool = False
    guesses: list[str] = field(default_factory=list)

    @property
    def main(self) -> Step | None:
        mains = (step for step in self.steps if step.kind in MAIN_KINDS)
        return next(mains, self.steps[0] if self.steps else None)


@dataclass
class Section:
    title: str = ""
    instances: list[str] = field(default_factory=list)  # as in "Decoder (D, D_aux)"
    entries: list[Entry] = field(default_factory=list)


@dataclass
class Table:
    sections: list[Section] = field(default_factory=lambda: [Section()])
    caption: str = ""
    framework: str | None = None  # of a printout
    states_activations: bool = False
    totals: dict[str, int] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    problems: list[tuple[int, str]] = field(default_factory=list)

    @property
    def entries(self) -> list[Entry]:
        return [entry for section in self.sections for entry in section.entries]

    def refuse(self, line: int, text: str, reason: object) -> None:
        self.problems.append((line, f"line {line} ({text[:60]}): {reason}"))


def label_of(text: str) -> str:
    """The same for `Conv 1`, `conv_1` and `CONV1`, but not for `conv1_1` and `conv11`."""
    return "-".join(re.findall(r"[^\W\d_]+|\d+", text.lower()))


def count_of(text: str) -> int | None:
    """A whole number, with thousands parted in any of the usual ways."""
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?\d\d?", text):  # as a spreadsheet may save it
        return round(float(text))
    found = re.fullmatch(
        r"\(?(\d{1,3}(?:[,. '_\u2019]\d{3}){1,5}|\d{1,18})(?:\.0)?\)?", text.strip()
    )
    return int(re.sub(r"\D", "", found[1])) if found else None


def shape_of(text: str) -> Printed | None:
    """Reads `572×572×1`, `(None, 64, 64, 3)`, `64@28×28`, `128^3` and `H/2 × W/2 × 64`."""
    text = re.sub(r"[()\[\]]|\b(px|pixels?|voxels?|rgb|image)\b", " ", text.lower())
    if "@" in text:
        left, right = (shape_of(part) for part in text.split("@", 1))
        if not (left and right):
            return None
        channels, sizes = (left, right) if len(left.values) == 1 else (right, left)
        return Printed((*sizes.values, *channels.values), False, sizes.relative)
    parts = [part.strip() for part in re.split(r"[×x*,;]", text) if part.strip()]
    parts = parts[
        bool(parts[1:] and re.fullmatch(r"none|-1|\?|n|b|bs|batch([ _]?size)?", parts[0])) :
    ]
    values, relative = [], False
    for part in parts:
        found = re.fullmatch(
            r"(\d{1,9})(?:\.0|\^([23]))?|(?:[hwdlt]|none|any|\?)(?: ?/ ?(\d{1,3}))?", part
        )
        if not found:
            return None
        relative |= not found[1]
        size = int(found[1]) if found[1] else STAND_IN_SIZE // max(int(found[3] or 1), 1)
        values += [size] * int(found[2] or 1)
    return (
        Printed(tuple(values), None, relative)
        if values and len(values) < 6 and min(values) > 0
        else None
    )
