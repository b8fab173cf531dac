"""Label files: what values they hold, and how those map to classes and back."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from PIL.Image import fromarray

from unetspec.data.formats import BadFile
from unetspec.data.image import Image
from unetspec.diagnostics import listed
from unetspec.pipeline.arrays import Array, Region
from unetspec.pipeline.label_values import IGNORED, MOST_CLASSES, LabelKind, Labels, translated

POSITIONS_KEPT = 256
GREY_TO_COLOUR = 0x010101
SMEAR_HINT = "save masks as PNG, and resize them with nearest-neighbour"


class LabelSurvey(NamedTuple):
    """One file's values, as that file has them."""

    kind: LabelKind
    palette: Array | None
    counts: dict[int, int]
    positions: dict[int, Array]  # a sample of where each value is


def native_kind(labels: Image) -> LabelKind:
    colours = labels.channels - labels.stored.has_alpha
    if colours not in (1, 3):
        raise BadFile(
            labels.path, f"it has {labels.channels} channels, but labels have 1, or 3 for colours"
        )
    return "colour" if colours == 3 else "grey" if labels.stored.palette is None else "palette"


def packed(colours: Array) -> Array:
    red, green, blue = np.moveaxis(colours[..., :3].astype(np.int32), -1, 0)
    return np.asarray(red << 16 | green << 8 | blue)


def read_values(labels: Image, region: Region) -> Array:
    block = labels.read(region)
    if block.dtype.kind == "f":
        if not np.isfinite(block).all():
            raise BadFile(labels.path, "it holds NaN or infinite values")
        whole = np.round(block)
        if np.abs(block - whole).max() > 1e-3:
            raise BadFile(
                labels.path, f"it holds fractions, as a mask smeared by resizing does; {SMEAR_HINT}"
            )
        block = whole.astype(np.int64)
    return packed(block) if native_kind(labels) == "colour" else block[..., 0]


def distinct(values: Array) -> tuple[Array, Array]:
    if values.dtype != np.uint8:
        return np.unique(values, return_counts=True)
    flat = values.ravel("K")
    # Pillow counts bytes without widening them first.
    is_bytes = flat.dtype == np.uint8 and 0 < len(flat) < 2**28
    counts = np.array(fromarray(flat[None]).histogram()) if is_bytes else np.bincount(flat)
    return np.flatnonzero(counts), counts[counts > 0]


def survey_labels(labels: Image) -> LabelSurvey:
    random = np.random.default_rng(0)
    counts: Counter[int] = Counter()
    samples: defaultdict[int, list[tuple[int, Array]]] = defaultdict(list)
    solid: set[int] = set()
    for region in labels.blocks():
        values = np.ascontiguousarray(read_values(labels, region))
        found, numbers = distinct(values)
        counts.update(dict(zip(found.tolist(), numbers.tolist(), strict=True)))
        if len(counts) > MOST_CLASSES:
            cause = "an image, a smeared mask or numbered instances"
            raise BadFile(labels.path, f"it has more than {MOST_CLASSES} values, like {cause}")
        solid.update(_solid_values(values))
        for value, number in zip(found.tolist(), numbers.tolist(), strict=True):
            chosen = np.flatnonzero(values == value)[random.integers(number, size=POSITIONS_KEPT)]
            where = np.stack(np.unravel_index(chosen, values.shape), -1) + [
                part.start for part in region
            ]
            samples[value].append((number, where.astype(np.int32)))
    wisps = len(counts) - len(solid)
    # Classes form areas. Interpolation and JPEG leave many values that are only ever thin lines.
    if wisps >= max(3, len(solid)) and max(counts) - min(counts) >= 64:
        raise BadFile(
            labels.path, f"its {len(counts)} values look smeared by JPEG or resizing; {SMEAR_HINT}"
        )
    positions = {value: _resampled(parts, random) for value, parts in samples.items()}
    return LabelSurvey(native_kind(labels), labels.stored.palette, dict(counts), positions)


def _solid_values(values: Array) -> list[int]:
    """Those that fill a 3×3 square somewhere, or three in a row in 1D."""
    same = np.ones(values.shape, bool)
    for axis in [axis for axis, size in enumerate(values.shape) if size > 2][-2:]:
        values, same = np.moveaxis(values, axis, 0), np.moveaxis(same, axis, 0)
        same = (
            same[:-2]
            & same[1:-1]
            & same[2:]
            & (values[:-2] == values[1:-1])
            & (values[2:] == values[1:-1])
        )
        values, same = np.moveaxis(values[1:-1], 0, axis), np.moveaxis(same, 0, axis)
    return list(distinct(values[same])[0].tolist())


def _resampled(parts: list[tuple[int, Array]], random: np.random.Generator) -> Array:
    if len(parts) == 1:
        return parts[0][1]
    weights = np.repeat([float(number) for number, _ in parts], POSITIONS_KEPT)
    return random.choice(
        np.concatenate([where for _, where in parts]), POSITIONS_KEPT, p=weights / weights.sum()
    )


def converted(values: Array, own: LabelKind, palette: Array | None, kind: LabelKind) -> Array:
    """A file's values in the data set's kind. A colour that is no grey keeps its large value."""
    if kind == "colour" and own != "colour":
        return (
            packed(palette)[values]
            if palette is not None
            else values.astype(np.int64) * GREY_TO_COLOUR
        )
    if kind != "colour" and own == "colour":
        return np.where(values % GREY_TO_COLOUR, values, values // GREY_TO_COLOUR)
    return values


def classes_of(labels: Image, region: Region, mapping: Labels) -> Array:
    """Class indices, with IGNORED for the ignored value."""
    raw = read_values(labels, region)
    found = distinct(raw)[0]
    values = converted(found, native_kind(labels), labels.stored.palette, mapping.kind).tolist()
    index = {value: i for i, value in enumerate(mapping.values)} | {mapping.ignore: IGNORED}
    if strangers := [mapping.name(value) for value in values if value not in index]:
        known = listed(map(mapping.name, mapping.values))
        raise BadFile(
            labels.path, f"it holds {listed(strangers)}, but the model's labels are {known}"
        )
    classes = np.array([index[value] for value in values], np.uint8)
    if raw.dtype != np.uint8:
        return np.asarray(classes[np.searchsorted(found, raw)])
    table = np.zeros(256, np.uint8)
    table[found] = classes
    return translated(raw, table)
