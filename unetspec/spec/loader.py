"""Reads a spec into a Program, and reports every independent error on the way."""

from collections.abc import Container, Mapping

from unetspec.diagnostics import Diagnostic, Source, Span, SpecError, did_you_mean
from unetspec.ir.build_ops import unknown_key
from unetspec.ir.ops import OPS
from unetspec.ir.program import Block, Expectation, Program, Row
from unetspec.ir.written import Scalar, Table, Written, is_null
from unetspec.spec.names import name_errors, reserved_for_params
from unetspec.spec.rows import (
    NETWORK_CLAIMS,
    RowReader,
    Signature,
    op_signatures,
    read_claims,
    unknown_op,
)
from unetspec.spec.schema import BlockSection, SpecSection, read_section
from unetspec.spec.yaml_tree import read_tree


def load_program(source: Source) -> tuple[Program, list[Diagnostic]]:
    """Rows with errors are kept and marked. Raises SpecError if there is no network to speak of."""
    tree, diagnostics = read_tree(source)
    hint = "a spec has `name`, `inputs` and `layers`"
    if tree is None:
        raise SpecError([Diagnostic("empty-spec", "the spec is empty", Span(source), hint)])
    if not isinstance(tree, Table):
        raise SpecError([Diagnostic("bad-value", "a spec must be a mapping", tree.span, hint)])
    return _Loader(diagnostics).program(tree, source), diagnostics


def _text(written: Scalar | None) -> str | None:
    return written.text if written else None


class _Loader:
    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        self.diagnostics = diagnostics
        self.signatures: dict[str, Signature | None] = dict(op_signatures())

    def program(self, tree: Table, source: Source) -> Program:
        errors = len(self.diagnostics)
        spec = read_section(SpecSection, tree, self.diagnostics)
        if spec.inputs and not (spec.inputs.values or spec.inputs.damaged):
            self.diagnostics.append(Diagnostic("bad-value", "`inputs` is empty", spec.inputs.span))
        # Without these, every row would report the same lack again.
        misspelt = {diagnostic.meant for diagnostic in self.diagnostics[errors:]}
        tables = {key: getattr(spec, key) for key in ("inputs", "params", "defaults", "blocks")}
        if (
            not (spec.inputs and spec.inputs.values and spec.layers)
            or misspelt & {"params", "defaults", "blocks"}
            or any(t.damaged if t else _given(tree, key) for key, t in tables.items())
        ):
            raise SpecError(self.diagnostics)
        inputs = self.named(spec.inputs, "an input", ("prev",))
        sections = self.block_sections(spec.blocks)
        reader = RowReader(self.signatures, self.defaults(spec.defaults), self.diagnostics)
        blocks = {
            name: Block(
                name,
                tuple(block_inputs),
                section.params.values if section.params else {},
                reader.rows(section.layers, block_inputs, top_level=False),
                span,
                _text(section.description),
            )
            for name, (section, block_inputs, span) in sections.items()
        }
        rows = reader.rows(spec.layers, spec.inputs.keys, top_level=True)
        return Program(
            name=_text(spec.name) or "network",
            text=source,
            description=_text(spec.description),
            source=_text(spec.source),
            assumed=spec.assumed,
            inputs=inputs,
            outputs=self.outputs(spec.outputs, rows),
            params=self.named(spec.params, "a param", reserved_for_params()),
            defaults=reader.defaults,
            blocks=blocks,
            rows=rows,
            expectation=self.expectation(spec.expect),
            train=spec.train,
        )

    def named(self, table: Table | None, role: str, reserved: Container[str]) -> dict[str, Written]:
        if table is None:
            return {}
        for name, span in table.keys.items():
            self.diagnostics += name_errors(name, span, role, reserved)
        return table.values

    def block_sections(
        self, table: Table | None
    ) -> dict[str, tuple[BlockSection, dict[str, Span], Span]]:
        """Declares the blocks, so that any row may call any of them."""
        sections = {}
        for name, written in self.named(table, "a block", OPS).items():
            assert table
            span = table.keys[name]
            if name in OPS:
                self.signatures[name] = None
                continue
            errors = len(self.diagnostics)
            if not isinstance(written, Table):
                message = "a block must be a mapping, with its rows under `layers`"
                self.diagnostics.append(Diagnostic("bad-value", message, span))
                written = Table({}, {}, span, damaged=True)
            section = read_section(BlockSection, written, self.diagnostics)
            inputs = self.block_inputs(section.inputs or (Scalar("x", span),))
            params = self.named(section.params, "a param", reserved_for_params())
            damaged = written.damaged or (section.params and section.params.damaged)
            if damaged or errors < len(self.diagnostics):
                self.signatures[name] = None
                continue
            required = [key for key, default in params.items() if is_null(default)]
            self.signatures[name] = Signature(params, required, (len(inputs), len(inputs)))
            sections[name] = section, inputs, span
        return sections

    def block_inputs(self, names: tuple[Scalar, ...]) -> dict[str, Span]:
        inputs: dict[str, Span] = {}
        for written in names:
            name = written.text or ""
            reserved = ("prev", name) if name in inputs else ("prev",)
            self.diagnostics += name_errors(name, written.span, "an input", reserved)
            inputs[name] = written.span
        return inputs

    def defaults(self, table: Table | None) -> dict[str, Mapping[str, Written]]:
        defaults: dict[str, Mapping[str, Written]] = {}
        for word, written in table.values.items() if table else ():
            assert table
            op = word if word in self.signatures else word.lower()
            errors = len(self.diagnostics)
            if op not in self.signatures:
                unknown = unknown_op(word, self.signatures, table.keys[word])
                self.diagnostics.append(unknown)
                # The rows of the op that was meant lack these values, for the same one reason.
                if unknown.meant:
                    self.signatures[unknown.meant] = None
            elif isinstance(written, Table) and (signature := self.signatures[op]):
                known = [key for key in signature.keys if key not in signature.row_arguments]
                for key in written.values.keys() - set(known):
                    self.diagnostics.append(unknown_key(key, f"`{op}`", known, written.keys[key]))
                defaults[op] = {key: item for key, item in written.values.items() if key in known}
            elif not isinstance(written, Table) and not is_null(written):
                message = f"the defaults of `{op}` must be a mapping"
                self.diagnostics.append(Diagnostic("bad-value", message, written.span))
            damaged = isinstance(written, Table) and written.damaged
            if op in self.signatures and (damaged or errors < len(self.diagnostics)):
                self.signatures[op] = None
        return defaults

    def outputs(self, names: tuple[Scalar, ...] | None, rows: tuple[Row, ...]) -> tuple[str, ...]:
        known = dict.fromkeys(row.name for row in rows)
        outputs: dict[str, None] = {}
        for written in names or ():
            name = written.text or ""
            if name in outputs:
                message = f"`{name}` is an output twice"
                self.diagnostics.append(Diagnostic("duplicate-key", message, written.span))
            elif name in known:
                outputs[name] = None
            else:
                message, hint = f"there is no row `{name[:40]}`", did_you_mean(name, known)
                self.diagnostics.append(Diagnostic("unknown-row", message, written.span, hint))
        return tuple(outputs) or (rows[-1].name,)

    def expectation(self, table: Table | None) -> Expectation | None:
        if table is None:
            return None
        claims = read_claims(table, (*NETWORK_CLAIMS, "erratum"), self.diagnostics)
        erratum = claims.pop("erratum", Scalar(None, table.span))
        if not isinstance(erratum, Scalar):
            self.diagnostics.append(Diagnostic("bad-value", "`erratum` must be text", erratum.span))
            return None
        return Expectation(claims, erratum.text, erratum.span)


def _given(tree: Table, key: str) -> bool:
    return key in tree.values and not is_null(tree.values[key])
