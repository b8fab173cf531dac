"""The losses, in float32, written once for every engine. Each returns a tensor of one value."""

from collections.abc import Sequence
from dataclasses import dataclass

from unetspec.engines.base import Math, Tensor
from unetspec.spec.training import Loss

DICE_SMOOTHING = 1.0


@dataclass(frozen=True)
class LabelLoss:
    kind: Loss
    exclusive: bool
    dice_weights: Sequence[float]  # per class; they sum to 1

    def __call__(self, math: Math, logits: Tensor, labels: Tensor) -> Tensor:
        logits = math.float32(logits)
        truth = math.one_hot(labels, len(self.dice_weights))
        known = math.sum_channels(truth)  # 0 where the label is ignored
        if self.exclusive:
            logs = math.log_softmax(logits)
            log_right = math.sum_channels(logs * truth)
        else:
            yes = math.log_sigmoid(logits)
            no = yes - logits
            logs = math.concat([math.sum_channels(no), yes])
            log_right = truth[..., 1:] * logits + known * no
        errors = -log_right * (1 - math.exp(log_right)) ** 2 if self.kind == "focal" else -log_right
        loss = math.sum_channels(math.total(errors)) / (math.total(known) + 1e-6)
        if self.kind != "dice_ce":
            return loss
        guess = math.exp(logs) * known
        dice = (2 * math.total(guess * truth) + DICE_SMOOTHING) / (
            math.total(guess + truth) + DICE_SMOOTHING
        )
        return loss + 1 - math.sum_channels(dice * math.constant(self.dice_weights))


@dataclass(frozen=True)
class ImageLoss:
    kind: Loss

    def __call__(self, math: Math, output: Tensor, image: Tensor) -> Tensor:
        error = math.float32(output) - math.float32(image)
        errors = math.abs(error) if self.kind == "l1" else error * error
        return math.sum_channels(math.total(errors)) / math.sum_channels(math.total(image * 0 + 1))
