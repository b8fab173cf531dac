"""Explains why a network does not run at a size."""

from collections.abc import Iterator

from unetspec.analysis.shapes import Sized, nominal_sizes
from unetspec.analysis.valid_sizes import AxisSizes
from unetspec.diagnostics import Diagnostic, Label, listed, shape_text
from unetspec.ir.graph import Node
from unetspec.ir.ops import Merge
from unetspec.ir.ops.rules import AtLeast, Equal, Product

MOST_TRACED = 20


def size_errors(sized: Sized, axes: list[AxisSizes | None]) -> Iterator[Diagnostic]:
    for index, condition in enumerate(sized.failures):
        node = sized.graph.nodes[condition.node]
        if isinstance(condition, Equal):
            yield _mismatch(sized, axes, node, condition, trace=index < MOST_TRACED)
        elif isinstance(condition, AtLeast):
            have, need = (sized.value(condition.axis, s) for s in (condition.have, condition.need))
            message = f"`{node.path}`: {condition.problem.format(have=have, need=need)}"
            yield Diagnostic("too-small", message, node.span, _working_sizes(sized, axes))
        else:
            yield _coupled(sized, node, condition)


def _mismatch(
    sized: Sized, axes: list[AxisSizes | None], node: Node, condition: Equal, trace: bool
) -> Diagnostic:
    graph = sized.graph
    paths = [node.inputs[index] for index in condition.operands]
    names = [row_path(path) for path in paths]
    sizes = [shape_text(sized.shapes[path][:-1]) for path in paths]
    labels = [
        Label(graph.span_of(path), f"`{name}` is {size}")
        for path, name, size in zip(paths, names, sizes, strict=True)
    ]
    message = f"`{node.path}` joins `{names[0]}` ({sizes[0]}) and `{names[1]}` ({sizes[1]})"
    if trace and (culprit := _lossy_row(sized, condition.axis, paths)):
        before, after = (sized.shapes[p][condition.axis] for p in (culprit.inputs[0], culprit.path))
        cause = f"`{culprit.path}` rounds {before} to {after}"
        labels.append(Label(culprit.span, cause))
        message += f", because {cause}"
    hints = [_working_sizes(sized, axes)]
    if isinstance(node.op, Merge):
        hints.append("`fit: crop` on this row crops to the smaller")
    hint = "; or ".join(filter(None, hints)) or None
    return Diagnostic("size-mismatch", message, node.span, hint, tuple(labels))


def row_path(path: str) -> str:
    """The row that a node's value is known by: `c4` for `c4.1.activation`."""
    *head, last = path.split(".")
    while head and (last.isdigit() or last in ("norm", "activation")):
        *head, last = head
    return ".".join([*head, last])


def _lossy_row(sized: Sized, axis: int, paths: list[str]) -> Node | None:
    """A strided row on one of the two branches only, whose stride does not fit."""
    branches = sized.graph.ancestors(paths[:1]) ^ sized.graph.ancestors(paths[1:])
    for fit in sized.inference.rules.fits:
        on_branch = fit.axis == axis and fit.node in branches and not fit.is_crop
        if on_branch and sized.value(axis, fit.remainder):
            return sized.graph.nodes[fit.node]
    return None


def _working_sizes(sized: Sized, axes: list[AxisSizes | None]) -> str | None:
    sets = [axis.runs for axis in axes if axis and axis.runs]
    if not axes or None in axes:
        return None
    if len(sets) < len(axes):
        return "no input size works as the network stands"
    below, above = [], []
    for runs, n in zip(sets, sized.sizes, strict=True):
        around = runs.around(n or 1)
        below.append(around[0])
        above.append(around[-1])
    nearest = listed(dict.fromkeys(map(shape_text, (below, above))))
    rules = " by ".join(runs.rule for runs in sets) if len(set(sets)) > 1 else sets[0].rule
    hint = f"sizes that work: {rules}, nearest {nearest}"
    clean = {axis.lossless for axis in axes if axis}
    if len(clean) == 1 and None not in clean and clean != set(sets):
        hint += f" (lossless are {clean.pop()})"
    return hint


def _coupled(sized: Sized, node: Node, condition: Product) -> Diagnostic:
    sizes = shape_text(sized.value(axis, size) for axis, size in enumerate(condition.sizes))
    message = f"`{node.path}`: {condition.problem}" + (
        f"; the size here is {sizes}" if sizes else ""
    )
    if not condition.exactly:
        return Diagnostic("too-small", message, node.span, "use a larger input, or another norm")
    nominal = nominal_sizes(sized.graph)
    hint = f"the spec's own input size is {shape_text(nominal)}" if nominal != sized.sizes else None
    return Diagnostic("fixed-size", message, node.span, hint)
