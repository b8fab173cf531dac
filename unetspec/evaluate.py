"""Scores whole images through the same path as `predict`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from unetspec.console import Console
from unetspec.data.dataset import DataError, load_dataset
from unetspec.data.formats import BadFile
from unetspec.data.image import Image
from unetspec.data.intensity import Statistics
from unetspec.data.labels import classes_of
from unetspec.data.layouts import DataSource, find_cases
from unetspec.data.pairs import open_pair
from unetspec.data.stored import Array
from unetspec.diagnostics import counted, listed
from unetspec.metrics import ClassScore, class_scores, psnr
from unetspec.predict.job import plan_job
from unetspec.predict.output import remarks
from unetspec.predict.predictor import Predictor
from unetspec.reports.text import aligned
from unetspec.store.record import Labels

METRICS = ("dice", "iou", "hd95")
EMPTY_RULE = (
    "A case counts for a label only if its truth has that label; what is predicted where it has "
    "none is listed apart. A missed label scores Dice 0 and has no HD95."
)


class CaseScore(NamedTuple):
    name: str
    labels: dict[str, ClassScore]
    psnr: float | None = None

    @property
    def overall(self) -> float:
        return self.psnr or _mean(score.dice for score in self.labels.values()) or 0.0


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


@dataclass(frozen=True)
class Evaluation:
    """Means over cases, by label value as the files have it."""

    output: str
    cases: Sequence[CaseScore]

    def _means(self, metric: str) -> dict[str, float | None]:
        return {
            v: _mean(getattr(case.labels[v], metric) for case in self.cases)
            for v in self.cases[0].labels
        }

    @property
    def dice(self) -> dict[str, float | None]:
        return self._means("dice")

    @property
    def iou(self) -> dict[str, float | None]:
        return self._means("iou")

    @property
    def hd95(self) -> dict[str, float | None]:
        return self._means("hd95")

    @property
    def psnr(self) -> float | None:
        return _mean(case.psnr for case in self.cases)

    @property
    def overall(self) -> float:
        return self.psnr or _mean(self.dice.values()) or 0.0

    def empty(self, value: str) -> dict[str, int]:
        """The cases whose truth lacks this label, with the pixels predicted for it there."""
        scores = {case.name: case.labels[value] for case in self.cases}
        return {
            name: score.predicted_pixels for name, score in scores.items() if not score.true_pixels
        }

    def to_json(self) -> dict[str, object]:
        def by_metric(case: CaseScore) -> dict[str, object]:
            return {m: {v: getattr(score, m) for v, score in case.labels.items()} for m in METRICS}

        return {
            "output": self.output,
            **{metric: self._means(metric) for metric in METRICS},
            "psnr": self.psnr,
            "empty": {value: len(self.empty(value)) for value in self.dice},
            "false_positives": {
                v: {n: p for n, p in self.empty(v).items() if p} for v in self.dice
            },
            "empty_rule": EMPTY_RULE,
            "cases": [
                {"name": case.name, **by_metric(case), "psnr": case.psnr} for case in self.cases
            ],
        }

    def summary_rows(self) -> list[list[str]]:
        if not self.dice:
            return [
                ["output", "PSNR", "cases"],
                [self.output, _number(self.psnr, 2), str(len(self.cases))],
            ]
        rows = [["label", "Dice", "IoU", "HD95", "cases", "missed", "empty", "false positives"]]
        for value, dice in self.dice.items():
            empty = self.empty(value)
            missed = sum(
                bool(c.labels[value].true_pixels and not c.labels[value].predicted_pixels)
                for c in self.cases
            )
            counts = (
                len(self.cases) - len(empty),
                missed,
                len(empty),
                sum(map(bool, empty.values())),
            )
            rows.append(
                [
                    value,
                    _number(dice),
                    _number(self.iou[value]),
                    _number(self.hd95[value], 2),
                    *map(str, counts),
                ]
            )
        return rows

    def case_rows(self) -> list[list[str]]:
        if not self.dice:
            return [["case", "PSNR"], *([case.name, _number(case.psnr, 2)] for case in self.cases)]
        scores = (
            [case.name, value, _number(score.dice), _number(score.iou), _number(score.hd95, 2)]
            for case in self.cases
            for value, score in case.labels.items()
        )
        return [["case", "label", "Dice", "IoU", "HD95"], *scores]

    def summary(self) -> str:
        has_empty = any(map(self.empty, self.dice))
        return aligned(self.summary_rows()) + f"\n\n{EMPTY_RULE}" * has_empty

    def __str__(self) -> str:
        return f"{aligned(self.case_rows())}\n\n{self.summary()}"


def _number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


class Scored(NamedTuple):
    score: CaseScore
    truth: Array  # class indices, or the image
    guess: Array
    remarks: list[str]


def score_case(
    predictor: Predictor,
    name: str,
    image: Image,
    labels: Image | None,
    found: Statistics | None = None,
    distances: bool = True,
) -> Scored:
    job = plan_job(predictor, image, found, held=image.nbytes)
    mapping, head = predictor.labels, predictor.head
    if not (labels and mapping and head):
        truth, guess = job.image.read(image.everything), job.whole(job.result)
        return Scored(CaseScore(name, {}, psnr(truth, guess)), truth, guess, list(remarks(job)))
    truth, guess = (
        classes_of(labels, labels.everything, mapping),
        job.whole(lambda _, scores: head.classes(scores)),
    )
    scores = class_scores(truth, guess, len(mapping.values), image.spacing, distances)
    by_value = dict(zip(map(mapping.name, mapping.values), scores, strict=True))
    return Scored(CaseScore(name, by_value), truth, guess, list(remarks(job)))


def _with_labels_of(
    source: DataSource, predictor: Predictor, own: Labels, console: Console
) -> Predictor:
    """An imported network's classes are the data's label values in order, if there are as many."""
    orientation = predictor.record.preprocessing.orientation
    with suppress(DataError):
        labels = load_dataset(
            source,
            predictor.rank,
            True,
            None,
            orientation,
            predictor.channels,
            lambda items, total: console.each("checking the data", items, total),
        ).labels
        if labels and len(labels.values) == len(own.values) and labels.values != own.values:
            console.note(
                f"taking the network's classes to be {listed(map(labels.name, labels.values))}"
            )
            predictor = copy(predictor)
            predictor.labels = labels
    return predictor


def evaluate(predictor: Predictor, source: DataSource, console: Console) -> Evaluation:
    files, problems = find_cases(source, needs_labels=predictor.labels is not None)
    orientation = predictor.record.preprocessing.orientation
    if predictor.labels and predictor.labels.guessed:
        predictor = _with_labels_of(source, predictor, predictor.labels, console)
    scores: list[CaseScore] = []
    said: dict[str, None] = {}
    for case in console.each("scoring", files, len(files)):
        try:
            pair = open_pair(case, predictor.rank, orientation, predictor.channels)
            scored = score_case(predictor, case.name, *pair)
        except BadFile as error:
            problems.append(str(error))
        else:
            scores.append(scored.score)
            said |= dict.fromkeys(scored.remarks)
    if problems:
        raise DataError(problems)
    if seen := {case.name for case in files} & set(predictor.record.split.train):
        said[
            f"warning: {counted(len(seen), 'case')} of {len(files)} have the names of "
            "training cases, so these scores may be too high"
        ] = None
    for remark in said:
        console.note(remark)
    return Evaluation(predictor.output, scores)
