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
from unetspec.data.sampling import Batch, Sampler
from unetspec.diagnostics import UnetspecError
from unetspec.engines.base import Trainer
from unetspec.hardware import reusing_memory
from unetspec.spec.training import TrainSettings
from unetspec.train.checkpoints import Progress

DEFAULT_STEPS = 2000
WARM_UP = 0.03
DECAY = 0.6  # the last part of the run, over which the rate falls to zero
FIRST_SAVE_SECONDS, SAVE_SECONDS = 2.0, 30.0
SIDE_WORK = 0.03  # the most of the training time that saving, and validating, may each add
VALIDATIONS = 8
TRIAL_STEPS = 10


class Interrupted(KeyboardInterrupt):
    """Raised after the run has been saved."""


def share_done(settings: TrainSettings, progress: Progress) -> float:
    if settings.minutes:
        return progress.seconds / (60 * settings.minutes)
    return progress.step / (settings.steps or DEFAULT_STEPS)


def rate_share(done: float) -> float:
    return max(min(done / WARM_UP, 1, (1 - done) / DECAY), 0.01)


@dataclass
class Loop:
    trainer: Trainer
    sampler: Sampler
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

    def _batch(self, step: int) -> Batch:
        rank, size = self.trainer.team
        return self.sampler.batch(range(step * self.batch + rank, (step + 1) * self.batch, size))

    def run(self) -> None:
        progress, layout = (
            self.progress,
            "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}",
        )
        done = validated = share_done(self.settings, progress)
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
                row = self._step(batches, done)
                progress.seconds, stop = self.trainer.agree([progress.seconds, len(interrupts)])
                done = share_done(self.settings, progress)
                if progress.step - first_step == TRIAL_STEPS:
                    self.trainer.expect(*self.trainer.agree([self._seconds_left()]))
                bar.set_postfix_str(f"step {progress.step}, loss {row['loss']:.4f}", refresh=False)
                bar.update(min(done, 1) - bar.n)
                affordable = SIDE_WORK * (progress.step - validated_step) > self.validation_steps
                if (
                    self.validate
                    and affordable
                    and validated + 1 / VALIDATIONS <= done < 1
                    and not stop
                ):
                    row["validation"] = self.validate()
                    validated, validated_step = done, progress.step
                self.record(row)
                finite = isfinite(row["loss"])
                if finite and (stop or done >= 1 or progress.seconds >= next_save):
                    start = perf_counter()
                    finite = self.save()
                    saved_step = progress.step if finite else saved_step
                    pause = max(
                        min(progress.seconds, SAVE_SECONDS), (perf_counter() - start) / SIDE_WORK
                    )
                    next_save = progress.seconds + pause
                if not finite:
                    raise UnetspecError(
                        "the loss or the weights stopped being finite at step "
                        f"{progress.step}; the model "
                        f"keeps the weights of step {saved_step}. Try a lower --learning-rate"
                    )
                if stop and done < 1:
                    raise Interrupted(f"saved at step {progress.step}; --resume goes on from there")

    def _seconds_left(self) -> float:
        progress, settings = self.progress, self.settings
        if settings.minutes:
            return 60 * settings.minutes - progress.seconds
        pace = (progress.seconds - progress.history[-TRIAL_STEPS // 2 - 1]["seconds"]) / (
            TRIAL_STEPS // 2
        )
        return pace * ((settings.steps or DEFAULT_STEPS) - progress.step)

    def _step(self, batches: Iterator[Batch], done: float) -> dict[str, float]:
        progress, settings, start = self.progress, self.settings, perf_counter()
        half_step = 0 if settings.minutes else 0.5 / (settings.steps or DEFAULT_STEPS)
        rate = settings.learning_rate * rate_share(done + half_step)
        seed = hash((settings.seed, progress.step, self.trainer.team.rank)) % 2**31
        try:
            losses = self.trainer.step(*next(batches), rate, seed)
        except MemoryError:
            raise UnetspecError(
                "training ran out of memory; use a smaller --batch or --patch"
            ) from None
        progress.step += 1
        progress.seconds += perf_counter() - start
        total = sum(self.weights[name] * loss for name, loss in losses.items())
        row = {
            "step": progress.step,
            "seconds": round(progress.seconds, 3),
            "loss": total,
            "learning_rate": rate,
        }
        if len(losses) > 1:
            row |= {f"loss_{name}": loss for name, loss in losses.items()}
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
