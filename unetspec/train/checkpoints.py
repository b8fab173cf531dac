"""The state of a run, and how it is saved so that it survives being killed at any moment."""

import csv
import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unetspec.atomic import write_atomically
from unetspec.diagnostics import UnetspecError
from unetspec.pipeline.arrays import Array
from unetspec.store.folder import CHECKPOINT, HISTORY, WEIGHTS, read_tensors, write_tensors

WEIGHT, MOMENT = "weight/", "moment/"


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    weights: Mapping[str, Array]
    moments: Mapping[str, Array]

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(a).all() for a in (*self.weights.values(), *self.moments.values()))


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """One file holds all that resuming needs, so the others may be a step behind or ahead."""
    progress = checkpoint.progress
    text = io.StringIO()
    columns = dict.fromkeys(
        ["step", "seconds", "loss", *(key for row in progress.history for key in row)]
    )
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {key: f"{value:.9g}" for key, value in row.items()} for row in progress.history
    )
    write_atomically(folder / HISTORY, text.getvalue())
    tensors = {WEIGHT + key: array for key, array in checkpoint.weights.items()}
    tensors |= {MOMENT + key: array for key, array in checkpoint.moments.items()}
    write_tensors(
        folder / CHECKPOINT,
        tensors,
        {"step": str(progress.step), "seconds": repr(progress.seconds)},
    )
    write_tensors(folder / WEIGHTS, checkpoint.weights)


def read_checkpoint(folder: Path) -> Checkpoint:
    tensors, metadata = read_tensors(folder / CHECKPOINT)
    try:
        progress = Progress(int(metadata["step"]), float(metadata["seconds"]))
    except (KeyError, ValueError):
        raise UnetspecError(f"{folder / CHECKPOINT} does not say which step it is from") from None
    # The curves are not worth refusing to resume over.
    with suppress(OSError, ValueError, KeyError), (folder / HISTORY).open(newline="") as file:
        rows = (
            {key: float(text) for key, text in row.items() if text} for row in csv.DictReader(file)
        )
        progress.history = [row for row in rows if row["step"] <= progress.step]
    parts = (
        {k.removeprefix(p): a for k, a in tensors.items() if k.startswith(p)}
        for p in (WEIGHT, MOMENT)
    )
    return Checkpoint(progress, *parts)
