"""An imported output whose meaning is unknown: its numbers are written as they are."""

from collections.abc import Sequence
from typing import Literal

from unetspec.diagnostics import UnetspecError, counted
from unetspec.pipeline.arrays import Array
from unetspec.pipeline.tasks.base import Task
from unetspec.pipeline.tasks.scores import CaseScore, psnr


class ValuesTask(Task):
    kind: Literal["values"] = "values"

    def score(
        self, name: str, truth: Array, guess: Array, spacing: Sequence[float] | None, quick: bool
    ) -> CaseScore:
        if truth.shape != guess.shape:
            raise UnetspecError(
                f"the output is {counted(guess.shape[-1], 'channel')} of plain numbers, which "
                "cannot be scored against the image; import the network with --labels"
            )
        return CaseScore(name, {}, psnr(truth, guess))
