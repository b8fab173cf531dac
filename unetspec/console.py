"""Progress and notes, on standard error."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from tqdm import tqdm

T = TypeVar("T")


class Remark(NamedTuple):
    level: Literal["note", "warning"]
    text: str

    def __str__(self) -> str:
        return f"{self.level}: {self.text}"


@dataclass(frozen=True)
class Console:
    quiet: bool = False

    def note(self, text: str) -> None:
        if not self.quiet:
            tqdm.write(text, sys.stderr)

    def bar(self, label: str, total: float, **options: Any) -> "tqdm[Any]":
        # A log file gets a line now and then, a terminal a moving bar.
        interval = 0.2 if sys.stderr.isatty() else 15
        return tqdm(
            desc=label,
            total=total,
            disable=self.quiet,
            mininterval=interval,
            maxinterval=20,
            **options,
        )

    def each(self, label: str, items: Iterable[T], total: int) -> Iterable[T]:
        with self.bar(label, total, delay=1, leave=False) as bar:
            for item in items:
                yield item
                bar.update()


QUIET = Console(quiet=True)
