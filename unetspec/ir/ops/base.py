"""What every op tells the rest of the compiler."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from unetspec.diagnostics import counted
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.rules import OpError, Rules, Shape


class Weight(NamedTuple):
    """Named and laid out as in PyTorch."""

    name: str
    shape: tuple[int, ...]
    role: Literal["trainable", "frozen", "running_stats"] = "trainable"


def learned(name: str, shape: tuple[int, ...], frozen: bool) -> Weight:
    return Weight(name, shape, "frozen" if frozen else "trainable")


class Footprint(NamedTuple):
    """Which positions of an input each output position reads, on one axis.

    The pattern repeats every `outputs` positions, having moved on by `inputs`. Output position 0
    sits at input position `centre`.
    """

    taps: Callable[[int], Sequence[int]]
    centre: Fraction = Fraction(0)
    outputs: int = 1
    inputs: int = 1


IN_PLACE = Footprint(lambda position: (position,))


def shifted(by: int) -> Footprint:
    return Footprint(lambda position: (position + by,), Fraction(by)) if by else IN_PLACE


def enlarged(factor: int) -> Footprint:
    centre = Fraction(1 - factor, 2 * factor)
    return Footprint(lambda position: (position // factor,), centre, outputs=factor)


class Op(BaseModel):
    """An op's fields are its arguments. The defaults here describe an elementwise op."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    kind: ClassVar[str]
    arity: ClassVar[tuple[int, int | None]] = (1, 1)
    needs_axes: ClassVar[bool] = False
    keeps_shape: ClassVar[bool] = False  # and works for any number of channels
    sees_whole_image: ClassVar[bool] = False
    fuses: ClassVar[bool] = False  # takes `norm` and `activation`
    per_axis: ClassVar[tuple[str, ...]] = ()
    row_arguments: ClassVar[tuple[str, ...]] = ()  # each names a row, which becomes an input
    adjustable: ClassVar[tuple[str, ...]] = ()  # generated code is right for any value of these

    @classmethod
    @cache
    def keys(cls) -> tuple[str, ...]:
        own = tuple(key for key, field in cls.model_fields.items() if not field.exclude)
        return (*own, "norm", "activation") if cls.fuses else own

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        """The output's shape. Raises OpError for what is wrong at every size."""
        return inputs[0]

    def weights(self, channels: int, rank: int) -> tuple[Weight, ...]:
        return ()

    def macs(self, source: Sequence[int], result: Sequence[int]) -> int:
        """Multiply-accumulates for one sample, from the first input's and the output's shape."""
        return 0

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> Sequence[Footprint | None]:
        """One for each input, given their sizes and the output's. None if only its size is read."""
        return [IN_PLACE] * len(sizes)

    def effect(self) -> Effect:
        """What it does to its inputs' values."""
        raise NotImplementedError

    def check_rank(self, rank: int) -> None:
        if self.needs_axes and not rank:
            raise OpError(
                "rank-mismatch",
                f"`{self.kind}` needs spatial axes, but its input is a vector",
                help="`reshape` gives a vector axes; a global pool keeps them with `keep_axes`",
            )
        for key in self.per_axis:
            value = getattr(self, key)
            if isinstance(value, tuple) and len(value) != rank:
                two_sides = rank == 1 and len(value) == 2 and key in ("padding", "amount")
                raise OpError(
                    "rank-mismatch",
                    f"`{key}` has {counted(len(value), 'value')}, but the input has "
                    f"{counted(rank, 'spatial axis', 'spatial axes')}",
                    key,
                    f"before and after are written [{list(value)}]" if two_sides else None,
                )


def same_rank(first: Shape, other: Shape) -> None:
    if first.rank != other.rank:
        raise OpError(
            "rank-mismatch",
            f"its inputs have {first.rank} and {other.rank} spatial axes",
        )
