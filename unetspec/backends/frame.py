"""One class or function while it is being written, and what an op's emitter sees of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from unetspec.backends import arithmetic
from unetspec.backends.code import Code, Line, Names, around, literal
from unetspec.ir.arguments import PerAxis, on_axis
from unetspec.ir.expressions import Expression, Number, Operation, Param
from unetspec.ir.graph import Graph, Node
from unetspec.ir.ops import Channels, Op
from unetspec.ir.ops.rules import Shape
from unetspec.ir.values import Value


def channels_param(input_name: str) -> Param:
    return Param(f"{input_name} channels")  # the space keeps it apart from users' params


@dataclass
class Frame:
    graph: Graph
    path: str  # of the call that it is printed from; empty for the whole network
    attribute_path: str
    values: Mapping[Param, object]
    names: Names
    attributes: Names
    inputs: dict[str, str] = field(default_factory=dict)  # the spec's name to Python's
    params: dict[Param, str] = field(default_factory=dict)  # those that the code has used
    types: dict[Param, set[str]] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    members: list[Line] = field(default_factory=list)
    body: list[Line] = field(default_factory=list)

    def data(self, param: Param) -> object:
        return self.graph.params[param.name].data if param.of_spec else self.values[param]

    def code(self, formula: Expression, real: bool = False, kept: bool = False) -> str:
        """`real`: the result need not be an int. `kept`: params are read off `self`."""
        if isinstance(formula, Param) and self._baked(formula):
            return literal(self.data(formula))
        formula = arithmetic.substitute(formula, self._open_or_baked)

        def name_of(param: Param) -> str:
            name = self._use(param, real)
            return self._keep(name) if kept else name

        if real or self._integral(formula):
            return arithmetic.python(formula, name_of)
        if (
            isinstance(formula, Operation)
            and formula.symbol == "/"
            and all(map(self._integral, formula.operands))
        ):
            return arithmetic.python(Operation("//", formula.operands), name_of)
        return f"round({arithmetic.python(formula, name_of)})"

    def _baked(self, param: Param) -> bool:
        return param.of_spec and param.name not in self.graph.adjustable

    def _open_or_baked(self, param: Param) -> Expression:
        data = self.data(param)
        return data if self._baked(param) and isinstance(data, Number) else param

    def _integral(self, formula: Expression) -> bool:
        return arithmetic.is_integral(formula, lambda p: isinstance(self.data(p), int | tuple))

    def _use(self, param: Param, real: bool) -> str:
        if param not in self.params:
            first = channels_param(next(iter(self.inputs), ""))
            self.params[param] = self.names.take("in_channels" if param == first else param.name)
        data = self.data(param)
        if isinstance(data, tuple):
            kind = f"tuple[{', '.join(['int'] * len(data))}]"
        elif isinstance(data, bool):
            kind = "bool"
        else:
            kind = "int" if isinstance(data, int) and not real else "float"
        self.types.setdefault(param, set()).add(kind)
        return self.params[param]

    def _keep(self, name: str) -> str:
        if name not in self.kept:
            self.kept[name] = f"self.{self.attributes.take(name)}"
            self.members.append(Line(f"{self.kept[name]} = {name}"))
        return self.kept[name]


class Operand(NamedTuple):
    variable: str
    channels: Expression


@dataclass
class Site:
    """One op in its place. An emitter gets its inputs and arguments from here, as code."""

    frame: Frame
    node: Node
    op: Op
    row: str
    operands: list[Operand]
    shapes: list[Shape]
    target: str
    flattens_to: int | None  # for a flatten whose length is fixed, the number of positions
    attribute: str | None = None
    in_forward: bool = False  # its arguments are read after the constructor has returned
    # Where a layer and its activation share an expression:
    wraps: Code | None = None  # in PyTorch, the activation's site holds the layer's code
    activation: str | None = None  # in Keras, the layer's site holds the activation's name

    @property
    def x(self) -> str:
        return self.operands[0].variable

    @property
    def expression(self) -> Code:
        """The input of an activation that may wrap its layer."""
        return self.x if self.wraps is None else self.wraps

    @property
    def variables(self) -> list[str]:
        return [operand.variable for operand in self.operands]

    @property
    def rank(self) -> int:
        return self.shapes[0].rank

    @property
    def channels(self) -> str:
        return self.frame.code(self.operands[0].channels, kept=self.in_forward)

    def formula(self, key: str) -> Expression | None:
        value: Value | None = self.node.arguments.get(key)
        if value is None or value.formula is None or not passes_as_is(value.data):
            return None
        return value.formula

    def output_channels(self) -> Expression:
        def argument(key: str) -> Expression:
            formula = self.formula(key)
            return int(getattr(self.op, key)) if formula is None else formula

        inputs = [operand.channels for operand in self.operands]
        return self.op.output_channels(Channels(inputs, argument, self.shapes, self.flattens_to))

    def argument(self, key: str) -> str:
        formula, value = self.formula(key), getattr(self.op, key)
        if formula is None:
            return literal(value)
        return self.frame.code(formula, isinstance(value, float), kept=self.in_forward)

    def option(self, key: str, default: object) -> str | None:
        """None where the frameworks' shared default can stand."""
        code = self.argument(key) if hasattr(self.op, key) else literal(default)
        return None if code == literal(default) else code

    def module(self, constructor: Code) -> str:
        self.attribute = self.frame.attributes.take(self.row)
        self.frame.members.append(Line(around(f"self.{self.attribute} = ", constructor)))
        return f"self.{self.attribute}"

    def each_axis(self, value: PerAxis) -> str:
        return literal([on_axis(value, axis) for axis in range(self.rank)])

    def channel_slice(self) -> str:
        start, stop = self.option("start", 0) or "", self.option("stop", None) or ""
        return f"{start} : {stop}".strip() if " " in start + stop else f"{start}:{stop}"

    def temporary(self, wish: str, code: Code) -> str:
        variable = self.frame.names.take(wish)
        self.frame.body.append(Line(around(f"{variable} = ", code)))
        return variable

    def first(self, code: Code) -> None:
        """A statement of its own, whose result the rest of the op reads as `x`."""
        self.frame.body.append(Line(around(f"{self.target} = ", code)))
        self.operands[0] = self.operands[0]._replace(variable=self.target)


def passes_as_is(data: object) -> bool:
    """Whether both frameworks take this value in the form in which the spec has it."""
    return isinstance(data, Number | float) or (
        isinstance(data, tuple) and all(isinstance(item, int) for item in data)
    )
