"""The training loop: schedule, checkpoints, and stopping without losing anything."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from math import isfinite
from time import perf_counter

from unetspec.ahead import ahead
from unetspec.console import Console
from unetspec.diagnostics import UnetspecError
from unetspec.engines.base import Arrays, RunFailed, Trainer
from unetspec.hardware import reusing_memory
from unetspec.spec.training import TrainSettings
from unetspec.train.checkpoints import Progress

DEFAULT_STEPS = 2000
WARM_UP = 0.03
DECAY = 0.6  # the last part of the run, over which the rate falls to zero
FIRST_SAVE_SECONDS, SAVE_SECONDS = 2.0, 30.0
SIDE_WORK = 0.03  # the most of the training time that saving, and validating, may each add
VALIDATIONS = 8
TRIAL_STEPS = 10  # after which the pace is that of the rest
ROUND_SECONDS = 0.25


class Interrupted(KeyboardInterrupt):
    """Raised after the run has been saved."""


def share_done(settings: TrainSettings, step: float, seconds: float) -> float:
    if settings.minutes:
        return seconds / (60 * settings.minutes)
    return step / (settings.steps or DEFAULT_STEPS)


def rate_share(done: float) -> float:
    return max(min(done / WARM_UP, 1, (1 - done) / DECAY), 0.01)


@dataclass
class Loop:
    """Steps are queued in rounds, and the host waits for the device only at the end of one."""

    trainer: Trainer
    draw: Callable[[range], Arrays]  # the batch of the patches with these numbers
    settings: TrainSettings
    batch: int
    weights: Mapping[str, float]  # of the outputs' losses
    progress: Progress
    save: Callable[[], bool]  # False if the weights are not finite, and so were not saved
    validate: Callable[[], float] | None
    validation_steps: float  # what one validation costs, in training steps
    record: Callable[[dict[str, float]], None]
    workers: int
    console: Console
    pace: float = 0.0  # seconds for a step of the last round; 0 before the first

    def _batch(self, step: int) -> Arrays:
        rank, size = self.trainer.group
        return self.draw(range(step * self.batch + rank, (step + 1) * self.batch, size))

    def run(self) -> None:
        progress = self.progress
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
        done = validated = share_done(self.settings, progress.step, progress.seconds)
        first_step = saved_step = validated_step = progress.step
        next_save = progress.seconds + FIRST_SAVE_SECONDS
        with (
            _noting_interrupts() as interrupts,
            reusing_memory(),
            closing(ahead(self._batch, count(progress.step), self.workers)) as batches,
            self.console.bar(
                "training", 1, initial=min(done, 1), bar_format=layout, smoothing=0.05
            ) as bar,
        ):
            while done < 1:
                rows, stop = self._round(batches, interrupts)
                done = share_done(self.settings, progress.step, progress.seconds)
                if progress.step - len(rows) - first_step >= TRIAL_STEPS:
                    self.trainer.expect(self.pace * self._steps_left())
                last = rows[-1]
                bar.set_postfix_str(f"step {progress.step}, loss {last['loss']:.4f}", refresh=False)
                bar.update(min(done, 1) - bar.n)
                failed = next((row["step"] for row in rows if not isfinite(row["loss"])), None)
                affordable = SIDE_WORK * (progress.step - validated_step) > self.validation_steps
                is_due = affordable and validated + 1 / VALIDATIONS <= done < 1
                if self.validate and is_due and not (stop or failed):
                    last["validation"] = self.validate()
                    validated, validated_step = done, progress.step
                for row in rows:
                    self.record(row)
                if not failed and (stop or done >= 1 or progress.seconds >= next_save):
                    start = perf_counter()
                    if self.save():
                        saved_step = progress.step
                    else:
                        failed = progress.step
                    pause = max(
                        min(progress.seconds, SAVE_SECONDS), (perf_counter() - start) / SIDE_WORK
                    )
                    next_save = progress.seconds + pause
                if failed:
                    raise UnetspecError(
                        f"the loss or the weights stopped being finite at step {failed}; the "
                        f"model keeps the weights of step {saved_step}. Try a lower --learning-rate"
                    )
                if stop and done < 1:
                    raise Interrupted(f"saved at step {progress.step}; --resume goes on from there")

    def _steps_left(self) -> int:
        settings, progress = self.settings, self.progress
        if settings.minutes:
            return int((60 * settings.minutes - progress.seconds) / self.pace)
        return (settings.steps or DEFAULT_STEPS) - progress.step

    def _round_length(self) -> int:
        if not self.pace:
            return 1
        # Rounds shorten towards the end, so that a change of pace cannot overrun `minutes`.
        return max(min(int(ROUND_SECONDS / self.pace), self._steps_left() // 2), 1)

    def _round(
        self, batches: Iterator[Arrays], interrupts: list[int]
    ) -> tuple[list[dict[str, float]], bool]:
        """Returns each step's row of the history, and whether the run is to stop."""
        progress, trainer, start = self.progress, self.trainer, perf_counter()
        rates: list[float] = []
        try:
            for index in range(self._round_length()):
                step, seconds = progress.step + index, progress.seconds + index * self.pace
                rates.append(self._step(next(batches), step, seconds))
                if interrupts and trainer.group.size == 1:  # a group must stop at the same step
                    break
            losses = trainer.losses()
        except RunFailed as error:
            raise UnetspecError(
                f"a training step failed ({error}); if it ran out of memory, use a smaller "
                "--batch or --patch"
            ) from error
        seconds, stop = trainer.agree([perf_counter() - start, len(interrupts)])
        self.pace = seconds / len(rates)
        return [self._row(*pair) for pair in zip(losses, rates, strict=True)], bool(stop)

    def _step(self, batch: Arrays, step: int, seconds: float) -> float:
        """Returns its learning rate."""
        settings = self.settings
        rate = settings.learning_rate * rate_share(share_done(settings, step + 0.5, seconds))
        self.trainer.step(batch, rate, hash((settings.seed, step, self.trainer.group.rank)) % 2**31)
        return rate

    def _row(self, losses: list[float], rate: float) -> dict[str, float]:
        progress, by_output = self.progress, dict(zip(self.weights, losses, strict=True))
        progress.step += 1
        progress.seconds += self.pace
        row = {
            "step": progress.step,
            "seconds": round(progress.seconds, 4),
            "loss": sum(self.weights[name] * loss for name, loss in by_output.items()),
            "learning_rate": rate,
        }
        if len(by_output) > 1:
            row |= {f"loss_{name}": loss for name, loss in by_output.items()}
        progress.history.append(row)
        return row


@contextmanager
def _noting_interrupts() -> Iterator[list[int]]:
    """The first Ctrl-C waits for the step to end; a second one does not."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received and "RANK" not in os.environ:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if is_main
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
