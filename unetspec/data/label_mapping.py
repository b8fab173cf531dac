"""Settles one set of classes for all of a data set's label files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from unetspec.data.labels import GREY_TO_COLOUR, LabelSurvey, converted
from unetspec.diagnostics import listed
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.label_values import MOST_CLASSES, LabelKind, Labels


def common_kind(surveys: Sequence[LabelSurvey]) -> tuple[LabelKind, Array | None]:
    """Palettes that give one index two colours are read by colour."""
    paletted = [survey for survey in surveys if survey.palette is not None]
    colours = {v for survey in surveys if survey.kind == "colour" for v in survey.counts}
    meanings = {
        (index, tuple(s.palette[min(index, len(s.palette) - 1)]))
        for s in paletted
        for index in s.counts
        if s.palette is not None
    }
    clash = len(meanings) > len({index for index, _ in meanings})
    if clash or any(value % GREY_TO_COLOUR for value in colours) or (colours and paletted):
        return "colour", None
    if not paletted:
        return "grey", None
    palette = max((s.palette for s in paletted if s.palette is not None), key=len).copy()
    for index, colour in meanings:
        palette[min(index, len(palette) - 1)] = colour
    return "palette", palette


def shared_values(survey: LabelSurvey, kind: LabelKind) -> dict[int, int]:
    """The data set's value for each of the file's own."""
    own = np.array(list(survey.counts))
    return dict(
        zip(survey.counts, converted(own, survey.kind, survey.palette, kind).tolist(), strict=True)
    )


def label_mapping(
    surveys: Mapping[Path | None, LabelSurvey],
    ignore: int | Literal["none"] | None,
    problems: list[str],
) -> Labels | None:
    """None, with a line in `problems`, if the files' values make no set of classes."""
    kind, palette = common_kind(list(surveys.values()))
    holders = {
        value: path
        for path, survey in surveys.items()
        for value in shared_values(survey, kind).values()
    }
    values = sorted(holders.keys() - {ignore})
    if (
        ignore is None
        and len(values) > 2
        and values[-1] == 255
        and values[-2] < min(2 * len(values), 64)
    ):
        problems.append(
            f"{holders[255]}: the labels hold {listed(values[:-1], 'and')} "
            "and also 255. If 255 marks "
            "unlabelled pixels, give `--ignore 255`; if it is a class, give `--ignore none`"
        )
    elif len(values) > MOST_CLASSES:
        problems.append(f"the labels hold {len(values)} values; the most is {MOST_CLASSES}")
    elif len(values) < 2:
        problems.append(
            f"the labels hold only {listed(values) or 'the ignored value'}, so "
            "there is nothing to tell apart"
        )
    else:
        colours = None if palette is None else tuple(map(tuple, palette.tolist()))
        return Labels(
            values=tuple(values),
            kind=kind,
            palette=colours,
            ignore=None if ignore == "none" else ignore,
        )
    return None
