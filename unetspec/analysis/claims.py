"""Reads what the source claims, and tests one claim against the network."""

from collections.abc import Iterator
from typing import NamedTuple

from unetspec.analysis.cost import Parameters, count_parameters
from unetspec.analysis.measures import Measures
from unetspec.diagnostics import Span, shape_text
from unetspec.ir import limits
from unetspec.ir.arguments import BadValue, Dimensions, dimensions, per_axis, whole
from unetspec.ir.build_ops import bad_value
from unetspec.ir.graph import Graph, nodes_of, result_of
from unetspec.ir.program import Expectation
from unetspec.ir.values import Reported, Scope
from unetspec.ir.written import Items, Written

SHAPES = ("input", "output")
CONVENTIONS = {
    "trainable": "the `trainable` count",
    "learned": "the count without running statistics",
    "total": "the `total`, with running statistics",
    "without_norm": "the count `without_norm`",
}


class Claim(NamedTuple):
    row: int | None  # an index into the top-level rows; None for the whole network
    key: str
    claimed: Dimensions
    written: Written
    expectation: Expectation
    operand: int = 0  # which input, for an `input` claim


def read_claims(graph: Graph, scope: Scope) -> Iterator[Claim]:
    owners = [
        *enumerate(step.row.expectation for step in graph.steps),
        (None, graph.program.expectation),
    ]
    for row, expectation in owners:
        if expectation is None:
            continue
        for key, written in sorted(expectation.claims.items()):
            several = key == "input" and isinstance(written, Items) and written.items
            shapes = (
                several if several and all(isinstance(i, Items) for i in several) else [written]
            )
            for operand, item in enumerate(shapes):
                try:
                    yield Claim(row, key, _claimed(key, item, scope), item, expectation, operand)
                except Reported:
                    continue


def _claimed(key: str, written: Written, scope: Scope) -> Dimensions:
    value = scope.evaluate(written)
    try:
        if key in SHAPES:
            return dimensions(value.data)
        if key != "receptive_field":
            return (whole(value.data, 0, limits.MAGNITUDE),)
        sizes = per_axis(value.data)
    except BadValue as cause:
        raise scope.ledger.fail(bad_value(key, cause, value, scope)) from None
    return (sizes,) if isinstance(sizes, int) else sizes


def paths_of(claim: Claim, graph: Graph) -> list[str]:
    if claim.row is None:
        return list(graph.outputs.values())
    step = graph.steps[claim.row]
    if claim.key == "input":
        return list(step.inputs[claim.operand : claim.operand + 1])
    return [result_of(step.body).path]


def parameters_of(claim: Claim, measures: Measures) -> Parameters | None:
    graph = measures.graph
    nodes = graph.nodes.values() if claim.row is None else nodes_of(graph.steps[claim.row].body)
    return count_parameters(measures.inference, nodes)


def actual(claim: Claim, measures: Measures) -> Dimensions | None:
    """What the network has in place of the claim; None if an error hides it.

    The empty tuple stands for an input that does not exist, or a field that is the whole image.
    """
    paths = paths_of(claim, measures.graph)
    if claim.key in SHAPES:
        return measures.sized.shapes.get(paths[0]) if paths else ()
    if claim.key == "receptive_field":
        known = measures.fields and all(path in measures.sized.shapes for path in paths)
        return tuple(measures.receptive_field(*paths) or ()) if known else None
    counts = parameters_of(claim, measures)
    return counts and (getattr(counts, "learned" if claim.key == "parameters" else claim.key),)


def wrong_places(claim: Claim, found: Dimensions) -> list[int]:
    """The positions at which the claim is false. An unknown size cannot be."""
    claimed = claim.claimed
    if claim.key == "receptive_field" and len(claimed) == 1:
        claimed *= len(found) or 1
    if len(claimed) != len(found):
        return list(range(len(claimed)))
    return [
        i
        for i, pair in enumerate(zip(claimed, found, strict=True))
        if None not in pair and pair[0] != pair[1]
    ]


def holds(claim: Claim, measures: Measures) -> bool | None:
    found = actual(claim, measures)
    return None if found is None else not wrong_places(claim, found)


def span_of(claim: Claim, found: Dimensions) -> Span:
    """The first wrong number, where it is written apart from the others."""
    written = claim.written
    if isinstance(written, Items) and len(written.items) == len(found) == len(claim.claimed):
        return written.items[wrong_places(claim, found)[0]].span
    return written.span


def describe(claim: Claim, found: Dimensions, graph: Graph) -> str:
    subject = "the network" if claim.row is None else f"`{graph.steps[claim.row].row.name}`"
    claimed = shape_text(claim.claimed)
    if claim.key in SHAPES:
        verb = "takes" if claim.key == "input" else "gives"
        return f"{subject} {verb} {shape_text(found) or 'no such input'}, not {claimed}"
    if claim.key == "receptive_field":
        return (
            f"{subject} has a receptive field of "
            f"{shape_text(found) or 'the whole image'}, not {claimed}"
        )
    kind = {"trainable": " trainable", "total": " total", "without_norm": " non-norm"}
    return (
        f"{subject} has {found[0]:,}{kind.get(claim.key, '')} parameters, not {claim.claimed[0]:,}"
    )


def other_convention(claim: Claim, measures: Measures) -> str | None:
    if claim.key in (*SHAPES, "receptive_field"):
        return None
    counts = parameters_of(claim, measures)
    for convention, name in CONVENTIONS.items():
        if (getattr(counts, convention),) == claim.claimed:
            return f"{claim.claimed[0]:,} is {name}"
    return None
