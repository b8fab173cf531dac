"""A network on its way in: a flat list of ops, not yet tidied into rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray
from pydantic import ValidationError

from unetspec.diagnostics import UnetspecError, counted
from unetspec.diagnostics.wording import printable
from unetspec.ir.arguments import Dimensions
from unetspec.ir.ops import OPS, Op
from unetspec.spec.names import LONGEST_NAME

Array = NDArray[Any]
MOST_PROBLEMS_SHOWN = 100
# What reading a damaged or unforeseen description of a layer raises.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


class InputRefused(Exception):
    """The live original of an imported network does not take this input."""


class Unsupported(Exception):
    """The source does something that no row can do exactly."""


class Misfit(Unsupported):
    """A layer does not suit its inputs, which an earlier problem may explain."""


class NeedsInput(Exception):
    """The input's size was left open, but a layer fixes it. `args` is the shape that fits."""


class ImportProblems(UnetspecError):
    def __init__(self, source: str, noun: str, problems: list[str], help: str = "") -> None:
        super().__init__(source, noun, problems, help)
        self.source, self.noun, self.problems, self.help = source, noun, problems, help

    def __str__(self) -> str:
        head = f"{self.source}: cannot import {counted(len(self.problems), self.noun)}:"
        shown = [*map(printable, self.problems[:MOST_PROBLEMS_SHOWN])]
        shown += ["…"] * (len(self.problems) > MOST_PROBLEMS_SHOWN)
        return "\n  ".join([head, *shown]) + f"\n{self.help}" * bool(self.help)


@dataclass
class Layer:
    name: str
    kind: str
    arguments: dict[str, Any]
    inputs: list[str]
    weights: dict[str, Array] = field(default_factory=dict)
    named: bool = True  # whether the source gave it its name
    expect: dict[str, Any] = field(default_factory=dict)

    @property
    def reads(self) -> list[str]:
        named = (self.arguments.get(key) for key in ("like", "indices"))
        return [*self.inputs, *filter(None, named)]


@dataclass
class Draft:
    name: str
    inputs: dict[str, Dimensions] = field(default_factory=dict)
    layers: dict[str, Layer] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    output_names: dict[str, str] = field(default_factory=dict)  # where the source has its own
    assumed: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)

    def __contains__(self, name: object) -> bool:
        return name in self.layers or name in self.inputs

    def free_name(self, wish: str) -> str:
        return free_name(wish, self, self._counts)

    def assume(self, sentence: str) -> None:
        if sentence not in self.assumed:
            self.assumed.append(sentence)

    def readers(self) -> Counter[str]:
        return Counter([*self.outputs, *(n for one in self.layers.values() for n in one.reads)])

    def replace(self, successors: Mapping[str, str]) -> None:
        """Removes layers, whose readers then read others."""
        self.layers = {n: layer for n, layer in self.layers.items() if n not in successors}
        self.outputs = [successors.get(name, name) for name in self.outputs]
        self.output_names = {successors.get(n, n): own for n, own in self.output_names.items()}
        for layer in self.layers.values():
            layer.inputs = [successors.get(name, name) for name in layer.inputs]
            for key in layer.arguments.keys() & {"like", "indices"}:
                layer.arguments[key] = successors.get(layer.arguments[key], layer.arguments[key])


def identifier(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text)
    name = re.sub(r"[^A-Za-z0-9_]+", "_", plain).strip("_")[-(LONGEST_NAME - 10) :] or "layer"
    return f"_{name}" if name[0].isdigit() or name.lower() in ("prev", "null") else name


def free_name(wish: str, taken: Container[str], counts: Counter[str] | None = None) -> str:
    counts = Counter() if counts is None else counts
    name = stem = identifier(wish)
    while name in taken:
        counts[stem] += 1
        name = f"{stem}_{counts[stem] + 1}"
    return name


def make_op(kind: str, arguments: Mapping[str, Any]) -> Op:
    """Validates plain values as a spec's would be."""
    written = {k: str(v).lower() if isinstance(v, bool) else v for k, v in arguments.items()}
    try:
        return OPS[kind].model_validate(written)
    except ValidationError as error:
        detail = error.errors()[0]
        cause = detail.get("ctx", {}).get("error", detail["msg"].lower())
        raise Unsupported(f"`{detail['loc'][0]}` {cause}") from None
