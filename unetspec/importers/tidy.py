"""Makes rows of a draft's layers: norms and activations folded in, and repeats collapsed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unetspec.diagnostics import listed
from unetspec.importers.draft import Array, Draft, Layer, free_name
from unetspec.ir.ops import FUSED_FAMILIES, OPS
from unetspec.spec.writer import COMMENT

Plain = dict[str, Any]
FIRST_KEYS = (
    "filters",
    "units",
    "kernel",
    "stride",
    "padding",
    "output_padding",
    "dilation",
    "groups",
)


@dataclass
class Group:
    """The layers of one row. Each round has a layer, and perhaps its `norm` and `activation`."""

    rounds: list[dict[str, Layer]] = field(default_factory=list)

    @property
    def first(self) -> Layer:
        return self.rounds[0][""]

    @property
    def last(self) -> Layer:
        return [*self.rounds[-1].values()][-1]

    def arguments(self) -> Plain:
        row = {"op": self.first.kind, **plain_arguments(self.first)}
        for key, layer in list(self.rounds[0].items())[1:]:
            own = plain_arguments(layer)
            row[key] = {"op": layer.kind, **own} if own else layer.kind
        return row


def plain_arguments(layer: Layer) -> Plain:
    """Without the op's own defaults, and with one value where all axes agree."""
    op, found = OPS[layer.kind], Plain()
    for key in dict.fromkeys([*FIRST_KEYS, *op.model_fields]):
        if key in layer.arguments and key in op.model_fields:
            value = _collapsed(layer.arguments[key]) if key in op.per_axis else layer.arguments[key]
            default = (
                found.get("kernel")
                if (key, op.model_fields[key].default) == ("stride", None)
                else op.model_fields[key].default
            )
            found |= {} if value == default or value is None else {key: value}
    return found


def _collapsed(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    axes = tuple(v[0] if isinstance(v, tuple) and v[0] == v[1] else v for v in value)
    return axes[0] if len(set(axes)) == 1 and isinstance(axes[0], int) else axes


def grouped(draft: Draft) -> list[Group]:
    readers, groups, ending = draft.readers(), [], dict[str, Group]()
    for layer in draft.layers.values():
        key = next((key for key, kinds in FUSED_FAMILIES.items() if layer.kind in kinds), "")
        group = ending.get(layer.inputs[0]) if readers[layer.inputs[0]] == 1 else None
        if (
            key
            and group
            and OPS[group.first.kind].fuses
            and not {key, "activation"} & group.rounds[0].keys()
        ):
            group.rounds[0][key] = layer
        else:
            groups.append(group := Group([{"": layer}]))
        ending[layer.name] = group
    collapsed: list[Group] = []
    for group in groups:
        last = collapsed[-1] if collapsed else None
        chained = last and group.first.inputs == [last.last.name] and readers[last.last.name] == 1
        repeats = (
            last
            and chained
            and OPS[group.first.kind].fuses
            and last.arguments() == group.arguments()
        )
        # An output keeps a row of its own, whose width a param may change.
        if last and repeats and group.last.name not in draft.outputs:
            last.rounds += group.rounds
        else:
            collapsed.append(group)
    return collapsed


def tidy_rows(draft: Draft) -> tuple[list[Plain], list[str], dict[str, Array]]:
    """The rows, the outputs among them, and the weights by path."""
    groups = grouped(draft)
    names = {name: name for name in draft.inputs} | {g.last.name: g.first.name for g in groups}
    for name, own in draft.output_names.items():
        names[name] = free_name(own, {taken for key, taken in names.items() if key != name})
    rows, weights, previous = [], dict[str, Array](), next(iter(draft.inputs))
    needed = {names[name] for name in draft.outputs}
    for group in groups:
        name, sources = names[group.last.name], [names[name] for name in group.first.inputs]
        row: Plain = {"name": name, "op": group.first.kind}
        if sources != [previous]:
            row["from"] = (
                ["prev" if s == previous else s for s in sources] if sources[1:] else sources[0]
            )
        if group.rounds[1:]:
            row["repeat"] = len(group.rounds)
            if others := [parts[""].name for parts in group.rounds[1:] if parts[""].named]:
                row[COMMENT] = f"with {listed(others)}"
        row |= group.arguments()
        row |= {key: names[row[key]] for key in row.keys() & {"like", "indices"}}
        needed.update(
            {*sources} - {previous}, (row[key] for key in row.keys() & {"like", "indices"})
        )
        stored = _weights(group, name)
        needed.update([name] if stored or group.first.named else [])
        rows.append(row | _expectation(group))
        weights, previous = weights | stored, name
    for row in rows:
        if row["name"] not in needed:
            del row["name"]
    return rows, [names[name] for name in draft.outputs], weights


def _weights(group: Group, name: str) -> dict[str, Array]:
    return {
        ".".join(filter(None, [name, str(index) if group.rounds[1:] else "", part, key])): np.array(
            array, np.float32, order="C"
        )
        for index, parts in enumerate(group.rounds)
        for part, layer in parts.items()
        for key, array in layer.weights.items()
    }


def _expectation(group: Group) -> Plain:
    layers = [layer for parts in group.rounds for layer in parts.values()]
    shapes = [layer.expect["output"] for layer in layers if "output" in layer.expect]
    claims = {"output": shapes[-1]} if shapes else {}
    counts = [layer.expect.get("parameters") for layer in layers]
    weighted = (
        one
        for one in layers
        if OPS[one.kind].fuses or one.kind in (*FUSED_FAMILIES["norm"], "prelu")
    )
    if any(counts) and all("parameters" in layer.expect for layer in weighted):
        claims["parameters"] = sum(filter(None, counts))
    return {"expect": claims["output"] if claims.keys() == {"output"} else claims} if claims else {}
