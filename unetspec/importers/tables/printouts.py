"""The summaries that Keras, torchinfo and torchsummary print."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from unetspec.importers.tables.entries import (
    Entry,
    NotUnderstood,
    Printed,
    Step,
    Table,
    count_of,
    label_of,
    shape_of,
)
from unetspec.importers.tables.grids import LINE_BREAK, RULE
from unetspec.importers.tables.phrases import numbers_in, read_phrase

HEADER = re.compile(r"Layer \(type.*?\)")
COLUMNS = re.compile(
    r"Layer \(type.*?\)|(?:Output|Input|Kernel) Shape|Param?\b(?: [#%])?|Conn\w*(?: to)?"
    r"|Mult-Adds|Trai\S*|Tr\. Param #"
)
TOTALS = re.compile(r"\s*(Total|Trainable|Non-trainable) params: ([\d,]+)")
# A narrow printout cuts the names of classes short.
KERAS_CLASSES = """InputLayer BatchNormalization Activation Concatenate MaxPooling2D
AveragePooling2D UpSampling2D GlobalAveragePooling2D GlobalMaxPooling2D Conv2D Conv2DTranspose
Conv3DTranspose Conv1DTranspose SpatialDropout2D Dropout LeakyReLU SeparableConv2D DepthwiseConv2D
ZeroPadding2D Cropping2D""".split()
Row = tuple[int, dict[str, list[str]]]  # its line, and each column's pieces


def is_printout(text: str) -> bool:
    return any(
        HEADER.search(line) and "Output Shape" in line and "\t" not in line.strip()
        for line in LINE_BREAK.split(text)
    )


def read_printout(text: str) -> Table:
    lines = LINE_BREAK.split(text)
    start = next(at for at, line in enumerate(lines) if HEADER.search(line))
    table, ends = (
        Table(),
        [at for at, line in enumerate(lines) if TOTALS.match(line) and at > start],
    )
    totals = {
        found[1]: count_of(found[2]) or 0 for at in ends if (found := TOTALS.match(lines[at]))
    }
    body = list(enumerate(lines, start=1))[start + 1 : min(ends, default=None)]
    is_keras = any("(None" in line for _, line in body) or "[" not in "".join(
        line for _, line in body[:5]
    )
    table.framework = "keras" if is_keras else "torch"
    table.caption = next(
        (found[1] for line in lines[:start] if (found := re.match(r'Model: "(.*)"', line))), ""
    )
    if is_keras and len(totals) == 3:
        table.totals = {
            "total": totals["Trainable"] + totals["Non-trainable"],
            "trainable": totals["Trainable"],
        }
    elif "Total" in totals:
        table.totals = {"any": totals["Total"]}
    rows = list(_keras_rows(lines[start], body) if is_keras else _torch_rows(lines[start], body))
    for number, cells in rows:
        shown = "".join(cells["Layer"]).strip()
        try:
            entry = _keras_entry(number, cells) if is_keras else _torch_entry(number, cells, table)
            table.sections[0].entries += [entry] if entry else []
        except NotUnderstood as error:
            table.refuse(number, shown, error)
    table.states_activations = not is_keras and any(
        "elu" in (step.kind or "") for entry in table.entries for step in entry.steps
    )
    if not is_keras:
        table.assumed.append(
            "the printout lists modules only; a function in `forward`, such as "
            "a residual sum, is not in it"
        )
    return table


def _names(header: str) -> list[str]:
    whole = {"Laye": "Layer", "Para": "Param #", "Conn": "Connected to"}
    return [name if "%" in name else whole.get(name[:4], name) for name in COLUMNS.findall(header)]


def _keras_rows(header: str, body: list[tuple[int, str]]) -> Iterator[Row]:
    """A row may run over several lines; it starts where the count is."""
    starts = [0, *(found.start() for found in COLUMNS.finditer(header)), None]
    del starts[1]
    row: Row | None = None
    for number, line in body:
        if not re.search(r"[^\W_]|[()\]]", line):
            continue
        parts = (
            line.strip().strip("│").split("│")
            if "│" in line
            else [line[a:b] for a, b in pairwise(starts)]
        )
        cells = dict(zip(_names(header), (part.strip() for part in parts), strict=False))
        if row is None and not cells["Layer"]:  # the rest of a heading
            continue
        if cells.get("Param #") or row is None:
            yield from [row] if row else []
            row = number, {name: [] for name in _names(header)}
        for name, cell in cells.items():
            row[1][name] += [cell] if cell else []
    yield from [row] if row else []


def _steps(kind: str) -> list[Step]:
    steps = read_phrase(kind).steps
    if len(steps) != 1 or not steps[0].kind:
        raise NotUnderstood(f"`{kind}` is no layer that a spec has")
    return steps


def _keras_entry(number: int, cells: dict[str, list[str]]) -> Entry:
    text = "".join(cells["Layer"])
    name, _, kind = (part.strip(" )") for part in text.partition("("))
    if not text.endswith(")"):
        stem = re.sub(r"_\d+$|_", "", name)
        fitting = [own for own in KERAS_CLASSES if own.startswith(kind)]
        kind = next(
            (own for own in fitting if own.lower() == stem),
            fitting[0] if fitting and kind else kind or stem,
        )
        kind = re.sub(r"(?<=ing|out)2D$", "", kind)  # the rank was cut off too
    if kind in ("TFOpLambda", "TensorFlowOpLayer"):
        kind = re.sub(r"^tf[._](op_layer_)?|.*\.|_\d+$", "", name)
    entry = Entry(number, text, _steps(kind), name, [label_of(name)])
    entry.output = _shape(" ".join(cells["Output Shape"]), first=False)
    entry.parameters = count_of("".join(cells["Param #"]))
    links = "".join(cells.get("Connected to", ()))
    entry.sources = [
        own.strip(" ,'\"")
        for own in re.findall(r"([^][,'…]+…?)(?:\[\d*\]?){0,2}…?", links)
        if re.search(r"[^\W\d]", own)
    ]
    return entry


def _shape(text: str, first: bool) -> Printed | None:
    """The first number is the batch. A narrow printout may have cut the shape short."""
    whole = re.search(r"[(\[][^,()[\]]+,([^()[\]]*)[)\]]", text)
    shape = shape_of(f"N,{whole[1]}") if whole else None
    return shape and shape._replace(first=first)


def _torch_rows(header: str, body: list[tuple[int, str]]) -> Iterator[Row]:
    rows = []
    for number, line in body:
        parts = re.split(r"\s{2,}(?=[\[(\d-]|True|False|Partial)", line.rstrip())
        # torchinfo can list a module's parameters as rows under it.
        if (
            line.strip()
            and not RULE.fullmatch(line)
            and not re.search(r"─[\w.]*(weight|bias)\b", line)
        ):
            rows.append(
                (number, {name: [part] for name, part in zip(_names(header), parts, strict=False)})
            )
    indents = [
        len(re.split(r"\w", cells["Layer"][0])[0]) * ("depth" in header or "var_name" in header)
        for _, cells in rows
    ]
    for row, indent, following in zip(rows, indents, [*indents[1:], 0], strict=True):
        if following <= indent:  # otherwise it only holds the rows below it
            yield row


def _torch_entry(number: int, cells: dict[str, list[str]], table: Table) -> Entry | None:
    text, own = (
        cells["Layer"][0].strip("│├└─| -"),
        {name: parts[0] for name, parts in cells.items()},
    )
    found = re.match(r"(\w+)(?: \((\w+)\))?", text)
    if not found:
        raise NotUnderstood("it names no module")
    output, count = _shape(own.get("Output Shape", ""), True), count_of(own.get("Param #", ""))
    entry = Entry(
        number,
        text,
        [],
        found[2],
        input=_shape(own.get("Input Shape", ""), True),
        output=output,
        parameters=count,
    )
    try:
        entry.steps = _steps(found[1])
    except NotUnderstood:
        # torchsummary lists a module after those that it holds.
        if (
            not count
            and table.entries
            and table.entries[-1].output == output
            and re.search(r"-\d+$", text)
            and ":" not in text
        ):
            table.assumed.append(f"{found[1]} only holds the modules above it")
            return None
        raise
    if "recursive" in own.get("Param #", "") and entry.steps[0].kind in ("conv", "dense"):
        entry.guesses.append("a module that is called again gets weights of its own")
    with suppress(IndexError):
        kernel = numbers_in(own.get("Kernel Shape", ""))
        if entry.steps[0].kind in ("conv", "conv_transpose", "max_pool", "avg_pool"):
            entry.steps[0].arguments["kernel"] = (
                kernel[1 - len(output.values) :] if output and isinstance(kernel, tuple) else kernel
            )
    return entry
