"""Turns a grid's lines into sections of entries."""

import re
from contextlib import suppress

from unetspec.importers.tables.cells import read_entry
from unetspec.importers.tables.columns import Roles, header_roles
from unetspec.importers.tables.entries import (
    Entry,
    NotUnderstood,
    Section,
    Step,
    Table,
    count_of,
    label_of,
    shape_of,
)
from unetspec.importers.tables.grids import Line
from unetspec.importers.tables.phrases import (
    names_in,
    read_phrase,
)
from unetspec.ir.ops import FUSED_FAMILIES

HEADING = re.compile(
    r"\b(encod|decod|bottleneck$|bridge|generator|discriminator|critic|backbone|classifier|stem"
    r"|head|contract|expan|analysis|synthesis|extractor|(path(way)?|branch|network|part|flow)\b"
    r"|(stage|level|block) ?\w{1,2}$)",
    re.IGNORECASE,
)
TRAINING = re.compile(
    r"optimi[sz]er|batch size|epochs?|learning rate|loss( function)?|iterations|weight decay"
    r"|.*initiali[sz]ation",
    re.IGNORECASE,
)
TOTAL = re.compile(r"(total|overall)\b.*|(trainable |number of )?param(eter)?s\b.*", re.IGNORECASE)
OWN_INPUT = re.compile(
    r"(?P<title>\S.*?) (?:[-:] (?P<before>.*\d) input|input( \w+)?: (?P<after>.*\d\)?))"
)
TITLE = re.compile(r"\D*\b(config|architecture|layers\b|layer$|network|model)\D*", re.IGNORECASE)
LONGEST_CELL = 500


def read_table(lines: list[Line]) -> Table:
    table, roles = Table(), Roles()
    headers = {
        at: own
        for at, line in enumerate(lines)
        if not line.outside and (own := header_roles(line.cells))
    }
    rows = [at for at, line in enumerate(lines) if not line.outside and len(line.filled) > 1] or [
        0,
        len(lines),
    ]
    first = min(headers, default=rows[0] if lines and lines[0].outside else 0)
    headings: tuple[str, ...] = ()
    for at, line in enumerate(lines):
        text = line.filled[0]
        try:
            if (
                max(map(len, line.cells)) > LONGEST_CELL
                and not line.outside
                and first <= at <= rows[-1]
            ):
                raise NotUnderstood(f"a cell is longer than {LONGEST_CELL} characters")
            if at in headers:
                roles, headings = _settled(headers[at], lines[at + 1 :]), line.cells
                table.states_activations |= ("activation",) in roles
            elif (
                _is_heading(line, opens_table=at + 1 in headers and at > first) and at + 1 >= first
            ):
                _start_section(table, line)
            elif (
                at < first
                or line.outside
                or (not table.entries and len(line.filled) <= 1 and TITLE.fullmatch(text))
                or re.match(r"(table|tab\.) ?\w{1,4}\b", text, re.IGNORECASE)
            ):
                table.caption += f" {line.text}" * (at < first or not table.caption)
            elif at > rows[-1] and (
                len(text.split()) > 7 or re.match(r"notes?\b|[*†‡]", text, re.IGNORECASE)
            ):
                table.assumed.append(
                    f"line {line.number} is a note, which was not read: {text[:200]}"
                )
            elif TRAINING.fullmatch(text):
                table.assumed.append(
                    f"line {line.number} is about training, and left out: {line.text[:200]}"
                )
            elif any(map(TOTAL.fullmatch, line.filled)) or (
                text.lower() == "sum" and at == rows[-1]
            ):
                counted = [
                    cell
                    for cell, role in zip(line.cells, roles, strict=False)
                    if role == ("parameters",)
                ]
                for count in filter(
                    None, (count_of(cell.rpartition(":")[2]) for cell in (*counted, *line.filled))
                ):
                    table.totals.setdefault("any", count)
            else:
                _add_entry(table, read_entry(line, roles, headings))
        except NotUnderstood as error:
            table.refuse(line.number, line.text, error)
    filled = [section for section in table.sections if section.entries]
    if len(filled) == 1 and not filled[0].instances:
        table.caption, filled[0].title = f"{table.caption} {filled[0].title}", ""
    return table


def _settled(roles: Roles, below: list[Line]) -> Roles:
    """Decides by their content what the columns with ambiguous headings hold."""
    kinds, settled = {role for own in roles for role in own}, []
    for index, own in enumerate(roles):
        cells = [
            line.cells[index]
            for line in below[:200]
            if len(line.cells) > index
            and line.cells[index]
            and len(line.filled) > 1
            and not header_roles(line.cells)
        ]
        shapes = [shape.values for cell in cells if (shape := shape_of(cell))]
        if own == ("size",):
            own = (
                ("kernel",)
                if "kernel" not in kinds and max(map(max, shapes), default=0) <= 11
                else ("output",)
            )
        elif own == ("parameters",) and any(re.search(r"[×x=]|[a-z]{2}", cell) for cell in cells):
            own = ("details",)
        elif own == ("input",) and 2 * sum(len(shape) > 1 for shape in shapes) < len(cells):
            own = ("from",)
        elif (
            own == ("filters",)
            and "kernel" not in kinds
            and any(len(shape) > 1 for shape in shapes)
        ):
            own = ("details",)
        elif own in (("layer",), ("name",)) and cells and all(map(str.isdecimal, cells)):
            own = ("index",)
        settled.append(own)
    return settled


def _is_heading(line: Line, opens_table: bool) -> bool:
    text = line.filled[0]
    if (
        len(line.filled) > 1
        or len(text.split()) > 12
        or re.match(r"tab(le|\.)", text, re.IGNORECASE)
    ):
        return False
    if opens_table or OWN_INPUT.fullmatch(text):
        return True
    with suppress(NotUnderstood):
        if not re.search(r"path|branch", text, re.IGNORECASE) and any(
            step.kind for step in read_phrase(text).steps
        ):
            return False
    return bool(HEADING.search(text)) and len(text.split()) < 7


def _start_section(table: Table, line: Line) -> None:
    text = line.filled[0]
    own = OWN_INPUT.fullmatch(text)
    title, _, symbols = (own["title"] if own else text).rstrip(":").partition(" (")
    names = names_in(symbols)
    are_names = len(names) > 1 and all(re.fullmatch(r"[A-Za-z][\w']{0,15}", name) for name in names)
    table.sections.append(Section(title, names if are_names else []))
    if own and (shape := shape_of(own["before"] or own["after"])):
        table.sections[-1].entries.append(Entry(line.number, text, [Step("input")], output=shape))


def _add_entry(table: Table, entry: Entry) -> None:
    entries = table.sections[-1].entries
    if entry.steps:
        entries.append(entry)
    elif entries and label_of(entry.name or "output").startswith("output"):
        entries[-1].output, entries[-1].is_output = entries[-1].output or entry.output, True
    else:
        raise NotUnderstood("it names no layer")
    hidden = FUSED_FAMILIES["activation"].keys() - {"sigmoid", "softmax", "log_softmax"}
    table.states_activations |= any(step.kind in hidden for step in entry.steps)
