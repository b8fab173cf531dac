"""Reads one line's cells as an entry."""

import re
from contextlib import suppress

from unetspec.importers.tables.columns import Roles
from unetspec.importers.tables.entries import (
    MAIN_KINDS,
    Entry,
    NotUnderstood,
    Step,
    count_of,
    label_of,
    shape_of,
)
from unetspec.importers.tables.grids import Line
from unetspec.importers.tables.phrases import (
    NUMBER,
    TUPLE,
    Phrase,
    names_in,
    numbers_in,
    read_phrase,
    value_of,
)
from unetspec.ir.ops import OPS

YES, NO = (
    re.compile(r"yes|y|true|on|1|[✓✔√☑+]", re.IGNORECASE),
    re.compile(r"no|n|false|off|none|linear|identity|0(\.0+)?|[×x]", re.IGNORECASE),
)
OPTION = re.compile(r"(\w+)=(\[[][\d, ]*\]|[\w./×+-]+)[,;]? ?")


def _by_role(line: Line, roles: Roles, headings: tuple[str, ...]) -> dict[str, str]:
    cells: dict[str, str] = {}
    if len(line.filled) <= 1:
        return {"layer": line.filled[0]}
    for index, cell in enumerate(line.cells):
        own = roles[index] if index < len(roles) else ()
        if not cell or own == ("ignored",):
            continue
        if roles and index >= len(roles):
            raise NotUnderstood("it has more cells than the table has columns")
        shape = None if own else shape_of(cell)
        if shape and not roles and len(shape.values) > 2 and max(shape.values) > 11:
            own = ("output",)
        elif shape and roles:
            raise NotUnderstood(f"what the column `{headings[index]}` holds is not known")
        parts = (
            [part.strip() for part in re.split(r"[/,](?![^(]*\))", cell)]
            if len(own) > 1
            else [cell]
        )
        for role, part in (
            zip(own or ("details",), parts, strict=False)
            if len(parts) <= len(own)
            else [("details", cell)]
        ):
            if role in cells and role not in ("name", "details"):
                role = "details"
            cells[role] = (
                f"{cells[role]}{' ' if role == 'name' else '; '}{part}" if role in cells else part
            )
    return {role: cell for role, cell in cells.items() if cell.strip("-")}


def read_entry(line: Line, roles: Roles, headings: tuple[str, ...]) -> Entry:
    cells, entry = _by_role(line, roles, headings), Entry(line.number, line.text)
    options = _take_options(cells)
    _read_layers(entry, cells)
    for role in ("input", "output"):
        if role in cells and (shape := shape_of(cells[role])):
            setattr(entry, role, shape)
        elif role in cells and not re.search(r"[a-z]", cells[role], re.IGNORECASE):
            raise NotUnderstood(f"`{cells[role]}` is not a shape")
        elif role in cells:
            entry.guesses.append(f"the size `{cells[role]}` was not read")
    entry.parameters = count_of(cells.get("parameters", ""))
    entry.sources, entry.is_output = (
        names_in(cells.get("from", "")),
        options.pop("output", None) is not None,
    )
    if (skip := cells.get("skip", "no")) and not NO.fullmatch(skip):
        entry.skips += (
            ["?"]
            if YES.fullmatch(skip) and skip != "1"
            else names_in(re.sub(r"^(from|with) ", "", skip))
        )
    if "repeat" in cells:
        entry.repeat *= _number(cells["repeat"].strip("×x "), "repeat")
    if entry.main:
        _read_columns(entry, entry.main, cells)
        for key, value in options.items():
            owners = [
                step
                for step in (entry.main, *entry.steps)
                if key in getattr(OPS.get(step.kind or ""), "model_fields", ())
            ]
            (owners or [entry.main])[0].arguments[key] = value
    return entry


def _take_options(cells: dict[str, str]) -> dict[str, object]:
    """Arguments that are written `key=value` under a spec's own names."""
    known, options = (
        {"output", *(key for op in OPS.values() for key in op.model_fields)}
        - {"kernel", "stride", "padding", "filters", "size"},
        {},
    )

    def take(found: re.Match[str]) -> str:
        if found[1] not in known and not (
            found[1] == "size" and cells.get("layer", "").endswith("Resize")
        ):
            return found[0]
        options[found[1]] = found[2] if found[1] in ("like", "indices") else value_of(found[2])
        return ""

    if "details" in cells:
        cells["details"] = OPTION.sub(take, cells["details"])
    return options


def _read_layers(entry: Entry, cells: dict[str, str]) -> None:
    name, layer = cells.get("name"), cells.get("layer", "")
    if typed := re.fullmatch(r"([a-z][\w./]*) \(([A-Z][A-Za-z]\w+)\)", layer):
        name, layer = typed.groups()
    elif typed := re.fullmatch(r"((?!Conc|Add)\w+) \(([a-z]+[_\d]\w*)\)", layer):
        layer, name = typed.groups()
    if label_of(name or layer) in ("input", "input-layer", "input-image"):
        stated = re.search(TUPLE, f"{layer} {cells.get('details', '')} {cells.get('kernel', '')}")
        name, layer, cells["details"] = (
            name,
            "input",
            (stated[0] if stated else "") + " RGB" * ("RGB" in entry.text),
        )
    has_numbers = bool(cells.keys() & {"filters", "output", "kernel", "details"})
    numbered = re.fullmatch(r"([A-Za-z][A-Za-z _-]*?)[ _-]?\d{1,2}(?:[_.]\d+|[a-z])*", layer)
    if not name and numbered and has_numbers and not re.search(r"\dd$|relu6", layer, re.IGNORECASE):
        name, layer = layer, numbered[1]
    try:
        own = read_phrase(layer)
    except NotUnderstood:
        if not cells.get("details") or name:
            raise
        name, layer, own = layer, "", read_phrase(cells["details"])  # it only labels the line
    phrase = _with_details(entry, layer, own, cells)
    entry.steps, entry.repeat, entry.skips = phrase.steps, phrase.repeat, phrase.mentions
    entry.name = name or (
        layer
        if not entry.steps
        or (re.fullmatch(r"[A-Za-z]+_?\d[\d_]*", layer) and layer.lower() != "relu6")
        else None
    )
    entry.labels = [label_of(text) for text in (entry.name, cells.get("index")) if text]
    unnamed = [step for step in entry.steps if step.kind is None]
    if unnamed or not entry.steps:
        hinted = []
        with suppress(NotUnderstood):
            hinted = [
                step
                for step in read_phrase(re.sub(r"[_ .]?[\d_x.]+$", "", name or "")).steps
                if step.kind
            ]
        if not entry.steps and name and not hinted and "layer" not in cells:
            read_phrase(name)
        if not entry.steps and not hinted and cells.keys() >= {"kernel", "filters"}:
            unnamed = entry.steps = [Step()]
        entry.steps = entry.steps or hinted
        for step in unnamed:
            if not (hinted or "kernel" in cells or step.tuples or "kernel" in step.arguments):
                raise NotUnderstood("it has numbers, but names no layer")
            step.kind, step.hints = (hinted[0].kind, hinted[0].hints) if hinted else ("conv", set())
            entry.guesses += ["a layer whose type is not given is a convolution"] * (not hinted)


def _with_details(entry: Entry, layer: str, own: Phrase, cells: dict[str, str]) -> Phrase:
    """Details that name the layer again say more of it. Notes may add settings."""
    details, notes = cells.get("details", ""), cells.get("notes", "")
    phrase = read_phrase(details)
    if not {step.kind for step in own.steps} <= {step.kind for step in phrase.steps}:
        phrase = read_phrase(f"{layer}; {details}")
    try:
        if any(step.kind for step in read_phrase(notes).steps):
            raise NotUnderstood
        return read_phrase(f"{layer}; {details}; {notes}") if notes and not details else phrase
    except NotUnderstood:
        entry.guesses.append("the note was not read")
        return phrase


def _number(cell: str, role: str) -> int:
    if (count := count_of(cell)) is None:
        raise NotUnderstood(f"its {role} `{cell}` is not a whole number")
    return count


def _read_columns(entry: Entry, main: Step, cells: dict[str, str]) -> None:
    windowed = (
        [step for step in entry.steps if step.kind == main.kind]
        if main.kind in MAIN_KINDS
        else [main]
    )
    for step in windowed:
        for role in cells.keys() & {
            "kernel",
            "stride",
            "padding",
            "dilation",
            "groups",
            "filters",
            "bias",
        }:
            _read_value(step, role, cells[role])
    if "channels_in" in cells and (count := count_of(cells["channels_in"])):
        main.arguments["channels_in"] = count
    after = entry.steps.index(windowed[-1]) + 1
    for role, usual in (("dropout", "dropout"), ("activation", "relu"), ("norm", "batch_norm")):
        cell = re.sub(r"(?<=\d),(?=\d)", ".", cells.get(role, "no"))
        if NO.fullmatch(cell) or main.kind == "input":
            continue
        if role == "dropout" and main.kind == "dropout":
            main.numbers += read_phrase(f"dropout {cell}").steps[0].numbers
            continue
        own = {"details": cell, "layer": ""}
        options = _take_options(own)
        words = (
            usual
            if YES.fullmatch(cell)
            else f"dropout {cell}"
            if role == "dropout"
            else re.sub(
                r"(?i)^(batch|instance|group|layer)\b(?! ?norm)", r"\1 norm", own["details"]
            )
        )
        steps = [step for step in read_phrase(words).steps if step.kind != main.kind]
        if any(step.kind in (None, *MAIN_KINDS) for step in steps):
            raise NotUnderstood(f"`{cell}` is no {role}")
        for step in steps:
            step.arguments |= options
        entry.steps[after:after] = steps


def _read_value(step: Step, role: str, cell: str) -> None:
    cell = re.sub(r"(?<=\d)\.0\b", "", cell)
    if role == "bias":
        step.arguments[role] = not NO.fullmatch(cell)
    elif role == "filters" and (count := count_of(re.split(r"→|->|/", cell)[-1])):
        step.arguments[role] = count
    elif role == "filters" and re.fullmatch(
        r"(?i)[nck]|(#|n|num|no\.?|number of)?[ _]?(class(es)?|labels|cls)", cell
    ):
        step.hints.add("classes")
    elif role == "padding" and (cell.count("[") > 1 or YES.fullmatch(cell) or NO.fullmatch(cell)):
        step.arguments[role] = (
            value_of(cell) if cell[0] in "[01" else "same" if YES.fullmatch(cell) else "valid"
        )
    elif re.fullmatch(
        f"{TUPLE}|{NUMBER}",
        bare := re.sub(r"^\((.*)\)$|^[ksp] ?=? ?(.*)", r"\1\2", cell) if "," not in cell else cell,
    ):
        if role == "kernel" and isinstance(value := numbers_in(bare), tuple):
            step.tuples = [value]
        else:
            step.arguments[role] = numbers_in(bare)
    else:
        words = re.sub(r"(?i)\bdw\b|\b(pool|conv)\w*", "", cell)
        found = read_phrase(
            "same" if role == "padding" and re.fullmatch("(?i)zeros?", cell) else words
        ).steps
        if len(found) != 1 or found[0].kind:
            raise NotUnderstood(f"its {role} `{cell}` cannot be read")
        step.arguments |= found[0].arguments
        step.tuples, step.numbers = found[0].tuples or step.tuples, found[0].numbers + step.numbers
