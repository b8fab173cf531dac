"""Reads YAML into written values. Scalars stay text, so YAML's own typing never applies."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import yaml

from unetspec.diagnostics import Diagnostic, Label, Source, Span, SpecError
from unetspec.diagnostics.codes import ErrorCode
from unetspec.ir import limits
from unetspec.ir.written import Items, Scalar, Table, Written, is_null

TOO_DEEP = f"this is nested more than {limits.NESTING} deep"
NULLS = ("", "~", "null", "Null", "NULL")
_PASTED_SPACES = str.maketrans("\u00a0\u2009\u202f", "   ")
_PLAIN_TAGS = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)")
_SYNTAX_HINTS = (
    (r"^```", "remove the lines of backticks, which belong to Markdown"),
    (r"\{\{|\$\{", "params need no braces: write `filters: width * 2`"),
    (r"[:,] +\*[\d ]", "put the name first: `width * 2`"),
    (r"^\s*(- +)?\w+: +[^\s{\['\"].*: ", "quote text that holds a colon"),
    (r"^\s*(- +)?\w+:[^\s]", "put a space after the colon"),
)


class Mark(Protocol):
    line: int
    column: int


def decode(data: bytes, name: str) -> Source:
    """UTF-8, or UTF-16 with a byte order mark, as YAML has it."""
    if len(data) > limits.SPEC_BYTES:
        message = f"the spec is larger than {limits.SPEC_BYTES:,} bytes"
        raise _refusal("limit", message, Span(Source(name, "")))
    try:
        text = yaml.reader.Reader(data).buffer[:-1]
    except yaml.reader.ReaderError as error:
        shown = Source(name, data.decode(errors="replace"))
        before = Source(name, data[: error.position].decode(errors="replace")).lines
        span = Span(shown, len(before), len(before[-1]) + 1)
        message = "this is not UTF-8 text, or it holds a control character"
        raise _refusal("encoding", message, span, "save the spec as UTF-8") from None
    return Source(name, text.removeprefix("\ufeff").translate(_PASTED_SPACES), data)


def read_tree(source: Source) -> tuple[Written | None, list[Diagnostic]]:
    """The document, or None if there is none. Raises SpecError if it cannot be read at all."""
    reader = _TreeReader(source)
    try:
        return reader.document(), reader.diagnostics
    except yaml.MarkedYAMLError as error:
        raise SpecError([*reader.diagnostics, _syntax_error(error, source)]) from None


def _refusal(code: ErrorCode, message: str, span: Span, help: str | None = None) -> SpecError:
    return SpecError([Diagnostic(code, message, span, help)])


def _syntax_error(error: yaml.MarkedYAMLError, source: Source) -> Diagnostic:
    def place(mark: Mark | None) -> Span:
        line = min(mark.line + 1, len(source.lines)) if mark else 1
        return Span(source, line, mark.column + 1 if mark else 1)

    span, start = place(error.problem_mark), place(error.context_mark)
    line, problem = source.lines[span.line - 1][:1000], error.problem or ""
    if tab := re.match(r" *(- *)?\t", line):
        at = span._replace(column=tab.end())
        return Diagnostic("syntax", "this line is indented with a tab", at, "indent with spaces")
    if "nesting depth" in problem:
        return Diagnostic("limit", TOO_DEEP, span)
    if "'}'" in problem or "']'" in problem:
        message = f"expected a comma, or the closing `{'}' if '}' in problem else ']'}`"
    elif "expected key" in problem or "'-' indicator" in problem:
        message = "this does not line up with the entries above it"
    elif "mapping values" in problem:
        message = "this colon starts a key where there cannot be one"
    elif "expected ':'" in problem:
        message, span = "this line is neither `key: value` nor a list item", start
    else:
        message = f"this is not valid YAML: {problem}"
    hint = next((hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, line)), None)
    elsewhere = error.context_mark and start.line != span.line
    return Diagnostic(
        "syntax", message, span, hint, (Label(start, "starts here"),) * bool(elsewhere)
    )


class _Anchored(NamedTuple):
    written: Written
    size: int
    height: int


class _TreeReader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.diagnostics: list[Diagnostic] = []
        self.events: Iterator[yaml.Event] = yaml.parse(source.text, Loader=yaml.CSafeLoader)
        self.anchors: dict[str, _Anchored] = {}
        self.size = self.aliased = self.deepest = 0

    def document(self) -> Written | None:
        documents = [
            self.value(next(self.events), 0)
            for event in self.events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        documents = [document for document in documents if not is_null(document)]
        if len(documents) > 1:
            message = "a second YAML document starts here"
            raise _refusal("syntax", message, documents[1].span, "keep one spec to a file")
        return documents[0] if documents else None

    def span(self, event: yaml.Event, end: yaml.Event | None = None) -> Span:
        start, stop = event.start_mark, (end or event).end_mark
        assert start and stop
        length = stop.column - start.column if stop.line == start.line else 1
        return Span(self.source, start.line + 1, start.column + 1, length)

    def value(self, event: yaml.Event, depth: int) -> Written:
        assert isinstance(event, yaml.NodeEvent)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        tag = getattr(event, "tag", None)
        if tag and not _PLAIN_TAGS.fullmatch(tag):
            raise _refusal("syntax", "a spec is plain data and takes no `!` tags", self.span(event))
        size, deepest = self.size, self.deepest
        self.size += 1
        self.deepest = depth
        written: Written
        if isinstance(event, yaml.ScalarEvent):
            null = not event.style and event.value in NULLS
            written = Scalar(None if null else event.value.strip(), self.span(event))
        else:
            written = self.collection(event, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(written, self.size - size, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return written

    def reach(self, depth: int, event: yaml.Event) -> None:
        self.deepest = max(self.deepest, depth)
        if depth > limits.NESTING:
            raise _refusal("limit", TOO_DEEP, self.span(event))

    def alias(self, event: yaml.AliasEvent, depth: int) -> Written:
        anchored = self.anchors.get(event.anchor or "")
        if anchored is None:
            message = f"`*{event.anchor}` is an alias, but no finished anchor has that name"
            raise _refusal("syntax", message, self.span(event))
        self.reach(depth + anchored.height, event)
        self.size += anchored.size
        self.aliased += anchored.size
        if self.aliased > limits.ALIASED_VALUES:
            message = f"aliases expand to more than {limits.ALIASED_VALUES:,} values"
            raise _refusal("limit", message, self.span(event))
        return anchored.written

    def collection(self, start: yaml.Event, depth: int) -> Written:
        self.reach(depth, start)
        items = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            items.append(self.value(event, depth))
        span = self.span(start, event)
        if isinstance(start, yaml.SequenceStartEvent):
            return Items(tuple(items), span)
        return self.table(list(zip(items[::2], items[1::2], strict=True)), span)

    def table(self, pairs: list[tuple[Written, Written]], span: Span) -> Table:
        values: dict[str, Written] = {}
        keys: dict[str, Span] = {}
        merged: list[Written] = []
        damaged, last = False, ""
        for key, value in pairs:
            if not isinstance(key, Scalar):
                hint = "params need no braces: write `filters: width * 2`"
                raise _refusal("syntax", "a key must be a plain word", key.span, hint)
            name = key.text or "null"
            if is_null(value) and (split := _split_value(name, key.span, last, values.get(last))):
                self.diagnostics.append(split)
                damaged = True
                if ":" not in name:
                    values[last] = Table({}, {}, values[last].span, damaged=True)
            elif name == "<<":
                merged += value.items if isinstance(value, Items) else [value]
            elif name in values:
                message, first = f"`{name[:40]}` is given twice", Label(keys[name], "first here")
                self.diagnostics.append(
                    Diagnostic("duplicate-key", message, key.span, None, (first,))
                )
            else:
                values[name], keys[name], last = value, key.span, name
        for base in merged:
            if not isinstance(base, Table):
                raise _refusal("syntax", "`<<` merges mappings only", base.span)
            values, keys = base.values | values, base.keys | keys
        return Table(values, keys, span, damaged)


def _split_value(key: str, span: Span, last: str, before: Written | None) -> Diagnostic | None:
    """Explains a key with no value that is really a piece of something else."""
    if ":" in key:
        hint = f"write `{key.replace(':', ': ', 1)[:60]}`"
        return Diagnostic("split-value", "a space is missing after the colon", span, hint)
    if before is None or (key.isidentifier() and key.isascii()):
        return None
    start = (before.text or "") if isinstance(before, Scalar) else ""
    if start.startswith("("):
        hint = "write sizes as [3, 3] or 3x3, and quote arithmetic that holds a comma"
    elif "(" in start:
        hint = f'quote it: `{last}: "{start[:40]}, {key[:40]}"`'
    elif key.isdigit():
        hint = "write a number without commas, and a list in brackets"
    else:
        hint = "quote text that holds a comma"
    message = f"inside braces, YAML splits the value of `{last[:40]}` at its comma"
    return Diagnostic("split-value", message, before.span, hint)
