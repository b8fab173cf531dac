"""What an op's size rule works with: symbolic shapes, and the conditions it puts on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from unetspec.diagnostics.codes import ErrorCode
from unetspec.ir.sizes import ONE, Size


class Shape(NamedTuple):
    """Channels-last, with no batch axis. A vector has no sizes."""

    sizes: tuple[Size, ...]
    channels: int
    flattened: tuple[Size, ...] = ()  # sizes that multiply `channels`, after a flatten

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def pooled(self) -> bool:
        """One pixel whatever the input's size, so that arithmetic may broadcast it."""
        return all(size == ONE for size in self.sizes)


class OpError(Exception):
    """An op cannot take its inputs at any size."""

    def __init__(
        self, code: ErrorCode, message: str, key: str | None = None, help: str | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.key, self.help = code, key, help


class AtLeast(NamedTuple):
    """`problem` is a template in {have} and {need}."""

    axis: int
    have: Size
    need: Size
    problem: str
    node: str


class Equal(NamedTuple):
    axis: int
    left: Size
    right: Size
    operands: tuple[int, int]
    node: str


class Product(NamedTuple):
    """The sizes multiply to `positions`, or at least to it. This couples axes."""

    sizes: tuple[Size, ...]
    positions: int
    exactly: bool
    problem: str
    node: str


class Fit(NamedTuple):
    """Nothing is lost or shifted when the remainder is zero."""

    axis: int
    remainder: Size
    is_crop: bool
    node: str


Condition = AtLeast | Equal | Product


@dataclass
class Rules:
    """Collects what the ops demand; `node` is the one being asked."""

    node: str = ""
    conditions: list[Condition] = field(default_factory=list)
    fits: list[Fit] = field(default_factory=list)

    def at_least(self, axis: int, have: Size, need: Size | int, problem: str) -> None:
        self.conditions.append(AtLeast(axis, have, Size(0) + need, problem, self.node))

    def equal(self, axis: int, left: Size, right: Size, operands: tuple[int, int]) -> None:
        if left != right:
            self.conditions.append(Equal(axis, left, right, operands, self.node))

    def product(self, sizes: Sequence[Size], count: int, exactly: bool, problem: str) -> None:
        self.conditions.append(Product(tuple(sizes), count, exactly, problem, self.node))

    def stride_fits(self, axis: int, remainder: Size) -> None:
        self.fits.append(Fit(axis, remainder, False, self.node))

    def centred_crop(self, axis: int, cut: Size) -> None:
        self.fits.append(Fit(axis, cut % 2, True, self.node))
