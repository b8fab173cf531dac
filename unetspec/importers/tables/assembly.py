"""Makes a spec of a table: its layers, the activations that it implies, and its sections."""

import csv
import json
import re
from itertools import pairwise
from pathlib import Path

from unetspec.analysis.compiled import compile_spec
from unetspec.analysis.cost import count_parameters
from unetspec.diagnostics import Source, UnetspecError, listed
from unetspec.importers.document import document_of, spec_text
from unetspec.importers.draft import MALFORMED, ImportProblems, Layer, Unsupported
from unetspec.importers.simplify import follow_branches
from unetspec.importers.tables.blocks import make_blocks
from unetspec.importers.tables.context import Context
from unetspec.importers.tables.entries import NotUnderstood, Sizes, Table
from unetspec.importers.tables.grids import read_lines
from unetspec.importers.tables.layers import add_entry
from unetspec.importers.tables.layout import layout_of
from unetspec.importers.tables.network import Network
from unetspec.importers.tables.printouts import is_printout, read_printout
from unetspec.importers.tables.reading import read_table
from unetspec.ir import limits
from unetspec.ir.ops import FUSED_FAMILIES, OPS
from unetspec.spec.writer import write_spec

HELP = "Reword or remove these lines; docs/tables.md lists the notations."
WRAPPING = re.compile(r"\x1b\[[\d;]*m|^```\w*", re.MULTILINE)  # a terminal's colours, and fences


def import_table(data: bytes, name: str, shape: Sizes | None) -> str:
    """The spec's text."""
    table = _read(data, name)
    if not table.problems and not table.entries:
        raise UnetspecError(f"{name} holds no table of layers")
    network = Network(Path(name).stem[:60])
    if not table.problems:
        try:
            _connect(network, table, shape)
        except OverflowError:
            raise UnetspecError(f"{name} expands to more than {limits.OPS:,} layers") from None
    if table.problems:
        raise ImportProblems(name, "line", [text for _, text in sorted(table.problems)], HELP)
    draft = network.draft
    if not draft.layers:
        raise UnetspecError(f"{name} holds an input, but no layers")
    _imply_activations(network, table)
    readers = draft.readers()
    draft.outputs = list(
        dict.fromkeys([*draft.outputs, *(name for name in draft.layers if not readers[name])])
    )
    if not (len(draft.outputs) > 1 or any(layer.named for layer in draft.layers.values())):
        draft.output_names[draft.outputs[0]] = "output"
    if table.framework:
        follow_branches(draft)
    draft.assumed = [
        *dict.fromkeys(table.assumed),
        *(f"{_lines(lines)}: {sentence}" for sentence, lines in network.guesses.items()),
    ]
    sections = {
        name: own
        for name, line in network.lines.items()
        for own in [s for s in table.sections if s.entries and s.entries[0].line <= line][-1:]
    }
    document, _ = document_of(draft, {name: id(section) for name, section in sections.items()})
    make_blocks(document, table.sections)
    document |= {
        "description": table.caption.strip()[:300],
        "source": f"imported from {Path(name).name}",
    }
    document["expect"] = _totals(table, document)
    return spec_text(document)


def _read(data: bytes, name: str) -> Table:
    if len(data) > limits.SPEC_BYTES:
        raise UnetspecError(
            f"{name} is larger than {limits.SPEC_BYTES:,} bytes; keep only the table"
        )
    try:
        text = WRAPPING.sub("", data.decode(json.detect_encoding(data)))
        return (
            read_printout(text)
            if is_printout(text)
            else read_table(read_lines(text, Path(name).suffix.lower()))
        )
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UnetspecError(
            f"{name} is not UTF-8 text at line {line}; save the table as UTF-8 text or CSV"
        ) from None
    except (RecursionError, csv.Error) as error:
        raise UnetspecError(f"{name} cannot be read as a table: {error}") from None


def _connect(network: Network, table: Table, shape: Sizes | None) -> None:
    layout, entries = layout_of(table, shape), table.entries
    for number, (entry, following) in enumerate(pairwise([*entries, None]), start=1):
        assert entry is not None
        try:
            add_entry(Context(network, table, layout, entry, following), shape)
        except (NotUnderstood, Unsupported, *MALFORMED) as error:
            if isinstance(error, OverflowError):
                raise
            is_stated = isinstance(error, NotUnderstood | Unsupported)
            table.refuse(
                entry.line, entry.text, error if is_stated else "its values do not fit together"
            )
            if not network.shapes:
                return
        # Lines are known by their number too, unless the table has its own.
        for label in (*entry.labels, str(number - (entries[0].steps[0].kind == "input"))):
            network.labels.setdefault(label, network.above)
        if entry.is_output and network.above in network.draft.layers:
            network.draft.outputs.append(network.above)


def _imply_activations(network: Network, table: Table) -> None:
    """Keras prints no layer's activation, and some papers leave them all to the text."""
    draft, readers = network.draft, dict[str, list[Layer]]()
    for layer in draft.layers.values():
        for name in layer.inputs:
            readers.setdefault(name, []).append(layer)
    layers, activated = {}, {}
    for layer in draft.layers.values():
        layers[layer.name], after = layer, readers.get(layer.name, [])
        source = draft.layers.get(layer.inputs[0])
        follows_layer = (
            layer.kind in FUSED_FAMILIES["norm"]
            and source
            and OPS[source.kind].fuses
            and table.framework != "keras"
        )
        handled = any(
            one.kind in (*FUSED_FAMILIES["norm"], *FUSED_FAMILIES["activation"], "add")
            for one in after
        )
        lacks = (layer.kind in ("conv", "dense") or follows_layer) and not (
            handled or table.states_activations
        )
        head = "sigmoid" if network.shapes[layer.name][-1] == 1 else "softmax"
        kind, lines = "relu" if after else head, [network.lines[layer.name]]
        if layer.expect.pop("open", False):
            layer.kind = kind
            network.guesses[f"the activation, which is not named, is {kind}"] += lines
        elif lacks and (after or table.framework == "keras"):
            added = Layer(
                draft.free_name(f"{layer.name}_{kind}"), kind, {}, [layer.name], named=False
            )
            layers[added.name], activated[layer.name], network.lines[added.name] = (
                added,
                added.name,
                lines[0],
            )
            network.guesses[f"no activation is given, so it is {kind}"] += lines
    for layer in draft.layers.values():
        layer.inputs = [activated.get(name, name) for name in layer.inputs]
    draft.layers, draft.outputs = layers, [activated.get(name, name) for name in draft.outputs]


def _lines(numbers: list[int]) -> str:
    own = sorted(set(numbers))
    return f"line{'s' * (len(own) > 1)} {listed(own, most=8)}"


def _totals(table: Table, document: dict[str, object]) -> dict[str, int]:
    """Under the convention that holds, if one does."""
    totals = dict(table.totals)
    if not totals:
        return {}
    measures = compile_spec(Source("table", write_spec(document)), {}).measures()
    counts = count_parameters(measures.inference, measures.graph.nodes.values())
    own = counts._asdict() if counts else {}
    if counts and counts.frozen and totals.get("any") == counts.learned:
        return {"trainable": counts.trainable}
    if "any" in totals:
        return {
            next(
                (
                    key
                    for key in ("trainable", "total", "without_norm")
                    if own.get(key) == totals["any"]
                ),
                "trainable",
            ): totals["any"]
        }
    if own.get("total") == totals["total"] and own.get("trainable") != totals.pop("trainable"):
        document["assumed"].append("some layers are frozen, but the printout does not say which")  # type: ignore[attr-defined]
        return totals
    return dict(table.totals)
