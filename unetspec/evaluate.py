"""Scores whole images through the same path as `predict`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from unetspec.console import Console, Remark
from unetspec.data.dataset import DataError, load_dataset
from unetspec.data.formats import BadFile
from unetspec.data.image import Image
from unetspec.data.labels import classes_of
from unetspec.data.layouts import DataSource, find_cases
from unetspec.data.pairs import open_pair
from unetspec.diagnostics import counted, listed
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.intensity import Statistics
from unetspec.pipeline.label_values import Labels
from unetspec.pipeline.tasks import Task
from unetspec.pipeline.tasks.scores import EMPTY_RULE, CaseScore, mean_of_known
from unetspec.predict.job import plan_job
from unetspec.predict.predictor import Predictor
from unetspec.reports.text import aligned

METRICS = ("dice", "iou", "hd95")


@dataclass(frozen=True)
class Evaluation:
    """Means over cases, by label value as the files have it."""

    output: str
    cases: Sequence[CaseScore]

    def _means(self, metric: str) -> dict[str, float | None]:
        return {
            v: mean_of_known(getattr(case.labels[v], metric) for case in self.cases)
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
        return mean_of_known(case.psnr for case in self.cases)

    @property
    def overall(self) -> float:
        return self.psnr or mean_of_known(self.dice.values()) or 0.0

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
        table = aligned(self.summary_rows())
        return f"{table}\n\n{EMPTY_RULE}" if any(map(self.empty, self.dice)) else table

    def __str__(self) -> str:
        return f"{aligned(self.case_rows())}\n\n{self.summary()}"


def _number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


class Scored(NamedTuple):
    score: CaseScore
    truth: Array  # in the form that the task decodes to
    guess: Array
    remarks: list[Remark]


def score_case(
    predictor: Predictor,
    task: Task,
    name: str,
    pair: tuple[Image, Image | None],
    found: Statistics | None = None,
    quick: bool = False,
) -> Scored:
    image, labels = pair
    job = plan_job(predictor, image, found, held=image.nbytes)
    if labels and (mapping := task.label_values()):
        truth = classes_of(labels, labels.everything, mapping)[..., None]
    else:
        truth = job.image.read(image.everything)
    guess = job.whole()
    score = task.score(name, truth, guess, image.spacing, quick)
    return Scored(score, truth, guess, list(job.remarks()))


def _labels_of(source: DataSource, predictor: Predictor, own: Labels, console: Console) -> Labels:
    """An imported network's classes are the data's label values in order, if there are as many."""
    with suppress(DataError):
        labels = load_dataset(
            source,
            predictor.rank,
            True,
            None,
            predictor.pipeline.geometry.orientation,
            predictor.channels,
            lambda items, total: console.each("checking the data", items, total),
        ).labels
        if labels and len(labels.values) == len(own.values) and labels.values != own.values:
            console.note(
                f"taking the network's classes to be {listed(map(labels.name, labels.values))}"
            )
            return labels
    return own


def evaluate(predictor: Predictor, source: DataSource, console: Console) -> Evaluation:
    task, labels = predictor.task, predictor.task.label_values()
    files, problems = find_cases(source, needs_labels=labels is not None)
    orientation = predictor.pipeline.geometry.orientation
    if labels and labels.guessed:
        task = task.model_copy(update={"labels": _labels_of(source, predictor, labels, console)})
    scores: list[CaseScore] = []
    said: dict[Remark, None] = {}
    for case in console.each("scoring", files, len(files)):
        try:
            pair = open_pair(case, predictor.rank, orientation, predictor.channels)
            scored = score_case(predictor, task, case.name, pair)
        except BadFile as error:
            problems.append(str(error))
        else:
            scores.append(scored.score)
            said |= dict.fromkeys(scored.remarks)
    if problems:
        raise DataError(problems)
    if seen := {case.name for case in files} & set(predictor.record.split.train):
        leak = (
            f"{counted(len(seen), 'case')} of {len(files)} have the names of "
            "training cases, so these scores may be too high"
        )
        said[Remark("warning", leak)] = None
    for remark in said:
        console.note(str(remark))
    return Evaluation(predictor.output, scores)
