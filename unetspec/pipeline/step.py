"""A training step from the drawn batch to the losses, written once for every engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from unetspec.pipeline.arrays import ArrayOps, Tensor
from unetspec.pipeline.patches import Batch, PatchCutter
from unetspec.pipeline.tasks.base import LearnedTask, LossFunction


class Objective(NamedTuple):
    task: LearnedTask
    loss: LossFunction
    weight: float


@dataclass(frozen=True)
class TrainingStep:
    cutter: PatchCutter
    objectives: Mapping[str, Objective]  # by output

    def on(self, xp: ArrayOps) -> "TrainingStep":
        """With its constants on the device."""
        return replace(self, cutter=self.cutter.on(xp))

    def patches(self, xp: ArrayOps, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The network's input, and each output's target."""
        images, truths = self.cutter.cut(xp, batch)
        targets = {name: own.task.encode(truths[name]) for name, own in self.objectives.items()}
        return images, targets

    def losses(
        self, xp: ArrayOps, network: Callable[[Tensor], Mapping[str, Tensor]], batch: Batch
    ) -> Tensor:
        """A vector with each output's loss."""
        images, targets = self.patches(xp, batch)
        outputs = network(images)
        found = [o.loss(xp, outputs[name], targets[name]) for name, o in self.objectives.items()]
        return xp.concat(found, 0)

    def total(self, xp: ArrayOps, losses: Tensor) -> Tensor:
        weights = xp.constant(tuple(own.weight for own in self.objectives.values()))
        return xp.sum_channels(losses * weights)[0]
