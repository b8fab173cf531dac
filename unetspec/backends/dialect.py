"""What the shared printer needs from a framework's backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from unetspec.backends.code import Code, docstring, literal
from unetspec.backends.frame import Frame, Site
from unetspec.ir.arguments import Dimensions
from unetspec.ir.expressions import Param
from unetspec.ir.ops import Op

Imports = Sequence[Sequence[tuple[str, str]]]


@dataclass
class Definition:
    """A printed block. Calls whose code comes out the same share one."""

    name: str
    description: str | None
    frame: Frame  # from the first such call, whose shapes the comments show
    inputs: list[str]  # those that it reads, by the spec's names
    params: list[Param]

    def signature(self, defaults: bool = False) -> list[str]:
        parts = []
        for param in self.params:
            kinds = self.frame.types[param]
            whole = isinstance(self.frame.data(param), int) and "int" in kinds
            annotation = " | ".join(sorted(kinds - {"float"} if whole else kinds))
            default = f" = {literal(self.frame.data(param))}" if defaults else ""
            parts.append(f"{self.frame.params[param]}: {annotation}{default}")
        return parts

    def docstring(self, depth: int) -> str:
        shapes = f"The shapes shown are those of `{self.frame.path}`."
        return docstring([self.description, shapes], depth)


class Use(NamedTuple):
    """A definition with the code of its arguments, by Python name."""

    name: str
    channels: tuple[str, ...]
    arguments: tuple[tuple[str, str], ...]

    @property
    def keywords(self) -> list[str]:
        return [f"{key}={code}" for key, code in self.arguments]


class Rounds(NamedTuple):
    """`first` once each, then `rest` as often as the code `more` says."""

    first: Sequence[Use]
    rest: Use | None
    more: str


class Dialect(Protocol):
    name: str
    needs_channels: bool
    imports: Imports  # groups of (module, name); "" for a plain import
    reserved_attributes: frozenset[str]

    def definition_name(self, block: str) -> str: ...

    def shape_comment(self, shape: Dimensions) -> str: ...

    def helpers_of(self, op: Op) -> str:
        """The source that the op's emitter was registered with."""

    def emit(self, site: Site) -> Code: ...

    def inlines(self, layer: Op, following: Op) -> bool:
        """Whether a layer and the norm or activation after it fit in one expression."""

    def emit_activated(self, layer: Site, activation: Site) -> Code: ...

    def emit_call(
        self, frame: Frame, use: Use, inputs: list[str], path: str, attribute: str
    ) -> Code: ...

    def emit_repeat(
        self, frame: Frame, rounds: Rounds, inputs: list[str], path: str, attribute: str
    ) -> Code: ...

    def define(self, definition: Definition) -> str: ...

    def define_network(
        self, definition: Definition, outputs: dict[str, str], guarded: str | None
    ) -> str:
        """`guarded` is the input whose size `check_size` must see, if there is such a function."""
