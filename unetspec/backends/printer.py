"""Walks a graph's rows, and prints each block as a definition in a dialect."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unetspec.analysis.cost import weights_of
from unetspec.analysis.measures import Measures
from unetspec.backends.arithmetic import substitute
from unetspec.backends.code import Code, Line, Names, around, literal
from unetspec.backends.dialect import Definition, Dialect, Rounds, Use
from unetspec.backends.frame import Frame, Operand, Site, channels_param
from unetspec.backends.implicit import ImplicitBlocks
from unetspec.ir.expressions import Expression, Number, Param, total
from unetspec.ir.graph import Body, Call, Fused, Node, Repeat, Step, result_of
from unetspec.ir.ops.rules import Product

LONGEST_WRITTEN_OUT = 3


class Printed(NamedTuple):
    """One call of a definition, in the callee's terms."""

    call: Call
    definition: Definition
    channels: Expression


class Printer:
    def __init__(self, measures: Measures, dialect: Dialect, reserved: frozenset[str]) -> None:
        self.measures, self.graph, self.dialect = measures, measures.graph, dialect
        self.reserved = reserved
        self.definitions: dict[object, Definition] = {}
        self.attribute_paths: dict[str, str] = {}
        self.implicit = ImplicitBlocks(self.graph)
        program = self.graph.program
        local = {*program.inputs, *program.params, *(row.name for row in program.rows)}
        for block in program.blocks.values():
            local |= {*block.inputs, *block.params, *(row.name for row in block.rows)}
        self.globals = Names(reserved, local, {"x"})
        self.variants: Counter[str] = Counter()
        self.positions = {
            condition.sizes: condition.positions
            for condition in reversed(measures.inference.rules.conditions)
            if isinstance(condition, Product) and condition.exactly
        }

    def network(self) -> tuple[Definition, dict[str, str]]:
        """The top level, and the variable that holds each output."""
        graph = self.graph
        name = self.global_name(graph.program.name)
        frame = self.frame("", "", {}, list(graph.inputs))
        operands = {
            one.name: Operand(frame.inputs[one.name], one.channels or (one.shape or (0,))[-1] or 0)
            for one in graph.inputs.values()
        }
        row_of = {result_of(step.body).path: step.row.name for step in graph.steps}
        rows = {output: row_of[path] for output, path in graph.outputs.items()}
        self.steps(frame, graph.steps, operands, set(rows.values()))
        outputs = {output: operands[row].variable for output, row in rows.items()}
        params = [Param(name, of_spec=True) for name in graph.params if name in graph.adjustable]
        return Definition(name, None, frame, list(graph.inputs), params), outputs

    def frame(
        self, path: str, attribute: str, values: Mapping[Param, object], inputs: Sequence[str]
    ) -> Frame:
        names = Names(self.reserved, self.globals.taken)
        frame = Frame(
            self.graph, path, attribute, values, names, Names(self.dialect.reserved_attributes)
        )
        frame.inputs = {name: names.take(name) for name in inputs}
        return frame

    def global_name(self, block: str) -> str:
        self.variants[block] += 1
        wish = block if self.variants[block] == 1 else f"{block}_v{self.variants[block]}"
        name = self.dialect.definition_name(wish)
        free = self.globals.free(name)
        return self.globals.take(name if free else self.dialect.definition_name(f"{wish}_block"))

    def steps(
        self, frame: Frame, steps: Sequence[Step], operands: dict[str, Operand], results: set[str]
    ) -> set[str]:
        """Prints the rows that matter, and returns the names that they read."""
        live = [step for step in steps if result_of(step.body).path in self.graph.used]
        last_read = {name: index for index, step in enumerate(live) for name in step.sources}
        # A value that only the next row reads needs no name, and is freed when `x` moves on.
        reusable = frame.inputs.get("x") == "x" and last_read.get("x", 0) == 0
        chain = "x" if reusable else frame.names.take("x" if frame.names.free("x") else "y")
        read: set[str] = set()
        for index, step in enumerate(live):
            name = step.row.name
            passing = name not in results and last_read.get(name, index + 1) == index + 1
            loses_name = (
                step.row.named and isinstance(step.body, Node) and not self.has_weights(step.body)
            )
            target = chain if passing and not loses_name else frame.names.take(name)
            sources = [operands.get(source, Operand("", 0)) for source in step.sources]
            code, channels, used = self.row(frame, step, sources, target)
            read.update(step.sources[position] for position in used)
            shape = self.measures.sized.shapes[result_of(step.body).path]
            returns = frame.path and step is steps[-1]
            statement = around("return " if returns else f"{target} = ", code)
            frame.body.append(Line(statement, self.dialect.shape_comment(shape)))
            operands[name] = Operand(target, channels)
        return read

    def has_weights(self, node: Node) -> bool:
        return bool(weights_of(self.measures.inference, node))

    def is_one_expression(self, nodes: Sequence[Node]) -> bool:
        layer, *following = (node.op for node in nodes if node.op is not None)
        return all(self.dialect.inlines(layer, op) for op in following)

    def row(
        self, frame: Frame, step: Step, operands: list[Operand], target: str
    ) -> tuple[Code, Expression, Sequence[int]]:
        """The row's expression, its channels, and the positions of the operands that it reads."""
        body: Body = step.body
        nodes = (body,) if isinstance(body, Node) else body.nodes if isinstance(body, Fused) else ()
        if nodes and self.is_one_expression(nodes):
            site = self.site(frame, nodes[0], step.row.name, operands, target)
            channels = site.output_channels()
            if len(nodes) > 1:
                code = self.dialect.emit_activated(
                    site, self.site(frame, nodes[1], "", operands, target)
                )
            else:
                code = self.dialect.emit(site)
            if site.attribute:
                self.attribute_paths[site.node.path] = frame.attribute_path + site.attribute
            return code, channels, range(len(operands))
        attribute = frame.attributes.take(step.row.name)
        path = f"{frame.path}.{step.row.name}" if frame.path else step.row.name
        if isinstance(body, Repeat):
            if result_of(body.rounds[0]).path in self.graph.used:
                return self.repeat(frame, body, operands, path, attribute)
            # The block ignores its first input, so only the last round counts.
            path += f".{len(body.rounds) - 1}"
            body = body.rounds[-1]
        printed = self.block(body, path, f"{frame.attribute_path}{attribute}.")
        use, channels = self.use(frame, printed, operands)
        used = self.used_positions(printed)
        inputs = [operands[position].variable for position in used]
        return self.dialect.emit_call(frame, use, inputs, path, attribute), channels, used

    def site(
        self, frame: Frame, node: Node, row: str, operands: list[Operand], target: str
    ) -> Site:
        assert node.op is not None
        shapes = [self.measures.inference.shapes[source] for source in node.inputs]
        positions = self.positions.get(shapes[0].sizes)
        return Site(frame, node, node.op, row, list(operands), shapes, target, positions)

    @staticmethod
    def used_positions(printed: Printed) -> list[int]:
        return [printed.call.block.inputs.index(name) for name in printed.definition.inputs]

    def repeat(
        self, frame: Frame, body: Repeat, operands: list[Operand], path: str, attribute: str
    ) -> tuple[Code, Expression, Sequence[int]]:
        first, *others = operands
        uses = []
        for index, one in enumerate(body.rounds):
            printed = self.block(
                one, f"{path}.{index}", f"{frame.attribute_path}{attribute}.{index}."
            )
            use, channels = self.use(frame, printed, [first, *others])
            uses.append(use)
            first = first._replace(channels=channels)
        following, settled = self.use(frame, printed, [first, *others])
        skip = 0 if uses[0] == following else 1
        regular = set(uses[skip:]) <= {following} and settled == channels
        regular &= self.dialect.needs_channels or not skip  # only channels may set the first apart
        times = len(uses) if body.times.formula is None else body.times.formula
        more = frame.code(total([(times, 1), (skip, -1)])) if regular else ""
        short = more.isdigit() and len(uses) <= LONGEST_WRITTEN_OUT and self.dialect.needs_channels
        rounds = (
            Rounds(uses[:skip], following, more)
            if regular and not short
            else Rounds(uses, None, "")
        )
        used = self.used_positions(printed)
        inputs = [operands[position].variable for position in used]
        return self.dialect.emit_repeat(frame, rounds, inputs, path, attribute), channels, used

    def block(self, body: Node | Fused | Call, path: str, attribute: str) -> Printed:
        call = body if isinstance(body, Call) else self.implicit.call(body)
        names = call.block.inputs
        values: dict[Param, object] = {channels_param(name): 1 for name in names}
        values |= {Param(name): value.data for name, value in call.arguments.items()}
        frame = self.frame(path, attribute, values, names)
        operands = {name: Operand(frame.inputs[name], channels_param(name)) for name in names}
        read = self.steps(frame, call.steps, operands, set())
        order = [*values, *(Param(name, of_spec=True) for name in self.graph.params)]
        params = [param for param in order if param in frame.params] if frame.params else []
        used = [name for name in names if name in read]
        key = (
            call.block.name,
            call.block.description,
            *params,
            *(line.code for line in frame.members + frame.body),
        )
        if key not in self.definitions:
            name = self.global_name(call.block.name)
            self.definitions[key] = Definition(name, call.block.description, frame, used, params)
        definition = self.definitions[key]
        for param, kinds in frame.types.items():
            definition.frame.types[param] |= kinds
        return Printed(call, definition, operands[call.steps[-1].row.name].channels)

    def use(
        self, frame: Frame, printed: Printed, operands: Sequence[Operand]
    ) -> tuple[Use, Expression]:
        """A call's arguments and its output channels, in the caller's terms."""
        call, definition = printed.call, printed.definition
        channels = {
            channels_param(name): operand.channels
            for name, operand in zip(call.block.inputs, operands, strict=True)
        }

        def formula_of(param: Param) -> Expression:
            if param.of_spec or param in channels:
                return channels.get(param, param)
            value = call.arguments[param.name]
            return (
                value.data
                if value.formula is None and isinstance(value.data, Number)
                else value.formula or 0
            )

        def code_of(param: Param) -> str:
            value = None if param.of_spec or param in channels else call.arguments[param.name]
            if value and value.formula is None:
                return literal(value.data)
            return frame.code(formula_of(param), real=definition.frame.types[param] == {"float"})

        use = Use(
            definition.name,
            tuple(code_of(param) for param in definition.params if param in channels),
            tuple(
                (definition.frame.params[p], code_of(p))
                for p in definition.params
                if p not in channels
            ),
        )
        return use, substitute(printed.channels, formula_of)
