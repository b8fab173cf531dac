"""Makes rows of a draft's layers: norms and activations folded in, and repeats collapsed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unetspec.diagnostics import listed
from unetspec.importers.draft import Array, Draft, Layer, free_name
from unetspec.ir.ops import FUSED_FAMILIES, OPS, weight_key
from unetspec.spec.writer import COMMENT, plain_arguments

Plain = dict[str, Any]
PART = "part"  # the key under which a row says which part of the source it came from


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
        row = {"op": self.first.kind, **plain_arguments(self.first.kind, self.first.arguments)}
        for key, layer in list(self.rounds[0].items())[1:]:
            own = plain_arguments(layer.kind, layer.arguments)
            row[key] = {"op": layer.kind, **own} if own else layer.kind
        return row


def grouped(draft: Draft, parts: Mapping[str, int]) -> list[Group]:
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
        apart = last and parts.get(last.first.name) != parts.get(group.first.name)
        if last and repeats and not apart and group.last.name not in draft.outputs:
            last.rounds += group.rounds
        else:
            collapsed.append(group)
    return collapsed


def tidy_rows(
    draft: Draft, parts: Mapping[str, int]
) -> tuple[list[Plain], list[str], dict[str, Array]]:
    """The rows, the outputs among them, and the weights by path."""
    groups = grouped(draft, parts)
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
                ["prev" if s == previous else s for s in sources]
                if len(sources) > 1
                else sources[0]
            )
        if len(group.rounds) > 1:
            row["repeat"] = len(group.rounds)
            if others := [own[""].name for own in group.rounds[1:] if own[""].named]:
                row[COMMENT] = f"with {listed(others)}"
        row |= group.arguments()
        row |= {key: names[row[key]] for key in row.keys() & {"like", "indices"}}
        needed.update(
            {*sources} - {previous}, (row[key] for key in row.keys() & {"like", "indices"})
        )
        stored = _weights(group, name)
        needed.update([name] if stored or group.first.named else [])
        rows.append(row | _expectation(group) | ({PART: parts[group.first.name]} if parts else {}))
        weights, previous = weights | stored, name
    for row in rows:
        if row["name"] not in needed:
            del row["name"]
    return rows, [names[name] for name in draft.outputs], weights


def _weights(group: Group, name: str) -> dict[str, Array]:
    weights = {}
    for index, parts in enumerate(group.rounds):
        row = f"{name}.{index}" if len(group.rounds) > 1 else name
        for part, layer in parts.items():
            path = f"{row}.{part}" if part else row
            for key, array in layer.weights.items():
                weights[weight_key(path, key)] = np.array(array, np.float32, order="C")
    return weights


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
    # A line's count holds for this row only if all of the line's layers are in it.
    lines = Counter((layer.expect.get("line"), layer.expect.get("of")) for layer in weighted)
    if any(counts) and all(found == wanted for (_, wanted), found in lines.items()):
        claims["parameters"] = sum(filter(None, counts))
    return {"expect": claims["output"] if claims.keys() == {"output"} else claims} if claims else {}
