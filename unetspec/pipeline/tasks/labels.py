"""`target: labels`: one class for each pixel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from unetspec.diagnostics import UnetspecError, counted, listed
from unetspec.pipeline.arrays import Array, ArrayOps, Tensor
from unetspec.pipeline.frozen import Interval
from unetspec.pipeline.intensity import Scaling
from unetspec.pipeline.label_values import IGNORED, MOST_CLASSES, Labels
from unetspec.pipeline.patches import Truth
from unetspec.pipeline.tasks import pictures
from unetspec.pipeline.tasks.base import DataFacts, Head, LearnedTask, LossFunction, ResultType
from unetspec.pipeline.tasks.scores import EMPTY_RULE, CaseScore, class_scores
from unetspec.spec.training import Loss

DICE_SMOOTHING = 1.0
SMALLEST_PROBABILITY = 1e-6
PROBABILITY_ACTIVATIONS = ("sigmoid", "softmax", "log_softmax")


def _is_independent(head: Head) -> bool:
    return head.form.activation == "sigmoid" and not head.form.was_softmax


class LabelTask(LearnedTask):
    needs_labels = True
    allows_jitter = True
    losses = ("dice_ce", "cross_entropy", "focal")
    score_name = "mean Dice"
    score_rule = EMPTY_RULE

    kind: Literal["labels"] = "labels"
    labels: Labels
    # A channel for each class; or else one for each class but the first, each on its own.
    exclusive: bool
    strips_activation: bool = False
    # Set where rows after the activation mix its values, so that no logits can be had. The output
    # is then a probability that runs from the first of these to the second.
    probability_range: Interval | None = None

    @classmethod
    def channels_for(cls, head: Head, classes: int) -> int:
        return classes - 1 if _is_independent(head) else classes

    @classmethod
    def is_one_logit(cls, head: Head, classes: int) -> bool:
        """Whether it tells two classes apart by the sign of its only channel."""
        is_bare = head.form.activation not in PROBABILITY_ACTIVATIONS
        return is_bare and (head.channels, classes) == (1, 2)

    @classmethod
    def mismatch(cls, head: Head, classes: int) -> str | None:
        wanted = cls.channels_for(head, classes)
        if head.channels == wanted or cls.is_one_logit(head, classes):
            return None
        return (
            f"the output `{head.name}` has {counted(head.channels, 'channel')}, but {classes} "
            f"label values need {wanted}"
        )

    @classmethod
    def of(cls, head: Head, labels: Labels) -> Self:
        if mismatch := cls.mismatch(head, len(labels.values)):
            raise UnetspecError(
                f"{mismatch}; give the spec a `classes` param, and use it for that row's filters"
            )
        form, exclusive = head.form, head.channels == len(labels.values)
        # After a negative factor, the larger logit would be the smaller output.
        if form.removable and form.scale > 0:
            return cls(labels=labels, exclusive=exclusive, strips_activation=True)
        if form.activation not in ("sigmoid", "softmax"):
            return cls(labels=labels, exclusive=exclusive)
        low, high = sorted((form.offset, form.offset + form.scale))
        return cls(labels=labels, exclusive=exclusive, probability_range=(low, high))

    @classmethod
    def guess(cls, head: Head) -> Self | None:
        """For an imported network: classes counted from 0, if the output looks like scores."""
        if head.form.activation not in (*PROBABILITY_ACTIVATIONS, "none"):
            return None
        classes = head.channels + 1 if _is_independent(head) else max(head.channels, 2)
        if classes > MOST_CLASSES or cls.mismatch(head, classes):
            return None
        return cls.of(head, Labels(values=tuple(range(classes)), guessed=True))

    @classmethod
    def params(cls, head: Head, data: DataFacts, is_trained: bool) -> dict[str, int]:
        assert data.labels is not None
        classes = len(data.labels.values)
        if is_trained and cls.is_one_logit(head, classes):
            return {}
        return {"classes": cls.channels_for(head, classes)}

    @classmethod
    def fit(cls, head: Head, data: DataFacts) -> Self:
        assert data.labels is not None
        return cls.of(head, data.labels)

    def fits(self, channels: int) -> bool:
        classes = len(self.labels.values)
        return channels == (classes if self.exclusive else classes - 1)

    def takes_logits(self) -> bool:
        return self.strips_activation

    def label_values(self) -> Labels:
        return self.labels

    def trains_in_half_precision(self) -> bool:
        # A probability near 1 would be rounded to it, and its gradient lost.
        return self.probability_range is None

    def logits(self, xp: ArrayOps, output: Tensor) -> Tensor:
        output = xp.cast(output, "float32")
        if self.probability_range is None:
            return output
        low, high = self.probability_range
        share = xp.minimum(xp.maximum((output - low) / (high - low), 0.0), 1.0)
        logs = xp.log(share + SMALLEST_PROBABILITY)
        return logs if self.exclusive else logs - xp.log(1 - share + SMALLEST_PROBABILITY)

    def encode(self, truth: Truth) -> Tensor:
        return truth.classes()

    def loss(self, kind: Loss, data: DataFacts) -> LossFunction:
        classes = len(self.labels.values)
        share = 1 / (classes - 1)
        weights = tuple(0.0 if index == data.background else share for index in range(classes))
        return LabelLoss(self, kind, weights)

    def decode(self, xp: ArrayOps, output: Tensor, scaling: Scaling, probabilities: bool) -> Tensor:
        logits = self.logits(xp, output)
        if probabilities:
            return xp.exp(xp.log_softmax(logits) if self.exclusive else xp.log_sigmoid(logits))
        if self.exclusive:
            return xp.argmax(logits)[..., None]
        if logits.shape[-1] == 1:
            return xp.cast(logits > 0, "uint8")
        # The first class wins where no other is more likely than not.
        return xp.argmax(xp.concat([0 * logits[..., :1], logits], -1))[..., None]

    def for_file(self, decoded: Array, probabilities: bool) -> Array:
        return decoded if probabilities else self.labels.values_of(decoded[..., 0])

    def result_type(self, channels: int, probabilities: bool) -> ResultType:
        if probabilities:
            return super().result_type(channels, probabilities)
        labels, table = self.labels, self.labels.table()
        palette = None if labels.palette is None else np.array(labels.palette, np.uint8)
        return ResultType(table.shape[-1], table.dtype, palette, labels.kind == "colour")

    def describe(self) -> str:
        names = listed(map(self.labels.name, self.labels.values), most=len(self.labels.values))
        return f"Its classes stand for the label values {names}."

    def score(
        self, name: str, truth: Array, guess: Array, spacing: Sequence[float] | None, quick: bool
    ) -> CaseScore:
        values = self.labels.values
        scores = class_scores(truth[..., 0], guess[..., 0], len(values), spacing, not quick)
        return CaseScore(name, dict(zip(map(self.labels.name, values), scores, strict=True)))

    def show(
        self, image: Callable[[pictures.Plane], Array], truth: Array, guess: Array, data: DataFacts
    ) -> dict[str, Array]:
        truth, guess = truth[..., 0], guess[..., 0]
        plane = pictures.busiest_plane((truth != guess) & (truth != IGNORED))
        pixels = pictures.as_rgb(image(plane))
        return {
            "image": pixels,
            "truth": pictures.overlay(pixels, truth[plane], data.background),
            "prediction": pictures.overlay(pixels, guess[plane], data.background),
        }

    def show_patch(self, image: Array, target: Array, data: DataFacts) -> Array:
        classes = target[..., 0]
        plane = pictures.busiest_plane((classes != data.background) & (classes != IGNORED))
        return pictures.overlay(pictures.as_rgb(image[plane]), classes[plane], data.background)

    def legend(self, data: DataFacts) -> list[tuple[str, str]]:
        return [
            (self.labels.name(value), pictures.colour_of(index, data.background))
            for index, value in enumerate(self.labels.values)
            if index != data.background
        ]


@dataclass(frozen=True)
class LabelLoss:
    task: LabelTask
    kind: Loss
    dice_weights: tuple[float, ...]  # per class; they sum to 1

    def __call__(self, xp: ArrayOps, output: Tensor, classes: Tensor) -> Tensor:
        logits = self.task.logits(xp, output)
        every_class = xp.constant(tuple(range(len(self.dice_weights))))
        truth = xp.cast(xp.cast(classes, "float32") == every_class, "float32")
        known = xp.sum_channels(truth)  # 0 where the label is ignored
        if self.task.exclusive:
            logs = xp.log_softmax(logits)
            log_right = xp.sum_channels(logs * truth)
        else:
            yes = xp.log_sigmoid(logits)
            no = yes - logits
            logs = xp.concat([xp.sum_channels(no), yes], -1)
            log_right = truth[..., 1:] * logits + known * no
        errors = -log_right * (1 - xp.exp(log_right)) ** 2 if self.kind == "focal" else -log_right
        loss = xp.sum_channels(xp.total(errors)) / (xp.total(known) + 1e-6)
        if self.kind != "dice_ce":
            return loss
        guess = xp.exp(logs) * known
        overlap = 2 * xp.total(guess * truth) + DICE_SMOOTHING
        dice = overlap / (xp.total(guess + truth) + DICE_SMOOTHING)
        return loss + 1 - xp.sum_channels(dice * xp.constant(self.dice_weights))
