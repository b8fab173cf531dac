"""A spec as written: blocks are still blocks, and params are not yet evaluated."""

from collections.abc import Mapping
from dataclasses import dataclass

from unetspec.diagnostics import Source, Span
from unetspec.ir.written import Table, Written

ROW_KEYS = ("op", "name", "from", "repeat", "expect", "erratum")


@dataclass(frozen=True)
class Expectation:
    """What the source claims, by the kind of claim, and why any of that is false."""

    claims: Mapping[str, Written]
    erratum: str | None
    erratum_span: Span


@dataclass(frozen=True)
class Row:
    name: str
    op: str
    sources: tuple[str, ...]  # `prev` is already resolved
    arguments: Mapping[str, Written]
    span: Span
    named: bool = False
    repeat: Written | None = None
    expectation: Expectation | None = None
    broken: bool = False  # reported by the loader; rows that read it stay quiet


@dataclass(frozen=True)
class Block:
    name: str
    inputs: tuple[str, ...]
    params: Mapping[str, Written]
    rows: tuple[Row, ...]
    span: Span
    description: str | None = None


@dataclass(frozen=True)
class Program:
    name: str
    text: Source
    description: str | None
    source: str | None
    assumed: tuple[str, ...]
    inputs: Mapping[str, Written]
    outputs: tuple[str, ...]
    params: Mapping[str, Written]
    defaults: Mapping[str, Mapping[str, Written]]
    blocks: Mapping[str, Block]
    rows: tuple[Row, ...]
    expectation: Expectation | None
    train: Table | None
