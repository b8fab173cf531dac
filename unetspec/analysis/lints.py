"""Warnings about what would run, but train wrong without a word."""

from collections.abc import Iterator
from fractions import Fraction

from unetspec.analysis.fields import footprints
from unetspec.analysis.shapes import Sized
from unetspec.analysis.size_errors import row_path
from unetspec.diagnostics import Diagnostic, Label
from unetspec.ir.graph import Body, Call, Graph, Repeat, Step


def unused(graph: Graph) -> Iterator[Diagnostic]:
    called: set[str] = set()
    yield from _unread(graph.steps, {*graph.program.outputs}, called)
    for name, one in graph.inputs.items():
        if not any(name in step.sources for step in graph.steps):
            yield Diagnostic("unused", f"nothing uses the input `{name}`", one.span)
    for name, block in graph.program.blocks.items():
        if name not in called:
            yield Diagnostic("unused", f"nothing calls the block `{name}`", block.span)


def _unread(steps: tuple[Step, ...], results: set[str], called: set[str]) -> Iterator[Diagnostic]:
    """Only the last row of a dead chain, since one `from` would revive it all."""
    read = results.union(*(step.sources for step in steps))
    for step in steps:
        if step.row.name not in read:
            hint = (
                "check the `from` of the rows below; as it is, generated code leaves this row out"
            )
            yield Diagnostic("unused", f"nothing uses `{step.row.name}`", step.row.span, hint)
        body: Body = step.body.rounds[0] if isinstance(step.body, Repeat) else step.body
        if isinstance(body, Call) and body.block.name not in called:
            called.add(body.block.name)
            yield from _unread(body.steps, {body.steps[-1].row.name}, called)
            for name in set(body.block.inputs).difference(*(inner.sources for inner in body.steps)):
                message = f"the block `{body.block.name}` never uses its input `{name}`"
                yield Diagnostic("unused", message, body.block.span)


def activations(sized: Sized) -> Iterator[Diagnostic]:
    graph = sized.graph
    for node, op in graph.ops():
        before = graph.nodes.get(node.inputs[0])
        if before and before.op and op.family == before.op.family == "activation":
            message = f"`{node.path}` applies {op.kind} straight after {before.op.kind}"
            hint = "the first comes from `defaults`; write `activation: none` on its row"
            label = Label(before.span, f"`{before.path}` is {before.op.kind}")
            hint = hint if before.inherited else "remove one of them"
            yield Diagnostic("double-activation", message, node.span, hint, (label,))
        if op.for_one_channel and sized.shapes.get(node.path, (0,))[-1] == 1:
            message = f"`{node.path}` takes a {op.kind} over one channel, which gives a constant"
            hint = f"use {op.for_one_channel}, or more channels"
            yield Diagnostic("one-channel", message, node.span, hint)


def inherited_heads(graph: Graph) -> Iterator[Diagnostic]:
    for name, path in graph.outputs.items():
        node = last = graph.nodes[path]
        inherited = {}
        while node.inputs and node.path != row_path(node.path) and node.inputs[0] in graph.nodes:
            key = node.path.rpartition(".")[2]
            if key.isdigit():
                break
            if node.inherited and node.op:
                inherited[key] = node.op.kind
            node = graph.nodes[node.inputs[0]]
        if inherited:
            kinds = " and ".join(reversed(inherited.values()))
            keys = ", ".join(f"{key}: none" for key in reversed(inherited))
            message = f"the output `{name}` inherits {kinds} from `defaults`"
            hint = f"write `{keys}` on this row, or name what you want there"
            yield Diagnostic("inherited-head", message, last.span, hint)


def off_centre(sized: Sized) -> Iterator[Diagnostic]:
    graph = sized.graph
    for fit in sized.inference.rules.fits:
        if fit.is_crop and fit.node in sized.shapes and sized.value(fit.axis, fit.remainder):
            message = (
                f"`{fit.node}` crops an odd number of pixels, so it is half a pixel off centre"
            )
            hint = "use a lossless input size"
            yield Diagnostic("off-centre", message, graph.nodes[fit.node].span, hint)
    if None not in sized.sizes:
        for axis in range(len(sized.sizes)):
            yield from _shifted_merges(sized, axis)


def _shifted_merges(sized: Sized, axis: int) -> Iterator[Diagnostic]:
    """Follows where position 0 of each node sits in the input, and the distance to position 1."""
    graph = sized.graph
    order = {path: index for index, path in enumerate([*graph.inputs, *graph.nodes])}
    places = dict.fromkeys(graph.inputs, (Fraction(0), Fraction(1)))
    for node, op in graph.ops():
        if node.path not in sized.shapes:
            continue
        shape = sized.inference.shapes[node.path]
        if axis >= shape.rank or not shape.sizes[axis].terms:
            continue
        read = {}
        for source, footprint in footprints(sized, node.path, axis):
            if source in places and not sized.inference.shapes[source].pooled:
                origin, jump = read[source] = places[source]
                if footprint.centre or footprint.inputs != footprint.outputs:
                    scaled = jump * footprint.inputs / footprint.outputs
                    read[source] = origin + footprint.centre * jump, scaled
        if not read:
            continue
        # The result is judged by its oldest input, the skip, so half pixels don't add up.
        skip = min(read, key=order.__getitem__)
        origin, jump = places[node.path] = read[skip]
        if op.locality() != "by_margin":
            continue
        for source, (other, other_jump) in read.items():
            if other_jump == jump and abs(other - origin) >= jump:
                message = (
                    f"`{node.path}` joins `{row_path(skip)}` and `{row_path(source)}`, which are "
                    f"{float(abs(other - origin) / jump):g} px out of line"
                )
                hint = "look for a crop, pad or even kernel that is wider on one side"
                yield Diagnostic("off-centre", message, node.span, hint)
