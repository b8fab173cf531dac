"""What every op declares to the rest of the compiler."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from unetspec.diagnostics import counted
from unetspec.ir.expressions import Expression
from unetspec.ir.ops.effects import Effect
from unetspec.ir.ops.rules import OpError, Rules, Shape

WeightKind = Literal[
    "kernel",  # (outputs, inputs, *window)
    "transposed_kernel",  # (inputs, outputs, *window)
    "scale",  # positive and near one, as a norm's weight or a variance is
    "shift",  # near zero, as a bias, a mean or a leak's slope is
]


class Weight(NamedTuple):
    """Named and laid out as in PyTorch."""

    name: str
    shape: tuple[int, ...]
    kind: WeightKind
    role: Literal["trainable", "frozen", "running_stats"] = "trainable"


def learned(name: str, shape: tuple[int, ...], kind: WeightKind, frozen: bool) -> Weight:
    return Weight(name, shape, kind, "frozen" if frozen else "trainable")


def weight_key(path: str, name: str) -> str:
    """The key of a node's weight, in a model's files and in every mapping of weights."""
    return f"{path}.{name}"


class Channels(NamedTuple):
    """What an op's channel count is made from. Generated code leaves params open in these."""

    inputs: Sequence[Expression]  # each input's channels
    argument: Callable[[str], Expression]  # the op's own whole-number argument of that name
    shapes: Sequence[Shape]  # the inputs, at the params' present values
    positions: int | None  # of the first input, where a later row fixes that number


class MemoryUse(NamedTuple):
    """What PyTorch holds for an op, besides its inputs and output while it runs."""

    backward_keeps: Literal["nothing", "inputs", "output"]
    # These two are in multiples of the output's bytes.
    extra_kept: int = 0  # also kept for the backward pass, such as a mask or indices
    scratch: int = 0  # held only while it runs
    reorders: bool = False  # it works on copies in its own layout, as convolutions do


# How an op's footprints depend on the image's size, which decides whether tiles can be exact.
Locality = Literal[
    "local",  # they do not, apart from the size's remainder by a stride
    "by_margin",  # they shift with the difference between sizes, as in a centred crop
    "by_ratio",  # they stretch with the ratio of the output's size to the first input's
    "by_corners",  # they stretch so that the corner pixels meet
    "whole_image",  # any position may depend on any other
]


class Footprint(NamedTuple):
    """Which positions of an input each output position reads, on one axis.

    The pattern repeats every `outputs` positions, having moved on by `inputs`. Output position 0
    sits at input position `centre`.
    """

    taps: Callable[[int], Sequence[int]]
    centre: Fraction = Fraction(0)
    outputs: int = 1
    inputs: int = 1
    mirrors: bool = False  # a tap beyond the border reads the pixel as far inside it


IN_PLACE = Footprint(lambda position: (position,))


def shifted(by: int) -> Footprint:
    return Footprint(lambda position: (position + by,), Fraction(by)) if by else IN_PLACE


def enlarged(factor: int) -> Footprint:
    centre = Fraction(1 - factor, 2 * factor)
    return Footprint(lambda position: (position // factor,), centre, outputs=factor)


class Op(BaseModel):
    """An op's fields are its arguments, and its docstring is its hover text in editors.

    The abstract methods are all that the compiler asks of an op. They have no defaults, since a
    wrong answer would give wrong counts or wrong tiles without an error. `Pointwise`,
    `Elementwise` and `WholeImage` supply those that follow from their definitions.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    kind: ClassVar[str]  # its name in specs
    arity: ClassVar[tuple[int, int | None]] = (1, 1)  # the fewest and the most rows in `from`
    needs_axes: ClassVar[bool] = False  # it refuses a vector
    keeps_shape: ClassVar[bool] = False  # and works for any number of channels
    fuses: ClassVar[bool] = False  # takes `norm` and `activation`
    family: ClassVar[Literal["norm", "activation"] | None] = None  # which of those may name it
    per_axis: ClassVar[tuple[str, ...]] = ()  # arguments that may have a value for each axis
    row_arguments: ClassVar[tuple[str, ...]] = ()  # each names a row, which becomes an input
    adjustable: ClassVar[tuple[str, ...]] = ()  # generated code is right for any value of these
    for_one_channel: ClassVar[str | None] = None  # what to use, if one channel gives a constant

    @classmethod
    @cache
    def keys(cls) -> tuple[str, ...]:
        own = tuple(key for key, field in cls.model_fields.items() if not field.exclude)
        return (*own, "norm", "activation") if cls.fuses else own

    @abstractmethod
    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        """The output's shape. Raises OpError for what is wrong at every size."""

    @abstractmethod
    def output_channels(self, channels: Channels) -> Expression:
        """The channels that `infer` gives, as a formula, which PyTorch's constructors need."""

    @abstractmethod
    def weights(self, inputs: Sequence[Shape]) -> tuple[Weight, ...]:
        """All that it stores, whether trained or not."""

    @abstractmethod
    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        """Multiply-accumulates for one sample, from shapes with the channels last.

        As in papers, only convolutions and matrix products count.
        """

    @abstractmethod
    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> Sequence[Footprint | None]:
        """One for each input, given their sizes and the output's. None if only its size is read."""

    @abstractmethod
    def locality(self) -> Locality:
        """How its footprints depend on the image's size."""

    @abstractmethod
    def memory_use(self) -> MemoryUse:
        """For the estimates of peak memory."""

    @abstractmethod
    def effect(self) -> Effect:
        """What it does to its inputs' values."""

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


class Pointwise(Op):
    """Computes each position from the same position of its inputs."""

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint]:
        return [IN_PLACE] * len(sizes)

    def locality(self) -> Locality:
        return "local"


class Elementwise(Pointwise):
    """Pointwise, with its one input's shape and no matrix product."""

    def infer(self, inputs: Sequence[Shape], rules: Rules) -> Shape:
        return inputs[0]

    def output_channels(self, channels: Channels) -> Expression:
        return channels.inputs[0]

    def macs(self, inputs: Sequence[Sequence[int]], output: Sequence[int]) -> int:
        return 0


class WholeImage(Op):
    """May compute any position from any other. Its footprints only say where the result sits."""

    def footprints(self, axis: int, sizes: Sequence[int], size: int) -> list[Footprint]:
        return [IN_PLACE] * len(sizes)

    def locality(self) -> Locality:
        return "whole_image"


def same_rank(first: Shape, other: Shape) -> None:
    if first.rank != other.rank:
        raise OpError(
            "rank-mismatch",
            f"its inputs have {first.rank} and {other.rank} spatial axes",
        )
