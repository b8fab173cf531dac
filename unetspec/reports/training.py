"""`report.html`: one file with no links, in which all text is escaped."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from unetspec.pipeline.arrays import Array
from unetspec.reports.pictures import png

CHART_POINTS = 200
WIDTH, HEIGHT = 380, 170


class Figure(NamedTuple):
    caption: str
    panels: Mapping[str, Array]


class Chart(NamedTuple):
    title: str
    points: list[tuple[float, float]]
    ticks: list[tuple[float, str]]
    steps: int


def training_page(
    title: str,
    facts: Sequence[str],
    history: Sequence[Mapping[str, float]],
    score_name: str,
    final_score: float | None,
    tables: Sequence[Sequence[Sequence[str]]],
    rule: str,
    legend: Sequence[tuple[str, str]],
    worst: Sequence[Figure],
    patches: Sequence[Array],
) -> str:
    steps = int(history[-1]["step"]) if history else 0
    names = dict.fromkeys(key for row in history[:1] for key in row if key.startswith("loss"))
    series = {
        name.replace("_", " of ", 1): [(r["step"], r[name]) for r in history if name in r]
        for name in names
    }
    if final_score is not None and history:
        earlier = [(row["step"], row["validation"]) for row in history if "validation" in row]
        series[f"validation {score_name}"] = [*earlier, (steps, final_score)]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["picture"] = lambda rgb: (
        f"data:image/png;base64,{b64encode(png(rgb)).decode()}"
    )
    template = environment.from_string(
        Path(__file__).with_name("training.html.jinja").read_text("utf-8")
    )
    charts = [_chart(name, points, steps) for name, points in series.items()]
    return template.render(
        title=title,
        facts=facts,
        charts=charts,
        tables=tables,
        rule=rule,
        legend=legend,
        worst=worst,
        patches=patches,
    )


def _chart(title: str, points: Sequence[tuple[float, float]], steps: int) -> Chart:
    groups = np.array_split(np.array(points), min(len(points), CHART_POINTS))
    x, y = np.array([group.mean(0) for group in groups]).T
    low, high = (y.min(), y.max()) if y.max() > y.min() else (y.min() - 0.05, y.min() + 0.05)

    def height(value: float) -> float:
        return round(float(HEIGHT * (high - value) / (high - low)), 1)

    ticks = [(height(value), f"{value:.3g}") for value in np.linspace(low, high, 4)]
    return Chart(
        title,
        [(round(float(WIDTH * a / steps), 1), height(b)) for a, b in zip(x, y, strict=True)],
        ticks,
        steps,
    )
