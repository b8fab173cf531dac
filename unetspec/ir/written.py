"""Values as the spec writes them: text, lists and mappings, each with its place."""

from dataclasses import dataclass

from unetspec.diagnostics import Span


@dataclass(frozen=True, slots=True)
class Scalar:
    text: str | None  # None is YAML's null
    span: Span


@dataclass(frozen=True, slots=True)
class Items:
    items: tuple["Written", ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Table:
    values: dict[str, "Written"]
    keys: dict[str, Span]
    span: Span
    damaged: bool = False  # already reported, so whatever it lacks is no news


Written = Scalar | Items | Table


def is_null(written: Written) -> bool:
    return isinstance(written, Scalar) and written.text is None
