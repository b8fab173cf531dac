"""Reads a list of rows, and checks all that does not depend on params."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from unetspec.diagnostics import (
    Diagnostic,
    Label,
    Span,
    SpecError,
    counted,
    did_you_mean,
    listed,
    suggestion,
)
from unetspec.diagnostics.codes import ErrorCode
from unetspec.ir import limits
from unetspec.ir.build_ops import meant_by, unknown_key
from unetspec.ir.ops import OPS
from unetspec.ir.program import ROW_KEYS, Expectation, Row
from unetspec.ir.written import Scalar, Table, Written
from unetspec.spec.names import name_errors
from unetspec.spec.schema import RowSection, read_section

ROW_CLAIMS = ("input", "output", "parameters", "receptive_field")
NETWORK_CLAIMS = ("trainable", "total", "without_norm", "receptive_field")


class Signature(NamedTuple):
    """How an op or a block is called."""

    keys: Collection[str]
    required: Collection[str]
    arity: tuple[int, int | None]
    row_arguments: Collection[str] = ()


def op_signatures() -> dict[str, Signature]:
    return {
        kind: Signature(
            op.keys(),
            [
                key
                for key, field in op.model_fields.items()
                if field.is_required() and not field.exclude
            ],
            op.arity,
            op.row_arguments,
        )
        for kind, op in OPS.items()
    }


def unknown_op(word: str, known: Collection[str], span: Span) -> Diagnostic:
    meant = meant_by(re.sub(r"_?[123][dD]", "", word), known)
    hint = suggestion(meant) or "docs/ops.md lists the ops"
    return Diagnostic(
        "unknown-op", f"there is no op or block `{word[:40]}`", span, hint, meant=meant
    )


def read_claims(
    table: Table, known: Collection[str], diagnostics: list[Diagnostic]
) -> dict[str, Written]:
    for key in table.values.keys() - set(known):
        diagnostics.append(unknown_key(key, "`expect`", known, table.keys[key]))
    return {k: w for k, w in table.values.items() if k in known and not table.damaged}


@dataclass
class RowReader:
    signatures: Mapping[str, Signature | None]  # None for a block with an error
    defaults: Mapping[str, Mapping[str, Written]]
    diagnostics: list[Diagnostic]

    def fail(self, code: ErrorCode, message: str, span: Span, help: str | None = None) -> None:
        self.diagnostics.append(Diagnostic(code, message, span, help))

    def rows(
        self, items: Sequence[Written], inputs: Mapping[str, Span], top_level: bool
    ) -> tuple[Row, ...]:
        given = (item.values.get("name") for item in items if isinstance(item, Table))
        explicit = {name.text for name in given if isinstance(name, Scalar)}
        visible = dict(inputs)
        counts: Counter[str] = Counter()
        previous = next(iter(inputs), "")
        rows = []
        for item in items:
            errors = len(self.diagnostics)
            if errors > limits.ROW_ERRORS:
                self.fail("limit", f"reading stops here, after {errors} errors", item.span)
                raise SpecError(self.diagnostics)
            table = self.table(item)
            section = read_section(RowSection, table, self.diagnostics)
            op = self.op(section.op)
            name = self.name(section.name, visible)
            named = bool(name)
            while not name or (not named and (name in explicit or name in visible)):
                counts[op] += 1
                name = f"{op or 'row'}_{counts[op]}"
            sources = [self.source(s, previous, visible, explicit) for s in section.sources or ()]
            arguments = {key: w for key, w in table.values.items() if key not in ROW_KEYS}
            signature = self.signatures.get(op)
            if signature and not table.damaged:
                self.check_call(
                    op, signature, table, len(sources) if section.sources is not None else 1
                )
                for key in arguments.keys() & signature.row_arguments:
                    found = self.source(arguments[key], previous, visible, explicit)
                    arguments[key] = Scalar(found, arguments[key].span)
            broken = (
                not signature or table.damaged or errors < len(self.diagnostics) or not previous
            )
            span = (section.op or table).span
            expectation = self.expectation(section, top_level)
            rows.append(
                Row(
                    name,
                    op,
                    (*sources,) or (previous,),
                    arguments,
                    span,
                    named,
                    section.repeat,
                    expectation,
                    broken,
                )
            )
            visible[name] = (section.name or table).span
            previous = name
        return tuple(rows)

    def table(self, item: Written) -> Table:
        if isinstance(item, Table):
            return item
        word = item.text if isinstance(item, Scalar) and item.text in OPS else "conv, filters: 16"
        self.fail("bad-value", "a row must be a mapping", item.span, f"write `- {{op: {word}}}`")
        return Table({}, {}, item.span, damaged=True)

    def op(self, written: Scalar | None) -> str:
        if written is None:
            return ""
        word = written.text or ""
        if word in self.signatures or word.lower() in OPS:
            return word if word in self.signatures else word.lower()
        self.diagnostics.append(unknown_op(word, self.signatures, written.span))
        return ""

    def name(self, written: Scalar | None, visible: Mapping[str, Span]) -> str:
        if written is None:
            return ""
        name = written.text or ""
        if name in visible:
            message, first = f"`{name[:40]}` names two things", Label(visible[name], "first here")
            self.diagnostics.append(Diagnostic("bad-name", message, written.span, None, (first,)))
            return ""
        self.diagnostics += name_errors(name, written.span, "a row", ("prev",))
        return name

    def source(
        self, written: Written, previous: str, visible: Collection[str], named: Collection[object]
    ) -> str:
        name = (written.text or "") if isinstance(written, Scalar) else ""
        if name in visible or name.lower() == "prev":
            return name if name in visible else previous
        if not name:
            self.fail("bad-value", "this must be the name of one row", written.span)
        elif name in named:
            hint = "a row can read only the rows above it"
            self.fail("unknown-row", f"`{name[:40]}` is not above this row", written.span, hint)
        elif previous:
            hint = f"here there are {listed(visible)}"
            if "," in name:
                hint = f"write a list in brackets: [{name[:40]}]"
            else:
                hint = did_you_mean(name, ["prev", *reversed([*visible])]) or hint
            self.fail("unknown-row", f"there is no row or input `{name[:40]}`", written.span, hint)
        return name

    def check_call(self, op: str, signature: Signature, table: Table, inputs: int) -> None:
        strangers = [k for k in table.values if k not in ROW_KEYS and k not in signature.keys]
        known = [*signature.keys, *(k for k in ROW_KEYS if k != "op")] if strangers else []
        errors = [unknown_key(key, f"`{op}`", known, table.keys[key]) for key in strangers]
        self.diagnostics += errors
        span = table.values["op"].span
        for key in signature.required:
            supplied = key in table.values or key in self.defaults.get(op, {})
            if not supplied and all(error.meant != key for error in errors):
                self.fail("missing-key", f"`{op}` needs `{key}`", span)
        least, most = signature.arity
        if not least <= inputs <= (most or inputs) and not errors:
            wanted = counted(least, "input") + ("" if most else " or more")
            hint = "list them, as in `from: [prev, skip]`" if inputs < least else None
            at = table.values["from"].span if "from" in table.values else span
            self.fail("input-count", f"`{op}` takes {wanted}, but has {inputs}", at, hint)

    def expectation(self, section: RowSection, top_level: bool) -> Expectation | None:
        marked = section.erratum or section.expect
        if marked is None:
            return None
        if not top_level:
            message = "only top-level rows take `expect` and `erratum`"
            self.fail("unknown-key", message, marked.span, "put it on the row that calls the block")
            return None
        if isinstance(section.expect, Table):
            claims = read_claims(section.expect, ROW_CLAIMS, self.diagnostics)
            if len(claims) < len(section.expect.values) or section.expect.damaged:
                return None
        else:
            claims = {"output": section.expect} if section.expect else {}
        return Expectation(claims, section.erratum.text if section.erratum else None, marked.span)
