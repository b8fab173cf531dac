"""TensorBoard logs of a run's history."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unetspec.extras import missing_extra


@contextmanager
def tensorboard_log(folder: Path | None) -> Iterator[Callable[[dict[str, float]], None]]:
    """Yields what to call with each row. With no folder, that does nothing."""
    if folder is None:
        yield lambda row: None
        return
    with missing_extra("tensorboard", "--tensorboard"):
        from tensorboard.summary import Writer
    writer = Writer(str(folder / "tensorboard"))

    def log(row: dict[str, float]) -> None:
        for key in row.keys() - {"step", "seconds"}:
            writer.add_scalar(key, row[key], int(row["step"]))

    try:
        yield log
    finally:
        writer.close()
