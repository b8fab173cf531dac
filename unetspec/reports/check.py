"""The result of `check`, as text for a terminal and as a table for a notebook."""

from collections.abc import Iterator, Sequence
from html import escape

from unetspec.analysis.findings import Findings, Layer
from unetspec.analysis.tiling import Obstacle, Tiling
from unetspec.diagnostics import render, shape_text
from unetspec.diagnostics.wording import printable
from unetspec.reports.text import aligned, bytes_text, short_count

HEADINGS = ("row", "op", "from", "output", "size for input n", "parameters", "MACs", "field")
NUMERIC = (5, 6, 7)


class Report(Findings):
    """Prints as the layer table with its summary and diagnostics."""

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.table(), render(self.diagnostics)]))

    __repr__ = __str__

    def table(self) -> str:
        """The layer table and the summary, without the diagnostics."""
        if not self.layers:
            return ""
        layers = aligned([HEADINGS, *self._rows()], NUMERIC)
        return "\n\n".join([printable(self._title()), layers, aligned(list(self._summary()))])

    def _repr_html_(self) -> str:
        def table(rows: Sequence[Sequence[str]], head: Sequence[str] = ()) -> str:
            lines = ["".join(f"<th>{escape(cell)}</th>" for cell in head)] if head else []
            cell = '<td style="text-align: left">{}</td>'.format
            lines += ["".join(cell(escape(text)) for text in row) for row in rows]
            return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"

        parts = [f"<b>{escape(self._title())}</b>"]
        if self.layers:
            parts += [table(list(self._rows()), HEADINGS), table(list(self._summary()))]
        if self.diagnostics:
            parts.append(f"<pre>{escape(render(self.diagnostics))}</pre>")
        return "\n".join(parts)

    def _title(self) -> str:
        return f"{self.name}: {self.description}" if self.description else self.name

    def _rows(self) -> Iterator[tuple[str, ...]]:
        for name, shape in self.inputs.items():
            yield (name, "input", "", shape_text(shape or ()), "", "", "", "")
        previous = next(iter(self.inputs))
        for layer in self.layers:
            yield _cells(layer, previous)
            previous = layer.name

    def _summary(self) -> Iterator[tuple[str, str]]:
        if counts := self.parameters:
            frozen = f", {counts.frozen:,} frozen" if counts.frozen else ""
            yield (
                "parameters",
                (
                    f"{counts.trainable:,} trainable{frozen}; {counts.total:,} with running "
                    f"statistics; {counts.without_norm:,} without norms"
                ),
            )
        if self.macs is not None:
            yield "MACs", f"{self.macs:,}"
        if self.receptive_field:
            yield "receptive field", shape_text(self.receptive_field)
        if memory := self.memory:
            yield (
                "peak memory",
                (
                    f"{bytes_text(memory.inference)} to run, "
                    f"{bytes_text(memory.training)} to train "
                    f"(float32, batch {memory.batch})"
                ),
            )
        for kind in ("runs", "lossless", "preserved"):
            texts = [
                str(getattr(axis, kind) or "none") if axis else "unknown" for axis in self.sizes
            ]
            yield from _per_axis(kind, texts)
        yield from _per_axis("output size", [rule or "unknown" for rule in self.output_rule])
        if self.tiling:
            yield "exact tiling", _tiling_text(self.tiling)
        for index, assumption in enumerate(self.assumed):
            yield "" if index else "assumed", assumption


def _cells(layer: Layer, previous: str) -> tuple[str, ...]:
    formulas = [formula or "…" for formula in layer.formulas or ()]
    field = layer.receptive_field or []
    return (
        layer.name,
        layer.op,
        "" if layer.sources == (previous,) else ", ".join(layer.sources),
        shape_text(layer.shape or ()),
        ", ".join(formulas if len(set(formulas)) > 1 else formulas[:1]),
        f"{layer.parameters.learned:,}" if layer.parameters else "",
        short_count(layer.macs) if layer.macs else "",
        shape_text(field if len(set(field)) > 1 else field[:1]),
    )


def _per_axis(label: str, texts: list[str]) -> Iterator[tuple[str, str]]:
    if len(set(texts)) == 1:
        yield label, texts[0]
        return
    for axis, text in enumerate(texts):
        yield "" if axis else label, f"axis {axis}: {text}"


def _tiling_text(tiling: Tiling | Obstacle) -> str:
    if isinstance(tiling, Obstacle):
        return f"no: `{tiling.row}` {tiling.reason}"
    halo = shape_text(max(axis.halo) for axis in tiling.axes)
    return f"halo {halo}, alignment {shape_text(axis.alignment for axis in tiling.axes)}"


def overview(reports: Sequence[Report]) -> str:
    rows = [("name", "input", "output", "parameters", "MACs", "description")]
    for report in reports:
        first_input, first_output = (
            shape_text(s[next(iter(s))] or ()) for s in (report.inputs, report.outputs)
        )
        count = f"{report.parameters.learned:,}" if report.parameters else ""
        rows.append(
            (
                report.name,
                first_input,
                first_output,
                count,
                short_count(report.macs or 0),
                report.description or "",
            )
        )
    return aligned(rows, numeric=(3, 4))
