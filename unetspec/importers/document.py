"""Finishes an imported spec: shared values go to `defaults`, and its ends get params."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

from unetspec.importers.draft import Draft
from unetspec.importers.tidy import Plain, tidy_rows
from unetspec.ir.ops import FUSED_FAMILIES, OPS, Activation, Dropout, Norm
from unetspec.ir.program import ROW_KEYS
from unetspec.spec.writer import COMMENT, flow, write_spec

NEVER_SHARED = (
    *ROW_KEYS,
    COMMENT,
    "filters",
    "units",
    "like",
    "indices",
    "amount",
    "size",
    "shape",
    "start",
    "stop",
    "output_padding",
    "offset",
)
ORDER = (
    "name",
    "description",
    "source",
    "inputs",
    "params",
    "defaults",
    "blocks",
    "layers",
    "outputs",
    "expect",
    "assumed",
)


def document_of(
    draft: Draft, parts: Mapping[str, int] | None = None
) -> tuple[Plain, dict[str, Any]]:
    """The spec as plain data, and its weights."""
    rows, outputs, weights = tidy_rows(draft, parts or {})
    document = {
        "name": draft.name,
        "inputs": {name: [size or "any" for size in shape] for name, shape in draft.inputs.items()},
        "layers": rows,
        "outputs": outputs if outputs != [rows[-1].get("name")] else None,
        "assumed": draft.assumed,
    }
    return document, weights


def spec_text(document: Plain) -> str:
    _add_params(document)
    _add_defaults(document)
    for row in _all_rows(document):
        if row["op"] == "rescale" and isinstance(row.get("factor"), float):
            row["factor"] = _as_a_fraction(row["factor"])
    return write_spec({key: document[key] for key in ORDER if key in document})


def _as_a_fraction(value: float) -> float | str:
    near = Fraction(value).limit_denominator(65535)
    is_reciprocal = near.numerator == 1 and len(repr(value)) > 8 and abs(near / value - 1) < 1e-7
    return str(near) if is_reciprocal else value


def _all_rows(document: Plain) -> Iterator[Plain]:
    for section in (*document.get("blocks", {}).values(), document):
        yield from section["layers"]


def _add_params(document: Plain) -> None:
    """`channels` and `classes`, which `train` sets from the data."""
    shape, rows = next(iter(document["inputs"].values())), document["layers"]
    params = document.setdefault("params", {})
    if len(shape) > 1:
        params["channels"], shape[-1] = shape[-1], "channels"
    ends = [
        index
        for index, row in enumerate(rows)
        if row.get("name") in (document.get("outputs") or ())
    ]
    heads = [_head(rows[: index + 1]) for index in ends or [len(rows) - 1]]
    widths = [(head, key) for head in heads if head for key in head.keys() & {"filters", "units"}]
    if len(widths) == len(heads) and len({head[key] for head, key in widths}) == 1:
        params["classes"] = widths[0][0][widths[0][1]]
        for head, key in widths:
            head[key] = "classes"


def _head(rows: list[Plain]) -> Plain | None:
    """The layer that gives the last row its channels."""
    for row in reversed(rows):
        op = OPS.get(row["op"])
        if op and op.fuses:
            return None if row.keys() & {"groups", "repeat", "frozen"} else row
        if not (op and issubclass(op, Activation | Norm | Dropout)) or "from" in row:
            break
    return None


def _add_defaults(document: Plain) -> None:
    rows = [row for row in _all_rows(document) if row["op"] in OPS]
    nested = [(row, key) for row in rows for key in FUSED_FAMILIES if key in row]
    for row, key in nested:
        row[key] = {"op": row[key]} if isinstance(row[key], str) else dict(row[key])
    inner = [row[key] for row, key in nested]
    defaults = _shared([row for row in (*rows, *inner) if not OPS[row["op"]].fuses])
    for row, key in nested:
        row[key] = row[key] if len(row[key]) > 1 else row[key]["op"]
    ends = [section["layers"][-1] for section in (*document.get("blocks", {}).values(), document)]
    ends += [
        row for row in document["layers"] if row.get("name") in (document.get("outputs") or ())
    ]
    own = [
        (row, {key: row[key] for key in FUSED_FAMILIES if key in row})
        for row in ends
        if _is_output(row, document)
    ]
    document["defaults"] = _shared([row for row in rows if OPS[row["op"]].fuses]) | defaults
    for row, stated in own:
        row |= stated  # an output should not inherit its norm or activation
    for row in rows:
        row |= {key: row.pop(key) for key in (*FUSED_FAMILIES, "expect", "erratum") if key in row}


def _is_output(row: Plain, document: Plain) -> bool:
    rows, blocks = document["layers"], document.get("blocks", {})
    for top in [r for r in rows if r.get("name") in (document.get("outputs") or ())] or rows[-1:]:
        if row is (blocks[top["op"]]["layers"][-1] if top["op"] in blocks else top):
            return True
    return False


def _shared(rows: list[Plain]) -> dict[str, Plain]:
    """Moves out of the rows each value that most rows of its op have."""
    by_op, defaults = defaultdict(list), defaultdict[str, Plain](dict)
    for row in rows:
        by_op[row["op"]].append(row)
    for op, own in by_op.items():
        for key in dict.fromkeys(key for row in own for key in row if key not in NEVER_SHARED):
            text, count = Counter(flow(row[key]) for row in own if key in row).most_common(1)[0]
            indifferent = (key, text) == ("padding", "same") and op == "conv"
            lacking = [
                row
                for row in own
                if key not in row and not (indifferent and row.get("kernel") == 1)
            ]
            unset = "none" if key in FUSED_FAMILIES else OPS[op].model_fields[key].default
            if count < len(lacking) + 2 or (lacking and unset is None):
                continue
            for row in own:
                if key in row and flow(row[key]) == text:
                    defaults[op][key] = row.pop(key)
            for row in lacking:
                row[key] = unset
    return dict(defaults)
