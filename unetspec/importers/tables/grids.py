"""Cuts a file into lines of plain-text cells, whichever notation it is in."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from unetspec.importers.tables.columns import header_roles

LINE_BREAK = re.compile(r"\r\n|\r|\n")
RULE = re.compile(r"[\s|+:]*[-=_─━═]{3,}[-=_─━═\s|+:]*")
_SIGNS = str.maketrans(
    {"²": "^2", "³": "^3"}
    | dict.fromkeys("✕✗✘\u2a2f", "×")
    | dict.fromkeys("\u200b\u2062\ufeff", "")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
)
_EMPTY = re.compile(r"[-./\\]*|n/?a", re.IGNORECASE)
MOST_SPANNED = 64


class Line(NamedTuple):
    number: int
    cells: tuple[str, ...]
    outside: bool = False  # a caption or a heading, and not part of any table

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def text(self) -> str:
        return " | ".join(self.filled)


def clean(cell: str) -> str:
    """Without TeX, typographic variants or a dash that means nothing. `;` parts stacked lines."""
    if re.search(r"\$|\\[A-Za-z(]", cell):
        from unetspec.importers.tables.latex import without_tex

        cell = without_tex(cell)
    cell = unicodedata.normalize("NFKC", cell.translate(_SIGNS))
    cell = "; ".join(filter(None, (" ".join(part.split()) for part in cell.splitlines())))
    return "" if _EMPTY.fullmatch(cell) else cell


def read_lines(text: str, suffix: str) -> list[Line]:
    if re.search(r"\\begin\s*\{(tabular|longtable|tblr)", text):
        from unetspec.importers.tables.latex import latex_lines

        found = latex_lines(text)
    elif re.search(r"<(table|tr)[\s>]", text, re.IGNORECASE):
        found = _html(text)
    elif re.search(r"^\s*\|.*\|\s*$|^[ :]*-+[ :]*\|[-:| ]+$", text, re.MULTILINE):
        found = _markdown(text)
    else:
        found = _plain(text, suffix)
    lines = (line._replace(cells=tuple(map(clean, line.cells))) for line in found)
    return [line for line in lines if line.filled]


def _html(text: str) -> Iterator[Line]:
    from bs4 import BeautifulSoup

    page: Any = BeautifulSoup(text, "html.parser")
    for tag in page.find_all(["script", "style", "annotation"]):
        tag.decompose()
    for tag in page.find_all(["br", "sup", "sub", "p", "li"]):
        tag.insert(0, {"sup": "^", "sub": "_"}.get(tag.name, "\0"))

    def text_of(tag: Any) -> str:
        # End tags may be left out, and then the later cells lie inside this one.
        own = (
            s for s in tag.find_all(string=True) if s.find_parent(["td", "th", "caption"]) is tag
        )
        return " ".join("".join(s for s in own if not s.PREFIX).split()).replace("\0", "\n")

    spanning: dict[int, int] = {}  # how many more rows a column's cell covers
    for row in page.find_all(["tr", "caption"]):
        if row.name == "caption":
            yield Line(row.sourceline, (text_of(row),), outside=True)
            continue
        cells: list[str] = []
        covered = {column for column, more in spanning.items() if more > 0}
        spanning = {column: spanning[column] - 1 for column in covered}
        for cell in (cell for cell in row.find_all(["td", "th"]) if cell.find_parent("tr") is row):
            while len(cells) in covered:
                cells.append("")
            rows, columns = (
                int(n) if (n := cell.get(key, "")[:4]).isdecimal() else 1
                for key in ("rowspan", "colspan")
            )
            for content in (text_of(cell), *[""] * (min(columns, MOST_SPANNED) - 1)):
                spanning[len(cells)] = rows - 1
                cells.append(content)
        yield Line(row.sourceline, tuple(cells))


def _markdown(text: str) -> Iterator[Line]:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block.table import escapedSplit

    parser = MarkdownIt()

    def plain(source: str) -> str:
        # TeX stays as it is, and a star between two numbers is no emphasis.
        source = re.sub(
            r"\$.*?\$|(?<=\d)\*(?=\d)", lambda m: re.sub(r"([\\*_])", r"\\\1", m[0]), source
        )
        words = {"<br": "\n", "<su": "^"}
        parts = parser.parseInline(source)[0].children or ()
        return "".join(
            words.get(t.content[:3], "") if t.type == "html_inline" else t.content for t in parts
        )

    # Row by row, since the parser would silently cut off a row's extra cells.
    for number, row in enumerate(LINE_BREAK.split(text), start=1):
        if "|" in row and not RULE.fullmatch(row) and not re.fullmatch(r"[-:|\s]+", row):
            cells = escapedSplit(row.strip().removeprefix("|"))
            yield Line(number, tuple(plain(cell.strip()) for cell in cells))
        elif "|" not in row and not RULE.fullmatch(row):
            yield Line(number, (plain(row.lstrip("# ")),), outside=True)


def _plain(text: str, suffix: str) -> Iterator[Line]:
    rows = LINE_BREAK.split(text)
    heading = (
        d for d in "\t,;" for cells in csv.reader(rows[:30], delimiter=d) if _is_header(cells)
    )
    delimiter = next(heading, "\t" if "\t" in text else "," if suffix == ".csv" else None)
    if delimiter is None:
        yield from _aligned(rows)
        return
    reader, number = (
        csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True),
        1,
    )
    for cells in reader:
        if not RULE.fullmatch("".join(cells)):
            yield Line(number, tuple(cell.removeprefix("'") for cell in cells))
        number = reader.line_num + 1


def _is_header(cells: list[str]) -> bool:
    return bool(header_roles(tuple(map(clean, cells))))


def _aligned(rows: list[str]) -> Iterator[Line]:
    """Columns that are set apart by runs of spaces. A short row's cells go by position."""
    columns: list[tuple[int, int]] = []
    for number, row in enumerate(rows, start=1):
        found = [] if RULE.fullmatch(row) else list(re.finditer(r"\S+(?: \S+)*", row))
        cells = [cell[0] for cell in found]
        if _is_header(cells):
            columns = [cell.span() for cell in found]
        elif 1 < len(cells) < len(columns):
            cells = [""] * len(columns)
            for cell in found:
                overlaps = [
                    min(cell.end(), stop) - max(cell.start(), start) for start, stop in columns
                ]
                cells[overlaps.index(max(overlaps))] += f" {cell[0]}"
        yield Line(number, tuple(cells))
