"""Expands a Program into a Graph."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from unetspec.diagnostics import Diagnostic, SpecError, listed
from unetspec.ir import limits
from unetspec.ir.arguments import BadValue, dimensions, whole
from unetspec.ir.build_ops import Part, bad_value, build_parts, evaluate_all
from unetspec.ir.expressions import Param
from unetspec.ir.graph import Body, Call, Fused, Graph, Input, Node, Repeat, Step, result_of
from unetspec.ir.ops import OPS, MaxPool
from unetspec.ir.program import Block, Program, Row
from unetspec.ir.values import Ledger, Reported, Scope, Value
from unetspec.ir.written import Items, Scalar, Written, is_null


def elaborate(
    program: Program, params: Mapping[str, Written] | None = None
) -> tuple[Graph, list[Diagnostic]]:
    """The graph under the given param overrides. A row with an error becomes a node with no op.

    Raises SpecError only past a limit, where there is no graph to give.
    """
    program = replace(program, params={**program.params, **(params or {})})
    return _Elaborator(program).run()


def spec_params(program: Program) -> dict[str, Value]:
    """The params' own values, less those with errors."""
    return _Elaborator(program).params()


def spec_scope(graph: Graph) -> Scope:
    """A scope in which the values outside the rows, such as claims, are evaluated."""
    return Scope(Ledger(), {name: graph.params.get(name) for name in graph.program.params}, {})


class _Elaborator:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.ledger = Ledger()
        self.scope = Scope(self.ledger, {}, program.params)
        self.calling: list[str] = []
        self.ops = 0
        self._fewest_ops: dict[str, int] = {}

    def run(self) -> tuple[Graph, list[Diagnostic]]:
        params = self.params()
        inputs = {name: self.input(name, shape) for name, shape in self.program.inputs.items()}
        steps = self.rows(self.program.rows, "", {name: name for name in inputs}, self.scope)
        results = {step.row.name: result_of(step.body).path for step in steps}
        outputs = {name: results[name] for name in self.program.outputs}
        adjustable = frozenset(params) - self.ledger.fixed
        graph = Graph(self.program, inputs, steps, outputs, params, adjustable)
        return graph, self.ledger.diagnostics

    def params(self) -> dict[str, Value]:
        for name, written in self.program.params.items():
            if is_null(written):
                hint = f"give it a default, or pass `--set {name}=VALUE`"
                self.ledger.fail(
                    Diagnostic("missing-key", f"`{name}` has no value", written.span, hint)
                )
                self.scope.known[name] = None
        return _settled(self.scope, self.program.params)

    def input(self, name: str, written: Written) -> Input:
        try:
            value = self.scope.evaluate(written)
            try:
                shape = dimensions(value.data)
            except BadValue as cause:
                raise self.ledger.fail(bad_value(name, cause, value, self.scope)) from None
        except Reported:
            return Input(name, None, None, written.span)
        items = (
            [self.scope.evaluate(i) for i in written.items] if isinstance(written, Items) else []
        )
        if items:
            self.ledger.fixed.update(*(item.roots for item in items[:-1]))
            return Input(name, shape, items[-1].formula, written.span)
        self.ledger.fixed |= value.roots
        return Input(name, shape, None, written.span)

    def rows(
        self, rows: tuple[Row, ...], prefix: str, inputs: dict[str, str], scope: Scope
    ) -> tuple[Step, ...]:
        paths = dict(inputs)
        steps: dict[str, Step] = {}
        for row in rows:
            try:
                step = self.row(row, prefix + row.name, paths, steps, scope)
            except Reported:
                known = tuple(paths[name] for name in row.sources if name in paths)
                step = Step(
                    row, row.sources, known, Node(prefix + row.name, None, known, row.span, {})
                )
            steps[row.name] = step
            paths[row.name] = result_of(step.body).path
        return tuple(steps.values())

    def row(
        self, row: Row, path: str, paths: dict[str, str], earlier: dict[str, Step], scope: Scope
    ) -> Step:
        self.ledger.spend(2 + len(row.sources), row.span)
        if row.broken:
            raise Reported
        times = self.times(row, scope)
        block = self.program.blocks.get(row.op)
        named, given = ((), {}) if block else self.named_rows(row, earlier)
        sources = (*row.sources, *named)
        first, *others = inputs = tuple(paths[name] for name in sources)
        if block:
            arguments = self.arguments(block, row, scope)
        else:
            parts = build_parts(
                row.op, row.arguments, given, self.program.defaults, scope, row.span
            )

        def apply(at: str, chained: str) -> Node | Fused | Call:
            if block:
                return self.call(block, arguments, row, at, (chained, *others))
            return self.nodes(parts, row, at, (chained, *others))

        body: Body
        if times is None:
            body = apply(path, first)
        else:
            rounds, before, count = [], self.ops, whole(times.data)
            for index in range(count):
                rounds.append(apply(f"{path}.{index}", first))
                first = result_of(rounds[-1]).path
                self.make_room((self.ops - before) // len(rounds) * (count - len(rounds)), row)
            body = Repeat(times, tuple(rounds))
        return Step(row, sources, inputs, body)

    def times(self, row: Row, scope: Scope) -> Value | None:
        if row.repeat is None:
            return None
        value = scope.evaluate(row.repeat)
        self.ledger.fixed |= value.roots
        try:
            count = whole(value.data, most=limits.MAGNITUDE)
        except BadValue as cause:
            raise self.ledger.fail(bad_value("repeat", cause, value, scope)) from None
        self.make_room(count, row)
        return value

    def fewest_ops(self, op: str, depth: int = 0) -> int:
        """Whatever its params, so that a bomb is refused before it is expanded."""
        block = self.program.blocks.get(op)
        if block is None or depth > limits.NESTING:
            return 1
        if op not in self._fewest_ops:
            self._fewest_ops[op] = 1  # for a block that calls itself
            self._fewest_ops[op] = sum(self.fewest_ops(row.op, depth + 1) for row in block.rows)
        return self._fewest_ops[op]

    def make_room(self, ops: int, row: Row) -> None:
        if self.ops + ops > limits.OPS:
            message = f"the spec expands to more than {limits.OPS:,} ops"
            raise SpecError([*self.ledger.diagnostics, Diagnostic("limit", message, row.span)])

    def named_rows(
        self, row: Row, earlier: dict[str, Step]
    ) -> tuple[tuple[str, ...], dict[str, object]]:
        """The rows that `like` or `indices` bring in as inputs, and those arguments' values."""
        written = {key: row.arguments.get(key) for key in OPS[row.op].row_arguments}
        names = {k: w.text for k, w in written.items() if isinstance(w, Scalar) and w.text}
        if "indices" not in names:
            return tuple(names.values()), dict(names)
        pool = earlier.get(names["indices"])
        if pool and isinstance(pool.body, Node):
            if pool.body.op is None:
                raise Reported
            if isinstance(pool.body.op, MaxPool):
                return (pool.row.name, pool.sources[0]), {**names, "pool": pool.body.op}
        message = "`indices` must name a `max_pool` row of the same block, without `repeat`"
        raise self.ledger.fail(Diagnostic("bad-value", message, row.arguments["indices"].span))

    def nodes(
        self, parts: list[Part], row: Row, path: str, inputs: tuple[str, ...]
    ) -> Node | Fused:
        self.make_room(len(parts), row)
        self.ops += len(parts)
        self.ledger.spend(len(inputs), row.span)
        nodes = []
        for suffix, op, arguments, inherited in parts:
            nodes.append(Node(path + suffix, op, inputs, row.span, arguments, inherited))
            inputs = (path + suffix,)
        return Fused(tuple(nodes)) if len(nodes) > 1 else nodes[0]

    def arguments(self, block: Block, row: Row, scope: Scope) -> dict[str, Value]:
        written = {**self.program.defaults.get(block.name, {}), **row.arguments}
        given = evaluate_all(written, scope)
        if len(given) < len(written):
            raise Reported
        values = _settled(Scope(self.ledger, given, block.params, self.scope), block.params)
        if len(values) < len(block.params):
            raise Reported
        return values

    def call(
        self,
        block: Block,
        arguments: dict[str, Value],
        row: Row,
        path: str,
        inputs: tuple[str, ...],
    ) -> Call:
        if block.name in self.calling:
            cycle = listed(
                f"`{name}`" for name in self.calling[self.calling.index(block.name) + 1 :]
            )
            message = f"`{block.name}` calls itself" + (f" through {cycle}" if cycle else "")
            raise self.ledger.fail(Diagnostic("recursion", message, row.span))
        if len(self.calling) >= limits.NESTING:
            message = f"blocks call each other more than {limits.NESTING} deep"
            raise self.ledger.fail(Diagnostic("limit", message, row.span))
        self.make_room(self.fewest_ops(block.name), row)
        self.ledger.spend(2 + len(arguments) + len(inputs), row.span)
        own = {name: value._replace(formula=Param(name)) for name, value in arguments.items()}
        scope = Scope(self.ledger, own, {}, self.scope)
        self.calling.append(block.name)
        steps = self.rows(
            block.rows, f"{path}.", dict(zip(block.inputs, inputs, strict=True)), scope
        )
        self.calling.pop()
        return Call(block, arguments, steps)


def _settled(scope: Scope, params: Mapping[str, Written]) -> dict[str, Value]:
    values = {}
    for name, written in params.items():
        with suppress(Reported):
            if value := scope.lookup(name, written.span):
                values[name] = value
    return values
