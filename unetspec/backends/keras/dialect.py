"""How Keras spells a block, a call and the whole network."""

import re

from unetspec.analysis.shapes import nominal_sizes
from unetspec.backends.code import (
    Bracketed,
    Code,
    Line,
    around,
    call,
    flat,
    list_of,
    literal,
    text_of,
)
from unetspec.backends.dialect import Definition, Imports, Rounds, Use
from unetspec.backends.frame import Frame, Site
from unetspec.backends.keras.emitters import name_code
from unetspec.backends.keras.weights import layer_name
from unetspec.backends.registry import KERAS
from unetspec.ir.arguments import Dimensions
from unetspec.ir.graph import Input
from unetspec.ir.ops import Op


class KerasDialect:
    name = "keras"
    needs_channels = False
    reserved_attributes: frozenset[str] = frozenset()
    imports: Imports = (
        (
            ("", "itertools"),
            ("", "math"),
            ("collections.abc", "Callable"),
            ("collections.abc", "Sequence"),
            ("pathlib", "Path"),
            ("typing", "Any"),
        ),
        (
            ("", "keras"),
            ("", "numpy as np"),
            ("keras", "KerasTensor"),
            ("keras", "layers"),
            ("keras", "ops"),
        ),
    )

    def definition_name(self, block: str) -> str:
        return block

    def shape_comment(self, shape: Dimensions) -> str:
        return " x ".join(str(size or "?") for size in shape)

    def helpers_of(self, op: Op) -> str:
        return KERAS.of(op).helpers

    def emit(self, site: Site) -> Code:
        return KERAS.of(site.op).emit(site.op, site)

    def inlines(self, layer: Op, following: Op) -> bool:
        return KERAS.of(layer).takes_activation and KERAS.of(following).by_name

    def emit_activated(self, layer: Site, activation: Site) -> Code:
        layer.activation = activation.op.kind
        return self.emit(layer)

    def emit_call(
        self, frame: Frame, use: Use, inputs: list[str], path: str, attribute: str
    ) -> Code:
        return call(use.name, *inputs, *use.keywords, name=name_code(frame, path))

    def emit_repeat(
        self, frame: Frame, rounds: Rounds, inputs: list[str], path: str, attribute: str
    ) -> Code:
        if rounds.rest:
            arguments = (rounds.more, rounds.rest.name, *inputs, *rounds.rest.keywords)
            return call("repeat", *arguments, name=name_code(frame, path))
        # The rounds differ in their code, as when the first one changes the rank.
        x, *others = inputs
        target = frame.names.take(attribute)
        *earlier, last = rounds.first
        for index, use in enumerate(earlier):
            code = self.emit_call(frame, use, [x, *others], f"{path}.{index}", attribute)
            frame.body.append(Line(around(f"{target} = ", code)))
            x = target
        return self.emit_call(frame, last, [x, *others], f"{path}.{len(earlier)}", attribute)

    def define(self, definition: Definition) -> str:
        frame = definition.frame
        inputs = (f"{frame.inputs[name]}: KerasTensor" for name in definition.inputs)
        signature = call(f"def {definition.name}", *inputs, *definition.signature(), "name: str")
        head = text_of([Line(around("", signature, " -> KerasTensor:"))], 0)
        return f"{head}\n{definition.docstring(1)}\n{text_of(frame.body, 1)}"

    def define_network(
        self, definition: Definition, outputs: dict[str, str], guarded: str | None
    ) -> str:
        frame, graph = definition.frame, definition.frame.graph
        variables = list(frame.inputs.values())
        several = bool(variables[1:])
        declared = [_input(frame, one) for one in graph.inputs.values()]
        inputs = frame.names.take("inputs")
        start = [Line(around(f"{inputs} = ", list_of(declared) if several else declared[0]))]
        passed: Code = inputs
        if guarded:
            index = list(graph.inputs).index(guarded)
            check = call("CheckSize", index=str(index) if index else None, name='"size--check"')
            passed = around("", check, f"({inputs})")
        elif not graph.used >= graph.inputs.keys():
            passed = f'layers.Identity(name="all--inputs")({inputs})'  # Keras refuses an unused one
        start.append(Line(around(f"{', '.join(variables)} = ", passed)))
        first, *others = outputs.values()
        entries = tuple(f'"{name}": {variable}' for name, variable in outputs.items())
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", graph.program.name).strip("_-") or "network"
        result = Bracketed("{", entries, "}") if others else first
        end = Line(call("return keras.Model", inputs, result, name=literal(name)))
        definition.params = [param for param in definition.params if param in frame.params]
        signature = call("def build_model", *definition.signature(defaults=True))
        head = text_of([Line(around("", signature, " -> keras.Model:"))], 0)
        return f"{head}\n{text_of([*start, *frame.body, end], 1)}"


def _input(frame: Frame, one: Input) -> Code:
    assert one.shape is not None
    *sizes, channels = one.shape
    follows = tuple(sizes) == nominal_sizes(frame.graph)
    parts = [str(None if follows else size) for size in sizes]
    parts.append(str(channels) if one.channels is None else frame.code(one.channels))
    shape = flat(Bracketed("(", tuple(parts), ")" if sizes else ",)"))
    return call("keras.Input", shape, name=literal(layer_name(one.name)))
