"""A network with its params evaluated and its blocks expanded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from unetspec.diagnostics import Span
from unetspec.ir.arguments import Dimensions
from unetspec.ir.expressions import Expression
from unetspec.ir.ops import Op
from unetspec.ir.program import Block, Program, Row
from unetspec.ir.values import Value


class Input(NamedTuple):
    name: str
    shape: Dimensions | None  # None if it could not be read
    channels: Expression | None  # as a formula in the spec's params
    span: Span


@dataclass(frozen=True, slots=True)
class Node:
    """One op. It reads inputs and earlier nodes by path."""

    path: str
    op: Op | None  # None stands in for a row with an error
    inputs: tuple[str, ...]
    span: Span
    arguments: Mapping[str, Value]
    inherited: bool = False  # a norm or activation that came from `defaults`


class Fused(NamedTuple):
    """A layer with its norm, its activation or both."""

    nodes: tuple[Node, ...]


class Call(NamedTuple):
    block: Block
    arguments: Mapping[str, Value]  # their formulas are in the caller's terms
    steps: tuple[Step, ...]


class Repeat(NamedTuple):
    times: Value
    rounds: tuple[Node | Fused | Call, ...]


Body = Node | Fused | Call | Repeat


class Step(NamedTuple):
    """What one row became, so that backends can print it as the row that it was."""

    row: Row
    sources: tuple[str, ...]  # names in the row's block, with those that its arguments name
    inputs: tuple[str, ...]  # the same, as paths
    body: Body


def nodes_of(body: Body) -> Iterator[Node]:
    if isinstance(body, Node):
        yield body
    elif isinstance(body, Fused):
        yield from body.nodes
    else:
        for part in body.rounds if isinstance(body, Repeat) else (s.body for s in body.steps):
            yield from nodes_of(part)


def result_of(body: Body) -> Node:
    if isinstance(body, Node):
        return body
    if isinstance(body, Fused):
        return body.nodes[-1]
    return result_of(body.rounds[-1] if isinstance(body, Repeat) else body.steps[-1].body)


@dataclass(frozen=True)
class Graph:
    program: Program
    inputs: Mapping[str, Input]
    steps: tuple[Step, ...]
    outputs: Mapping[str, str]  # name to path
    params: Mapping[str, Value]
    adjustable: frozenset[str]  # params that generated code can leave open

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """By path, each after those that it reads."""
        return {node.path: node for step in self.steps for node in nodes_of(step.body)}

    @cached_property
    def used(self) -> frozenset[str]:
        """The paths that an output depends on."""
        return self.ancestors(self.outputs.values())

    def ancestors(self, paths: Iterable[str]) -> frozenset[str]:
        found = set(paths)
        for node in reversed(self.nodes.values()):
            if node.path in found:
                found.update(node.inputs)
        return frozenset(found)

    def ops(self) -> Iterator[tuple[Node, Op]]:
        """The valid nodes that an output depends on."""
        for node in self.nodes.values():
            if node.op is not None and node.path in self.used:
                yield node, node.op

    def span_of(self, path: str) -> Span:
        return self.nodes[path].span if path in self.nodes else self.inputs[path].span

    def flat(self, outputs: Mapping[str, str], nodes: Iterable[Node] | None = None) -> Graph:
        """The nodes as a row each, so that any of them can be an output."""
        bare = (replace(node, arguments={}) for node in nodes or self.nodes.values())
        steps = (Step(Row(n.path, "", n.inputs, {}, n.span), n.inputs, n.inputs, n) for n in bare)
        return replace(self, steps=tuple(steps), outputs=outputs, adjustable=frozenset())
