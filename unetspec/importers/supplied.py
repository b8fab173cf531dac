"""Rows that the user supplies for layers that cannot be read, such as a Lambda."""

from collections.abc import Mapping
from typing import Any

from unetspec.diagnostics import UsageError
from unetspec.ir.build_ops import build_parts
from unetspec.ir.ops import OPS, Op
from unetspec.ir.values import Ledger, Reported, Scope
from unetspec.ir.written import Items, Scalar, Table, Written
from unetspec.spec.files import override_text, read_value
from unetspec.spec.rows import unknown_op

HELP = "A layer can be given as a row: --layer NAME='{op: rescale, factor: 1/255}'"


def supplied_ops(rows: Mapping[str, Any]) -> dict[str, list[Op]]:
    """For each layer's name, the ops that stand for it in turn. None of them means identity."""
    found = {}
    for name, row in rows.items():
        label = f"--layer {name}"
        written = read_value(override_text(row), label)
        parts = written.items if isinstance(written, Items) else (written,)
        found[name] = [op for part in parts for op in _ops(part, label)]
    return found


def _ops(written: Written, label: str) -> list[Op]:
    values = dict(written.values) if isinstance(written, Table) else {"op": written}
    word = values.pop("op", None)
    if not isinstance(word, Scalar):
        raise UsageError(f"{label} needs `op`")
    kind, scope = word.text or "none", Scope(Ledger(), {}, {})
    if kind == "none":
        return []
    named = {key: getattr(values[key], "text", None) for key in values.keys() & {"like", "indices"}}
    try:
        if kind not in OPS:
            raise scope.ledger.fail(unknown_op(kind, OPS, word.span))
        return [part.op for part in build_parts(kind, values, named, {}, scope, written.span)]
    except Reported:
        fault = scope.ledger.diagnostics[0]
        raise UsageError(
            f"{label}: {fault.message}{f'; {fault.help}' * bool(fault.help)}"
        ) from None
