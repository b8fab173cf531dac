"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unetspec.diagnostics import UnetspecError


def partial_path(path: Path) -> Path:
    """Hidden, beside the target, and with the same suffix, by which writers choose a format."""
    return path.with_name(f".partial.{path.name}")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnetspecError(f"cannot write {path}: {error.strerror or error}") from None


def publish(partial: Path, path: Path) -> None:
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def write_atomically(path: Path, data: bytes | str) -> None:
    data = data.encode() if isinstance(data, str) else data
    with writing(path):
        if path.is_char_device() or path.is_fifo():
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = partial_path(target)
        try:
            partial.write_bytes(data)
            publish(partial, target)
        finally:
            partial.unlink(missing_ok=True)
