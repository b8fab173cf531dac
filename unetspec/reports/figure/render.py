"""Paints a scene as SVG, PDF or PNG."""

import io
import warnings
from functools import cache
from math import hypot
from typing import Any

import matplotlib
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Circle
from matplotlib.textpath import text_to_path

from unetspec.analysis.cost import count_parameters
from unetspec.analysis.measures import Measures
from unetspec.diagnostics import UnetspecError, UsageError, listed
from unetspec.reports.figure.bars import bars_of
from unetspec.reports.figure.grid import Grid
from unetspec.reports.figure.scene import COLOURS, INK, Layout, Point, Scene

# Without dates, so that the same network gives the same file.
METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
}
MOST_BARS, DPI, MOST_PIXELS = 1000, 300, 12_000
HEAD = 4.5


@cache
def _measure(words: str, size: float) -> float:
    font = FontProperties(family="DejaVu Sans", size=size)
    return float(text_to_path.get_text_width_height_descent(words, font, False)[0])


def scene_of(measures: Measures) -> Scene:
    bars, program = bars_of(measures), measures.graph.program
    if len(bars) > MOST_BARS:
        raise UnetspecError(
            f"{program.name} would have {len(bars):,} bars, and a figure has at most {MOST_BARS:,}"
        )
    counts = count_parameters(measures.inference, measures.graph.nodes.values())
    return Layout(
        Grid(bars), f"{program.name}: {counts.learned if counts else 0:,} parameters", _measure
    ).scene


def draw(measures: Measures, format: str) -> bytes:
    if format not in METADATA:
        raise UsageError(f"a figure's file ends in {listed((f'.{own}' for own in METADATA), 'or')}")
    with matplotlib.rc_context(), warnings.catch_warnings(action="ignore"):  # of missing glyphs
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)  # type: ignore[arg-type]
        scene, file = scene_of(measures), io.BytesIO()
        dpi = min(DPI, 72 * MOST_PIXELS / max(scene.width, scene.height))
        _painted(scene).savefig(file, format=format, dpi=dpi, metadata=METADATA[format])
    return file.getvalue()


def _painted(scene: Scene) -> Figure:
    figure = Figure((scene.width / 72, scene.height / 72))
    axes = figure.add_axes(
        (0, 0, 1, 1),
        xlim=(0, scene.width),
        ylim=(scene.height, 0),
        xticks=[],
        yticks=[],
        frameon=False,
    )
    corners = [[(a, b), (c, b), (c, d), (a, d)] for (a, b, c, d), _ in scene.bars]
    axes.add_collection(
        PolyCollection(
            corners, facecolors=[colour for _, colour in scene.bars], edgecolors=INK, linewidths=0.5
        )
    )
    heads = [_head(*arrow.points[-2:]) for arrow in scene.arrows]
    colours = [COLOURS[arrow.kind] for arrow in scene.arrows]
    shafts = [
        [*arrow.points[:-1], base] for arrow, (base, _) in zip(scene.arrows, heads, strict=True)
    ]
    dashes: Any = [(0, (3, 1.5)) if arrow.kind == "crop" else "solid" for arrow in scene.arrows]
    if scene.arrows:
        axes.add_collection(
            LineCollection(shafts, colors=colours, linewidths=1.1, linestyles=dashes)
        )
        axes.add_collection(
            PolyCollection([head for _, head in heads], facecolors=colours, linewidths=0, zorder=3)
        )
    for box, sign in scene.signs:
        axes.add_patch(
            Circle(
                (box.x, box.y), box.right - box.x, facecolor="white", edgecolor=INK, linewidth=0.6
            )
        )
        axes.text(box.x, box.y, sign, size=9, color=INK, ha="center", va="center_baseline")
    for box, words, size, upright in scene.texts:
        axes.text(
            box.x,
            box.y,
            words,
            size=size,
            color=INK,
            ha="center",
            va="center_baseline",
            rotation=0 if upright else 90,
            rotation_mode="anchor",
        )
    return figure


def _head(before: Point, tip: Point) -> tuple[Point, list[Point]]:
    """Where the shaft ends, and the head's corners."""
    length = hypot(tip[0] - before[0], tip[1] - before[1])
    dx, dy = (HEAD * (b - a) / length for a, b in zip(before, tip, strict=True))
    x, y = tip[0] - dx, tip[1] - dy
    return (x + dx / 5, y + dy / 5), [tip, (x - dy / 2, y + dx / 2), (x + dy / 2, y - dx / 2)]
