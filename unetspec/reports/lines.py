"""A network as a paper lists it: blocks opened, and one line for each layer or run of layers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from unetspec.analysis.cost import count_macs, count_parameters
from unetspec.analysis.measures import Measures
from unetspec.ir.arguments import Dimensions, on_axis
from unetspec.ir.graph import Body, Call, Node, Repeat, nodes_of, result_of
from unetspec.ir.ops import OPS, Conv, Op
from unetspec.spec.writer import flow, plain_arguments

TITLES = {
    "conv_transpose": "Transposed conv", "avg_pool": "Average pool", "relu": "ReLU",
    "relu6": "ReLU6", "leaky_relu": "Leaky ReLU", "prelu": "PReLU", "elu": "ELU", "gelu": "GELU",
    "silu": "SiLU", "global_avg_pool": "Global average pool",
}  # fmt: skip
COLUMNS = (
    "Layer", "Operation", "From", "Filters", "Kernel", "Stride", "Padding", "Norm", "Activation",
    "Options", "Output size", "Parameters",
)  # fmt: skip


@dataclass(frozen=True)
class Line:
    name: str
    cells: dict[str, str]  # by column, from Operation to Options
    shape: Dimensions
    parameters: int = 0
    macs: int | None = 0


def title_of(kind: str) -> str:
    return TITLES.get(kind) or kind.replace("_", " ").capitalize()


def axes_text(value: Any, rank: int) -> str:
    return "×".join(str(on_axis(value, axis)) for axis in range(rank))


def lines_of(measures: Measures) -> list[Line]:
    graph, shapes = measures.graph, measures.sized.shapes
    lines = [Line(name, {"Operation": "Input"}, shapes[name]) for name in graph.inputs]
    names, above = {name: name for name in graph.inputs}, lines[-1].name
    bodies = [pair for step in graph.steps for pair in _opened(step.body, step.row.name)]
    read = {path for node, _ in graph.ops() for path in node.inputs}
    ends = [
        path
        for _, body in bodies
        if (path := result_of(body).path) in graph.used and path not in read
    ]
    for name, body in bodies:
        nodes, path = list(nodes_of(body)), result_of(body).path
        if path not in graph.used:
            continue
        rounds = body.rounds if isinstance(body, Repeat) else (body,)
        cells = _cells(
            list(nodes_of(rounds[0])), len(rounds), len(shapes[nodes[0].inputs[0]]) - 1, names
        )
        if cells["From"] == above:
            cells["From"] = ""
        if ends != list(graph.outputs.values()) and path in graph.outputs.values():
            cells["Options"] = f"{cells['Options']} output=true".strip()
        counts = count_parameters(measures.inference, nodes)
        lines.append(
            Line(
                name,
                cells,
                shapes[path],
                counts.learned if counts else 0,
                count_macs(measures.sized, nodes),
            )
        )
        names[path] = above = name
    return lines


def _opened(body: Body, name: str, path: str | None = None) -> Iterator[tuple[str, Body]]:
    """A block's last line has the block's own name, by which later lines read it."""
    path = path or name
    if isinstance(body, Call):
        parts = [(step.row.name, step.body) for step in body.steps]
    elif isinstance(body, Repeat) and not _reads_as_a_run(body):
        parts = [(str(index), one) for index, one in enumerate(body.rounds)]
    else:
        yield name, body
        return
    for index, (own, part) in enumerate(parts, start=1):
        yield from _opened(part, name if index == len(parts) else f"{path}.{own}", f"{path}.{own}")


def _reads_as_a_run(body: Repeat) -> bool:
    """Papers mean the stride of a repeated layer for the first one only."""
    node = next(nodes_of(body))
    strided = isinstance(node.op, Conv) and _arguments(node.op).get("stride")
    return not (isinstance(body.rounds[0], Call) or len(node.inputs) > 1 or strided)


def _options(arguments: dict[str, Any]) -> str:
    return " ".join(f"{key}={flow(value).replace(' ', '')}" for key, value in arguments.items())


def _arguments(op: Op) -> dict[str, Any]:
    own = plain_arguments(op.kind, vars(op))
    # A reader would have to guess these.
    return own | {
        key: getattr(op, key) for key in ("slope", "mode") if hasattr(op, key) and op.kind != "pad"
    }


def _cells(nodes: list[Node], repeat: int, rank: int, names: dict[str, str]) -> dict[str, str]:
    node, op = nodes[0], nodes[0].op
    assert op is not None
    own, sources = _arguments(op), [names[path] for path in node.inputs]
    for key in own.keys() & OPS[op.kind].row_arguments:
        own[key], sources = sources[1], sources[:1]
    cells = {
        "Operation": f"{repeat} × " * (repeat > 1) + title_of(op.kind),
        "From": ", ".join(sources),
        "Filters": str(own.pop("filters", own.pop("units", ""))),
    }
    if "kernel" in own:
        kernel, padding = own.pop("kernel"), own.pop("padding", "valid")
        stride = own.pop("stride", kernel if op.kind.endswith("pool") else 1)
        padding = "valid" if (op.kind, kernel, padding) == ("conv", 1, "same") else padding
        is_flat = isinstance(padding, tuple) and all(isinstance(n, int) for n in padding)
        cells |= {
            "Kernel": axes_text(kernel, rank),
            "Stride": str(stride) if isinstance(stride, int) else axes_text(stride, rank),
            "Padding": axes_text(padding, rank) if is_flat else flow(padding),
        }
    for part in nodes[1:]:
        assert part.op is not None
        column = part.path.rpartition(".")[2].capitalize()
        cells[column] = f"{title_of(part.op.kind)} {_options(_arguments(part.op))}".strip()
    return cells | {"Options": _options(own)}
