"""Opens and checks a whole data set before anything is trained on it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from unetspec.data.axes import orientation_of
from unetspec.data.formats import BadFile, open_stored
from unetspec.data.image import Image
from unetspec.data.label_mapping import label_mapping, shared_values
from unetspec.data.labels import LabelSurvey, survey_labels
from unetspec.data.layouts import CaseFiles, DataSource, find_cases
from unetspec.data.pairs import open_pair
from unetspec.data.statistics import statistics, with_channels
from unetspec.diagnostics import UnetspecError, counted, shape_text
from unetspec.hardware import free_memory
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.intensity import Statistics
from unetspec.pipeline.label_values import Labels
from unetspec.pipeline.tasks import DataFacts

READERS = 4


class DataError(UnetspecError):
    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(problems)

    def __str__(self) -> str:
        lines = (f"  {problem}" for problem in self.args[0])
        return "\n".join([f"the data has {counted(len(self.args[0]), 'problem')}:", *lines])


@dataclass(frozen=True)
class Case:
    name: str
    open: Callable[[], tuple[Image, Image | None]]  # held in memory if it fits, else read anew
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    spacing: tuple[float, ...] | None
    statistics: Statistics
    positions: dict[int, Array] = field(default_factory=dict)  # by class
    counts: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Dataset:
    cases: Sequence[Case]
    rank: int
    channels: int
    labels: Labels | None
    orientation: str | None

    @property
    def median_shape(self) -> tuple[int, ...]:
        return tuple(
            int(n) for n in np.median([case.shape[-self.rank :] for case in self.cases], 0)
        )

    @property
    def spacing(self) -> tuple[float, ...] | None:
        known = [case.spacing[-self.rank :] for case in self.cases if case.spacing]
        return tuple(map(float, np.median(known, 0))) if known else None

    @property
    def class_counts(self) -> list[int]:
        classes = range(len(self.labels.values) if self.labels else 0)
        return [sum(case.counts.get(index, 0) for case in self.cases) for index in classes]

    @cached_property
    def facts(self) -> DataFacts:
        counts = self.class_counts
        return DataFacts(self.channels, self.labels, counts.index(max(counts)) if counts else None)

    def summary(self) -> Iterator[str]:
        shapes = sorted({case.shape for case in self.cases}, key=np.prod)
        sizes = " to ".join(dict.fromkeys(map(shape_text, (shapes[0], shapes[-1]))))
        sliced = f", taken as {self.rank}D slices" if len(shapes[-1]) > self.rank else ""
        voxel = f", voxels of {'×'.join(f'{s:.3g}' for s in self.spacing)}" if self.spacing else ""
        yield (
            f"data: {counted(len(self.cases), 'case')} of {sizes}{sliced}, "
            f"{counted(self.channels, 'channel')}{voxel}"
        )
        if labels := self.labels:
            counts = self.class_counts
            mapping = (
                f"{labels.name(value)} → class {index} ({counts[index] / sum(counts):.1%})"
                for index, value in enumerate(labels.values)
            )
            ignored = "" if labels.ignore is None else f"; {labels.name(labels.ignore)} is ignored"
            yield f"labels ({labels.kind}): {', '.join(mapping)}{ignored}"


@dataclass
class _Surveyed:
    files: CaseFiles
    image: Image
    labels: Image | None
    statistics: Statistics
    survey: LabelSurvey | None
    reopen: bool


def load_dataset(
    source: DataSource,
    rank: int | None,
    needs_labels: bool = True,
    ignore: int | Literal["none"] | None = None,
    orientation: str | None = None,
    channels: int | None = None,
    progress: Callable[[Iterable[object], int], Iterable[object]] = lambda items, _: items,
) -> Dataset:
    """Raises DataError with every problem at once. `channels` is None where the data decides."""
    files, problems = find_cases(source, needs_labels)
    orientation = orientation or _first_orientation(files)
    room = [free_memory() // 4]

    def survey(case: CaseFiles) -> _Surveyed | list[str]:
        return _survey(case, rank, orientation, room)

    with ThreadPoolExecutor(READERS) as pool:
        results = list(progress(pool.map(survey, files), len(files)))
    problems += [line for result in results if isinstance(result, list) for line in result]
    good = [result for result in results if isinstance(result, _Surveyed)]
    if not good:
        raise DataError(problems)
    rank = rank or min(3, *(len(one.image.shape) for one in good))
    channels = channels or _common_channels(good)
    surveys = {one.files.labels: one.survey for one in good if one.survey}
    labels = label_mapping(surveys, ignore, problems) if needs_labels else None
    cases = []
    for one in good:
        try:
            cases.append(_case(one, rank, orientation, channels, labels))
        except BadFile as error:
            problems.append(str(error))
    if problems:
        raise DataError(problems)
    return Dataset(cases, rank, channels, labels, orientation)


def _first_orientation(files: Sequence[CaseFiles]) -> str | None:
    for case in files:
        with suppress(BadFile):
            return orientation_of(open_stored(case.images[0]))
    return None


def _survey(
    files: CaseFiles, rank: int | None, orientation: str | None, room: list[int]
) -> _Surveyed | list[str]:
    problems = []
    try:
        image, labels = open_pair(files, rank, orientation)
        size = image.nbytes + (labels.nbytes if labels else 0)
        if fits := size <= room[0]:
            room[0] -= size
            image, labels = image.in_memory(), labels and labels.in_memory()
    except BadFile as error:
        return [str(error)]
    try:
        found = statistics(image)
    except BadFile as error:
        problems.append(str(error))
    try:
        survey = survey_labels(labels) if labels else None
    except BadFile as error:
        problems.append(str(error))
    if problems:
        return problems
    reopen = not fits and any(view and view.stored.in_memory for view in (image, labels))
    if reopen:  # keep what is known of it, and let its pixels go
        parts = tuple(replace(part, read=lambda _: np.empty(0)) for part in image.parts)
        image, labels = replace(image, parts=parts), None
    return _Surveyed(files, image, labels, found, survey, reopen)


def _common_channels(good: Sequence[_Surveyed]) -> int:
    """Alpha counts only if every file has it and some file uses it. Grey mixes with colour."""
    alphas = [one.statistics for one in good if one.image.stored.has_alpha]
    used = len(alphas) == len(good) and any(found.high[-1] > found.low[-1] for found in alphas)
    counts = Counter(one.image.channels - (one.image.stored.has_alpha and not used) for one in good)
    return 3 if counts.keys() == {1, 3} else counts.most_common(1)[0][0]


def _case(
    one: _Surveyed, rank: int, orientation: str | None, channels: int, labels: Labels | None
) -> Case:
    image, found = with_channels(one.image, one.statistics, channels)

    def reopened() -> tuple[Image, Image | None]:
        fresh, fresh_labels = open_pair(one.files, rank, orientation)
        return replace(fresh, picks=image.picks), fresh_labels

    case = Case(
        one.files.name,
        reopened if one.reopen else lambda: (image, one.labels),
        image.shape,
        image.dtype,
        image.spacing,
        found,
    )
    if labels and one.survey:
        for own, value in shared_values(one.survey, labels.kind).items():
            if value in labels.values:
                index = labels.values.index(value)
                case.counts[index] = case.counts.get(index, 0) + one.survey.counts[own]
                case.positions[index] = one.survey.positions[own]
    return case
