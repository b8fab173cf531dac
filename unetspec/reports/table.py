"""The layer table as Markdown, CSV or LaTeX."""

import csv
import io
import re

from unetspec.analysis.measures import Measures
from unetspec.diagnostics import UsageError, listed, shape_text
from unetspec.diagnostics.wording import printable
from unetspec.reports.lines import COLUMNS, lines_of

Rows = list[list[str]]
ALWAYS_SHOWN = ("Activation",)  # without it, a reader would take a ReLU for granted
NUMERIC = ("Filters", "Parameters")
ONE_PAGE = 50  # rows


def layer_table(measures: Measures, format: str) -> str:
    if format not in WRITERS:
        raise UsageError(f"a table's format is {listed(WRITERS, 'or')}, not `{format}`")
    lines, count = lines_of(measures), "{}" if format == "csv" else "{:,}"
    cells = [
        {
            **line.cells,
            "Layer": line.name,
            "Output size": shape_text(line.shape),
            "Parameters": count.format(line.parameters) * bool(line.parameters),
        }
        for line in lines
    ]
    cells.append(
        {"Layer": "Total", "Parameters": count.format(sum(line.parameters for line in lines))}
    )
    columns = [
        name for name in COLUMNS if name in ALWAYS_SHOWN or any(own.get(name) for own in cells)
    ]
    rows = [columns, *([own.get(name, "") for name in columns] for own in cells)]
    return WRITERS[format](rows, printable(measures.graph.program.name))


def _csv(rows: Rows, name: str) -> str:
    """Every cell starts with a name or a number of ours, so none is a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _markdown(rows: Rows, name: str) -> str:
    rows = [[re.sub(r"(?<![^\W_])_|_(?![^\W_])", r"\\_", cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    right = [heading in NUMERIC for heading in rows[0]]
    rule = [
        "-" * (width - 1) + (":" if is_right else "-")
        for width, is_right in zip(widths, right, strict=True)
    ]
    padded = (
        (
            cell.rjust(width) if is_right else cell.ljust(width)
            for cell, width, is_right in zip(row, widths, right, strict=True)
        )
        for row in (rows[0], rule, *rows[1:])
    )
    return "".join(f"| {' | '.join(row)} |\n" for row in padded)


def _latex(rows: Rows, name: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    def line(row: list[str]) -> str:
        cells = (cell.replace("_", r"\_").replace("×", r"$\times$") for cell in row)
        return " & ".join(cells) + r" \\"

    head, *body, total = rows
    columns = "".join("r" if heading in NUMERIC else "l" for heading in head)
    words = unicode_to_latex(name, unknown_char_policy="replace", unknown_char_warning=False)
    # Many of the macros for other scripts need packages of their own.
    caption = rf"\caption{{The layers of {words if name.isascii() else 'the network'}.}}"
    inside = [
        r"\toprule",
        line(head),
        r"\midrule",
        *map(line, body),
        r"\midrule",
        line(total),
        r"\bottomrule",
    ]
    if len(rows) > ONE_PAGE:
        inside.insert(3, r"\endhead")
        parts = [
            r"% \usepackage{booktabs,longtable}",
            r"{\tiny\setlength{\tabcolsep}{2pt}",
            rf"\begin{{longtable}}{{{columns}}}",
            caption + r" \\",
            *inside,
            r"\end{longtable}}",
        ]
    else:
        parts = [
            r"% \usepackage{booktabs}",
            r"\begin{table}",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            caption,
            rf"\begin{{tabular}}{{{columns}}}",
            *inside,
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(parts) + "\n"


WRITERS = {"markdown": _markdown, "csv": _csv, "latex": _latex}
