"""Gives each bar a level and a column, and each arrow a way that passes through no bar."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from unetspec.reports.figure.bars import Arrow, Bar


class Cell(NamedTuple):
    level: int
    column: int


class Route(NamedTuple):
    """Straight if it has no lanes.

    Otherwise it leaves by the gap after its source, runs along the channel above a level, and
    enters by the gap before its target.
    """

    arrow: Arrow
    target: Bar
    leaving: int | None = None
    along: int | None = None
    entering: int | None = None
    bent: bool = False  # with no lanes: along its own level, then straight up or down


@dataclass
class Lanes:
    """Side by side in one gap or channel. Arrows of one kind from one bar share a lane."""

    taken: list[list[tuple[float, float, object]]] = field(default_factory=list)

    def take(self, a: float, b: float, owner: object) -> int:
        low, high = sorted((a, b))
        free = [
            i
            for i, lane in enumerate(self.taken)
            if all(o == owner or end < low or start > high for start, end, o in lane)
        ]
        own = [i for i in free if any(o == owner for _, _, o in self.taken[i])]
        if not free:
            self.taken.append([])
        index = (own or free or [len(self.taken) - 1])[0]
        self.taken[index].append((low, high, owner))
        return index


class Grid:
    def __init__(self, bars: list[Bar]) -> None:
        self.bars = bars
        self.cells = _cells(bars)
        self.levels = 1 + max(cell.level for cell in self.cells.values())
        self.columns = 1 + max(cell.column for cell in self.cells.values())
        self.gaps: defaultdict[int, Lanes] = defaultdict(Lanes)  # before each column
        self.channels: defaultdict[int, Lanes] = defaultdict(Lanes)  # above each level
        self._filled = set(self.cells.values())
        arrows = [(arrow, bar) for bar in bars for arrow in bar.arrows]
        # Short ways first, so that long ones pass outside them.
        arrows.sort(key=lambda pair: self.cells[pair[1]].column - self.cells[pair[0].source].column)
        self._straight: set[tuple[Bar, Bar]] = set()
        self._passed: set[Cell] = set()  # by an arrow along the level
        straight = [self._straight_route(*pair) for pair in arrows]
        self.routes = [
            own or self._detour(*pair) for own, pair in zip(straight, arrows, strict=True)
        ]

    def _straight_route(self, arrow: Arrow, target: Bar) -> Route | None:
        start, end = self.cells[arrow.source], self.cells[target]
        if start.level == end.level:
            between = [Cell(start.level, column) for column in range(start.column + 1, end.column)]
        else:
            low, high = sorted((start.level, end.level))
            between = [Cell(level, start.column) for level in range(low + 1, high)]
        in_line = start.level == end.level or start.column == end.column
        if (
            in_line
            and self._filled.isdisjoint(between)
            and (arrow.source, target) not in self._straight
        ):
            self._straight.add((arrow.source, target))
            self._passed.update(between)
            return Route(arrow, target)
        return None

    def _detour(self, arrow: Arrow, target: Bar) -> Route:
        start, end = self.cells[arrow.source], self.cells[target]
        way = {Cell(start.level, column) for column in range(start.column + 1, end.column + 1)}
        if (
            abs(start.level - end.level) == 1
            and way
            and self._filled.isdisjoint(way)
            and self._passed.isdisjoint(way)
        ):
            self._passed |= way
            return Route(arrow, target, bent=True)
        owner, channel = (arrow.source, arrow.kind), end.level - 0.5
        if end.column == start.column + 1 and start.level != end.level:
            return Route(arrow, target, self.gaps[end.column].take(start.level, end.level, owner))
        return Route(
            arrow,
            target,
            self.gaps[start.column + 1].take(start.level, channel, owner),
            self.channels[end.level].take(start.column + 0.5, end.column - 0.5, owner),
            self.gaps[end.column].take(channel, end.level, (*owner, target)),
        )


def _cells(bars: list[Bar]) -> dict[Bar, Cell]:
    scales = sorted({bar.scale for bar in bars}, reverse=True)
    levels = {bar: scales.index(bar.scale) for bar in bars}
    columns, last, readers = dict[Bar, int](), defaultdict[int, int](lambda: -1), defaultdict(list)

    def step(source: Bar, target: Bar) -> int:
        """A bar may stand straight over or under one on the next level."""
        return int(abs(levels[source] - levels[target]) != 1)

    for bar in bars:
        after = (columns[arrow.source] + step(arrow.source, bar) for arrow in bar.arrows)
        columns[bar] = last[levels[bar]] = max([last[levels[bar]] + 1, *after])
        for arrow in bar.arrows:
            readers[arrow.source].append(bar)
    # A branch that starts early, such as a second decoder, moves up to what reads it.
    following: dict[int, int] = {}
    for bar in reversed(bars):
        if readers[bar] and bar.arrows:
            latest = min(columns[reader] - step(bar, reader) for reader in readers[bar])
            is_under = any(
                columns[arrow.source] == columns[bar] and levels[arrow.source] < levels[bar]
                for arrow in bar.arrows
            )
            if not is_under and len(readers[bar]) == 1:
                columns[bar] = max(
                    columns[bar], min(latest, following.get(levels[bar], latest + 1) - 1)
                )
        following[levels[bar]] = columns[bar]
    return {bar: Cell(levels[bar], columns[bar]) for bar in bars}
