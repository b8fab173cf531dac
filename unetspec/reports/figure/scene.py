"""Lays the grid out in points, with y running down."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from math import log2
from typing import NamedTuple

from unetspec.diagnostics import shape_text
from unetspec.diagnostics.wording import printable
from unetspec.reports.figure.bars import Bar, Kind
from unetspec.reports.figure.grid import Grid, Route

Point = tuple[float, float]
# Okabe and Ito's colours, which readers with any common colour blindness tell apart.
COLOURS: dict[Kind, str] = {
    "conv": "#0072B2", "pointwise": "#56B4E9", "down": "#D55E00", "up": "#009E73",
    "skip": "#808080", "crop": "#808080", "dense": "#CC79A7", "block": "#E69F00",
    "other": "#000000",
}  # fmt: skip
FEATURES, COPIED, ENDS, INK = "#BCD7EC", "#FFFFFF", "#F0E442", "#222222"
FONT, TITLE_FONT, LINE = 7.0, 10.0, 9.0
MARGIN, GAP, LANE, SIGN = 10.0, 11.0, 4.0, 11.0
BETWEEN_LEVELS, NARROWEST = 15.0, 230.0


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2


class Text(NamedTuple):
    box: Box
    words: str
    size: float = FONT
    upright: bool = True


class Path(NamedTuple):
    points: list[Point]
    kind: Kind


@dataclass
class Scene:
    width: float = 0
    height: float = 0
    bars: list[tuple[Box, str]] = field(default_factory=list)  # with their colours
    signs: list[tuple[Box, str]] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    arrows: list[Path] = field(default_factory=list)


def size_label(bar: Bar) -> str:
    sizes = bar.shape[:-1]
    if None in sizes:
        return (
            f"1/{round(bar.scale ** (-1 / len(sizes)), 1):g}"
            if 0 < bar.scale < 1
            else "full" * (bar.scale == 1)
        )
    return (
        f"{sizes[0]}{'²³'[len(sizes) - 2]}"
        if len(sizes) > 1 and len(set(sizes)) == 1
        else shape_text(sizes)
    )


def _shortened(text: str, most: int) -> str:
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")


class Layout:
    """`measure` gives the width of a text at a font size."""

    def __init__(self, grid: Grid, title: str, measure: Callable[[str, float], float]) -> None:
        self.grid, self.measure, self.scene = grid, measure, Scene()
        by_level: defaultdict[int, list[Bar]] = defaultdict(list)
        for bar, cell in grid.cells.items():
            by_level[cell.level].append(bar)
        sizes = {level: {size_label(bar) for bar in own} for level, own in by_level.items()}
        self.level_labels = {level: own.pop() for level, own in sizes.items() if len(own) == 1}
        self.boxes: dict[Bar, Box] = {}
        self.reach: dict[Bar, tuple[float, float]] = {}  # with its labels above and below
        self._place_columns()
        self._place_levels(by_level)
        for route in grid.routes:
            self.scene.arrows.append(Path(self._points(route), route.arrow.kind))
        self._add_text(_shortened(title, 110), MARGIN, MARGIN, TITLE_FONT)
        self._add_legend()

    def _add_text(self, words: str, left: float, top: float, size: float = FONT) -> None:
        box = Box(left, top, left + self.measure(words, size), top + size + 1)
        self.scene.texts.append(Text(box, words, size))
        self.scene.width = max(self.scene.width, box.right + MARGIN)

    def _above(self, bar: Bar) -> list[str]:
        return [
            *filter(
                None,
                [
                    _shortened(bar.name, 18),
                    "" if bar.sign and not bar.name else str(bar.shape[-1] or "?"),
                ],
            )
        ]

    def _below(self, bar: Bar) -> str:
        return "" if self.grid.cells[bar].level in self.level_labels else size_label(bar)

    def _width(self, bar: Bar) -> float:
        return (
            SIGN
            if bar.sign
            else min(2 + 0.75 * (bar.shape[-1] or 1) ** 0.5, 12 + 2 * log2(bar.shape[-1] or 1))
        )

    def _place_columns(self) -> None:
        grid = self.grid
        widths = [0.0] * grid.columns
        for bar, (_, column) in grid.cells.items():
            labels = [
                self.measure(text, FONT) - 6 * (text != bar.name) for text in self._above(bar)
            ]
            widths[column] = max(
                widths[column], self._width(bar), LINE * bool(self._below(bar)), *labels
            )
        gaps = [
            GAP + (LANE * n + 2) * bool(n)
            for n in (len(grid.gaps[c].taken) for c in range(grid.columns + 1))
        ]
        left = MARGIN + max(
            (self.measure(label, FONT) for label in self.level_labels.values()), default=0
        )
        self.gap_starts = list(
            accumulate((g + w for g, w in zip(gaps, widths, strict=False)), initial=left)
        )
        self.centres = [
            start + g + w / 2 for start, g, w in zip(self.gap_starts, gaps, widths, strict=False)
        ]
        self.scene.width = max(self.gap_starts[-1] + gaps[-1] + MARGIN, NARROWEST)

    def _place_levels(self, by_level: dict[int, list[Bar]]) -> None:
        top, self.channel_ends = MARGIN + TITLE_FONT + 8, []
        tallest = 56 if self.grid.levels < 8 else 36
        for level in range(self.grid.levels):
            own, height = by_level[level], max(tallest * 0.72**level, 16)
            top += LANE * len(self.grid.channels[level].taken)
            self.channel_ends.append(top)
            top += LINE * max(len(self._above(bar)) for bar in own) + 2
            for bar in own:
                self._add_bar(bar, top + height / 2, SIGN if bar.sign else height)
            if label := self.level_labels.get(level):
                self._add_text(label, MARGIN, top + height / 2 - FONT / 2)
            top = max(top + height, *(self.reach[bar][1] for bar in own)) + BETWEEN_LEVELS
        self.scene.height = top

    def _add_bar(self, bar: Bar, y: float, height: float) -> None:
        x, half, scene = self.centres[self.grid.cells[bar].column], self._width(bar) / 2, self.scene
        box = self.boxes[bar] = Box(x - half, y - height / 2, x + half, y + height / 2)
        split = box.left + 2 * half * bar.copied
        if bar.sign:
            scene.signs.append((box, bar.sign))
        else:
            parts = [
                (box._replace(right=split), COPIED),
                (box._replace(left=split), ENDS if bar.is_end else FEATURES),
            ]
            scene.bars += [
                (part, colour) for part, colour in parts if part.right > part.left + 0.01
            ]
        above, bottom = self._above(bar), box.bottom
        for index, words in enumerate(reversed(above), start=1):
            self._add_text(words, x - self.measure(words, FONT) / 2, box.top - index * LINE)
        if words := self._below(bar):
            bottom += 2 + self.measure(words, FONT)
            scene.texts.append(
                Text(Box(x - 4, box.bottom + 2, x + 4, bottom), words, upright=False)
            )
        self.reach[bar] = box.top - len(above) * LINE, bottom

    def _points(self, route: Route) -> list[Point]:
        source, target = route.arrow.source, route.target
        start, end, a, b = (
            self.boxes[source],
            self.boxes[target],
            self.grid.cells[source],
            self.grid.cells[target],
        )
        if route.leaving is None and a.level == b.level:
            return [(start.right + 1, start.y), (end.left - 1, end.y)]
        if route.bent:
            side = int(a.level > b.level)
            return [
                (start.right + 1, start.y),
                (end.x, start.y),
                (end.x, self.reach[target][side] + 2 * side - 1),
            ]
        if route.leaving is None:
            sides = (1, 0) if a.level < b.level else (0, 1)
            return [
                (start.x, self.reach[bar][side] + 2 * side - 1)
                for bar, side in zip((source, target), sides, strict=True)
            ]
        # A detour leaves and enters off the middle, which the straight arrows have.
        first = self.gap_starts[a.column + 1] + LANE * (route.leaving + 1)
        out = start.y + (1 if b.level > a.level else -1) * (3 if source.sign else 6)
        detours = [
            one for one in self.grid.routes if one.target is target and one.leaving is not None
        ]
        spacing = min(4, (end.y - end.top - 1) / len(detours))
        into = end.y - spacing * (len(detours) - detours.index(route))
        if route.along is None or route.entering is None:
            return [(start.right + 1, out), (first, out), (first, into), (end.left - 1, into)]
        y = self.channel_ends[b.level] - LANE * (route.along + 0.5)
        ends = [(one.arrow.source, one.target) for one in self.grid.routes if one is not route]
        top_is_taken = any(
            self.grid.cells[bar].level < b.level for pair in ends if target in pair for bar in pair
        )
        if target.sign and not (len(detours) > 1 or top_is_taken or target.name):
            return [
                (start.right + 1, out),
                (first, out),
                (first, y),
                (end.x, y),
                (end.x, end.top - 1),
            ]
        last = self.gap_starts[b.column] + LANE * (route.entering + 1)
        return [
            (start.right + 1, out),
            (first, out),
            (first, y),
            (last, y),
            (last, into),
            (end.left - 1, into),
        ]

    def _add_legend(self) -> None:
        scene, words = self.scene, defaultdict[Kind, Counter[str]](Counter)
        for route in self.grid.routes:
            words[route.arrow.kind][route.arrow.words] += 1
        left, top = MARGIN, scene.height
        for kind in (kind for kind in COLOURS if kind in words):
            label = _summary(words[kind])
            width = 20 + self.measure(label, FONT)
            if left > MARGIN and left + width > scene.width - MARGIN:
                left, top = MARGIN, top + LINE + 3
            scene.arrows.append(Path([(left, top + 4), (left + 16, top + 4)], kind))
            self._add_text(label, left + 20, top)
            left += width + 12
        scene.height = top + LINE + MARGIN


def _summary(words: Counter[str]) -> str:
    """The layers of one colour: in full if they are few, and otherwise by their first words."""
    own = [text for text, _ in words.most_common()]
    if len(own) > 2:
        own = list(dict.fromkeys(text.partition(",")[0] for text in own))
    return _shortened(" / ".join(own[:4]) + " / …" * (len(own) > 4), 100)
