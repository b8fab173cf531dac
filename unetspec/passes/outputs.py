"""Passes that change what a graph returns."""

from collections.abc import Iterable
from dataclasses import replace

from unetspec.analysis.outputs import output_form, value_inputs
from unetspec.ir.graph import Graph, Node
from unetspec.ir.ops import Rescale
from unetspec.ir.ops.effects import Action


def strip_heads(graph: Graph, keep: Iterable[str] = ()) -> Graph:
    """Return logits from each output whose form is removable, except from those in `keep`.

    The activation and the rescales after it go, and the other rows after it work on the logits.
    Where something else reads one of those rows, it stays and a copy does that work.
    """
    kept = set(keep)
    stripped = {
        name: path
        for name, path in graph.outputs.items()
        if name not in kept and output_form(graph, name).removable
    }
    tails = _tails(graph, stripped.values())
    others = [path for name, path in graph.outputs.items() if name not in stripped]
    unchanged = _still_read(graph, tails, others)
    nodes: list[Node] = []
    logits: dict[str, str] = {}  # for each path in a tail, the one that holds its logits
    for node in graph.nodes.values():
        if node.path in unchanged:
            nodes.append(node)
        if node.path not in tails:
            continue
        path = f"{node.path}.logits" if node.path in unchanged else node.path
        source = node.inputs[0]
        if _action(node) == "activates" and source in graph.inputs:
            # Only a node can be an output, so the input passes through one that does nothing.
            nodes.append(replace(node, path=path, op=Rescale(factor=1.0, offset=0.0)))
            logits[node.path] = path
        elif _action(node) == "activates":
            logits[node.path] = source
        elif _action(node) == "rescales":
            logits[node.path] = logits[source]
        else:
            values = [logits[read] for read in value_inputs(node)]
            nodes.append(replace(node, path=path, inputs=(*values, *node.inputs[len(values) :])))
            logits[node.path] = path
    outputs = dict(graph.outputs) | {name: logits[path] for name, path in stripped.items()}
    return graph.flat(outputs, nodes)


def _action(node: Node) -> Action:
    assert node.op is not None
    return node.op.effect().action


def _tails(graph: Graph, ends: Iterable[str]) -> set[str]:
    """The paths from the last activations, which are among them, down to these ends."""
    tails = set(ends)
    for node in reversed(graph.nodes.values()):
        if node.path in tails and _action(node) != "activates":
            tails.update(value_inputs(node))
    return tails


def _still_read(graph: Graph, tails: set[str], outputs: Iterable[str]) -> set[str]:
    """The paths that must keep their values: all but those that only the tails pass on."""
    paths = {*outputs, *(graph.nodes.keys() - tails)}
    for node in reversed(graph.nodes.values()):
        if node.path in paths or _action(node) == "activates":
            paths.update(node.inputs)
        else:
            paths.update(node.inputs[len(value_inputs(node)) :])
    return paths


def keep_output(graph: Graph, name: str) -> Graph:
    """Return one output, so that what only the others need is never computed."""
    return graph.flat({name: graph.outputs[name]})
