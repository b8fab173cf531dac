"""A finding, and the places in the source that it points at."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, get_args

from unetspec.diagnostics.codes import Code, NoteCode, Severity, WarningCode

LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")  # as YAML counts lines


@dataclass(frozen=True, eq=False)
class Source:
    """A spec's text, or the text of one `--set`."""

    name: str
    text: str
    data: bytes = b""  # the file itself, which a MODEL keeps as the user wrote it

    @cached_property
    def lines(self) -> list[str]:
        return LINE_BREAK.split(self.text)


class Span(NamedTuple):
    """A stretch of one line. Lines and columns start at 1."""

    source: Source
    line: int = 1
    column: int = 1
    length: int = 1


class Label(NamedTuple):
    """A further place that explains a finding."""

    span: Span
    text: str


@dataclass(frozen=True)
class Diagnostic:
    code: Code
    message: str
    span: Span
    help: str | None = None
    labels: tuple[Label, ...] = ()
    meant: str | None = None  # for an unknown key or op, the one that `help` suggests

    @property
    def severity(self) -> Severity:
        if self.code in get_args(NoteCode):
            return "note"
        return "warning" if self.code in get_args(WarningCode) else "error"

    def to_json(self) -> dict[str, object]:
        return {
            "code": self.code,
            "severity": self.severity,
            **_place(self.span),
            "message": self.message,
            "help": self.help,
            "labels": [{**_place(label.span), "message": label.text} for label in self.labels],
        }


def _place(span: Span) -> dict[str, object]:
    return {"file": span.source.name, "line": span.line, "column": span.column}


def in_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """Sort by position. A row in a block that is called many times is reported once."""
    first: dict[tuple[Code, Span], Diagnostic] = {}
    for diagnostic in diagnostics:
        first.setdefault((diagnostic.code, diagnostic.span), diagnostic)
    return tuple(sorted(first.values(), key=lambda d: (d.span.line, d.span.column)))
